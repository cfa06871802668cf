package serve_test

import (
	"fmt"
	"strings"
	"testing"

	"tarn/internal/testkit/tarntest"
)

// list joins count items, in which each # is the item's number.
func list(item, separator string, count int) string {
	items := make([]string, count)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", fmt.Sprint(i))
	}
	return strings.Join(items, separator)
}

func nested(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }

func TestLimits(t *testing.T) {
	server := tarntest.Start(t)
	server.SQL("CREATE TABLE t (k VARCHAR PRIMARY KEY, s VARCHAR, doc JSON)")
	key := strings.Repeat("/", 4<<10)
	for _, c := range []struct {
		name, request, body string
		status              int
		part                string
	}{
		{"the longest key", "POST /append/t", `{"k":"` + key + `"}`, 200, `"rows":1`},
		{"its lookup", "GET /lookup/t/" + strings.Repeat("%2F", len(key)), "", 200, key},
		{"a longer key", "POST /append/t", `{"k":"x` + key + `"}`, 400, "4096"},
		{"its lookup", "GET /lookup/t/x" + key, "", 400, "4096"},
		{"its INSERT", "POST /sql", "INSERT INTO t (k) VALUES ('x" + key + "')", 400, "4096"},
		{"its point query", "POST /sql", "FROM t WHERE k = 'x" + key + "'", 200, "[]"},
		{"a row too large", "POST /sql", "INSERT INTO t (k, s) VALUES ('a', repeat('x', 16 << 20))", 413, "16 MiB"},
		{"the largest batch", "POST /lookup/t", `{"keys":[` + list(`"#"`, ",", 10_000) + `]}`, 200, "null]"},
		{"a larger batch", "POST /lookup/t", `{"keys":[` + list(`"#"`, ",", 10_001) + `]}`, 413, "10000"},
		{"deep JSON", "POST /append/t", `{"k":"a","doc":` + nested(120) + `}`, 200, `"rows":1`},
		{"JSON too deep", "POST /append/t", `{"k":"a","doc":` + nested(129) + `}`, 400, "128"},
		{"parameters too deep", "POST /sql", `{"sql":"SELECT $1","params":` + nested(131) + `}`, 400, "128"},
		{"one column too many", "POST /sql", "CREATE TABLE wide (" + list("c# INT", ",", 2001) + ")", 400, "2000"},
		{"far too many", "POST /sql", "CREATE TABLE wide (" + list("c# INT", ",", 20_000) + ")", 400, "2000"},
		{"the most columns", "POST /sql", "CREATE TABLE wide (" + list("c# INT", ",", 2000) + ", PRIMARY KEY (c0))", 200, "commit"},
		{"one more", "POST /sql", "ALTER TABLE wide ADD more INT", 400, "2000"},
		{"too many tokens", "POST /sql", "FROM t WHERE s IN (" + list("#", ",", 50_000) + ")", 400, "100000"},
		{"the same in a row", "POST /sql", "INSERT INTO t VALUES ('a', 'b', 1), ('a', 'b', [" + list("#", ",", 50_000) + "])", 400, "100000"},
		{"the same in a plain row", "POST /sql", "INSERT INTO t VALUES ('a', 'b', 1), (" + list("#", ",", 50_001) + ")", 400, "100000"},
		{"too many statements", "POST /sql", list("SELECT #", ";", 10_001), 400, "10000"},
		{"brackets too deep", "POST /sql", "SELECT " + nested(1001), 400, "1000"},
		{"an expression too deep", "POST /sql", "SELECT " + list("#", "+", 2000), 400, "1000"},
		{"a run of signs", "POST /sql", "SELECT " + strings.Repeat("+", 300_000), 400, "100000"},
		{"a run of PIVOTs", "POST /sql", strings.Repeat("PIVOT ", 90_000), 400, "PIVOT"},
		{"many URL parameters", "GET /sql?q=SELECT+$p1999&" + list("p.p#=", "&", 2000), "", 200, `""`},
	} {
		t.Run(c.name, func(t *testing.T) {
			method, target, _ := strings.Cut(c.request, " ")
			expect(t, server.Do(method, target, c.body), c.status, c.part)
		})
	}
}

// A list of VALUES has no limit of its own. It is cut into pieces, which must act as one.
func TestLongListsOfValues(t *testing.T) {
	server := tarntest.Start(t)
	server.SQL("CREATE TABLE t (id INTEGER PRIMARY KEY, n INTEGER)")
	const totals = "SELECT count(*) || ' ' || sum(n) FROM t"
	expect(t, server.Do("POST", "/sql", "INSERT INTO t VALUES (29999, 5 + 5), "+list("(#, 1)", ",", 30_000)+", (0, 1 + 1)"), 200, `"rows":30002`)
	expect(t, server.SQL(totals), 200, `"30000 30001"`)
	rows := "INSERT INTO t VALUES " + list("(#, 2)", ",", 3000)
	expect(t, server.Do("POST", "/sql", rows+", (1, 'x')"), 400, "'x'")
	expect(t, server.Do("POST", "/sql", rows+", (1, current_setting('threads'))"), 400, "not allowed")
	expect(t, server.Do("POST", "/sql", rows+", (0, (SELECT max(n) + 5 FROM t)) ON CONFLICT DO UPDATE SET n = n + excluded.n"), 200, `"rows":3000`)
	expect(t, server.SQL(totals), 200, `"30000 36006"`)
}
