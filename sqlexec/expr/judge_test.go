package expr_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/testkit/tarntest"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/instance"
)

var seed = flag.Uint64("seed", 1, "the seed from which values are drawn")

// judge asks DuckDB, in one time zone.
type judge struct {
	*testing.T
	server *tarntest.Server
	zone   string
}

func newJudge(t *testing.T) judge { return judge{T: t, server: tarntest.Start(t)} }

func (j judge) in(zone string) judge { return judge{j.T, j.server, strings.TrimPrefix(zone, "UTC")} }

func (j judge) session(use func(instance.Runner) error) error {
	return j.server.Executor.Analyzer.Evaluate(j.Context(), j.server.Store.Head().Catalog, j.zone, use)
}

// ask returns the fields of each row.
func (j judge) ask(query string, params map[string]any) (rows [][]byte, err error) {
	err = j.session(func(run instance.Runner) error {
		return run(query, params, func(fields []byte) error {
			rows = append(rows, slices.Clone(fields))
			return nil
		})
	})
	return rows, err
}

// plan binds a select list over the columns a, b and so on, of these types. It returns the columns' terms too.
func (j judge) plan(list string, types ...string) (root analyze.Node, columns []*expr.Term) {
	j.Helper()
	var inputs []string
	for i, typ := range types {
		inputs = append(inputs, fmt.Sprintf("NULL::%s AS %c", typ, 'a'+i))
	}
	const query = "SELECT json_serialize_plan($text::VARCHAR, skip_null := true, skip_empty := true, optimize := false)"
	rows, err := j.ask(query,
		map[string]any{"text": "SELECT " + list + " FROM (SELECT " + strings.Join(inputs, ", ") + ")"})
	if err != nil {
		j.Fatal(err)
	}
	decoder := json.NewDecoder(bytes.NewReader(row.At(rows[0], 0)))
	decoder.UseNumber()
	if decoder.Decode(&root) != nil || root["plans"] == nil {
		j.Fatalf("%s of %s: %s", list, types, rows[0])
	}
	root = root.Children("plans")[0]
	source := root
	for source.Children("children")[0].Text("type") != "LOGICAL_DUMMY_SCAN" {
		source = source.Children("children")[0]
	}
	for i, input := range source.Children("expressions") {
		columns = append(columns, expr.Column(expr.ReadType(input.Child("return_type")), 0, i))
	}
	return root, columns
}

// terms reads a select list as plan does, and works out its constants.
func (j judge) terms(list string, types ...string) (terms, columns []*expr.Term, c expr.Compiler) {
	j.Helper()
	root, columns := j.plan(list, types...)
	terms = expr.ReadTerms(root.Children("expressions"), columns)
	if err := j.session(func(run instance.Runner) error {
		return expr.Evaluate(run, expr.Constants(terms))
	}); err != nil {
		j.Fatalf("%s: %v", list, err)
	}
	c, err := j.server.Executor.Zones.Compiler(j.Context(), j.server.Store.Head().Catalog, j.zone, terms)
	if err != nil {
		j.Fatal(err)
	}
	return terms, columns, c
}

// over returns a query of a select list over the rows whose columns these texts spell.
func over(list string, types []string, texts [][]any) (query string, params map[string]any) {
	var inputs []string
	params = map[string]any{}
	for i, typ := range types {
		name := string(rune('a' + i))
		inputs, params[name] = append(inputs, fmt.Sprintf("unnest($%s::VARCHAR[])::%s AS %[1]s", name, typ)), texts[i]
	}
	return "SELECT " + list + " FROM (SELECT " + strings.Join(inputs, ", ") + ")", params
}

// spell gives equal texts only to values of the same bytes, but for NaNs.
func spell(typ schema.Type, v expr.Value) string {
	if v.Null {
		return "NULL"
	} else if typ.Kind != schema.List {
		return expr.Literal(typ, v).SQL(nil)
	}
	var elements []string
	for _, data := range row.Split(nil, v.Bytes) {
		elements = append(elements, spell(typ.Fields[0].Type, expr.Decode(typ.Fields[0].Type.Kind, data)))
	}
	return fmt.Sprint(elements)
}
