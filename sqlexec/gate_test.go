package sqlexec_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tarn/internal/testkit/tarntest"
	"tarn/sqlexec/analyze"
)

// steadyInTarn lists what DuckDB does not call consistent, though no user of tarn can make it vary.
var steadyInTarn = []string{"error", "current_database", "current_schema", "current_schemas", "in_search_path"}

func TestEveryUnsteadyFunctionIsListed(t *testing.T) {
	functions := openPlain(t).rows("SELECT DISTINCT function_name, stability FROM duckdb_functions() WHERE stability <> 'CONSISTENT'")
	if len(functions) == 0 {
		t.Fatal("DuckDB lists no such function")
	}
	for _, function := range functions {
		name := function[0]
		if !analyze.ForbiddenFunctions[name] && !analyze.VolatileFunctions[name] && !slices.Contains(steadyInTarn, name) &&
			(function[1] == "VOLATILE" || !analyze.ClockFunctions[name]) {
			t.Errorf("%s is %s, and the gate would let its result be cached", name, function[1])
		}
	}
}

// The parse tree shows a macro by its name alone, so the name must be listed as its body would be.
func TestMacrosAreListedLikeWhatTheyCall(t *testing.T) {
	plain, words := openPlain(t), regexp.MustCompile(`\w+`)
	relations := map[string]bool{}
	for _, name := range plain.rows(`SELECT function_name FROM duckdb_functions() WHERE function_type LIKE 'table%'
		UNION SELECT view_name FROM duckdb_views() WHERE schema_name <> 'information_schema'
		EXCEPT SELECT function_name FROM duckdb_functions() WHERE function_type IN ('scalar', 'aggregate')`) {
		relations[name[0]] = !analyze.PureTableFunctions[name[0]]
	}
	for _, macro := range plain.rows("SELECT function_name, regexp_replace(macro_definition, '''[^'']*''', '', 'g') FROM duckdb_functions() WHERE function_type = 'macro'") {
		name := macro[0]
		for _, called := range words.FindAllString(strings.ToLower(macro[1]), -1) {
			switch {
			case analyze.ForbiddenFunctions[name]:
			case analyze.ForbiddenFunctions[called], relations[called] && !analyze.CatalogRelations[called],
				analyze.VolatileFunctions[called] && !analyze.VolatileFunctions[name],
				analyze.ClockFunctions[called] && !analyze.ClockFunctions[name],
				(analyze.CatalogRelations[called] || analyze.CatalogFunctions[called]) && !analyze.CatalogFunctions[name]:
				t.Errorf("the macro %s uses %s, and is not listed for it", name, called)
			}
		}
	}
}

func TestListedNamesExist(t *testing.T) {
	// The first four are keywords, and getenv belongs to DuckDB's shell.
	known := map[string]bool{"current_time": true, "current_timestamp": true, "localtime": true, "localtimestamp": true, "getenv": true}
	for _, name := range openPlain(t).rows("SELECT function_name FROM duckdb_functions() UNION SELECT view_name FROM duckdb_views()") {
		known[name[0]] = true
	}
	for _, list := range []map[string]bool{
		analyze.PureTableFunctions, analyze.CatalogRelations, analyze.CatalogFunctions, analyze.ForbiddenFunctions, analyze.VolatileFunctions, analyze.ClockFunctions,
	} {
		for _, name := range slices.Sorted(maps.Keys(list)) {
			if !known[name] {
				t.Errorf("DuckDB has nothing called %s", name)
			}
		}
	}
}

func TestOnlyListedTableFunctionsPass(t *testing.T) {
	server := tarntest.Start(t)
	for _, function := range openPlain(t).rows("SELECT DISTINCT function_name FROM duckdb_functions() WHERE function_type LIKE 'table%'") {
		name := function[0]
		reply := server.Do("POST", "/sql", `FROM "`+name+`"()`)
		if listed := analyze.PureTableFunctions[name] || analyze.CatalogRelations[name]; listed == strings.Contains(reply.Body, "is not allowed") {
			t.Errorf("%s is listed: %t, and gave %d %.200s", name, listed, reply.Status, reply.Body)
		}
	}
}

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
