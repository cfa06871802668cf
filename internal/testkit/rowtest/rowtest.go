// Package rowtest makes values of every type for tests, with the extremes of each among them.
package rowtest

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// Of returns the type of a kind that has no parameters.
func Of(kind schema.Kind) schema.Type { return schema.Type{Kind: kind} }

// Decimal returns DECIMAL(precision, scale).
func Decimal(precision, scale uint8) schema.Type {
	return schema.Type{Kind: schema.Decimal, Precision: precision, Scale: scale}
}

// Struct returns a struct whose fields are called f0, f1 and so on.
func Struct(types ...schema.Type) schema.Type {
	return schema.Type{Kind: schema.Struct, Fields: Fields(types...)}
}

// Fields names types f0, f1 and so on.
func Fields(types ...schema.Type) []schema.Field {
	fields := make([]schema.Field, len(types))
	for i, t := range types {
		fields[i] = schema.Field{Name: fmt.Sprint("f", i), Type: t}
	}
	return fields
}

// Table returns a plain table whose columns are called f0, f1 and so on.
func Table(id schema.TableID, types ...schema.Type) *schema.Table {
	table := &schema.Table{ID: id, Name: "t"}
	for _, field := range Fields(types...) {
		table.AddColumn(schema.Column{Name: field.Name, Type: field.Type})
	}
	return table.Indexed()
}

// Scalars lists every column type that is not nested, with a DECIMAL of each width.
func Scalars() []schema.Type {
	types := []schema.Type{Decimal(4, 4), Decimal(9, 2), Decimal(18, 0), Decimal(19, 3), Decimal(38, 10)}
	for kind := schema.Boolean; !kind.IsNested(); kind++ {
		if kind != schema.Decimal && kind != schema.TimestampNS {
			types = append(types, Of(kind))
		}
	}
	return types
}

// Types lists Scalars, and every kind of nested type inside every other.
func Types() []schema.Type {
	number, text := Of(schema.Integer), Of(schema.Varchar)
	nested := []schema.Type{schema.ListOf(text), Struct(number, text), schema.MapOf(text, Decimal(38, 10))}
	types := slices.Concat(Scalars(), nested)
	for _, inner := range nested {
		types = append(types, schema.ListOf(inner), Struct(inner, number, inner), schema.MapOf(number, inner))
	}
	return append(types, schema.ListOf(Struct(Scalars()...)), schema.MapOf(Struct(number, schema.ListOf(number)), text))
}

// Source makes a repeatable series of values.
type Source struct {
	*rand.Rand
	// Ordinary leaves out the values that only DuckDB has room for: infinite dates and timestamps,
	// 24:00:00, integers of 39 digits and intervals of centuries.
	Ordinary bool
}

// New returns the Source of a seed.
func New(seed uint64) *Source { return &Source{Rand: rand.New(rand.NewPCG(seed, 0))} }

// Row returns a field for each column. About one in six is NULL.
func (s *Source) Row(columns []schema.Field) []byte {
	var fields []byte
	for _, column := range columns {
		fields = row.AppendValue(fields, s.nullable(column.Type))
	}
	return fields
}

// Rows returns count rows.
func (s *Source) Rows(columns []schema.Field, count int) [][]byte {
	rows := make([][]byte, count)
	for i := range rows {
		rows[i] = s.Row(columns)
	}
	return rows
}

func (s *Source) nullable(t schema.Type) []byte {
	if s.IntN(6) == 0 {
		return nil
	}
	return s.Value(t)
}

// Value returns a value that is not NULL.
func (s *Source) Value(t schema.Type) []byte {
	value := []byte{}
	switch t.Kind {
	case schema.Struct:
		return s.Row(t.Fields)
	case schema.List:
		for range s.IntN(4) {
			value = append(value, s.Row(t.Fields)...)
		}
	case schema.Map:
		seen := map[string]bool{}
		for range s.IntN(4) {
			if key := s.Value(t.Fields[0].Type); !seen[string(key)] {
				seen[string(key)] = true
				value = append(row.AppendBytes(value, key), s.Row(t.Fields[1:])...)
			}
		}
	default:
		value = row.At(s.scalar(t), 0)
	}
	return value
}

func pick[T any](s *Source, choices ...T) T { return choices[s.IntN(len(choices))] }

