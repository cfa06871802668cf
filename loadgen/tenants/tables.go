// Package tenants is the analytics of a product with many tenants: its tables, their writers, and boards of
// panels whose every request has values of its own. A sample of the answers is judged by DuckDB, which is asked
// the same question about the tables as they were at the answer's commit.
package tenants

import (
	"context"
	"fmt"
	"math"
	"strings"
	"time"

	"tarn/loadgen/drive"
)

const (
	tenantCount  = 1000
	userCount    = 500_000
	productCount = 10_000
	accountUsers = 10
	accountCount = userCount / accountUsers
	sectionPages = 40
	keptDays     = 90
	day          = 24 * time.Hour

	// userScatter is a prime that keeps the IDs of a tenant's users apart.
	userScatter = 2_654_435_761
	// loadRows is the size of one INSERT.
	loadRows = 5_000_000
)

var (
	countries  = strings.Fields("US DE GB IN FR BR JP CA AU ES IT NL MX SE PL KR NO CH ZA NZ")
	kinds      = strings.Fields("view click search cart purchase error")
	sections   = strings.Fields("Shop shop Docs docs Blog Pricing Help API")
	browsers   = strings.Fields("Chrome Safari Firefox Edge Opera")
	sources    = strings.Fields("direct search email social ads partner")
	categories = strings.Fields("Books Games Garden Home Music Office Outdoors Pets Shoes Sports Tools Toys")
	plans      = strings.Fields("free starter team business enterprise")
	industries = strings.Fields("Education Energy Finance Health Media Retail Software")
)

// skewed turns a uniform u in [0, 1) into a rank from 1 to n, whose share falls about as 1/rank.
// The first of 1,000 gets a tenth.
func skewed(u float64, n int) int { return min(n, int(math.Pow(float64(n+1), u))) }

func skewedSQL(u string, n int) string { return fmt.Sprintf("floor(pow(%d, %s))::INTEGER", n+1, u) }

func pick(names []string, u float64) string { return names[skewed(u, len(names))-1] }

func pickSQL(names []string, u string) string {
	return listSQL(names) + "[" + skewedSQL(u, len(names)) + "]"
}

func listSQL(names []string) string { return "['" + strings.Join(names, "', '") + "']" }

// uniformSQL is the nth random number of row i. It is the same in every load.
func uniformSQL(n int) string {
	return fmt.Sprintf("(hash(i * 16 + %d) %% 1000000007 / 1000000007)", n)
}

// A dimension is a table that events join, with one column that the writer changes.
type dimension struct {
	table, column string
	// Row id is loaded with values[id % len(values)].
	values []string
	// The writer changes the rows from 1 to changing in turn.
	changing int
}

// The rows that change are the best-selling products and accounts of the largest tenant, so changes show in answers.
var (
	products = &dimension{"products", "category", categories, 100}
	accounts = &dimension{"accounts", "plan", plans, 1000}
)

func (d *dimension) loadedSQL() string {
	return fmt.Sprintf("%s[1 + i %% %d]", listSQL(d.values), len(d.values))
}

const (
	eventColumns = `id BIGINT, tenant INTEGER, ts TIMESTAMPTZ, user_id BIGINT, account_id INTEGER, product_id INTEGER,
		country VARCHAR, kind VARCHAR, page VARCHAR, amount DECIMAL(10, 2), duration_ms DOUBLE, props JSON`

	salesView = `SELECT e.id, e.tenant, e.ts, e.country, e.user_id, e.amount, p.category, p.brand, p.cost
		FROM events e JOIN products p ON p.id = e.product_id WHERE e.kind = 'purchase'`
)

// eventsSQL selects events from one number up to another. They are in order of time, a step apart on average.
// appendEvent draws from the same distributions.
func eventsSQL(from, to int64, first time.Time, step time.Duration) string {
	values := []string{
		"i",
		skewedSQL(fmt.Sprint("person / ", userCount), tenantCount),
		fmt.Sprintf("make_timestamptz(%d + ((i + %s) * %d / 1000)::BIGINT)", first.UnixMicro(), uniformSQL(1), step),
		fmt.Sprintf("person * %d %% 4294967296", userScatter),
		fmt.Sprint("1 + person // ", accountUsers),
		skewedSQL(uniformSQL(2), productCount),
		pickSQL(countries, uniformSQL(3)),
		pickSQL(kinds, uniformSQL(4)),
		fmt.Sprintf("'/' || %s || '/page-' || %s",
			pickSQL(sections, uniformSQL(5)), skewedSQL(uniformSQL(6), sectionPages)),
		fmt.Sprintf("pow(500, %s)", uniformSQL(7)),
		fmt.Sprintf("round(5 * pow(1000, %s * %s), 1)", uniformSQL(8), uniformSQL(9)),
		fmt.Sprintf(`'{"browser":"' || %s || '","source":"' || %s || '"}'`,
			pickSQL(browsers, uniformSQL(10)), pickSQL(sources, uniformSQL(11))),
	}
	return fmt.Sprintf("SELECT %s FROM (SELECT i, floor(%s * %d)::BIGINT AS person FROM range(%d, %d) t(i))",
		strings.Join(values, ", "), uniformSQL(0), userCount, from, to)
}

// Load creates the tables on a server that has none of them. The events fill the 90 days up to now.
func Load(ctx context.Context, s *drive.Server, events int64, clustered bool) error {
	options := ""
	if clustered {
		options = " WITH (cluster_by='tenant,ts')"
	}
	statements := []string{
		"CREATE TABLE events (" + eventColumns + ")" + options,
		`CREATE TABLE products (
			id INTEGER PRIMARY KEY, name VARCHAR, category VARCHAR, brand VARCHAR, cost DECIMAL(8, 2))`,
		"CREATE TABLE accounts (id INTEGER PRIMARY KEY, name VARCHAR, plan VARCHAR, industry VARCHAR, seats INTEGER)",
		"CREATE VIEW sales AS " + salesView,
		fmt.Sprintf(`INSERT INTO products SELECT i, 'Product ' || i, %s, 'Brand ' || i %% 97, pow(50, %s)
			FROM generate_series(1, %d) t(i)`, products.loadedSQL(), uniformSQL(0), productCount),
		fmt.Sprintf(`INSERT INTO accounts SELECT i, 'Account ' || i, %s, %s, %s FROM generate_series(1, %d) t(i)`,
			accounts.loadedSQL(), pickSQL(industries, uniformSQL(1)), skewedSQL(uniformSQL(2), 500), accountCount),
	}
	first, step := time.Now().Add(-keptDays*day), keptDays*day/time.Duration(events)
	for from := int64(0); from < events; from += loadRows {
		statements = append(statements, "INSERT INTO events "+eventsSQL(from, min(from+loadRows, events), first, step))
	}
	for _, statement := range append(statements, "CHECKPOINT") {
		if err := s.Execute(ctx, statement); err != nil {
			return err
		}
	}
	return ExpectLoaded(ctx, s, events)
}

// ExpectLoaded checks that the server has the events of a Load and no others, and waits until SQL can read them.
func ExpectLoaded(ctx context.Context, s *drive.Server, events int64) error {
	const query = `SELECT count(*) AS n FROM events e
		JOIN products p ON p.id = e.product_id JOIN accounts a ON a.id = e.account_id`
	return s.ExpectRow(ctx, query, `{"n":%d}`, events)
}
