package rowtest

import (
	"fmt"
	"math/big"
	"strings"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// Literal spells a value in DuckDB's SQL. It does not use row.AppendText, so it can check it.
func Literal(t schema.Type, value []byte) string {
	if value == nil {
		return "NULL"
	}
	if t.Kind.IsNested() {
		return nestedLiteral(t, row.Split(nil, value))
	}
	if infinity := Infinity(t.Kind); infinity != 0 && max(row.Int(value), -row.Int(value)) == infinity {
		return fmt.Sprintf("'%sinfinity'::%s", strings.TrimRight(row.Big(value).String(), "0123456789"), t)
	}
	switch t.Kind {
	case schema.Float, schema.Double:
		return fmt.Sprintf("'%v'::DOUBLE::%s", row.Float(value), t)
	case schema.Varchar, schema.JSON:
		return fmt.Sprintf("decode(unhex('%x'))", value)
	case schema.Blob:
		return fmt.Sprintf("unhex('%x')", value)
	case schema.UUID:
		return fmt.Sprintf("'%x'::UUID", value)
	case schema.Date:
		return fmt.Sprintf("(DATE '1970-01-01' + %d)", row.Int(value))
	case schema.Time:
		micros := row.Int(value)
		return fmt.Sprintf("TIME '%d:%02d:%02d.%06d'", micros/3600e6, micros/60e6%60, micros/1e6%60, micros%1e6)
	case schema.Timestamp:
		return fmt.Sprintf("make_timestamp(%d)", row.Int(value))
	case schema.TimestampTZ:
		return fmt.Sprintf("make_timestamptz(%d)", row.Int(value))
	case schema.TimestampNS:
		return fmt.Sprintf("make_timestamp_ns(%d)", row.Int(value))
	case schema.Interval:
		months, days, micros := row.Interval(value)
		return fmt.Sprintf("(to_months(%d) + to_days(%d) + to_microseconds(%d))", months, days, micros)
	}
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(t.Scale)), nil)
	return fmt.Sprintf("'%s'::%s", new(big.Rat).SetFrac(row.Big(value), unit).FloatString(int(t.Scale)), t)
}

func nestedLiteral(t schema.Type, values [][]byte) string {
	parts := make([]string, len(values))
	for i, value := range values {
		parts[i] = Literal(t.Fields[i%len(t.Fields)].Type, value)
	}
	switch t.Kind {
	case schema.List:
		return "[" + strings.Join(parts, ", ") + "]"
	case schema.Map:
		var keys, items []string
		for i := 0; i < len(parts); i += 2 {
			keys, items = append(keys, parts[i]), append(items, parts[i+1])
		}
		return fmt.Sprintf("map([%s], [%s])", strings.Join(keys, ", "), strings.Join(items, ", "))
	}
	for i, field := range t.Fields {
		parts[i] = schema.Quote(field.Name) + " := " + parts[i]
	}
	return "struct_pack(" + strings.Join(parts, ", ") + ")"
}

// Retyped returns a type with every part that is not nested replaced by change.
func Retyped(t schema.Type, change func(schema.Type) schema.Type) schema.Type {
	if !t.Kind.IsNested() {
		return change(t)
	}
	changed := schema.Type{Kind: t.Kind}
	for _, field := range t.Fields {
		changed.Fields = append(changed.Fields, schema.Field{Name: field.Name, Type: Retyped(field.Type, change)})
	}
	return changed
}

// Converted returns a value with every part that is neither nested nor NULL replaced by convert.
func Converted(t schema.Type, value []byte, convert func(schema.Type, []byte) []byte) []byte {
	switch {
	case value == nil:
		return nil
	case !t.Kind.IsNested():
		return convert(t, value)
	}
	converted := []byte{}
	for i, part := range row.Split(nil, value) {
		converted = row.AppendValue(converted, Converted(t.Fields[i%len(t.Fields)].Type, part, convert))
	}
	return converted
}
