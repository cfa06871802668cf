package ingest

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/testkit/rowtest"
)

// The tests in this package go through Read and Infer, whichever package has the code that they reach.

// These limits are promised in docs/files.md.
const (
	maxRejections, maxWarnings, maxNotes, maxOddNamed = 100, 20, 10, 5
	maxStructFields, maxFooterBytes                   = 64, 64 << 20
)

var namedTypes = map[string]schema.Type{
	"MONEY": rowtest.Decimal(10, 2),
	"LIST":  schema.ListOf(rowtest.Of(schema.Integer)),
	"WORDS": schema.ListOf(rowtest.Of(schema.Varchar)),
	"GRID":  schema.ListOf(schema.ListOf(rowtest.Of(schema.Integer))),
	"PAIR":  rowtest.Struct(rowtest.Of(schema.Integer), rowtest.Of(schema.Varchar)),
}

// newTable reads "id BIGINT KEY, price MONEY".
func newTable(definition string) *schema.Table {
	var fields []schema.Field
	var key []int
	for i, column := range strings.Split(definition, ", ") {
		words := strings.Fields(column)
		t, named := namedTypes[words[1]]
		if !named {
			if err := t.Kind.UnmarshalText([]byte(words[1])); err != nil {
				panic(err)
			}
		}
		if fields = append(fields, schema.Field{Name: words[0], Type: t}); len(words) > 2 {
			key = append(key, i)
		}
	}
	table := tableOf(fields)
	table.Key = key
	return table
}

func tableOf(fields []schema.Field) *schema.Table {
	table := &schema.Table{Name: "t"}
	for _, field := range fields {
		table.AddColumn(schema.Column{Name: field.Name, Type: field.Type})
	}
	return table.Indexed()
}

// newOptions reads "dates=dmy skip ignore".
func newOptions(t testing.TB, settings string) (options Options) {
	t.Helper()
	for setting := range strings.FieldsSeq(settings) {
		switch name, value, _ := strings.Cut(setting, "="); name {
		case "skip":
			options.SkipBad = true
		case "ignore":
			options.IgnoreUnknown = true
		case "type":
			options.ContentType = value
		default:
			if known, err := options.Set(name, value); !known || err != nil {
				t.Fatalf("option %s: known %v, %v", setting, known, err)
			}
		}
	}
	return options
}

// readRows spells each row as its values in JSON, with commas between values and spaces between rows.
func readRows(body io.Reader, table *schema.Table, options Options) (string, Result, error) {
	var rows []string
	values := schema.Type{Kind: schema.Struct, Fields: table.Fields()}
	values.Fields[0].Name = ""
	result, err := Read(body, table, options, func(r Row) error {
		text := format.AppendPlain(nil, &values, r.Fields)
		if text = text[1 : len(text)-1]; r.Deleted {
			text = append(text, "(deleted)"...)
		}
		rows = append(rows, string(text))
		return nil
	})
	return strings.Join(rows, " "), result, err
}

// inferRows returns the columns that Infer chooses, and after a colon the rows that Read then gives.
func inferRows(t testing.TB, body string, options Options) (string, error) {
	t.Helper()
	inferred, err := Infer(strings.NewReader(body), options)
	if err != nil {
		return "", err
	}
	defer func() {
		if err := inferred.Close(); err != nil {
			t.Error(err)
		}
	}()
	var columns []string
	for _, column := range inferred.Columns {
		columns = append(columns, fmt.Sprint(column.Name, " ", column.Type))
	}
	table := tableOf(inferred.Columns)
	table.Key = []int{0}
	rows, _, err := readRows(inferred.Body(), table, options)
	if err != nil {
		t.Errorf("the columns %q refuse the body %q that they were inferred from: %v", columns, fault.Excerpt(body), err)
	}
	return strings.Join(columns, ", ") + ": " + rows, nil
}

// scenario is a body and its outcome: the rows, or after "!" the parts of a refusal between "…".
// Without a table, the columns are inferred.
type scenario struct{ name, table, options, body, want string }

func runScenarios(t *testing.T, scenarios []scenario) {
	for _, s := range scenarios {
		t.Run(s.name, func(t *testing.T) {
			var got string
			var err error
			if options := newOptions(t, s.options); s.table == "" {
				got, err = inferRows(t, s.body, options)
			} else {
				got, _, err = readRows(strings.NewReader(s.body), newTable(s.table), options)
			}
			if refusal, ok := strings.CutPrefix(s.want, "!"); ok {
				wantFault(t, err, fault.Invalid, strings.Split(refusal, "…")...)
			} else if err != nil || got != s.want {
				t.Errorf("got  %s, %v\nwant %s", got, err, s.want)
			}
		})
	}
}

func wantFault(t testing.TB, err error, kind fault.Kind, parts ...string) {
	t.Helper()
	if got, _ := fault.Classify(err); err == nil || got != kind {
		t.Fatalf("got the error %v of kind %d, want one of kind %d", err, got, kind)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q lacks %q", err, part)
		}
	}
}

// wantSendersFault accepts any outcome but one that blames the server.
func wantSendersFault(t testing.TB, err error) {
	t.Helper()
	if kind, _ := fault.Classify(err); err != nil && kind != fault.Invalid && kind != fault.TooLarge {
		t.Fatalf("bad input gave an error of kind %d: %v", kind, err)
	}
}

func discard(Row) error { return nil }
