package serve_test

import (
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"tarn/internal/testkit/tarntest"
)

var rewrite = flag.Bool("rewrite", false, "replace the replies in testdata by those that the server gives")

// TestScenarios runs each file of testdata against a new server. In a file:
//
//	# a comment
//	> SQL                    POST /sql; a query must give the same with cache=off
//	GET /path body           a request, with any method
//	  @Name: value           a header of the request above
//	  more                   another line of its body
//	  ?Name                  show this header of the reply
//	= reply                  the reply's lines; any status but 200 comes first
//	! checkpoint             or compact, expire, restart, rebuild, tokens
//
// A reply that ends in … need only start that way.
func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(filepath.Base(path), ".txt"), func(t *testing.T) {
			t.Parallel()
			runScenario(t, path)
		})
	}
}

func runScenario(t *testing.T, path string) {
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	server := tarntest.Start(t)
	lines := strings.Split(strings.TrimSuffix(string(content), "\n"), "\n")
	var rewritten []string
	for at := 0; at < len(lines); {
		number, line := at+1, lines[at]
		more := takeLines(lines, at+1, "  ")
		want := takeLines(lines, at+1+len(more), "= ")
		rewritten = append(rewritten, lines[at:at+1+len(more)]...)
		at += 1 + len(more) + len(want)
		if line == "" || line[0] == '#' {
			continue
		}
		if command, ok := strings.CutPrefix(line, "! "); ok {
			if err := operate(t, server, command); err != nil {
				t.Fatalf("%s:%d: %v", path, number, err)
			}
			continue
		}
		got, err := play(server, line, more)
		if err != nil {
			t.Errorf("%s:%d: %s\n%v", path, number, line, err)
		}
		expected := strings.Join(want, "\n")
		if start, open := strings.CutSuffix(expected, "…"); open && strings.HasPrefix(got, start) {
			got = expected
		}
		if got != expected && !*rewrite {
			t.Errorf("%s:%d: %s\n got: %s\nwant: %s", path, number, line, got, expected)
		}
		for reply := range strings.Lines(got) {
			rewritten = append(rewritten, "= "+strings.TrimSuffix(reply, "\n"))
		}
	}
	if *rewrite {
		if err := os.WriteFile(path, []byte(strings.Join(rewritten, "\n")+"\n"), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func takeLines(lines []string, from int, prefix string) (taken []string) {
	for ; from < len(lines) && strings.HasPrefix(lines[from], prefix); from++ {
		taken = append(taken, lines[from][len(prefix):])
	}
	return taken
}

func operate(t *testing.T, server *tarntest.Server, command string) (err error) {
	switch command {
	case "checkpoint":
		return server.Store.Tiering.Checkpoint()
	case "compact":
		return errors.Join(server.Store.Tiering.Checkpoint(), server.Store.Compactor.Compact(t.Context()))
	case "expire":
		return server.Executor.Writer.Expire(t.Context())
	case "rebuild":
		server.Stop()
		err = os.RemoveAll(filepath.Join(server.Config.Store.Dir, "derived"))
	case "tokens":
		access := &server.Config.Serve.Access
		access.ReadToken, access.WriteToken, access.AdminToken = "reader", "writer", "admin"
	case "restart":
	default:
		return fmt.Errorf("unknown command %q", command)
	}
	server.Restart()
	return err
}

var internalName = regexp.MustCompile(`#new|#keyed|#\d+\.\d|_tarn_row_id`)

// play returns a reply as a scenario spells it, and an error for what no reply may do.
var fileBytes = regexp.MustCompile(`"bytes":\d+,`)

func play(server *tarntest.Server, line string, more []string) (string, error) {
	text, isSQL := strings.CutPrefix(line, "> ")
	if isSQL {
		line = "POST /sql " + text
	}
	method, rest, _ := strings.Cut(line, " ")
	target, body, _ := strings.Cut(rest, " ")
	var headers, shown []string
	for _, extra := range more {
		switch {
		case strings.HasPrefix(extra, "@"):
			headers = append(headers, extra[1:])
		case strings.HasPrefix(extra, "?"):
			shown = append(shown, extra[1:])
		default:
			body = strings.TrimPrefix(body+"\n"+extra, "\n")
		}
	}
	reply := server.Do(method, target, body, headers...)
	var parts []string
	if reply.Status != http.StatusOK {
		parts = append(parts, strconv.Itoa(reply.Status))
	}
	for _, name := range shown {
		parts = append(parts, "<"+reply.Header.Get(name)+">")
	}
	got := strings.TrimSpace(strings.Join(append(parts, strings.ReplaceAll(reply.Body, "\r", "")), " "))
	if target == "/tables" {
		got = fileBytes.ReplaceAllString(strings.ReplaceAll(got, `"location":"`+server.Config.Store.Dir, `"location":"DATA`), "")
	}
	if reply.Status == http.StatusInternalServerError {
		return got, errors.New("a request got a 500")
	}
	if internalName.MatchString(got) && !internalName.MatchString(body) || strings.Contains(got, server.Config.Store.Dir) {
		return got, errors.New("the reply shows an internal name")
	}
	if isSQL && reply.Cache() != "" && reply.Cache() != "bypass" && !strings.Contains(body, ";") {
		if plain := server.Do(method, "/sql?cache=off", body, headers...); plain.Body != reply.Body {
			return got, fmt.Errorf("as a %s it gives %s\nbut with cache=off %s", reply.Cache(), reply.Body, plain.Body)
		}
	}
	return got, nil
}
