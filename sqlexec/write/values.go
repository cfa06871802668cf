package write

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"
	"strings"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/literal"
)

// valuesReader reads names, literals, parameters and lists of VALUES without DuckDB, whose parser takes a hundred
// times as long. Once it meets anything else it has failed, and what it reads after that means nothing.
type valuesReader struct {
	instance.Settings
	statement sqltext.Statement
	reserved  map[string]bool
	table     *schema.Table
	at        int
	failed    bool
	// positional counts the question marks, and named is set by any other parameter.
	positional int
	named      bool
	literals   literal.Reader
	// positions says which column each value of a row is for, and fields has the defaults of the others.
	positions []int
	fields    [][]byte
}

func (r *valuesReader) require(holds bool) { r.failed = r.failed || !holds }

func (r *valuesReader) take(words ...string) bool {
	if r.failed || !r.statement.Is(r.at, words...) {
		return false
	}
	r.at += len(words)
	return true
}

// name returns the next name, folded.
func (r *valuesReader) name() string {
	kind, name := r.statement.Kind(r.at), schema.Fold(r.statement.Unquoted(r.at))
	r.require(kind == sqltext.QuotedName || kind == sqltext.Word && !r.reserved[name])
	r.at++
	return name
}

// column returns 0 after a failure.
func (r *valuesReader) column() int {
	name := r.name()
	position := slices.IndexFunc(r.table.Columns, func(column schema.Column) bool {
		return len(column.Name) == len(name) && schema.Fold(column.Name) == name
	})
	r.require(position >= 0)
	return max(position, 0)
}

func (r *valuesReader) columnList() (positions []int) {
	for more := true; more; more = r.take(",") {
		position := r.column()
		r.require(!slices.Contains(positions, position))
		positions = append(positions, position)
	}
	r.require(r.take(")"))
	return positions
}

var nullField = row.AppendNull(nil)

// constantDefault returns the field of a column that a row leaves out, or nil if DuckDB must work that out.
func constantDefault(column *schema.Column) []byte {
	if column.DefaultField == nil && column.Default == "" {
		return nullField
	}
	return column.DefaultField
}

// readHead reads [(columns)] VALUES.
func (r *valuesReader) readHead() {
	listed := r.take("(")
	if listed {
		r.positions = r.columnList()
	}
	r.fields = make([][]byte, len(r.table.Columns))
	for position := range r.table.Columns {
		if column := &r.table.Columns[position]; !listed {
			r.positions = append(r.positions, position)
		} else if !slices.Contains(r.positions, position) {
			r.fields[position] = constantDefault(column)
			r.require(r.fields[position] != nil && (r.Zone == "" || column.Default == "" || !column.Type.Kind.IsNested()))
		}
	}
	r.require(r.take("VALUES"))
}

// readRows reads (v, …)[, …] after the head, and returns the fields of each row.
func (r *valuesReader) readRows() (rows [][]byte) {
	given := make([]byte, 0, 128)
	for more := true; more; more = r.take(",") {
		given = given[:0]
		for i, position := range r.positions {
			r.require(i == 0 && r.take("(") || i > 0 && r.take(","))
			start := len(given)
			given = row.AppendValue(given, r.value(position))
			r.fields[position] = given[start:]
		}
		r.require(r.take(")"))
		rows = append(rows, slices.Concat(r.fields...))
	}
	return rows
}

// readPiece returns the rows of one piece of a long list whose head r has read, or nil if they need DuckDB.
func (r *valuesReader) readPiece(piece sqltext.Statement) [][]byte {
	fresh := *r
	fresh.statement, fresh.at = piece, 0
	if rows := fresh.readRows(); !fresh.failed && fresh.at == piece.Len() {
		return rows
	}
	return nil
}

// parameterName is empty unless the next token is a parameter.
func (r *valuesReader) parameterName() string {
	switch {
	case r.statement.Is(r.at, "?"):
		return strconv.Itoa(r.positional + 1)
	case r.statement.Kind(r.at) == sqltext.Parameter:
		return schema.Fold(string(r.statement.Token(r.at)[1:]))
	}
	return ""
}

// value reads one for a column. It is nil for NULL, and valid until the next is read.
func (r *valuesReader) value(position int) (value []byte) {
	typ := &r.table.Columns[position].Type
	// The Postgres protocol spells a parameter's type so.
	if r.statement.Kind(r.at+1) == sqltext.Parameter && r.take("(") {
		_, isText := r.Params[r.parameterName()].(string)
		value = r.value(position)
		r.require(isText || value == nil || typ.Kind == schema.Double)
		r.require(r.take("::", typ.Kind.String(), ")") && typ.Kind != schema.Decimal)
		return value
	}
	switch r.statement.Kind(r.at) {
	case sqltext.Word:
		if r.take("NULL") {
			return nil
		}
		r.require(r.take("TRUE") || r.take("FALSE"))
		value = r.literals.Boolean(typ, r.statement.Is(r.at-1, "TRUE"))
	case sqltext.Parameter:
		name := r.parameterName()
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
		value = r.literals.Token(typ, r.statement, r.at, negative)
		r.at++
	}
	r.require(value != nil && (r.Zone == "" || typ.Kind != schema.TimestampTZ))
	return value
}

func (r *valuesReader) parameter(typ *schema.Type, given any) []byte {
	number, isNumber := given.(json.Number)
	if text, isText := given.(string); isText && typ.Kind == schema.Double && json.Valid([]byte(text)) && text == strings.TrimSpace(text) {
		number, isNumber = json.Number(text), true
	}
	if !isNumber || typ.Kind != schema.Double {
		return r.literals.Given(typ, given)
	}
	// A parameter that goes into a DOUBLE is bound as one, whatever its digits.
	double, err := number.Float64()
	if err != nil || double == 0 && math.Signbit(double) {
		return nil
	}
	return row.At(row.AppendDouble(nil, double), 0)
}
