package sqlexec_test

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"testing"

	"tarn/internal/testkit/tarntest"
	"tarn/sqlexec/replica"
)

func TestClusteredTableSkipsRowGroups(t *testing.T) {
	t.Parallel()
	server := tarntest.Start(t)
	expect := func(stage, groups, count string) {
		t.Helper()
		const query = "SELECT count(*) AS n FROM t WHERE who = 7"
		for range 4 {
			expectAnswer(t, server, query, `[{"n":`+count+`}]`)
		}
		check(t, server.Executor.Replica.Maintain())
		plan := server.SQL("EXPLAIN ANALYZE " + query).Body
		if got := regexp.MustCompile(`Row Groups Scanned: (\d+ / \d+)`).FindStringSubmatch(plan); got == nil || got[1] != groups {
			t.Errorf("%s: scanned %v, want %s of the row groups\n%s", stage, got, groups, plan)
		}
		if got := server.SQL(query).Body; got != `[{"n":`+count+`}]` {
			t.Errorf("%s: got %s, want %s", stage, got, count)
		}
	}
	server.SQL("CREATE TABLE t (who INTEGER, n INTEGER DEFAULT 5); INSERT INTO t SELECT range % 1000, 1 FROM range(250000)")
	expect("without clustering", "3 / 3", "250")
	server.SQL("ALTER TABLE t SET (cluster_by='WHO, n')")
	expect("clustered", "1 / 3", "250")
	server.SQL("UPDATE t SET n = DEFAULT WHERE who = 7")
	server.Restart()
	expect("with a few new rows", "2 / 4", "250")
	server.SQL("INSERT INTO t SELECT range % 1000, 1 FROM range(250000)")
	expect("with many new rows", "1 / 5", "500")
	if report := server.Must("GET", "/check", "").Body; !strings.Contains(report, `"findings":[]`) {
		t.Error(report)
	}
	if tables := server.Must("GET", "/tables", "").Body; !strings.Contains(tables, `"cluster_by":"who,n"`) {
		t.Error(tables)
	}
	for statement, words := range map[string]string{
		"ALTER TABLE t DROP n": "RESET (cluster_by)", "ALTER TABLE t SET (cluster_by='nope')": "no column", "ALTER TABLE t SET (cluster_by='n,n')": "each column once",
	} {
		if reply := server.Do("POST", "/sql", statement); reply.Status != 400 || !strings.Contains(reply.Body, words) {
			t.Errorf("%s gave %s", statement, reply.Body)
		}
	}
	server.SQL("ALTER TABLE t RESET (cluster_by); ALTER TABLE t DROP n")
}

func TestClusteringOutlastsOtherSchemaChanges(t *testing.T) {
	t.Parallel()
	server := tarntest.Start(t)
	server.SQL("CREATE TABLE t (who INTEGER) WITH (cluster_by='who'); INSERT INTO t SELECT range % 1000 FROM range(600000)")
	const query = "SELECT count(*) AS n FROM t WHERE who = 7"
	expectAnswer(t, server, query, `[{"n":600}]`)
	var sorting sync.WaitGroup
	sorting.Go(func() {
		if err := server.Executor.Replica.Maintain(); err != nil && !replica.IsPassing(err) {
			t.Error(err)
		}
	})
	for i := range 3 {
		server.SQL(fmt.Sprintf("CREATE TABLE other%d (n INTEGER); SELECT sum(n) FROM other%[1]d", i))
		server.SQL("INSERT INTO t VALUES (7); DELETE FROM t WHERE who = 999")
		expectAnswer(t, server, query, fmt.Sprintf(`[{"n":%d}]`, 601+i))
	}
	sorting.Wait()
	check(t, server.Executor.Replica.Maintain())
	expectAnswer(t, server, "SELECT count(*) AS n FROM t", `[{"n":599403}]`)
	if plan := server.SQL("EXPLAIN ANALYZE " + query).Body; !regexp.MustCompile("Row Groups Scanned: [12] / ").MatchString(plan) {
		t.Errorf("the table is not sorted:\n%s", plan)
	}
}
