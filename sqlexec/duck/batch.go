package duck

import (
	"slices"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	c "github.com/duckdb/duckdb-go-bindings"

	"tarn/internal/base/column"
	"tarn/internal/base/schema"
)

// copyTo fills an empty batch of one column with the first rows of the vector.
func (v *vector) copyTo(batch column.Batch, rows int) {
	into, kind := &batch[0], v.typ.Kind
	width := kind.Traits().Width
	switch {
	case v.form == c.TypeVarchar:
		v.copyValidity(into, rows)
		for i, entry := 0, unsafe.Slice((*stringEntry)(v.data), rows); i < rows; i++ {
			if !into.IsNull(i) {
				into.Data = append(into.Data, entry[i].bytes()...)
			}
			into.Offsets = append(into.Offsets, int32(len(into.Data)))
		}
	case kind == schema.Decimal && v.form == c.TypeSmallInt:
		widen[int16](v, into, rows)
	case kind == schema.Decimal && v.form == c.TypeInteger:
		widen[int32](v, into, rows)
	case kind == schema.Decimal && v.form == c.TypeBigInt:
		widen[int64](v, into, rows)
	case width > 0 && kinds[v.form].Traits().Width == width && kind != schema.Boolean && kind != schema.UUID:
		v.copyValidity(into, rows)
		into.Data = append(into.Data, unsafe.Slice((*byte)(v.data), rows*width)...)
	default:
		var field []byte
		for i := range rows {
			field = v.appendField(field[:0], i)
			batch.AddRow(field)
		}
	}
}

// flatBytes is the size of the first rows of a vector that is not nested.
func (v *vector) flatBytes(rows int) (bytes int) {
	if v.form != c.TypeVarchar && v.form != c.TypeBlob {
		return rows * v.typ.Kind.Traits().Width
	}
	for i, entry := range unsafe.Slice((*stringEntry)(v.data), rows) {
		if !v.isNull(i) {
			bytes += int(entry.length)
		}
	}
	return bytes
}

func (v *vector) copyValidity(into *column.Vector, rows int) {
	size := (rows + 7) / 8
	into.Len, into.Validity = rows, slices.Grow(into.Validity, size)[:size]
	if clear(into.Validity); v.validity == nil {
		bitutil.SetBitsTo(into.Validity, 0, int64(rows), true)
		return
	}
	bitutil.CopyBitmap(unsafe.Slice((*byte)(v.validity), size), 0, rows, into.Validity, 0)
	into.Nulls = rows - bitutil.CountSetBits(into.Validity, 0, rows)
}

// widen copies a DECIMAL of few digits, which is narrower in DuckDB.
func widen[T int16 | int32 | int64](v *vector, into *column.Vector, rows int) {
	v.copyValidity(into, rows)
	into.Data = slices.Grow(into.Data, 16*rows)[:16*rows]
	words := arrow.GetData[int64](into.Data)
	for i, value := range unsafe.Slice((*T)(v.data), rows) {
		words[2*i], words[2*i+1] = int64(value), int64(value)>>63
	}
}
