package sqlexec_test

import (
	"strings"
	"testing"

	"tarn/internal/testkit/tarntest"
)

func TestNoSystemViewShowsTheServer(t *testing.T) {
	server, answered := tarntest.Start(t), 0
	server.SQL("CREATE TABLE t (id INTEGER PRIMARY KEY); INSERT INTO t VALUES (1); FROM t")
	for _, view := range openPlain(t).rows("SELECT schema_name || '.' || view_name FROM duckdb_views()") {
		reply := server.Do("POST", "/sql", "FROM "+view[0])
		for _, secret := range []string{server.Config.Store.Dir, "_tarn_row_id", "#new", "memory_limit"} {
			if strings.Contains(reply.Body, secret) || reply.Status > 400 {
				t.Errorf("%s gave %d, or shows %s", view[0], reply.Status, secret)
			}
		}
		if reply.Status == 200 {
			answered++
		}
	}
	if answered < 20 {
		t.Errorf("only %d of the catalog's views can be read", answered)
	}
}

func TestExplainNamesThePath(t *testing.T) {
	server := tarntest.Start(t)
	server.SQL("CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE VIEW dice AS SELECT random()")
	for query, want := range map[string]string{
		"FROM t WHERE id = 1": "path: lookup", "FROM t": "until a write to t", "FROM dice": "calls random()", "SELECT now()": "clock",
	} {
		if _, note, _ := strings.Cut(server.SQL("EXPLAIN "+query).Body, `"explain_key":"tarn"`); !strings.Contains(note, want) {
			t.Errorf("EXPLAIN %s says %s, want %q in it", query, note, want)
		}
	}
}
