package node_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"tarn/internal/node"
	"tarn/internal/testkit/tarntest"
)

func costsOf(t *testing.T, server *tarntest.Server) (costs []node.Cost) {
	if err := json.Unmarshal([]byte(server.Must("GET", "/queries", "").Body), &costs); err != nil {
		t.Fatal(err)
	}
	return costs
}

func TestCostsSayWhyAQueryRan(t *testing.T) {
	server := tarntest.Start(t, func(c *tarntest.Config) { c.Node.CacheBytes = 1 << 20 })
	server.SQL("CREATE TABLE quiet (id INTEGER); CREATE TABLE t (id INTEGER, n INTEGER); INSERT INTO t SELECT i, i FROM range(5000) r(i)")
	const first, write = "the first run", "INSERT INTO t VALUES (1, 1)"
	for _, c := range []struct {
		sql, parameter, between string
		want                    map[string]int64
	}{
		{"SELECT max(n) FROM t", "", "", map[string]int64{first: 1}},
		{"SELECT sum(n) FROM t", "", write, map[string]int64{first: 1, "a write to t outdated it, and it had not yet been asked often enough": 2}},
		{"SELECT median(n) FROM t", "", write, map[string]int64{first: 1, "not yet": 1, "loaded into slices": 1}},
		{"SELECT skewness(n) FROM t", "", write, map[string]int64{first: 1, "not yet": 1, "because it has": 3}},
		{"SELECT count(*) FROM quiet FULL JOIN t USING (id)", "", write, map[string]int64{first: 1, "not yet": 1, "a write to t outdated it, and it cannot": 3}},
		{"SELECT random()", "", "", map[string]int64{"never cached, because it calls random()": 5}},
		{"SELECT now()", "", "", map[string]int64{first: 1, "reads the clock": 4}},
		{"SELECT min(n) FROM t", "cache=off", "", map[string]int64{"cache=off": 5}},
		{"FROM t", "", "", map[string]int64{"too large": 5}},
		{"SHOW TABLES", "", "CREATE OR REPLACE VIEW v AS FROM t", map[string]int64{first: 1, "the schema changed": 4}},
		{"SELECT ('x' || n)::INTEGER FROM t", "", "", map[string]int64{"SQLSTATE 22": 5}},
	} {
		for range 5 {
			if server.Do("POST", "/sql?"+c.parameter, c.sql); c.between != "" {
				server.SQL(c.between)
			}
		}
		costs := costsOf(t, server)
		cost, runs := costs[slices.IndexFunc(costs, func(cost node.Cost) bool { return cost.SQL == c.sql })], int64(0)
		for text, count := range c.want {
			if runs += count; !slices.ContainsFunc(cost.Why, func(r node.Reason) bool { return strings.Contains(r.Text, text) && r.Runs == count }) {
				t.Errorf("%s: want %d runs for %q, got %+v", c.sql, count, text, cost.Why)
			}
		}
		if cost.Runs != runs || cost.MaxMs <= 0 || cost.TotalMs < cost.MaxMs {
			t.Errorf("want %d runs, got %+v", runs, cost)
		}
	}
}

func TestCostsAreBoundedAndKeepTheCostly(t *testing.T) {
	server := tarntest.Start(t)
	const costly = "SELECT count(*) FROM range(1000000000000) WHERE range % 7 = "
	// The analysis is not to use up the time limit.
	server.SQL("EXPLAIN " + costly + "0")
	for i := range 2 {
		server.Do("POST", "/sql?timeout_ms=300", fmt.Sprint(costly, i))
	}
	for i := range 270 {
		server.SQL(fmt.Sprintf("SELECT 1 AS c%d", i))
	}
	costs := costsOf(t, server)
	if len(costs) != 256 || !slices.ContainsFunc(costs, func(cost node.Cost) bool { return cost.SQL == costly+"0" && cost.Runs == 2 }) {
		t.Errorf("there are %d records, and the first is %+v", len(costs), costs[0])
	}
	if !slices.IsSortedFunc(costs, func(a, b node.Cost) int { return int((b.TotalMs - a.TotalMs) * 1e6) }) {
		t.Error("the costliest is not first")
	}
}
