package column

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// AppendRow appends the fields of a row. It is the inverse of AddRow.
func (b Batch) AppendRow(dst []byte, slot int) []byte {
	for i := range b {
		dst = b[i].AppendField(dst, slot)
	}
	return dst
}

// IsNull reports whether a slot is NULL.
func (v *Vector) IsNull(slot int) bool { return v.Nulls > 0 && bitutil.BitIsNotSet(v.Validity, slot) }

// Bytes returns a slot of a vector of text, JSON or BLOB.
func (v *Vector) Bytes(slot int) []byte { return v.Data[v.Offsets[slot]:v.Offsets[slot+1]] }

// AppendField appends a slot as a field of package row.
func (v *Vector) AppendField(dst []byte, slot int) []byte {
	if v.IsNull(slot) {
		return row.AppendNull(dst)
	}
	switch v.family {
	case schema.BooleanFamily:
		return row.AppendBool(dst, bitutil.BitIsSet(v.Data, slot))
	case schema.TextFamily, schema.JSONFamily, schema.BlobFamily:
		return row.AppendBytes(dst, v.Bytes(slot))
	case schema.FloatFamily, schema.UUIDFamily, schema.IntervalFamily:
		return row.AppendBytes(dst, v.Data[slot*v.width:][:v.width])
	case schema.UnsignedFamily:
		var wide [16]byte
		copy(wide[:], v.Data[slot*v.width:][:v.width])
		return row.AppendUint128(dst, binary.LittleEndian.Uint64(wide[8:]), binary.LittleEndian.Uint64(wide[:]))
	case schema.NestedFamily:
		first, end := slot, slot+1
		if v.Offsets != nil {
			first, end = int(v.Offsets[slot]), int(v.Offsets[slot+1])
		}
		dst, start := row.Begin(dst)
		for entry := first; entry < end; entry++ {
			dst = v.Children.AppendRow(dst, entry)
		}
		return row.End(dst, start)
	}
	high, low := row.Int128(v.Data[slot*v.width:][:v.width])
	return row.AppendInt128(dst, high, low)
}
