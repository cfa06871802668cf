package analyze_test

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"tarn/internal/base/row"
	"tarn/internal/testkit/tarntest"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/duck"
)

// rowsOf returns the result of a query whose columns are text, from a DuckDB that has no gate.
func rowsOf(t *testing.T, query string) (all [][]string) {
	t.Helper()
	db, err := duck.Open(map[string]string{"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"})
	if err != nil {
		t.Fatal(err)
	}
	defer db.Close()
	conn, err := db.Connect()
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	err = conn.Each(t.Context(), query, nil, func(fields []byte) error {
		var texts []string
		for _, value := range row.Split(nil, fields) {
			texts = append(texts, string(value))
		}
		all = append(all, texts)
		return nil
	})
	if err != nil || all == nil {
		t.Fatalf("%s gave %d rows and %v", query, len(all), err)
	}
	return all
}

// steadyInTarn lists what DuckDB does not call consistent, though no user of tarn can make it vary.
var steadyInTarn = []string{"error", "current_database", "current_schema", "current_schemas", "in_search_path"}

func TestEveryUnsteadyFunctionIsListed(t *testing.T) {
	functions := rowsOf(t, "SELECT DISTINCT function_name, stability FROM duckdb_functions() WHERE stability <> 'CONSISTENT'")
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
	words := regexp.MustCompile(`\w+`)
	relations := map[string]bool{}
	for _, name := range rowsOf(t, `SELECT function_name FROM duckdb_functions() WHERE function_type LIKE 'table%'
		UNION SELECT view_name FROM duckdb_views() WHERE schema_name <> 'information_schema'
		EXCEPT SELECT function_name FROM duckdb_functions() WHERE function_type IN ('scalar', 'aggregate')`) {
		relations[name[0]] = !analyze.PureTableFunctions[name[0]]
	}
	for _, macro := range rowsOf(t, "SELECT function_name, regexp_replace(macro_definition, '''[^'']*''', '', 'g') FROM duckdb_functions() WHERE function_type = 'macro'") {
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
	for _, name := range rowsOf(t, "SELECT function_name FROM duckdb_functions() UNION SELECT view_name FROM duckdb_views()") {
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
	for _, function := range rowsOf(t, "SELECT DISTINCT function_name FROM duckdb_functions() WHERE function_type LIKE 'table%'") {
		name := function[0]
		reply := server.Do("POST", "/sql", `FROM "`+name+`"()`)
		if listed := analyze.PureTableFunctions[name] || analyze.CatalogRelations[name]; listed == strings.Contains(reply.Body, "is not allowed") {
			t.Errorf("%s is listed: %t, and gave %d %.200s", name, listed, reply.Status, reply.Body)
		}
	}
}
