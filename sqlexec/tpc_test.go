// These have one client and load many rows, so the race detector would add much time and find nothing.
//go:build !race

package sqlexec_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"tarn/internal/base/sqltext"
	"tarn/internal/testkit/tarntest"
)

// benchmark is a TPC suite. keys has the primary key of each table.
type benchmark struct {
	name, generate string
	queries        int
	keys           map[string]string
	// changes are the writes after which the queries are asked again.
	changes []string
}

var tpch = benchmark{
	name: "tpch", generate: "CALL dbgen(sf = 0.01)", queries: 22,
	keys: map[string]string{
		"customer": "c_custkey", "lineitem": "l_orderkey, l_linenumber", "nation": "n_nationkey", "orders": "o_orderkey",
		"part": "p_partkey", "partsupp": "ps_partkey, ps_suppkey", "region": "r_regionkey", "supplier": "s_suppkey",
	},
	changes: []string{
		"INSERT OR REPLACE INTO lineitem SELECT * REPLACE (l_quantity + 9 AS l_quantity, 0.05 AS l_discount) FROM lineitem WHERE l_orderkey % 5 = 0",
		"DELETE FROM lineitem WHERE l_orderkey % 11 = 0",
		"DELETE FROM orders WHERE o_orderkey % 11 = 0",
		"UPDATE partsupp SET ps_supplycost = ps_supplycost / 2 WHERE ps_suppkey % 3 = 0",
		"UPDATE customer SET c_acctbal = c_acctbal + 500 FROM nation WHERE n_nationkey = c_nationkey AND n_regionkey = 2",
	},
}

var tpcds = benchmark{
	name: "tpcds", generate: "CALL dsdgen(sf = 0.01)", queries: 99,
	keys: map[string]string{
		"call_center": "cc_call_center_sk", "catalog_page": "cp_catalog_page_sk", "catalog_returns": "cr_item_sk, cr_order_number",
		"catalog_sales": "cs_item_sk, cs_order_number", "customer": "c_customer_sk", "customer_address": "ca_address_sk",
		"customer_demographics": "cd_demo_sk", "date_dim": "d_date_sk", "household_demographics": "hd_demo_sk",
		"income_band": "ib_income_band_sk", "inventory": "inv_date_sk, inv_item_sk, inv_warehouse_sk", "item": "i_item_sk",
		"promotion": "p_promo_sk", "reason": "r_reason_sk", "ship_mode": "sm_ship_mode_sk", "store": "s_store_sk",
		"store_returns": "sr_item_sk, sr_ticket_number", "store_sales": "ss_item_sk, ss_ticket_number", "time_dim": "t_time_sk",
		"warehouse": "w_warehouse_sk", "web_page": "wp_web_page_sk", "web_returns": "wr_item_sk, wr_order_number",
		"web_sales": "ws_item_sk, ws_order_number", "web_site": "web_site_sk",
	},
	changes: []string{
		"INSERT OR REPLACE INTO store_sales SELECT * REPLACE (ss_quantity + 1 AS ss_quantity, ss_sales_price + 1 AS ss_sales_price) FROM store_sales WHERE ss_ticket_number % 4 = 0",
		"DELETE FROM store_sales WHERE ss_ticket_number % 13 = 0",
		"DELETE FROM catalog_sales WHERE cs_order_number % 7 = 0",
		"UPDATE web_sales SET ws_ext_sales_price = ws_ext_sales_price + 10 WHERE ws_item_sk % 2 = 0",
		"DELETE FROM inventory WHERE inv_item_sk % 9 = 0",
	},
}

func TestTPCH(t *testing.T)  { tpch.run(t, tarntest.Start(t)) }
func TestTPCDS(t *testing.T) { tpcds.run(t, tarntest.Start(t, fromTheLake)) }

