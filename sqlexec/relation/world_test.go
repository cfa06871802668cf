package relation_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/testkit/tarntest"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/relation"
)

// tables has NULLs in every column that can, rows without partners, and in tenant 3 a value of big that
// overflows when doubled. Product 11, which nothing sells, has one too.
const tables = `
CREATE TABLE sales (id BIGINT PRIMARY KEY, tenant INTEGER, product INTEGER, country VARCHAR, day DATE,
	amount DECIMAL(9,2), units BIGINT, score DOUBLE, big BIGINT);
CREATE TABLE products (product INTEGER PRIMARY KEY, name VARCHAR, maker SMALLINT, big BIGINT);
CREATE TABLE makers (maker INTEGER PRIMARY KEY, country VARCHAR);
CREATE TABLE prices (tenant INTEGER, country VARCHAR, price BIGINT, PRIMARY KEY (tenant, country));
INSERT INTO sales SELECT i, nullif(i % 5, 4), nullif(i * 7 % 11, 10),
	['de', 'fr', '', NULL, 'us', 'de', 'é'][1 + i % 7],
	DATE '2026-01-01' + nullif(i * i % 13, 12)::INTEGER, nullif(i * 37 % 101, 3) * 1.25 - 20, nullif(i * i * i % 97, 8),
	[0.5, -1.25, NULL, 3, 0, 'inf'::DOUBLE, 'nan'::DOUBLE, 8, 2][1 + i % 9],
	CASE i WHEN 13 THEN 9223372036854775807 ELSE i END
	FROM range(120) t(i);
INSERT INTO products SELECT i, nullif('p' || i % 6, 'p5'), nullif(i % 5, 0),
	CASE i WHEN 11 THEN 9223372036854775807 ELSE i END
	FROM range(2, 12) t(i);
INSERT INTO makers VALUES (1, 'de'), (2, NULL), (4, 'fr'), (70000, 'us');
INSERT INTO prices VALUES (0, 'de', 5), (1, 'de', 7), (1, '', NULL), (2, 'é', 11), (9, 'fr', 1);
CREATE VIEW daily AS SELECT tenant, day, count(*) AS n, sum(amount) AS total, max(units) AS most
	FROM sales GROUP BY ALL;
CREATE VIEW by_product AS SELECT product, count(*) AS n, sum(id * id) AS weight FROM sales GROUP BY ALL;
CREATE VIEW by_country AS SELECT country, count(*) AS n, min(id) AS first, sum(amount) AS total FROM sales GROUP BY ALL`

// world answers queries by DuckDB and by plans.
type world struct {
	t       testing.TB
	server  *tarntest.Server
	catalog *schema.Catalog
	// rows has each table's rows, and byKey their fields.
	rows  map[schema.TableID]relation.Rows
	byKey map[schema.TableID]map[string][]byte
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, server: tarntest.Start(t)}
	w.rows, w.byKey = map[schema.TableID]relation.Rows{}, map[schema.TableID]map[string][]byte{}
	w.server.SQL(tables)
	w.catalog = w.server.Store.Head().Catalog
	for _, table := range w.catalog.Tables {
		all, err := w.ask("FROM " + table.Name)
		w.must(err)
		w.rows[table.ID], w.byKey[table.ID] = all.rows, map[string][]byte{}
		for _, fields := range all.fields {
			key, err := row.AppendKey(nil, table, fields)
			w.must(err)
			w.byKey[table.ID][string(key)] = fields
		}
	}
	return w
}

func (w *world) must(err error) {
	if w.t.Helper(); err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) analyse(sql string) (sqltext.Statement, *analyze.Plan) {
	statement, err := sqltext.Lex(nil, []byte(sql))
	w.must(err)
	plan, err := w.server.Executor.Analyzer.Query(w.t.Context(), w.catalog, statement)
	if err != nil {
		w.t.Fatalf("%s\n%v", sql, err)
	}
	return statement, plan
}

// answer is a result. It is a format.Writer.
type answer struct {
	types  []schema.Type
	rows   relation.Rows
	fields [][]byte
}

func (a *answer) Write(fields []byte) error {
	fields = slices.Clone(fields)
	var values []expr.Value
	for i, data := range row.Split(nil, fields) {
		values = append(values, expr.Decode(a.types[i].Kind, data))
	}
	a.rows, a.fields = append(a.rows, values), append(a.fields, fields)
	return nil
}

func (*answer) Close() error { return nil }

