package duck

import (
	"encoding/binary"
	"unsafe"

	c "github.com/duckdb/duckdb-go-bindings"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// The layouts of DuckDB's values in a vector.
type (
	hugeInt struct {
		low  uint64
		high int64
	}
	interval struct {
		months, days int32
		micros       int64
	}
	listEntry struct{ offset, length uint64 }
	// A string of up to inlineBytes lies in the entry itself, right after its length.
	stringEntry struct {
		length uint32
		inline [inlineBytes]byte
	}
)

const inlineBytes = 12

func at[T any](data unsafe.Pointer, index int) *T {
	var element T
	return (*T)(unsafe.Add(data, index*int(unsafe.Sizeof(element))))
}

func (s *stringEntry) bytes() []byte {
	if s.length <= inlineBytes {
		return s.inline[:s.length]
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&s.inline[4])), s.length)
}

var scalarKinds = map[c.Type]schema.Kind{
	c.TypeBoolean: schema.Boolean, c.TypeTinyInt: schema.TinyInt, c.TypeSmallInt: schema.SmallInt,
	c.TypeInteger: schema.Integer, c.TypeBigInt: schema.BigInt, c.TypeHugeInt: schema.HugeInt,
	c.TypeUTinyInt: schema.UTinyInt, c.TypeUSmallInt: schema.USmallInt, c.TypeUInteger: schema.UInteger,
	c.TypeUBigInt: schema.UBigInt, c.TypeUHugeInt: schema.UHugeInt, c.TypeFloat: schema.Float,
	c.TypeDouble: schema.Double, c.TypeDate: schema.Date, c.TypeTime: schema.Time,
	c.TypeTimestamp: schema.Timestamp, c.TypeTimestampTZ: schema.TimestampTZ, c.TypeTimestampNS: schema.TimestampNS,
	c.TypeVarchar: schema.Varchar, c.TypeBlob: schema.Blob, c.TypeUUID: schema.UUID, c.TypeInterval: schema.Interval,
	c.TypeSQLNull: schema.Integer,
}

// vector is one column, or a part of one, of the current chunk.
type vector struct {
	typ schema.Type
	// form is the type whose layout the values have.
	form     c.Type
	handle   c.Vector
	data     unsafe.Pointer
	validity unsafe.Pointer
}

type reader struct {
	vector
	children []*reader
	// cast is the type that a column must be cast to before it can be read, if any.
	cast string
	// labels holds an ENUM's values, and arraySize the length of a fixed array.
	labels    []string
	arraySize int
}

// newReader takes ownership of logical.
func newReader(logical c.LogicalType) *reader {
	defer c.DestroyLogicalType(&logical)
	r := &reader{}
	r.form = c.GetTypeId(logical)
	addChild := func(name string, logical c.LogicalType) {
		child := newReader(logical)
		r.children, r.typ.Fields = append(r.children, child), append(r.typ.Fields, schema.Field{Name: name, Type: child.typ})
		if child.cast != "" {
			r.cast = "JSON"
		}
	}
	switch r.form {
	case c.TypeDecimal:
		r.typ = schema.Type{Kind: schema.Decimal, Precision: c.DecimalWidth(logical), Scale: c.DecimalScale(logical)}
		r.form = c.DecimalInternalType(logical)
	case c.TypeEnum:
		r.typ.Kind, r.form, r.labels = schema.Varchar, c.EnumInternalType(logical), []string{}
		for i := range c.EnumDictionarySize(logical) {
			r.labels = append(r.labels, c.EnumDictionaryValue(logical, c.IdxT(i)))
		}
	case c.TypeTimestampS, c.TypeTimestampMS:
		r.typ.Kind = schema.Timestamp
	case c.TypeList:
		r.typ.Kind = schema.List
		addChild("element", c.ListTypeChildType(logical))
	case c.TypeArray:
		r.typ.Kind, r.arraySize = schema.List, int(c.ArrayTypeArraySize(logical))
		addChild("element", c.ArrayTypeChildType(logical))
	case c.TypeMap:
		r.typ.Kind = schema.Map
		addChild("key", c.MapTypeKeyType(logical))
		addChild("value", c.MapTypeValueType(logical))
	case c.TypeStruct:
		r.typ.Kind = schema.Struct
		for i := range c.StructTypeChildCount(logical) {
			addChild(c.StructTypeChildName(logical, i), c.StructTypeChildType(logical, i))
		}
	case c.TypeUnion, c.TypeVariant:
		r.typ.Kind, r.cast = schema.JSON, "JSON"
	default:
		if r.typ.Kind = scalarKinds[r.form]; r.typ.Kind == 0 {
			r.typ.Kind, r.cast = schema.Varchar, "VARCHAR"
		} else if r.form == c.TypeVarchar && c.LogicalTypeGetAlias(logical) == "JSON" {
			r.typ.Kind = schema.JSON
		}
	}
	return r
}

