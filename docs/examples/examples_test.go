package examples

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"tarn/internal/testkit/tarntest"
)

// printed is an example's output when its rows are new, and when the server has them already.
type printed struct{ fresh, duplicate string }

const answers = "order 2: Grace\norder 3: Ada\norder 9: absent\nAda spent 2050\n"

var sentences = printed{"wrote 3 orders\n" + answers, "already written\n" + answers}

func TestGo(t *testing.T) {
	tryExample(t, sentences, "go", "run", "go/orders.go")
}

// tryExample takes a command whose last word is the example's file.
func tryExample(t *testing.T, want printed, command ...string) {
	t.Parallel()
	// Looking at the file also makes an edit outdate the test's cached result.
	if _, err := os.Stat(command[len(command)-1]); err != nil {
		t.Fatal(err)
	}
	run := func(serverURL, token string) (stdout, stderr string, err error) {
		var out, errOut strings.Builder
		example := exec.CommandContext(t.Context(), command[0], command[1:]...)
		example.Env = append(os.Environ(), "TARN_URL="+serverURL, "TARN_TOKEN="+token)
		example.Stdout, example.Stderr = &out, &errOut
		err = example.Run()
		return out.String(), errOut.String(), err
	}
	expect := func(when, serverURL, token, want string) {
		t.Helper()
		if got, stderr, err := run(serverURL, token); err != nil || got != want {
			t.Errorf("%s: %v %s\ngot:\n%s\nwant:\n%s", when, err, stderr, got, want)
		}
	}

	open := tarntest.Start(t)
	expect("the first run", open.URL, "", want.fresh)
	expect("the second run", open.URL, "", want.duplicate)

	guarded := tarntest.Start(t, func(config *tarntest.Config) { config.Serve.Access.AdminToken = "right" })
	if stdout, stderr, err := run(guarded.URL, "wrong"); err == nil || !strings.Contains(stdout+stderr, `{"error":`) {
		t.Errorf("a wrong token must fail with the server's message: %v\n%s%s", err, stdout, stderr)
	}
	expect("with a token and a lost reply", loseFirstAppendReply(t, guarded), "right", want.duplicate)
}

// loseFirstAppendReply returns the URL of a proxy that hangs up once the first append has committed.
func loseFirstAppendReply(t *testing.T, server *tarntest.Server) string {
	forward := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.Addr})
	forward.Transport = server.Client.Transport
	var lost atomic.Bool
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/append/") && !lost.Swap(true) {
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)
	return proxy.URL
}
