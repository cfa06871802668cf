package slice

import (
	"math/bits"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"tarn/internal/base/column"
)

// block is rows on their way into slices.
type block struct {
	ids []int64
	// values is by the fields' IDs.
	values [maxFields][]int64
}

// encode fills the block from a batch that has the row IDs last. vectorAt finds a column of the table in it.
func (b *block) encode(batch column.Batch, fields []*Field, vectorAt func(position int) int) {
	b.ids = append(b.ids[:0], arrow.GetData[int64](batch[len(batch)-1].Data)...)
	var vectors []*column.Vector
	for _, f := range fields {
		vectors = vectors[:0]
		for _, position := range f.positions {
			vectors = append(vectors, &batch[vectorAt(position)])
		}
		if cap(b.values[f.ID]) < len(b.ids) {
			// Fields that began alike in their pages would push each other out of the cache, row after row.
			const cacheLine = 8
			b.values[f.ID] = make([]int64, (1+f.ID)*cacheLine+len(b.ids))[(1+f.ID)*cacheLine:]
		}
		b.values[f.ID] = b.values[f.ID][:len(b.ids)]
		f.encode(b.values[f.ID], vectors)
	}
}

// appendRow appends a row as slice.pending has it.
func (b *block) appendRow(dst []int64, row int, fields Fields) []int64 {
	dst = append(dst, b.ids[row])
	for rest := uint64(fields); rest != 0; rest &= rest - 1 {
		dst = append(dst, b.values[bits.TrailingZeros64(rest)][row])
	}
	return dst
}

// positionsOf lists the columns that fields are made of, in order.
func positionsOf(fields []*Field) (positions []int) {
	for _, f := range fields {
		positions = append(positions, f.positions...)
	}
	slices.Sort(positions)
	return slices.Compact(positions)
}
