package main

import (
	"database/sql"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tarn/internal/base/sqltext"
	"tarn/internal/testkit/tarntest"
	"tarn/loadgen/report"
)

// writeSuite takes the text of each .sql file, and a query for the rows of each other file.
func writeSuite(t *testing.T, files map[string]string) string {
	t.Helper()
	db, err := sql.Open("duckdb", "?autoinstall_known_extensions=false&autoload_known_extensions=false")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	dir := filepath.Join(t.TempDir(), "run=1")
	for name, text := range files {
		path := filepath.Join(dir, name)
		made := os.MkdirAll(filepath.Dir(path), 0o700)
		if strings.HasSuffix(name, ".sql") {
			err = os.WriteFile(path, []byte(text), 0o600)
		} else {
			_, err = db.Exec("COPY (" + text + ") TO " + sqltext.Quote(path) + " (FORMAT parquet)")
		}
		if err := errors.Join(made, err); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

const everyType = `SELECT true AS yes, 9007199254740993 AS big, 9.50 AS price, 0.25::DECIMAL(2,2) AS small, 0.1::FLOAT AS f,
	'nan'::DOUBLE AS nan, '-inf'::DOUBLE AS low, 1e21 AS high, 'it''s <"é">' AS "odd name", 'a\xFF'::BLOB AS bytes,
	DATE '2026-01-02' AS day, TIME '03:04:05.5' AS clock, TIMESTAMP '2026-01-02 03:04:05.25' AS ts,
	TIMESTAMPTZ '2026-01-02 03:04:05+02' AS instant, TIMESTAMP_NS '2026-01-02 03:04:05.123456789' AS fine,
	INTERVAL '1 month 90 minutes' AS span, '00000000-0000-0000-0000-00000000000a'::UUID AS id, '{"a": [1.50]}'::JSON AS doc,
	[1.50, NULL] AS list, {seen: TIMESTAMPTZ '2026-01-02 03:04:05Z', x: 'nan'::DOUBLE} AS pair, MAP {1: 'a'} AS map`

func TestSuiteOnARealServer(t *testing.T) {
	server := tarntest.Start(t)
	dir := writeSuite(t, map[string]string{
		`it's [a] "t".parquet`:      everyType,
		"sales/year=2025/a.parquet": "SELECT i AS id, i / 7 AS x FROM range(100) t(i)",
		"sales/year=2026/a.parquet": "SELECT 0.5::DOUBLE AS x, 100::BIGINT AS id, 'new' AS note",
		"a|*b*\t.sql":               `FROM "it's [a] ""t"""`,
		"queries.sql": "\ufeff-- by year\r\nSELECT year, sum(x), max(note), 1 AS year FROM recent GROUP BY 1;\r\n" +
			"SELECT missing FROM sales;\r\nSELECT current_setting('threads');\r\nPIVOT sales ON year USING count(*) GROUP BY note;\r\n" +
			// Only tarn has this table's key, and so replaces the first row.
			"SELECT sum(n) FROM keyed;\r\n",
		"views.sql": "CREATE VIEW recent AS FROM sales WHERE id > 9;\nCREATE TABLE keyed (k INT PRIMARY KEY, n INT);\n" +
			"INSERT INTO keyed VALUES (1, 1);\nINSERT INTO keyed VALUES (1, 2);",
	})
	run := runWith(t, "unused", "--url", server.URL, "--suite", dir, "--json")
	var got report.Report
	if err := json.Unmarshal([]byte(run.stdout), &got); err != nil || run.exitCode != 1 {
		t.Fatalf("got %+v (error %v)", run, err)
	}
	verdicts := map[string]report.Verdict{}
	for _, q := range got.Workloads[0].Queries {
		verdicts[q.Name] = q.Verdict
		timed := min(q.Tarn.ColdSeconds, q.Tarn.HotSeconds, q.DuckDB.ColdSeconds, q.DuckDB.HotSeconds) > 0
		if timed == (q.Verdict == report.Failed) {
			t.Errorf("got the times %+v", q)
		}
	}
	want := map[string]report.Verdict{
		"a|*b*\t.sql": report.Same, "queries.sql:2": report.Same, "queries.sql:3": report.Failed, "queries.sql:4": report.Failed,
		"queries.sql:5": report.Same, "queries.sql:6": report.Different, "views.sql:4": report.Failed,
	}
	if !maps.Equal(verdicts, want) {
		t.Errorf("got %v, want %v\n%s", verdicts, want, run.stdout)
	}

	var shown strings.Builder
	if err := showSaved(&shown, &options{From: []string{writeTemp(t, []byte(run.stdout))}, Markdown: true}); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"the suite run=1", `| suite | a\|\*b\*\\t.sql | `, "| tarn's load |", "the table sales has 101 rows",
		"queries.sql:4 failed on tarn: ", "views.sql:4 failed on DuckDB: ", `row 1 is \["2"] in tarn and \["1"] in DuckDB`,
	} {
		if !strings.Contains(shown.String(), want) {
			t.Errorf("got\n%s\nwant it to have %s", &shown, want)
		}
	}

	resp, err := http.Get(server.URL + "/sql?q=SHOW+TABLES")
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	if left, err := io.ReadAll(resp.Body); string(left) != "[]" {
		t.Errorf("left on the server: %s (error %v)", left, err)
	}
}
