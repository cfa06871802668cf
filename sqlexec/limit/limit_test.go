package limit_test

import (
	"fmt"
	"strings"
	"testing"

	"tarn/internal/base/fault"
	"tarn/internal/testkit/tarntest"
	"tarn/sqlexec/duck"
	"tarn/sqlexec/limit"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect returns sessions of one DuckDB. Without a pool they have no limit.
func connect(t *testing.T, pool *limit.Pool, count int) (conns []*duck.Conn) {
	db, err := duck.Open(map[string]string{"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"})
	check(t, err)
	t.Cleanup(db.Close)
	if pool != nil {
		check(t, pool.Install(db))
	}
	for range count {
		conn, err := db.Connect()
		check(t, err)
		t.Cleanup(conn.Close)
		if conns = append(conns, conn); pool != nil {
			check(t, conn.Exec(limit.Macros()))
		}
	}
	return conns
}

// outcome spells the names, types and values of a query's result, or only that it failed.
func outcome(t *testing.T, conn *duck.Conn, query string) string {
	rows, err := conn.Query(t.Context(), query, map[string]any{"s": "ab"})
	if err != nil {
		return "failed"
	}
	defer rows.Close()
	text := fmt.Sprint(rows.Columns)
	if rows.Each(func(fields []byte) error { text += fmt.Sprintf(" %q", fields); return nil }) != nil {
		return "failed"
	}
	return text
}

func TestGuardsChangeNoResult(t *testing.T) {
	guarded, plain := connect(t, limit.NewPool(1<<20), 1)[0], connect(t, nil, 1)[0]
	for _, call := range []string{
		"range(i)", "range('2')", "range(NULL)", "range(i, 5)", "generate_series(5, i, -2)", "range(1, 5, 0)", "range(-1e18::BIGINT)",
		"range(9223372036854775800, 9223372036854775803)", "range(DATE '2026-01-01', DATE '2026-04-01', INTERVAL 1 MONTH)",
		"generate_series(TIMESTAMPTZ '2026-01-01', '2026-01-03', '1 day')", "range(stop := 2)",
		"repeat(s, i)", "repeat($s, 2)", "repeat(NULL, 2)", "repeat('a'::BLOB, 2)", "repeat([[s], NULL], i)", "repeat('', 1e15::BIGINT)",
		"repeat([{'a': s, 'b': MAP {1: s}}], 2)", "repeat([[i, 1]::INT[2], NULL], 2)", "repeat('a'::ENUM ('a'), 2)", "s.repeat(2)",
		"len(repeat([union_value(a := i), NULL], 2))", "len(repeat([i::VARIANT], 2))", "len(repeat([(i, s)], 2))",
		"len(repeat(['01'::BIT], i))", "repeat(i, 2)", "lpad(s, 5, 'é-')", "rpad(s, i::INT, NULL)", "lpad(s, -1, '')",
		"list_resize([s], i)", "array_resize([1], 2.6, NULL)", "list_resize([1], NULL, 2)", "list_resize([1], -1)", "list_resize([[1]], 3, [i])",
		"equi_width_bins(0, 10, 2, false)", "bitstring('01', 5)::VARCHAR",
		"system.main.repeat(s, i)", "S.lpad(5, ' ')", "repeat(#2, 2)", "format('{} {}', *COLUMNS(*))", "printf('%d %s', UNPACK(COLUMNS(*)))",
		"printf('%d'" + strings.Repeat(", i", 64) + ")", "printf('%d'" + strings.Repeat(", i", 65) + ")",
		nested("repeat(@, 1)", "s", 40), nested("format('{}.', @)", "s", 11),
		"printf('%.2000000s|%.*s', s, 2000000, s)", "format('{:.2000000}|{:.{}}', s, s, 2000000)",
		"printf('%5d|%-*s|%.2f%%', i, 4, s, 1.5)", "printf('%*d', 3, 1700000000000)", "printf('%s')", "printf(NULL, 1)", "printf('a')",
		"format('{1:{0}}{{99999999}}', 4, s)", "format('{}{}{}{}{}{}{}{}{}', 1, 2, 3, 4, 5, 6, 7, 8, [s])", "format('{}', now() > '2000-01-01')",
		"format('{}{}{}{}{}{}{}', 1, 2, 3, 4, 5, 6, 7)", "list_transform([1, 2], lambda count: repeat(s, count))",
		"repeat((SELECT s), (SELECT i))", "repeat(lag(s) OVER (ORDER BY i), 2)", "generate_subscripts([s], 1)",
	} {
		query := "SELECT " + call + " FROM (VALUES (0, 'a'), (2, 'a longer string'), (3, NULL), (NULL, '')) v(i, s) ORDER BY i"
		if got, want := outcome(t, guarded, query), outcome(t, plain, query); got != want {
			t.Errorf("%s\n got %s\nwant %s", call, got, want)
		}
	}
}

func nested(call, innermost string, depth int) string {
	for range depth {
		innermost = strings.Replace(call, "@", innermost, 1)
	}
	return innermost
}

func TestHugeValuesAreRefused(t *testing.T) {
	server := tarntest.Start(t, func(c *tarntest.Config) { c.Executor.MemoryBytes = 32 << 20 })
	server.SQL("CREATE TABLE t AS SELECT 100000000 AS n")
	server.SQL("CREATE VIEW v AS SELECT len(range(n)) FROM t")
	statements := []string{
		"FROM v", "FROM unnest(range(100000000))", "UPDATE t SET n = len(repeat('x', n))",
		"CREATE TABLE d (v VARCHAR DEFAULT repeat('x', 100000000))",
		"SELECT sum(len(repeat('x', 20000 + range))) FROM range(3000)",
		"SELECT sum(TRY(len(repeat('x', 20000 + range)))) FROM range(3000)", "UPDATE t SET n = TRY(len(repeat('x', n)))",
		"BEGIN; UPDATE t SET n = TRY(len(repeat('x', n))); FROM t; COMMIT",
		"SELECT len(repeat('a', 9000000)), len(repeat('b', 9000000))",
	}
	for _, call := range []string{
		"range(100000000)", "range(n)", "main.range($n)", "generate_series(n, 0, -1)", "range((SELECT n), 2 * n)",
		"range(TIMESTAMP '2000-01-01', TIMESTAMP '2026-01-01', INTERVAL 1 SECOND)", "repeat('x', n)", "repeat([range(10000)], 10000)",
		"repeat([repeat('x', 10000)], 10000)", "lpad('', n, 'x')", "rpad('', n, 'x')", "list_resize([1], n)",
		"array_resize([''], 10000, repeat('x', 10000))", "bitstring('1', 2000000000)", "printf('%100000000d', 1)",
		"printf('%.*f', n, 1.0)", "printf('%2$*1$d', -n, 1)", "format('{:x>100000000}', 1)", "format('{:{}}', 1, n)",
		"format(repeat('{0}', 10000), repeat('x', 10000))", "format('{:.100000000f}', 1.0)",
		"TRY(repeat('x', n))", nested("repeat(@, 100)", "'x'", 5), "'x'" + strings.Repeat(".repeat(2)", 40),
	} {
		statements = append(statements, "SELECT ("+call+") IS NULL, $n FROM t")
	}
	for _, statement := range statements {
		reply := server.Do("POST", "/sql", fmt.Sprintf(`{"sql":%q,"params":{"n":100000000}}`, statement))
		if reply.Status != 400 || !strings.Contains(reply.Body, `"54000"`) {
			t.Errorf("%.100s gave %d %.200s", statement, reply.Status, reply.Body)
		}
	}
	if reply := server.Do("POST", "/sql", "SELECT repeat('a', [1])"); !strings.Contains(reply.Body, "'repeat(") {
		t.Errorf("wrong arguments gave %s", reply.Body)
	}
	server.SQL("SELECT len(repeat('x', 16000000)); SELECT count(*) FROM range(10000000)")
	server.SQL("SELECT sum(len(repeat('x', 8000 + range % 2))) FROM range(10000)")
	server.SQL("CREATE TABLE d (id INTEGER, v VARCHAR DEFAULT repeat(uuid()::VARCHAR, 2)); INSERT INTO d (id) SELECT 1")
	server.Restart()
	if got := server.SQL("INSERT INTO d (id) SELECT 2; SELECT sum(len(v)) AS n FROM d").Body; got != `[{"n":144}]` {
		t.Errorf("a default gave %s", got)
	}
}

func TestCallsThatNoMacroTakes(t *testing.T) {
	server := tarntest.Start(t)
	server.SQL("CREATE TABLE t AS SELECT 'a' AS s, 1 AS n")
	for call, want := range map[string]string{
		"system.main.repeat(s, 2)":                      "aa",
		"format('{}{}', *COLUMNS(*))":                   "a1",
		"printf('%d'" + strings.Repeat(", n", 70) + ")": "1",
		nested("repeat(@, n)", "s", 40):                 "a",
	} {
		query := "SELECT " + call + " FROM t"
		for _, statement := range []string{query, "CREATE OR REPLACE VIEW v AS " + query + "; FROM v"} {
			if got := server.SQL(statement).Body; !strings.HasSuffix(got, `)":"`+want+`"}]`) || strings.Contains(got, "SyStEm") {
				t.Errorf("%s gave %s", statement, got)
			}
		}
	}
	server.SQL("CREATE TABLE format (c INTEGER); INSERT INTO format (c) SELECT 1")
}

func TestStatementsShareThePool(t *testing.T) {
	conns := connect(t, limit.NewPool(1<<20), 2)
	const large = "SELECT repeat('x', 400 + range % 2) FROM range(2000)"
	open, err := conns[0].Query(t.Context(), large, nil)
	check(t, err)
	// A statement that streams may make no value until it is read, and keeps its room until it is closed.
	check(t, open.Each(func([]byte) error { return nil }))
	if err = conns[1].Run(t.Context(), large, nil); err == nil {
		t.Fatal("two statements took more than the pool")
	}
	if kind, _ := fault.Classify(limit.Refusal(err.Error())); kind != fault.Overloaded {
		t.Error(err)
	}
	check(t, conns[1].Run(t.Context(), "SELECT repeat('x', 1000)", nil))
	open.Close()
	check(t, conns[1].Run(t.Context(), large, nil))
}