// child returns the vector that holds one of the parts of a nested value.
func (v *vector) child(index int) c.Vector {
	switch v.form {
	case c.TypeList:
		return c.ListVectorGetChild(v.handle)
	case c.TypeArray:
		return c.ArrayVectorGetChild(v.handle)
	case c.TypeMap:
		return c.StructVectorGetChild(c.ListVectorGetChild(v.handle), c.IdxT(index))
	}
	return c.StructVectorGetChild(v.handle, c.IdxT(index))
}

func (v *vector) attach(handle c.Vector) {
	v.handle, v.validity = handle, c.VectorGetValidity(handle)
	if v.form != c.TypeStruct && v.form != c.TypeArray {
		v.data = c.VectorGetData(handle)
	}
}

func (r *reader) open(handle c.Vector) {
	r.attach(handle)
	for i, child := range r.children {
		child.open(r.child(i))
	}
}

func (r *reader) appendField(dst []byte, index int) []byte {
	if r.validity != nil && *at[uint64](r.validity, index/64)&(1<<(index%64)) == 0 {
		return row.AppendNull(dst)
	}
	switch r.form {
	case c.TypeBigInt, c.TypeTime, c.TypeTimestamp, c.TypeTimestampTZ, c.TypeTimestampNS:
		return row.AppendInt(dst, *at[int64](r.data, index))
	case c.TypeInteger, c.TypeDate:
		return row.AppendInt(dst, int64(*at[int32](r.data, index)))
	case c.TypeVarchar, c.TypeBlob:
		return row.AppendBytes(dst, at[stringEntry](r.data, index).bytes())
	case c.TypeDouble:
		return row.AppendDouble(dst, *at[float64](r.data, index))
	case c.TypeFloat:
		return row.AppendFloat(dst, *at[float32](r.data, index))
	case c.TypeSmallInt:
		return row.AppendInt(dst, int64(*at[int16](r.data, index)))
	case c.TypeTinyInt, c.TypeBoolean:
		return row.AppendInt(dst, int64(*at[int8](r.data, index)))
	case c.TypeUTinyInt:
		return r.appendUnsigned(dst, uint64(*at[uint8](r.data, index)))
	case c.TypeUSmallInt:
		return r.appendUnsigned(dst, uint64(*at[uint16](r.data, index)))
	case c.TypeUInteger:
		return r.appendUnsigned(dst, uint64(*at[uint32](r.data, index)))
	case c.TypeUBigInt:
		return r.appendUnsigned(dst, *at[uint64](r.data, index))
	case c.TypeHugeInt:
		value := at[hugeInt](r.data, index)
		return row.AppendInt128(dst, value.high, value.low)
	case c.TypeUHugeInt:
		value := at[hugeInt](r.data, index)
		return row.AppendUint128(dst, uint64(value.high), value.low)
	case c.TypeUUID:
		// DuckDB flips the top bit, so that UUIDs sort as signed numbers.
		value := at[hugeInt](r.data, index)
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(append(dst, 17), uint64(value.high)^1<<63), value.low)
	case c.TypeInterval:
		value := at[interval](r.data, index)
		return row.AppendInterval(dst, value.months, value.days, value.micros)
	case c.TypeTimestampS:
		return appendMicros(dst, *at[int64](r.data, index), 1_000_000)
	case c.TypeTimestampMS:
		return appendMicros(dst, *at[int64](r.data, index), 1_000)
	case c.TypeSQLNull:
		return row.AppendNull(dst)
	}
	return r.appendNested(dst, index)
}

func (r *reader) appendUnsigned(dst []byte, value uint64) []byte {
	if r.labels != nil {
		return row.AppendBytes(dst, r.labels[value])
	}
	return row.AppendUint128(dst, 0, value)
}

func appendMicros(dst []byte, ticks, microsPerTick int64) []byte {
	if ticks == row.InfiniteTimestamp || ticks == -row.InfiniteTimestamp {
		return row.AppendInt(dst, ticks)
	}
	return row.AppendInt(dst, ticks*microsPerTick)
}

func (r *reader) appendNested(dst []byte, index int) []byte {
	first, count := index, 1
	switch r.form {
	case c.TypeArray:
		first, count = index*r.arraySize, r.arraySize
	case c.TypeList, c.TypeMap:
		entry := at[listEntry](r.data, index)
		first, count = int(entry.offset), int(entry.length)
	}
	dst, start := row.Begin(dst)
	for i := range count {
		for _, child := range r.children {
			dst = child.appendField(dst, first+i)
		}
	}
	return row.End(dst, start)
}
