package sqlexec_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"tarn/internal/base/sqltext"
	"tarn/internal/testkit/tarntest"
)

const fuzzParams = `[1,"k"]`

// FuzzOwnSyntax is for what sqlexec reads without DuckDB. A point write, a list of VALUES and a point
// query must do what DuckDB does, and a table's options must be taken or refused as bad input.
func FuzzOwnSyntax(f *testing.F) {
	for _, seed := range []string{
		"INSERT INTO @ (a, b) VALUES (-1, 'it''s'), (2, $2)", "UPDATE main.@ SET n = n - 1.5, x = ? WHERE b = 'k' AND @.a = 1",
		"INSERT INTO @ VALUES (1, 'k', 2, 0.1, '2026-01-02 03:04:05', true) ON CONFLICT (a, b) DO UPDATE SET n = n + excluded.n",
		`DELETE FROM @ WHERE "a" = $1 AND b = ($2::VARCHAR)`, "INSERT OR REPLACE INTO @ (b, a, x) VALUES ('', 0, ($1::DOUBLE))",
		"(1, 'k', -99.5, 1.25, '2026-01-02T03:04:05Z', FALSE), (2, '', NULL, 0, NULL, NULL)",
		"a IN (1, -2, $1) AND b = 'k'", `ttl_column='ts', ttl='99 years', cluster_by='a, b', "version_column"=n`,
	} {
		f.Add(seed)
	}
	const columns = "a INTEGER, b VARCHAR, n DECIMAL(3,1) DEFAULT 1, x DOUBLE, ts TIMESTAMPTZ, ok BOOLEAN, PRIMARY KEY (a, b)"
	const rows = " (a, b) VALUES (1, 'k'), (0, '')"
	// The server reports to whichever test is running, since f cannot be used inside the target.
	running := &struct{ testing.TB }{f}
	server := tarntest.Start(running)
	for _, name := range []string{"direct", "usual", "fixed", "optioned"} {
		server.SQL("CREATE TABLE " + name + " (" + columns + ")")
	}
	server.SQL("INSERT INTO fixed" + rows)
	reset := func() {
		server.SQL("TRUNCATE direct; TRUNCATE usual; INSERT INTO direct" + rows + "; INSERT INTO usual" + rows)
	}
	f.Fuzz(func(t *testing.T, text string) {
		running.TB = t
		defer func() { running.TB = f }()
		statement, err := sqltext.Lex(nil, []byte(strings.ReplaceAll(text, "@", "direct")))
		if err != nil || strings.Contains(text, ";") || namesATwin(text, statement) {
			return
		}
		switch {
		case server.Executor.IsPointWrite(statement.String(), fuzzParams):
			reset()
			(&twins{Server: server, t: t}).write(text, fuzzParams)
		case statement.Is(0, "(") && !hasNames(statement):
			reset()
			compareValues(t, server, statement.String())
		case statement.IsAny(0, "A", "B"):
			compareLookup(t, server, "FROM fixed WHERE "+text)
		case statement.Is(1, "="):
			reply := server.Do("POST", "/sql", "ALTER TABLE optioned SET ("+text+")")
			if reply.Status != 200 && reply.Status != 400 {
				t.Fatalf("got %d %s", reply.Status, reply.Body)
			}
		}
	})
}

// namesATwin reports whether the one thing in which the twins differ could reach their rows.
func namesATwin(text string, statement sqltext.Statement) bool {
	for i := range statement.Len() {
		if statement.Kind(i) == sqltext.String && strings.Contains(statement.Unquoted(i), "direct") {
			return true
		}
	}
	return slices.ContainsFunc([]string{"direct", "fixed", "usual", "optioned"}, func(name string) bool {
		return strings.Contains(strings.ToLower(text), name)
	})
}

func hasNames(statement sqltext.Statement) bool {
	for i := range statement.Len() {
		if statement.Kind(i) <= sqltext.QuotedName && !statement.IsAny(i, "NULL", "TRUE", "FALSE") {
			return true
		}
	}
	return false
}

func compareValues(t *testing.T, server *tarntest.Server, rows string) {
	// Beside another statement it is no point write, and with RETURNING the rows are DuckDB's.
	short := server.Do("POST", "/sql", "BEGIN; SELECT 1; INSERT INTO direct VALUES "+rows+"; COMMIT")
	long := server.Do("POST", "/sql", "INSERT INTO usual VALUES "+rows+" RETURNING a")
	got, want := server.Must("GET", "/lookup/direct?prefix=true", ""), server.Must("GET", "/lookup/usual?prefix=true", "")
	if short.Status != long.Status || got.Body != want.Body {
		t.Fatalf("got %s and %s\nwant %s and %s", short.Body, got.Body, long.Body, want.Body)
	}
}

func compareLookup(t *testing.T, server *tarntest.Server, query string) {
	body, err := json.Marshal(map[string]any{"sql": query, "params": json.RawMessage(fuzzParams)})
	check(t, err)
	got := server.Do("POST", "/sql?format=ndjson&timeout_ms=1000", string(body))
	if got.Cache() != "lookup" {
		return
	}
	want := server.Do("POST", "/sql?format=ndjson&cache=off", string(body))
	if !slices.Equal(slices.Sorted(strings.Lines(got.Body)), slices.Sorted(strings.Lines(want.Body))) {
		t.Fatalf("got %s, want %s", got.Body, want.Body)
	}
}
