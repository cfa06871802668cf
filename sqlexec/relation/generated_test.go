package relation_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

var (
	firstSeed = flag.Uint64("first-seed", 0, "the seed of the first generated query")
	seeds     = flag.Uint64("seeds", 200, "the number of generated queries")
)

func TestGeneratedQueriesGetDuckDBsAnswerOrNone(t *testing.T) {
	w, outcomes := newWorld(t), map[outcome]uint64{}
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		g := generator{rand.New(rand.NewPCG(seed, 1))}
		sql := g.expand("<query>", 0)
		result, _ := w.compare(fmt.Sprintf("/* seed %d */ %s", seed, sql), seed%2 == 0)
		outcomes[result]++
	}
	if t.Log(outcomes); 2*outcomes[answered] < *seeds {
		t.Errorf("the comparison proves little with these outcomes: %v", outcomes)
	}
}

// grammar makes relations that all have the columns k INTEGER, s VARCHAR and n BIGINT. The first choice of each
// rule ends the recursion.
var grammar = map[string][]string{
	"query": {"<groups>", "FROM (<groups>) ORDER BY <order> LIMIT <count> OFFSET <count>"},
	"rows": {
		"SELECT tenant AS k, country AS s, <measure> AS n FROM sales",
		"SELECT product AS k, country AS s, <measure> AS n FROM sales WHERE <sale>",
		"SELECT tenant AS k, name AS s, sales.<measure> AS n FROM sales <keyed> products USING (product)",
		"SELECT k, s, <number> AS n FROM (<rows>)",
		"FROM (<rows>) WHERE <condition>",
		"SELECT a.k, b.s, <either>.n FROM (<rows>) a <keyed> (<products>) b ON a.k = b.k <also>",
		"FROM (<rows>) WHERE k IN (SELECT k FROM (<products>))",
	},
	"products": {
		"SELECT product AS k, name AS s, big AS n FROM products",
		"SELECT product AS k, coalesce(name, 'de') AS s, 4::BIGINT AS n FROM products",
		"FROM (<products>) WHERE <safe>",
	},
	"groups": {
		"SELECT k, s, <aggregate> AS n FROM (<rows>) GROUP BY ALL",
		"SELECT k, max(s) AS s, <aggregate> AS n FROM (<rows>) GROUP BY k",
		"SELECT min(k) AS k, max(s) AS s, <aggregate> AS n FROM (<any>)",
		"SELECT max(k) AS k, s, <aggregate> AS n FROM (<any>) GROUP BY s",
		"SELECT DISTINCT * FROM (<any>)",
		"FROM (<any>) ORDER BY <order> LIMIT <count>",
		"FROM (FROM (<any>) ORDER BY n <direction> LIMIT <count>) WHERE k IS NULL OR k >= 0",
		"SELECT k, s, <number> AS n FROM (<groups>)",
		"FROM (<groups>) WHERE <condition>",
		"FROM (<groups>) WHERE <condition> AND <condition>",
		"SELECT k, s, (<window>)::BIGINT AS n FROM (<groups>)",
		"FROM (<groups>) QUALIFY <window> <= <count>",
		"SELECT <either>.k, <either>.s, <either>.n FROM (<groups>) a <join> (<groups>) b ON <on> <also>",
		"FROM (<groups>) a <filtering> (<groups>) b ON <on> <also>",
		"SELECT a.k, b.s, <either>.n FROM (<groups>) a <keyed> (<products>) b ON a.k = b.k <also>",
		"FROM (<groups>) WHERE k <in> (SELECT k FROM (<groups>))",
		"FROM (<groups>) WHERE n <= (SELECT <aggregate> FROM (<any>))",
		"FROM (<groups>) <union> FROM (<groups>)",
		"WITH t AS (<groups>) FROM t WHERE <condition> <union> FROM t WHERE <condition>",
		"WITH t AS (<rows>) SELECT DISTINCT * FROM t WHERE <condition> UNION ALL SELECT 1, 'de', count(*) FROM t",
	},
	"any":     {"<rows>", "<groups>"},
	"measure": {"units", "big"},
	"sale":    {"tenant = 1", "tenant <> 3", "day > '2026-01-03'", "amount * 2 < 90", "id < 0"},
	"number":  {"n", "n + 1", "n * 2", "coalesce(n, 7)", "CASE WHEN <safe> THEN n END", "5::BIGINT"},
	"aggregate": {
		"count(*)", "max(n)", "max(n * 2)", "min(<number>)", "sum(n % 50)::BIGINT", "count(n) FILTER (<safe>)",
	},
	"safe": {
		"k = 1", "k <> 3", "k > 3", "s = 'de'", "s IS NULL", "n < 30", "n IS NOT NULL", "k IN (1, 2, 4)",
		"(false OR s = ANY(['de', 'p2', NULL]))", "(true OR k = NULL)", "(<safe> OR <safe>)", "coalesce(k, 1) = 1",
		"k IN [1, 2]", "s LIKE '%e%'", "k = ANY([0, 1])", "k > n", "k IS DISTINCT FROM 3",
	},
	"condition": {
		"<safe>", "<safe>", "<safe> AND <safe>", "k + 1 < 4", "n * 2 > 9 AND <safe>", "(k = 1 OR n + 1 > 20)",
	},
	"on": {"a.k = b.k", "a.k = b.k AND a.s = b.s", "a.s IS NOT DISTINCT FROM b.s", "a.k = b.k + 1", "a.k < b.k"},
	"also": {
		"", "", "", "AND a.n > b.n", "AND b.n < 9", "AND a.s = 'de'", "AND a.n + b.n > 9", "AND a.n * 2 > b.n",
	},
	"window": {
		"rank() OVER (<over>)", "dense_rank() OVER (<over>)", "row_number() OVER (<over>)", "ntile(3) OVER (<over>)",
		"lag(n) OVER (<over>)", "lead(k, 2, 9) OVER (<over>)", "sum(k) OVER (<over> <frame>)",
		"min(n) OVER (<over> <frame>)", "first_value(n) OVER (<over> <frame>)", "last_value(k) OVER (<over> <frame>)",
		"count(*) OVER (<partition> ORDER BY k <direction> RANGE BETWEEN <start> AND <end>)",
	},
	"over":      {"<partition> ORDER BY <order>", "<partition> ORDER BY <order>", "<partition> ORDER BY n <direction>"},
	"partition": {"", "PARTITION BY k", "PARTITION BY s"},
	"frame":     {"", "ROWS BETWEEN <start> AND <end>", "RANGE BETWEEN CURRENT ROW AND UNBOUNDED FOLLOWING"},
	"start":     {"UNBOUNDED PRECEDING", "2 PRECEDING", "0 PRECEDING"},
	"end":       {"CURRENT ROW", "1 PRECEDING", "1 FOLLOWING", "UNBOUNDED FOLLOWING"},
	"order":     {"n <direction>, k, s", "k <direction>, s <direction>, n", "s <direction>, n, k"},
	"direction": {"ASC", "DESC", "NULLS FIRST", "DESC NULLS FIRST"},
	"count":     {"3", "0", "1", "2", "8", "40"},
	"either":    {"a", "b"},
	"keyed":     {"JOIN", "LEFT JOIN"},
	"join":      {"JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"},
	"filtering": {"SEMI JOIN", "ANTI JOIN"},
	"in":        {"IN", "NOT IN"},
	"union":     {"UNION ALL", "UNION"},
}

type generator struct{ *rand.Rand }

func (g generator) pick(choices []string) string { return choices[g.IntN(len(choices))] }

// expand replaces each <rule> in a text. The deeper a relation is, the likelier it is to be the simplest.
func (g generator) expand(text string, depth int) string {
	var expanded strings.Builder
	for {
		before, after, found := strings.Cut(text, "<")
		if expanded.WriteString(before); !found {
			return expanded.String()
		}
		name, rest, _ := strings.Cut(after, ">")
		switch choices := grammar[name]; {
		case choices == nil:
			expanded.WriteString("<")
			rest = after
		case name != "rows" && name != "groups":
			expanded.WriteString(g.expand(g.pick(choices), depth))
		case g.IntN(5) < depth:
			expanded.WriteString(g.expand(choices[0], depth+1))
		default:
			expanded.WriteString(g.expand(g.pick(choices), depth+1))
		}
		text = rest
	}
}
