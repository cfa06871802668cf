package client

import (
	"encoding/pem"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
)

func TestStatusDecidesTheExitCode(t *testing.T) {
	for status, code := range map[int]int{400: exitRefused, 404: exitRefused, 413: exitRefused, 401: exitNotAllowed, 403: exitNotAllowed,
		503: exitTryLater, 504: exitTryLater, 500: exitFailed, 507: exitFailed} {
		user, _ := scripted(t, replyJSON(status, `{"error":"the reason"}`))
		user.run("sql", "SELECT 1").expect(t, code, "", "the reason")
	}
}

func TestMissingServerIsExplained(t *testing.T) {
	gone := httptest.NewServer(nil)
	gone.Close()
	for _, args := range [][]string{{"tables"}, {"get", "t", "1"}, {"sql", "SELECT 1"}, {"load", "-", "--table", "t"}} {
		user{t: t, url: gone.URL}.run(args...).expect(t, exitNoServer, "", gone.URL, "tarn serve")
	}
}

func TestAnotherProgramsAnswerIsNotTakenForTarns(t *testing.T) {
	user, _ := scripted(t, replyText("<html>"), http.RedirectHandler("/login", http.StatusFound).ServeHTTP)
	user.run("tables").expect(t, exitFailed, "", "not one of a tarn server")
	user.run("sql", "SELECT 1").expect(t, exitFailed, "", "302 Found")
}

func TestOverloadIsRetriedAFewTimes(t *testing.T) {
	busy := replyJSON(http.StatusTooManyRequests, `{"error":"busy"}`)
	user, _ := scripted(t, append([]http.HandlerFunc{busy, ok("[]")}, slices.Repeat([]http.HandlerFunc{busy}, maxAttempts)...)...)
	user.run("sql", "SELECT 1").expect(t, 0, "[]\n", "Trying again in 0s")
	user.run("sql", "SELECT 1").expect(t, exitTryLater, "", "busy")
}

func TestStatementInDoubtIsNotSentAgain(t *testing.T) {
	user, _ := scripted(t, hangUp)
	user.run("sql", "INSERT INTO t VALUES (1)").expect(t, exitFailed, "", "may or may not have committed")
}

func TestAnswerCutShortIsAnError(t *testing.T) {
	user, _ := scripted(t, func(w http.ResponseWriter, r *http.Request) {
		replyText("{}\n")(w, r)
		w.(http.Flusher).Flush()
		hangUp(w, r)
	})
	user.run("sql", "FROM t").expect(t, exitFailed, "{}\n", "cut short")
}

func TestTokenIsSent(t *testing.T) {
	inDirectory(t, map[string]string{"token": "from-file\r\n", "empty": "\n"})
	user, server := scripted(t, ok("[]"), ok("[]"), ok("[]"))
	for i, c := range []struct{ flag, want string }{{"--format=ndjson", ""}, {"--token=abc", "Bearer abc"}, {"--token-file=token", "Bearer from-file"}} {
		user.run("tables", c.flag).expect(t, 0, "")
		if got := server.request(i).Header.Get("Authorization"); got != c.want {
			t.Errorf("%s sends %q", c.flag, got)
		}
	}
	user.run("tables", "--token-file=empty").expect(t, exitRefused, "", "one token")
}

func TestHTTPSNeedsATrustedCertificate(t *testing.T) {
	server := httptest.NewUnstartedServer(ok("[]"))
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	inDirectory(t, map[string]string{"ca.pem": string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})), "other": "text"})
	user := user{t: t, url: server.URL}
	user.run("tables").expect(t, exitNoServer, "", "--ca-file")
	user.run("tables", "--ca-file", "other").expect(t, exitRefused, "", "no PEM certificate")
	user.run("tables", "--ca-file", "ca.pem").expect(t, 0, "")
}

func TestBadFlagsAreRefusedBeforeAnyRequest(t *testing.T) {
	inDirectory(t, map[string]string{"a.csv": "", "b.csv": ""})
	user, _ := scripted(t)
	user.terminal = true
	for note, args := range map[string][]string{
		"not a server's address": {"tables", "--url", "ftp://127.0.0.1"},
		"choose one of json":     {"get", "t", "1", "--format", "xml"},
		"is binary":              {"sql", "FROM t", "--format", "parquet"},
		"name=value":             {"sql", "FROM t", "--param", "a"},
		"not UTF-8":              {"sql", "SELECT '\xe9'"},
		`"a=\xe9"`:               {"sql", "FROM t", "--param", "a=\xe9"},
		"merge or update":        {"load", "a.csv", "--mode", "upsert"},
		"cannot set seq":         {"load", "a.csv", "--option", "seq=2"},
		"with --table":           {"load", "a.csv", "b.csv"},
		"which table":            {"load", "-"},
		"missing.csv":            {"load", "missing.csv"},
	} {
		user.run(args...).expect(t, exitRefused, "", note)
	}
}
