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

var kinds = schema.KindsBy(func(t *schema.Traits) c.Type { return c.Type(t.DuckDB) })

// vector is one column, or a part of one, of the current chunk.
type vector struct {
	typ schema.Type
	// form is the type whose layout the values have.
	form     c.Type
	handle   c.Vector
	data     unsafe.Pointer
	validity unsafe.Pointer
	children []*vector
	// cast is the type that a column must be cast to before it can be read, if any.
	cast string
	// labels holds an ENUM's values, and arraySize the length of a fixed array.
	labels    []string
	arraySize int
}

// newVector takes ownership of logical.
func newVector(logical c.LogicalType) *vector {
	defer c.DestroyLogicalType(&logical)
	v := &vector{}
	v.form = c.GetTypeId(logical)
	addChild := func(name string, logical c.LogicalType) {
		child := newVector(logical)
		v.children = append(v.children, child)
		v.typ.Fields = append(v.typ.Fields, schema.Field{Name: name, Type: child.typ})
		if child.cast != "" {
			v.cast = "JSON"
		}
	}
	switch v.form {
	case c.TypeDecimal:
		v.typ = schema.Type{Kind: schema.Decimal, Precision: c.DecimalWidth(logical), Scale: c.DecimalScale(logical)}
		v.form = c.DecimalInternalType(logical)
	case c.TypeEnum:
		v.typ.Kind, v.form, v.labels = schema.Varchar, c.EnumInternalType(logical), []string{}
		for i := range c.EnumDictionarySize(logical) {
			v.labels = append(v.labels, c.EnumDictionaryValue(logical, c.IdxT(i)))
		}
	case c.TypeTimestampS, c.TypeTimestampMS:
		v.typ.Kind = schema.Timestamp
	case c.TypeSQLNull:
		v.typ.Kind = schema.Integer
	case c.TypeList:
		v.typ.Kind = schema.List
		addChild("element", c.ListTypeChildType(logical))
	case c.TypeArray:
		v.typ.Kind, v.arraySize = schema.List, int(c.ArrayTypeArraySize(logical))
		addChild("element", c.ArrayTypeChildType(logical))
	case c.TypeMap:
		v.typ.Kind = schema.Map
		addChild("key", c.MapTypeKeyType(logical))
		addChild("value", c.MapTypeValueType(logical))
	case c.TypeStruct:
		v.typ.Kind = schema.Struct
		for i := range c.StructTypeChildCount(logical) {
			addChild(c.StructTypeChildName(logical, i), c.StructTypeChildType(logical, i))
		}
	case c.TypeUnion, c.TypeVariant:
		v.typ.Kind, v.cast = schema.JSON, "JSON"
	default:
		if v.typ.Kind = kinds[v.form]; v.typ.Kind == 0 {
			v.typ.Kind, v.cast = schema.Varchar, "VARCHAR"
		} else if v.form == c.TypeVarchar && c.LogicalTypeGetAlias(logical) == "JSON" {
			v.typ.Kind = schema.JSON
		}
	}
	return v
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

func (v *vector) open(handle c.Vector) {
	v.attach(handle)
	for i, child := range v.children {
		child.open(v.child(i))
	}
}

func (v *vector) isNull(index int) bool {
	return v.validity != nil && *at[uint64](v.validity, index/64)&(1<<(index%64)) == 0
}

func (v *vector) appendField(dst []byte, index int) []byte {
	if v.isNull(index) {
		return row.AppendNull(dst)
	}
	switch v.form {
	case c.TypeBigInt, c.TypeTime, c.TypeTimestamp, c.TypeTimestampTZ, c.TypeTimestampNS:
		return row.AppendInt(dst, *at[int64](v.data, index))
	case c.TypeInteger, c.TypeDate:
		return row.AppendInt(dst, int64(*at[int32](v.data, index)))
	case c.TypeVarchar, c.TypeBlob:
		return row.AppendBytes(dst, at[stringEntry](v.data, index).bytes())
	case c.TypeDouble:
		return row.AppendDouble(dst, *at[float64](v.data, index))
	case c.TypeFloat:
		return row.AppendFloat(dst, *at[float32](v.data, index))
	case c.TypeSmallInt:
		return row.AppendInt(dst, int64(*at[int16](v.data, index)))
	case c.TypeTinyInt, c.TypeBoolean:
		return row.AppendInt(dst, int64(*at[int8](v.data, index)))
	case c.TypeUTinyInt:
		return v.appendUnsigned(dst, uint64(*at[uint8](v.data, index)))
	case c.TypeUSmallInt:
		return v.appendUnsigned(dst, uint64(*at[uint16](v.data, index)))
	case c.TypeUInteger:
		return v.appendUnsigned(dst, uint64(*at[uint32](v.data, index)))
	case c.TypeUBigInt:
		return v.appendUnsigned(dst, *at[uint64](v.data, index))
	case c.TypeHugeInt:
		value := at[hugeInt](v.data, index)
		return row.AppendInt128(dst, value.high, value.low)
	case c.TypeUHugeInt:
		value := at[hugeInt](v.data, index)
		return row.AppendUint128(dst, uint64(value.high), value.low)
	case c.TypeUUID:
		// DuckDB flips the top bit, so that UUIDs sort as signed numbers.
		value := at[hugeInt](v.data, index)
		return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(append(dst, 17), uint64(value.high)^1<<63), value.low)
	case c.TypeInterval:
		value := at[interval](v.data, index)
		return row.AppendInterval(dst, value.months, value.days, value.micros)
	case c.TypeTimestampS:
		return appendMicros(dst, *at[int64](v.data, index), 1_000_000)
	case c.TypeTimestampMS:
		return appendMicros(dst, *at[int64](v.data, index), 1_000)
	case c.TypeSQLNull:
		return row.AppendNull(dst)
	}
	return v.appendNested(dst, index)
}

func (v *vector) appendUnsigned(dst []byte, value uint64) []byte {
	if v.labels != nil {
		return row.AppendBytes(dst, v.labels[value])
	}
	return row.AppendUint128(dst, 0, value)
}

func appendMicros(dst []byte, ticks, microsPerTick int64) []byte {
	if ticks == row.InfiniteTimestamp || ticks == -row.InfiniteTimestamp {
		return row.AppendInt(dst, ticks)
	}
	return row.AppendInt(dst, ticks*microsPerTick)
}

func (v *vector) appendNested(dst []byte, index int) []byte {
	first, count := index, 1
	switch v.form {
	case c.TypeArray:
		first, count = index*v.arraySize, v.arraySize
	case c.TypeList, c.TypeMap:
		entry := at[listEntry](v.data, index)
		first, count = int(entry.offset), int(entry.length)
	}
	dst, start := row.Begin(dst)
	for i := range count {
		for _, child := range v.children {
			dst = child.appendField(dst, first+i)
		}
	}
	return row.End(dst, start)
}
