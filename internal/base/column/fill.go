package column

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/bitutil"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// wordBytes is what Fill writes for any narrow value. The values after it overwrite the excess.
const wordBytes = 8

// Fill replaces the batch's rows with the count rows in fields. It is quicker than AddRow for each.
func (b Batch) Fill(fields []byte, count int) {
	b.Reset()
	for i := range b {
		if v := &b[i]; v.fillsInPlace() {
			v.makeSlots(count)
		}
	}
	for slot := range count {
		for i := range b {
			v := &b[i]
			// Integers are widened, and the bits of a float that lie within its width stay as they are.
			if size := uint(fields[0]) - 1; size-1 < wordBytes && v.isNarrow() && len(fields) > wordBytes {
				spare := 8 * (wordBytes - size) & 63
				word := int64(binary.LittleEndian.Uint64(fields[1:])) << spare >> spare
				binary.LittleEndian.PutUint64(v.Data[slot*v.width:][:wordBytes], uint64(word))
				fields = fields[1+size:]
				continue
			}
			var value []byte
			value, fields = row.Next(fields)
			v.fillSlot(slot, value)
		}
	}
}

func (v *Vector) isNarrow() bool {
	return uint(v.width-1) < wordBytes && v.family != schema.BooleanFamily
}

func (v *Vector) fillsInPlace() bool {
	return v.isNarrow() || v.width == 0 && v.family != schema.NestedFamily
}

// makeSlots gives an empty vector slots that are not NULL, and whose values are yet to be written.
func (v *Vector) makeSlots(count int) {
	size := int(bitutil.BytesForBits(int64(count)))
	v.Len, v.Validity = count, slices.Grow(v.Validity, size)[:size]
	clear(v.Validity)
	bitutil.SetBitsTo(v.Validity, 0, int64(count), true)
	v.Data = slices.Grow(v.Data, count*v.width+wordBytes)[:count*v.width]
}

func (v *Vector) fillSlot(slot int, value []byte) {
	if !v.fillsInPlace() {
		v.Add(value)
		return
	}
	var word int64
	if value == nil {
		v.Nulls++
		bitutil.ClearBit(v.Validity, slot)
	} else if v.width > 0 {
		word = row.Int(value)
	}
	if v.width > 0 {
		binary.LittleEndian.PutUint64(v.Data[slot*v.width:][:wordBytes], uint64(word))
		return
	}
	v.Data = append(v.Data, value...)
	v.Offsets = append(v.Offsets, int32(len(v.Data)))
}
