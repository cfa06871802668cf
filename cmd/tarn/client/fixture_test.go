package client

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/alecthomas/kong"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// user runs commands against one server.
type user struct {
	t        *testing.T
	url      string
	input    string
	terminal bool
}

// outcome is what a command left. Its error is part of stderr.
type outcome struct {
	stdout, stderr string
	code           int
}

func (u user) run(args ...string) outcome {
	u.t.Helper()
	for _, variable := range []string{"TARN_TOKEN", "TARN_TOKEN_FILE", "TARN_CA_FILE"} {
		u.t.Setenv(variable, "")
	}
	u.t.Setenv("TARN_URL", u.url)
	var commands struct {
		Load    Load    `cmd:""`
		SQL     SQL     `cmd:"" name:"sql"`
		Get     Get     `cmd:""`
		Tables  Tables  `cmd:""`
		Attach  Attach  `cmd:""`
		Refresh Refresh `cmd:""`
		Export  Export  `cmd:""`
	}
	parsed, err := kong.Must(&commands).Parse(args)
	check(u.t, err)
	command := parsed.Selected().Target.Addr().Interface().(interface {
		run(context.Context, *console) error
	})
	var stdout, stderr bytes.Buffer
	if err = command.run(u.t.Context(), &console{in: strings.NewReader(u.input), out: &stdout, err: &stderr, outTerminal: u.terminal}); err != nil {
		stderr.WriteString(err.Error())
	}
	return outcome{stdout.String(), stderr.String(), ExitCode(err)}
}

// expect checks a command's exit code, its whole output, and parts of what it says beside that.
func (o outcome) expect(t *testing.T, code int, stdout string, notes ...string) {
	t.Helper()
	if o.code != code || o.stdout != stdout {
		t.Errorf("got exit code %d with output %q (%s)\nwant %d with %q", o.code, o.stdout, o.stderr, code, stdout)
	}
	for _, note := range notes {
		if !strings.Contains(o.stderr, note) {
			t.Errorf("%q is not in %q", note, o.stderr)
		}
	}
}

// script is a server that gives prepared replies in turn, and keeps the requests.
type script struct {
	mu       sync.Mutex
	replies  []http.HandlerFunc
	requests []received
}

type received struct {
	*http.Request
	body string
}

func (s *script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, err := io.ReadAll(r.Body)
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil || len(s.requests) == len(s.replies) {
		http.Error(w, "unexpected request", http.StatusTeapot)
		return
	}
	s.requests = append(s.requests, received{r, string(body)})
	s.replies[len(s.requests)-1](w, r)
}

func (s *script) request(i int) received {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[i]
}

func scripted(t *testing.T, replies ...http.HandlerFunc) (user, *script) {
	s := &script{replies: replies}
	server := httptest.NewServer(s)
	t.Cleanup(func() {
		if server.Close(); len(s.requests) < len(replies) {
			t.Errorf("%d of %d requests came", len(s.requests), len(replies))
		}
	})
	return user{t: t, url: server.URL}, s
}

func replyJSON(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func ok(body string) http.HandlerFunc { return replyJSON(http.StatusOK, body) }

func replyText(body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// inDirectory makes a working directory with these files.
func inDirectory(t *testing.T, files map[string]string) {
	t.Chdir(t.TempDir())
	for path, content := range files {
		check(t, os.MkdirAll(filepath.Dir(path), 0o700))
		check(t, os.WriteFile(path, []byte(content), 0o600))
	}
}
