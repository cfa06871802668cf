package sqlexec

import (
	"bytes"
	"context"
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// pointWriteReader knows only these forms, where v is a literal or a parameter:
//
//	INSERT INTO t [(columns)] VALUES (v, …)[, …] [ON CONFLICT [(key)] DO NOTHING | DO UPDATE SET …]
//	UPDATE t SET column = v | column = column ± v, … WHERE key = v [AND …]
//	DELETE FROM t WHERE key = v [AND …]
//
// Once anything else is met it has failed, and what it reads after that means nothing.
type pointWriteReader struct {
	pointWrite
	Settings
	statement sqltext.Statement
	reserved  map[string]bool
	at        int
	failed    bool
	// positional counts the question marks, and named is set by any other parameter.
	positional int
	named      bool
	literals   literalReader
}

// maxPointTokens leaves a long INSERT to the path that takes it in pieces.
const maxPointTokens = 4000

// loadReservedWords finds the words that DuckDB takes for a name only in quotes.
func (e *Executor) loadReservedWords() error {
	e.reservedWords = map[string]bool{}
	return e.inMirror(context.Background(), e.store.Head().Catalog, "", func(s *session, _ *declared) error {
		return s.Each(context.Background(), "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category IN ('reserved', 'type_function')", nil, func(fields []byte) error {
			e.reservedWords[schema.Fold(string(row.At(fields, 0)))] = true
			return nil
		})
	})
}

// readPointWrite returns nil for any other statement.
func readPointWrite(catalog *schema.Catalog, reserved map[string]bool, statement sqltext.Statement, settings Settings) *pointWrite {
	r := &pointWriteReader{Settings: settings, statement: statement, reserved: reserved, failed: statement.Len() > maxPointTokens}
	switch {
	case r.take("INSERT", "INTO"), r.take("INSERT", "OR", "REPLACE", "INTO") && statement.Find(0, "CONFLICT") == statement.Len():
		r.verb = sqltext.Insert
	case r.at == 0 && r.take("UPDATE"):
		r.verb = sqltext.Update
	case r.at == 0 && r.take("DELETE", "FROM"):
		r.verb = sqltext.Delete
	default:
		return nil
	}
	if statement.Is(r.at+1, ".") {
		r.require(r.name() == "main" && r.take("."))
	}
	if r.table = catalog.Table(r.name()); r.failed || r.table == nil || r.table.Source != nil || r.table.Options.VersionColumn != 0 {
		return nil
	}
	if r.verb == sqltext.Insert {
		r.readInsert()
	} else {
		r.readChange()
	}
	if r.failed || r.at < statement.Len() || r.named && r.positional > 0 {
		return nil
	}
	return &r.pointWrite
}

func (r *pointWriteReader) require(holds bool) { r.failed = r.failed || !holds }

func (r *pointWriteReader) take(words ...string) bool {
	if r.failed || !r.statement.Is(r.at, words...) {
		return false
	}
	r.at += len(words)
	return true
}

// name returns the next name, folded.
func (r *pointWriteReader) name() string {
	kind, name := r.statement.Kind(r.at), schema.Fold(r.statement.Unquoted(r.at))
	r.require(kind == sqltext.QuotedName || kind == sqltext.Word && !r.reserved[name])
	r.at++
	return name
}

// column returns 0 after a failure.
func (r *pointWriteReader) column() int {
	name := r.name()
	position := slices.IndexFunc(r.table.Columns, func(column schema.Column) bool {
		return len(column.Name) == len(name) && schema.Fold(column.Name) == name
	})
	r.require(position >= 0)
	return max(position, 0)
}

// qualifiedColumn is column, with the table's name before it or not.
func (r *pointWriteReader) qualifiedColumn() int {
	if r.statement.Is(r.at+1, ".") {
		r.require(r.name() == schema.Fold(r.table.Name) && r.take("."))
	}
	return r.column()
}

func (r *pointWriteReader) columnList() (positions []int) {
	for more := true; more; more = r.take(",") {
		position := r.column()
		r.require(!slices.Contains(positions, position))
		positions = append(positions, position)
	}
	r.require(r.take(")"))
	return positions
}

func (r *pointWriteReader) readInsert() {
	var positions []int
	listed := r.take("(")
	if listed {
		positions = r.columnList()
	}
	values := make([][]byte, len(r.table.Columns))
	for position, column := range r.table.Columns {
		switch {
		case !listed:
			positions = append(positions, position)
		case slices.Contains(positions, position):
		case column.DefaultField != nil:
			values[position] = row.At(column.DefaultField, 0)
			r.require(r.Zone == "" || !column.Type.Kind.IsNested())
		default:
			r.require(column.Default == "")
		}
	}
	r.require(r.take("VALUES"))
	for more := true; more; more = r.take(",") {
		for i, position := range positions {
			r.require(i == 0 && r.take("(") || i > 0 && r.take(","))
			values[position] = r.value(position)
		}
		r.require(r.take(")"))
		r.rows = append(r.rows, joinValues(values))
	}
	if r.reads = r.take("ON", "CONFLICT"); !r.reads {
		return
	}
	if r.require(r.table.Keyed() && len(r.rows) == 1); r.take("(") {
		r.require(slices.Equal(slices.Sorted(slices.Values(r.columnList())), slices.Sorted(slices.Values(r.table.Key))))
	}
	if !r.take("DO", "NOTHING") {
		r.require(r.take("DO", "UPDATE"))
		r.readAssignments(values)
	}
}

func (r *pointWriteReader) readChange() {
	if r.reads = true; r.verb == sqltext.Update {
		r.readAssignments(nil)
	}
	r.require(r.table.Keyed() && r.take("WHERE"))
	values := make([][]byte, len(r.table.Columns))
	for part := range r.table.Key {
		r.require(part == 0 || r.take("AND"))
		position := r.qualifiedColumn()
		r.require(slices.Contains(r.table.Key, position) && values[position] == nil && r.take("="))
		// A float is compared in a type that may not be its column's.
		kind := r.table.Columns[position].Type.Kind
		values[position] = r.value(position)
		r.require(values[position] != nil && kind != schema.Float && kind != schema.Double)
	}
	r.rows = append(r.rows, joinValues(values))
}

// readAssignments takes the values of the row that ON CONFLICT has turned away, or nil.
func (r *pointWriteReader) readAssignments(excluded [][]byte) {
	r.require(r.take("SET"))
	for more := true; more; more = r.take(",") {
		a := assignment{position: r.column()}
		r.require(r.assigns(a.position) && r.take("="))
		if r.statement.IsAny(r.at+1, "+", "-") || r.statement.Is(r.at+1, ".") && r.statement.IsAny(r.at+3, "+", "-") {
			r.require(r.qualifiedColumn() == a.position && canAdd(&r.table.Columns[a.position].Type))
			if a.sign = 1; !r.take("+") {
				a.sign = -1
				r.require(r.take("-"))
			}
		}
		if excluded != nil && schema.Fold(r.table.Name) != "excluded" && r.take("EXCLUDED", ".") {
			r.require(r.column() == a.position)
			a.value = excluded[a.position]
		} else {
			_, isText := r.Params[r.parameterName()].(string)
			r.require(a.sign == 0 || r.statement.Kind(r.at) != sqltext.String && !isText)
			a.value = r.value(a.position)
		}
		r.require(a.sign == 0 || a.value != nil)
		r.assignments = append(r.assignments, a)
	}
}

// parameterName is empty unless the next token is a parameter.
func (r *pointWriteReader) parameterName() string {
	switch {
	case r.statement.Is(r.at, "?"):
		return strconv.Itoa(r.positional + 1)
	case r.statement.Kind(r.at) == sqltext.Parameter:
		return schema.Fold(string(r.statement.Token(r.at)[1:]))
	}
	return ""
}

// value reads one for a column. It is nil for NULL.
func (r *pointWriteReader) value(position int) (value []byte) {
	typ := &r.table.Columns[position].Type
	// The Postgres protocol spells a parameter's type so.
	if r.statement.Kind(r.at+1) == sqltext.Parameter && r.take("(") {
		_, isText := r.Params[r.parameterName()].(string)
		value = r.value(position)
		r.require(isText || value == nil || typ.Kind == schema.Double)
		r.require(r.take("::", typ.Kind.String(), ")") && typ.Kind != schema.Decimal)
		return value
	}
	switch name := r.parameterName(); {
	case r.take("NULL"):
		return nil
	case r.take("TRUE"), r.take("FALSE"):
		value = r.literals.boolean(typ, r.statement.Is(r.at-1, "TRUE"))
	case name != "":
		if r.take("?") {
			r.positional++
		} else {
			r.at, r.named = r.at+1, true
		}
		given, isGiven := r.Params[name]
		if isGiven && given == nil {
			return nil
		}
		value = r.parameter(typ, given)
	default:
		negative := r.take("-")
		value = r.literals.token(typ, r.statement, r.at, negative)
		r.at++
	}
	r.require(value != nil && (r.Zone == "" || typ.Kind != schema.TimestampTZ))
	return bytes.Clone(value)
}

func (r *pointWriteReader) parameter(typ *schema.Type, given any) []byte {
	number, isNumber := given.(json.Number)
	if text, isText := given.(string); isText && typ.Kind == schema.Double && json.Valid([]byte(text)) && text == strings.TrimSpace(text) {
		number, isNumber = json.Number(text), true
	}
	if !isNumber || typ.Kind != schema.Double {
		return r.literals.given(typ, given)
	}
	// A parameter that goes into a DOUBLE is bound as one, whatever its digits.
	double, err := number.Float64()
	if err != nil || double == 0 && math.Signbit(double) {
		return nil
	}
	return row.At(row.AppendDouble(nil, double), 0)
}