// lines spells the rows, with doubles short of their last digits, which depend on DuckDB's plan.
func (a *answer) lines() (lines []string) {
	for _, values := range a.rows {
		var line []string
		for i, v := range values {
			switch typ := &a.types[i]; {
			case v.Null:
				line = append(line, "NULL")
			case typ.Kind == schema.Double && !math.IsInf(v.Float, 0):
				line = append(line, fmt.Sprintf("%.13g", v.Float))
			default:
				line = append(line, string(row.AppendText(nil, typ, row.At(expr.AppendField(nil, typ.Kind, v), 0))))
			}
		}
		lines = append(lines, strings.Join(line, "|"))
	}
	return lines
}

// ask returns DuckDB's answer.
func (w *world) ask(sql string) (*answer, error) {
	_, plan := w.analyse(sql)
	a := &answer{}
	sink := func(columns []schema.Field) (format.Writer, error) {
		for _, column := range columns {
			a.types = append(a.types, column.Type)
		}
		return a, nil
	}
	_, err := w.server.Executor.Query(w.t.Context(), plan, sql, instance.Settings{}, sink)
	return a, err
}

// read returns a query's plan, or the refusal. With vary, most of its constants are variables.
func (w *world) read(sql string, vary bool) (plan *relation.Plan, input *naiveInput, refusal error) {
	statement, analysed := w.analyse(sql)
	input = &naiveInput{world: w}
	use := func(root analyze.Node, run instance.Runner) error {
		constants := markConstants(map[string]any(root), nil)
		isLiteral := func(t *expr.Term) bool { return t.Value != nil }
		w.must(expr.Evaluate(run, slices.DeleteFunc(slices.Clone(constants), isLiteral)))
		for _, t := range constants {
			if *t = *expr.Literal(t.Type, *t.Value); vary && t.Type.Kind != schema.Boolean && !t.Value.Null {
				sample := &expr.Sample{Value: *t.Value}
				*t = expr.Term{Op: expr.OpVariable, Type: t.Type, Position: len(input.variables), Sample: sample}
				input.variables = append(input.variables, sample.Value)
			}
		}
		plan, refusal = relation.Read(root, w.catalog, expr.Compiler{})
		return nil
	}
	err := w.server.Executor.Analyzer.Bind(w.t.Context(), analysed, statement, instance.Settings{}, use)
	if err != nil {
		w.t.Fatalf("%s\n%v", sql, err)
	}
	if refusal == nil {
		refusal = input.compile(plan.Scans)
	}
	return plan, input, refusal
}

// markConstants gives each largest constant expression, and each limit, a term to stand for it.
func markConstants(tree any, constants []*expr.Term) []*expr.Term {
	switch tree := tree.(type) {
	case []any:
		for _, element := range tree {
			constants = markConstants(element, constants)
		}
	case map[string]any:
		t := expr.ReadTerm(tree, nil)
		if number, ok := tree["constant_integer"].(json.Number); ok && tree["type"] == "CONSTANT_VALUE" {
			count, _ := number.Int64()
			t = expr.Literal(expr.Of(schema.BigInt), expr.Value{Whole: count})
		}
		if t.Sources == 0 && t.Op != "error" {
			own := *t
			tree[expr.ResolvedKey] = &own
			return append(constants, &own)
		}
		for _, member := range tree {
			constants = markConstants(member, constants)
		}
	}
	return constants
}

type outcome string

const (
	answered outcome = "answered"
	gaveUp   outcome = "gave up"
	refused  outcome = "refused"
)

// compare fails the test if a plan answers other than DuckDB does. The order counts if the query ends in one.
func (w *world) compare(sql string, vary bool) (outcome, error) {
	w.t.Helper()
	plan, input, refusal := w.read(sql, vary)
	if refusal != nil {
		return refused, refusal
	}
	rows, err := plan.Run(input, input.variables, new(relation.Arena))
	if errors.Is(err, expr.ErrUnsure) {
		return gaveUp, err
	}
	w.must(err)
	want, err := w.ask(sql)
	if err != nil {
		w.t.Errorf("%s\nwas answered, though DuckDB fails: %v", sql, err)
		return answered, nil
	}
	gotLines, wantLines := (&answer{types: plan.Types, rows: rows}).lines(), want.lines()
	if !strings.Contains(sql[strings.LastIndex(sql, ")")+1:], "ORDER BY") {
		slices.Sort(gotLines)
		slices.Sort(wantLines)
	}
	if !slices.Equal(gotLines, wantLines) || fmt.Sprint(plan.Types) != fmt.Sprint(want.types) {
		w.t.Errorf("%s\n got %v %.1500s\nwant %v %.1500s", sql,
			plan.Types, strings.Join(gotLines, " "), want.types, strings.Join(wantLines, " "))
	}
	return answered, nil
}
