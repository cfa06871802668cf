package flight

import (
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/node"
)

// params are one row of them, as the node takes it.
type params = map[string]any

// binding fits the columns of an Arrow stream to a script's parameters.
type binding struct {
	// sql casts each parameter whose value does not carry its type.
	sql     string
	keys    []string
	columns []schema.Field
	// positions has the column of each parameter.
	positions []int
}

// bind goes by the names if the columns have them all, and else by their order.
func bind(s *script, columns []schema.Field) (*binding, error) {
	b, byName := &binding{columns: columns}, map[string]int{}
	for i, column := range columns {
		byName[schema.Fold(strings.TrimPrefix(column.Name, "$"))] = i
	}
	found := 0
	for i, name := range s.names {
		position, has := byName[name]
		if has && name != "" {
			found++
		}
		b.keys, b.positions = append(b.keys, s.keyOf(i)), append(b.positions, position)
	}
	switch {
	case found > 0 && found < len(s.names):
		missing := slices.IndexFunc(s.names, func(name string) bool { _, has := byName[name]; return !has })
		return nil, fault.Bad(fault.StateBadParameter, "parameter $%s has no value", fault.Excerpt(s.names[missing]))
	case found == 0 && len(columns) != len(s.names):
		return nil, fault.Bad(fault.StateBadParameter, "the statement has %d parameters, and %d are given", len(s.names), len(columns))
	case found == 0:
		for i := range b.positions {
			b.positions[i] = i
		}
	}
	valuesAt := s.plainValues()
	b.sql = s.respell(func(at, param int) string {
		t := columns[b.positions[param]].Type
		// A decimal is cast to its column's type anyway, and with a cast of its own each row would be a run of DuckDB.
		isInserted := at > valuesAt && s.Tokens[at].Depth == 1 && s.IsAny(at-1, "(", ",") && s.IsAny(at+1, ")", ",")
		// An integer's width does not matter to an equality, and a cast could keep that from being answered by key.
		isCompared := s.Is(at-1, "=") && (s.Kind(at+1) != sqltext.Symbol || s.IsAny(at+1, ")", ";"))
		if carriesType(t) || isCompared && t.Kind.IsInteger() || isInserted && isExactNumber(t) {
			return "$" + b.keys[param]
		}
		return "CAST($" + b.keys[param] + " AS " + t.String() + ")"
	})
	return b, nil
}

// eachBinding reads a stream of parameters. It reports false if that has no columns, which is how clients send none.
func eachBinding(s *script, in *receiver, visit func(sql string, values params) error) (given bool, err error) {
	if has, err := in.awaitSchema(); !has || err != nil {
		return false, err
	}
	var b *binding
	err = node.ReadArrow(in, func(columns []schema.Field) (err error) {
		if len(columns) > 0 {
			b, err = bind(s, columns)
		}
		return err
	}, func(fields []byte) error {
		// One small message can hold millions of rows.
		if err := context.Cause(in.call.ctx); err != nil {
			return err
		}
		return visit(b.sql, b.values(fields))
	})
	return b != nil, err
}

func (b *binding) values(fields []byte) params {
	values, all := make(params, len(b.keys)), row.Split(nil, fields)
	for i, position := range b.positions {
		values[b.keys[i]] = valueOf(&b.columns[position].Type, all[position])
	}
	return values
}

// carriesType reports whether JSON has a type's values. Text also stands for Arrow's null type, and takes the type of its place.
func carriesType(t schema.Type) bool {
	if t.Kind == schema.List {
		t = t.Fields[0].Type
	}
	return t.Kind == schema.Boolean || t.Kind == schema.BigInt || t.Kind == schema.Varchar
}

// isExactNumber reports a decimal that the node reads from a JSON number without loss, even with a zero before its point.
func isExactNumber(t schema.Type) bool {
	const mostDigits = 38
	return t.Kind == schema.Decimal && t.Scale < mostDigits
}

func valueOf(t *schema.Type, value []byte) any {
	switch {
	case value == nil:
		return nil
	case t.Kind == schema.Boolean:
		return row.Bool(value)
	case t.Kind.IsInteger(), isExactNumber(*t), t.Kind.Family() == schema.FloatFamily && math.Abs(row.Float(value)) <= math.MaxFloat64:
		return json.Number(row.AppendText(nil, t, value))
	case t.Kind == schema.Decimal:
		// With that zero it has a digit too many, and the node would bind it as a DOUBLE.
		return strings.Replace(string(row.AppendText(nil, t, value)), "0.", ".", 1)
	case t.Kind == schema.List && carriesType(*t):
		list := []any{}
		for _, element := range row.Split(nil, value) {
			list = append(list, valueOf(&t.Fields[0].Type, element))
		}
		return list
	}
	return string(appendText(nil, t, value))
}

// appendText spells a value as DuckDB casts it from text.
func appendText(dst []byte, t *schema.Type, value []byte) []byte {
	switch {
	case t.Kind == schema.Blob:
		for _, c := range value {
			dst = fmt.Appendf(dst, `\x%02x`, c)
		}
		return dst
	case !t.Kind.IsNested():
		return row.AppendText(dst, t, value)
	}
	brackets := "{}"
	if t.Kind == schema.List {
		brackets = "[]"
	}
	dst = append(dst, brackets[0])
	for i, part := range row.Split(nil, value) {
		if t.Kind == schema.Map && i%2 == 1 {
			dst = append(dst, '=')
		} else if i > 0 {
			dst = append(dst, ',')
		}
		field := &t.Fields[i%len(t.Fields)]
		if t.Kind == schema.Struct {
			dst = append(appendQuoted(dst, field.Name), ':')
		}
		switch {
		case part == nil:
			dst = append(dst, "NULL"...)
		case field.Type.Kind.IsNested():
			dst = appendText(dst, &field.Type, part)
		default:
			dst = appendQuoted(dst, string(appendText(nil, &field.Type, part)))
		}
	}
	return append(dst, brackets[1])
}

var escaper = strings.NewReplacer(`\`, `\\`, `'`, `\'`)

func appendQuoted(dst []byte, text string) []byte {
	return append(append(append(dst, '\''), escaper.Replace(text)...), '\'')
}