func (b benchmark) run(t *testing.T, server *tarntest.Server) {
	plain := openPlain(t)
	b.load(t, plain, server)
	server.SQL("CHECKPOINT")
	queries := plain.rows("SELECT query_nr::VARCHAR, query FROM " + b.name + "_queries()")
	if len(queries) != b.queries {
		t.Fatalf("DuckDB has %d queries, want %d", len(queries), b.queries)
	}
	answers, changed, withRows := map[string]string{}, 0, 0
	for _, query := range queries {
		first, again := server.SQL(query[1], "format=typed"), server.SQL(query[1], "format=typed")
		if first.Cache() != "miss" || again.Cache() != "hit" || again.Body != first.Body {
			t.Errorf("query %s: a %s and then a %s; the same answer: %t", query[0], first.Cache(), again.Cache(), again.Body == first.Body)
		}
		withRows += min(1, compareAnswer(t, plain, query[0], query[1], first.Body))
		answers[query[0]] = first.Body
	}
	for _, change := range b.changes {
		want := `{"rows":` + plain.rows(change)[0][0] + ","
		if got := server.SQL(change).Body; !strings.HasPrefix(got, want) {
			t.Errorf("%s gave %s, want %s", change, got, want)
		}
	}
	for _, query := range queries {
		body := server.SQL(query[1], "format=typed").Body
		if compareAnswer(t, plain, query[0]+" after the changes", query[1], body); body != answers[query[0]] {
			changed++
		}
	}
	t.Logf("of %d answers, %d have rows and %d changed", b.queries, withRows, changed)
	if min(changed, withRows) < b.queries/3 {
		t.Error("the data is too small to tell a right answer from a wrong one")
	}
}

// load gives both sides the same tables, with their keys.
func (b benchmark) load(t *testing.T, plain plainDuckDB, server *tarntest.Server) {
	plain.rows(b.generate)
	path := filepath.Join(t.TempDir(), "table.parquet")
	for _, table := range plain.rows("SELECT table_name, string_agg(column_name || ' ' || data_type, ', ' ORDER BY column_index) FROM duckdb_columns() WHERE NOT internal GROUP BY 1 ORDER BY 1") {
		name := table[0]
		create := fmt.Sprintf("CREATE OR REPLACE TABLE %s (%s, PRIMARY KEY (%s))", name, table[1], b.keys[name])
		plain.rows("COPY " + name + " TO " + sqltext.Quote(path))
		plain.rows(create + "; INSERT INTO " + name + " FROM " + sqltext.Quote(path))
		content, err := os.ReadFile(path)
		check(t, err)
		server.SQL(create)
		server.Must("POST", "/append/"+name, string(content))
	}
}

// compareAnswer returns the number of rows. It leaves their order out, since ties may fall either way.
func compareAnswer(t *testing.T, plain plainDuckDB, name, query, body string) int {
	var typed struct{ Rows [][]any }
	check(t, json.Unmarshal([]byte(body), &typed))
	var want [][]any
	for _, encoded := range plain.rows("SELECT json_array(*COLUMNS(*))::VARCHAR FROM (" + strings.TrimRight(query, "; \n") + "\n)") {
		var values []any
		check(t, json.Unmarshal([]byte(encoded[0]), &values))
		want = append(want, values)
	}
	count := len(want)
	for _, got := range typed.Rows {
		at := slices.IndexFunc(want, func(values []any) bool { return slices.EqualFunc(got, values, nearlyEqual) })
		if at < 0 {
			t.Errorf("query %s: DuckDB has no row %v; its next is %v", name, got, want[:min(1, len(want))])
			return count
		}
		want = slices.Delete(want, at, at+1)
	}
	if len(want) > 0 {
		t.Errorf("query %s: %d rows are missing, such as %v", name, len(want), want[0])
	}
	return count
}

// nearlyEqual allows for the last digits of a floating-point sum, and for a number in quotes.
func nearlyEqual(got, want any) bool {
	if got == want {
		return true
	}
	a, errA := strconv.ParseFloat(fmt.Sprint(got), 64)
	b, errB := strconv.ParseFloat(fmt.Sprint(want), 64)
	return errA == nil && errB == nil && math.Abs(a-b) <= 1e-12*math.Abs(b)
}
