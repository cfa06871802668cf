package duck

import (
	"math"

	c "github.com/duckdb/duckdb-go-bindings"
)

// ElementBytes is what an element of a list counts as, besides its own Size. A list doubles as it grows.
const ElementBytes = 16

// Argument is the values of one of a guard's arguments, by row. They are valid during the call.
type Argument struct{ v *vector }

func newArgument(handle c.Vector) Argument {
	v := newVector(c.VectorGetColumnType(handle))
	openKnown(v, handle)
	return Argument{v}
}

// openKnown leaves a vector without data if its layout is not known.
func openKnown(v *vector, handle c.Vector) {
	if v.cast == "" || v.children != nil || v.form == c.TypeBit || v.form == c.TypeBigNum {
		v.attach(handle)
	}
	for i, child := range v.children {
		openKnown(child, v.child(i))
	}
}

// Bytes returns a string of any kind, and nil for NULL and for other types.
func (a Argument) Bytes(row int) []byte {
	switch a.v.form {
	case c.TypeVarchar, c.TypeBlob, c.TypeBit, c.TypeBigNum:
		if !a.v.isNull(row) {
			return at[stringEntry](a.v.data, row).bytes()
		}
	}
	if a.v.labels != nil && !a.v.isNull(row) {
		return []byte(a.v.labels[int(a.Number(row))])
	}
	return nil
}

// IsText reports whether the type is VARCHAR.
func (a Argument) IsText() bool { return a.v.form == c.TypeVarchar }

// Int returns a BIGINT or a timestamp, and false for NULL.
func (a Argument) Int(row int) (int64, bool) { return *at[int64](a.v.data, row), !a.v.isNull(row) }

// Number returns an integer, or about the microseconds of an interval. It is 0 for NULL and for other types.
func (a Argument) Number(row int) float64 {
	v := a.v
	if v.isNull(row) {
		return 0
	}
	switch v.form {
	case c.TypeBigInt:
		return float64(*at[int64](v.data, row))
	case c.TypeInteger:
		return float64(*at[int32](v.data, row))
	case c.TypeSmallInt:
		return float64(*at[int16](v.data, row))
	case c.TypeTinyInt:
		return float64(*at[int8](v.data, row))
	case c.TypeUBigInt:
		return float64(*at[uint64](v.data, row))
	case c.TypeUInteger:
		return float64(*at[uint32](v.data, row))
	case c.TypeUSmallInt:
		return float64(*at[uint16](v.data, row))
	case c.TypeUTinyInt:
		return float64(*at[uint8](v.data, row))
	case c.TypeHugeInt, c.TypeUHugeInt:
		value := at[hugeInt](v.data, row)
		return math.Ldexp(float64(value.high), 64) + float64(value.low)
	case c.TypeInterval:
		value := at[interval](v.data, row)
		return (30*float64(value.months)+float64(value.days))*24*60*60*1e6 + float64(value.micros)
	}
	return 0
}

// Size returns the bytes of a value's strings, with ElementBytes for each of its parts.
func (a Argument) Size(row int) float64 {
	v, first, count := a.v, row, 1
	switch {
	case v.children == nil:
		return float64(len(a.Bytes(row)))
	case v.form == c.TypeArray:
		// An array has its room even if it is NULL, though no values are there.
		if first, count = row*v.arraySize, v.arraySize; v.isNull(row) {
			return ElementBytes * float64(count)
		}
	case v.isNull(row):
		return 0
	case v.form != c.TypeStruct:
		entry := at[listEntry](v.data, row)
		first, count = int(entry.offset), int(entry.length)
	}
	size := ElementBytes * float64(count*len(v.children))
	for _, child := range v.children {
		for i := range count {
			size += Argument{child}.Size(first + i)
		}
	}
	return size
}

// Largest returns at least the length of each string in a batch, or each BIGINT or INTEGER, and infinity for other
// types. It is quick because it does not look for NULLs, which may count as anything.
func (a Argument) Largest(rows int) float64 {
	var largest int64
	switch a.v.form {
	case c.TypeVarchar, c.TypeBlob:
		for row := range rows {
			largest = max(largest, int64(at[stringEntry](a.v.data, row).length))
		}
	case c.TypeBigInt:
		for row := range rows {
			largest = max(largest, *at[int64](a.v.data, row))
		}
	case c.TypeInteger:
		for row := range rows {
			largest = max(largest, int64(*at[int32](a.v.data, row)))
		}
	default:
		return math.Inf(1)
	}
	return float64(largest)
}
