package suite

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"tarn/loadgen/drive"
	"tarn/loadgen/peer/duckpeer"
	"tarn/loadgen/report"
)

func startDuckDB(t *testing.T) DuckDB {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	file, served := filepath.Join(t.TempDir(), "db"), make(chan error)
	go func() { served <- duckpeer.Serve(t.Context(), listener, file, "token") }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	server := drive.NewServer(listener.Addr().String(), "token", nil)
	return func(ctx context.Context, sql string) ([]byte, error) {
		a, err := server.Call(ctx, "/sql", sql)
		if err != nil {
			return nil, err
		}
		return a.Body, nil
	}
}

// typed makes an answer of tarn from its rows.
func typed(t *testing.T, rows string) []byte {
	t.Helper()
	var decoded [][]any
	if err := json.Unmarshal([]byte(rows), &decoded); err != nil {
		t.Fatal(err)
	}
	return fmt.Appendf(nil, `{"columns":[{}%s],"rows":%s}`, strings.Repeat(",{}", len(decoded[0])-1), rows)
}

func TestVerdicts(t *testing.T) {
	const same, tied, open, wrong = report.Same, report.Tied, report.NotComparable, report.Different
	duck := startDuckDB(t)
	const setUp = `CREATE TABLE t AS FROM (VALUES ('a', 1, 0.1::DOUBLE), ('b', 2, 0.2), ('c', 2, 0.3), ('d', 2, 0.4),
		(NULL, 3, 0.5)) v(k, n, x); CREATE VIEW some_rows AS FROM t LIMIT 1;`
	if _, err := duck(t.Context(), setUp); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		sql, rows string
		want      report.Verdict
	}{
		{"SELECT sum(x) FROM t", `[[1.5000000000001]]`, same},
		{"SELECT sum(x) FROM t", `[[1.50001]]`, wrong},
		{"SELECT sum(x) FROM t", `[[1.5,1]]`, wrong},
		{"SELECT sum(x) FROM t", `[[1.5],[1.5]]`, wrong},
		{"SELECT 9007199254740993", `[["9007199254740992"]]`, wrong},
		{"SELECT 123456789012.34", `[[123456789012.35]]`, wrong},
		{"SELECT -0.25::DECIMAL(2,2), 0.25::DECIMAL(3,2)", `[["-0.25","0.25"]]`, same},
		{"SELECT 0.25::DECIMAL(2,2)", `[["0.26"]]`, wrong},
		{"SELECT ''", `[[null]]`, wrong},
		{"SELECT '1.0'", `[["1"]]`, wrong},
		{"SELECT 'inf'::DOUBLE", `[[1e300]]`, wrong},
		{"SELECT [0.1::DOUBLE, 'nan'], {a: 1}", `[[[0.10000000000001,"NaN"],{"a":1}]]`, same},
		{"SELECT [1, 2]", `[[[2,1]]]`, wrong},

		{"SELECT n FROM t", `[[3],[2],[1],[2],[2]]`, same},
		{"SELECT n FROM t", `[[3],[2],[1],[1],[2]]`, wrong},
		{"SELECT x FROM t", `[[0.5],[0.4000000000001],[0.2999999999999],[0.1],[0.2]]`, same},
		{"SELECT k, n FROM t ORDER BY n", `[["a",1],["d",2],["c",2],["b",2],[null,3]]`, same},
		{"SELECT k, n FROM t ORDER BY n", `[["d",2],["a",1],["c",2],["b",2],[null,3]]`, wrong},
		{"SELECT k, n FROM t ORDER BY 2, k", `[["a",1],["d",2],["c",2],["b",2],[null,3]]`, wrong},
		{"SELECT n, k FROM t ORDER BY ALL", `[[1,"a"],[2,"d"],[2,"c"],[2,"b"],[3,null]]`, wrong},
		{"SELECT k, FROM t ORDER BY -n DESC NULLS LAST", `[["a"],["d"],["c"],["b"],[null]]`, same},
		{"SELECT k FROM t ORDER BY -n DESC", `[["d"],["a"],["c"],["b"],[null]]`, wrong},
		{"SELECT 1 AS a UNION ALL SELECT 2 ORDER BY a", `[[2],[1]]`, wrong},
		{"SELECT k FROM t WHERE n = 2 ORDER BY k COLLATE NOCASE", `[["d"],["c"],["b"]]`, open},
		{"SELECT k FROM t WHERE n = 2 ORDER BY k COLLATE NOCASE", `[["d"],["c"],["z"]]`, wrong},

		{"SELECT k, x FROM t LIMIT 2", `[[null,0.5],["d",0.4]]`, tied},
		{"SELECT k, x FROM t LIMIT 2", `[[null,0.5],["d",0.3]]`, wrong},
		{"SELECT k FROM t LIMIT 2", `[["d"],["d"]]`, wrong},
		{"SELECT k FROM t ORDER BY n LIMIT 2", `[["a"],[null]]`, wrong},
		{"(SELECT k, n FROM t ORDER BY n LIMIT 2)", `[["a",1],["z",2]]`, wrong},
		{"SELECT k FROM t GROUP BY k ORDER BY sum(n) LIMIT 1 OFFSET 2", `[["a"]]`, wrong},

		{"SELECT n, first(k) FROM t GROUP BY n", `[[1,"a"],[2,"d"],[3,null]]`, open},
		{"SELECT n, first(k) FROM t GROUP BY n", `[[1,"a"],[2,"d"],[4,null]]`, wrong},
		{"SELECT random() < 2, count(*) FROM t GROUP BY 1", `[[true,2],[false,3]]`, open},
		{"SELECT string_agg(k, '' ORDER BY k) FROM t", `[["abdc"]]`, wrong},
		{"SELECT max(n) FROM (FROM t LIMIT 1)", `[[3]]`, open},
		{"SELECT max(n) FROM some_rows", `[[3]]`, open},
		{"EXPLAIN FROM t", `[[1]]`, open},
	} {
		query := arrange([][]Statement{readScript("f", []byte(setUp+c.sql))})[2]
		if got := Judge(t.Context(), duck, query, typed(t, c.rows)); got.Verdict != c.want {
			t.Errorf("%s with %s: got %v, want %s", c.sql, c.rows, got, c.want)
		}
	}

	wide := Judge(t.Context(), duck, Query("q", "SELECT 1 AS a, 2 AS b"), typed(t, `[[1,3]]`))
	if !strings.Contains(wide.Detail, `the column "b" has ["3"] and ["2"]`) {
		t.Errorf("got %v for one wrong value", wide)
	}

	// DuckDB's own choice is one of the three, and the worst finding counts.
	answers := [][]byte{typed(t, `[["b"]]`), typed(t, `[["c"]]`), typed(t, `[["d"]]`)}
	query := Query("q", "SELECT k FROM t GROUP BY k ORDER BY sum(n) LIMIT 1 OFFSET 2;")
	if got := Judge(t.Context(), duck, query, answers...); got.Verdict != tied {
		t.Errorf("got %v for rows that tie", got)
	}
	if got := Judge(t.Context(), duck, query, append(answers, typed(t, `[["a"]]`))...); got.Verdict != wrong {
		t.Errorf("got %v with one wrong answer among them", got)
	}
}