func (s *Source) scalar(t schema.Type) (field []byte) {
	switch t.Kind {
	case schema.Float:
		return row.AppendFloat(nil, float32(s.float(math.MaxFloat32, math.SmallestNonzeroFloat32)))
	case schema.Double:
		return row.AppendDouble(nil, s.float(math.MaxFloat64, math.SmallestNonzeroFloat64))
	case schema.Varchar:
		var text string
		for range pick(s, 0, 1, 2, 3, 4, 70) {
			text += pick(s, "a", "NULL", " ", ",", `"`, "'", `\`, "\n", "\r", "\t", "\x00", "\x1b", "é", "日本", "🙂")
		}
		return row.AppendBytes(nil, text)
	case schema.JSON:
		return row.AppendBytes(nil, pick(s, `{"a":[1,null]}`, `"é"`, `null`, `[]`, `12345678901234567890.5`))
	case schema.Blob:
		return row.AppendBytes(nil, s.bytes(pick(s, 0, 1, 2, 3, 127)))
	case schema.UUID:
		return row.AppendBytes(nil, s.bytes(16))
	case schema.Interval:
		part := func() int32 { return int32(s.integer(big.NewInt(math.MinInt32), big.NewInt(math.MaxInt32)).Int64()) }
		return row.AppendInterval(nil, part(), part(), s.integer(s.bounds(t)).Int64())
	}
	if infinity := Infinity(t.Kind); infinity != 0 && !s.Ordinary && s.IntN(8) == 0 {
		return row.AppendInt(nil, pick(s, infinity, -infinity))
	}
	return row.AppendBig(nil, s.integer(s.bounds(t)))
}

// Infinity returns the value that stands for infinity in a kind, or 0 if it has none.
func Infinity(kind schema.Kind) int64 {
	switch kind {
	case schema.Date:
		return row.InfiniteDate
	case schema.Timestamp, schema.TimestampTZ, schema.TimestampNS:
		return row.InfiniteTimestamp
	}
	return 0
}

func (s *Source) bytes(count int) []byte {
	data := make([]byte, count)
	for i := range data {
		data[i] = pick(s, 0, 1, 0xff, byte(s.Uint32()))
	}
	return data
}

func (s *Source) float(largest, smallest float64) float64 {
	if s.IntN(20) == 0 {
		return math.NaN()
	}
	ordinary := s.Float64() * math.Pow10(s.IntN(50)-25)
	return math.Copysign(pick(s, 0, 1, largest, smallest, math.Inf(1), ordinary, ordinary, ordinary), pick(s, 1.0, -1.0))
}

func (s *Source) bounds(t schema.Type) (least, greatest *big.Int) {
	below := func(base, power int64) *big.Int {
		limit := new(big.Int).Exp(big.NewInt(base), big.NewInt(power), nil)
		return limit.Sub(limit, big.NewInt(1))
	}
	switch kind := t.Kind; {
	case kind == schema.Boolean:
		return big.NewInt(0), big.NewInt(1)
	case kind == schema.Time && s.Ordinary:
		return big.NewInt(0), big.NewInt(86_400e6 - 1)
	case kind == schema.Time:
		return big.NewInt(0), big.NewInt(86_400e6)
	case kind == schema.Timestamp, kind == schema.TimestampTZ:
		return big.NewInt(row.EarliestTimestamp), big.NewInt(row.InfiniteTimestamp - 1)
	case kind == schema.Date, kind == schema.TimestampNS:
		greatest = big.NewInt(Infinity(kind) - 1)
	case kind == schema.Interval && s.Ordinary:
		greatest = big.NewInt(math.MaxInt64 / 1000)
	case kind == schema.Interval:
		return big.NewInt(math.MinInt64), big.NewInt(math.MaxInt64)
	case kind == schema.Decimal:
		greatest = below(10, int64(t.Precision))
	case kind == schema.UHugeInt && s.Ordinary:
		return big.NewInt(0), below(10, 38)
	case kind == schema.HugeInt && s.Ordinary:
		greatest = below(10, 38)
	case kind.IsUnsigned():
		return big.NewInt(0), below(2, int64(kind.Bits()))
	default:
		greatest = below(2, int64(kind.Bits()-1))
		return new(big.Int).Not(greatest), greatest
	}
	return new(big.Int).Neg(greatest), greatest
}

// integer favours the bounds, and is as likely to be of one length as of another.
func (s *Source) integer(least, greatest *big.Int) *big.Int {
	if s.IntN(4) == 0 {
		return pick(s, least, greatest)
	}
	for {
		value := new(big.Int).SetBytes(s.bytes(s.IntN(greatest.BitLen()/8 + 2)))
		if s.IntN(2) == 0 {
			value.Neg(value)
		}
		if value.Cmp(least) >= 0 && value.Cmp(greatest) <= 0 {
			return value
		}
	}
}
