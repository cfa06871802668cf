package scan

import (
	"slices"

	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// distincts counts distinct values. For one run it collects them, and marks each group's in a bitset.
// To be kept, it counts the rows of each pair of a group and a value.
type distincts struct {
	states[int64]
	collector
	// pairs is nil unless it is kept.
	pairs   *tuples
	rows    []int32
	in      [][]int64
	numbers []int64
}

func (d *distincts) reset(kept bool) {
	d.states.reset(kept)
	d.release()
	if d.pairs, d.rows = nil, nil; kept {
		d.pairs, d.in, d.numbers = newTuples(2), [][]int64{nil, make([]int64, batchRows)}, make([]int64, batchRows)
	}
}

func (d *distincts) bytes() int {
	if d.pairs != nil {
		return d.states.bytes() + d.pairs.bytes() + 4*cap(d.rows)
	}
	return d.states.bytes() + d.collector.bytes()
}

func (d *distincts) add(to *placing, values []int64) {
	if d.pairs == nil {
		d.collect(to, values)
		return
	}
	d.states.finish(to.count)
	groups, sign := d.in[1][:len(values)], to.sign
	for i := range groups {
		groups[i] = to.groupOf(i)
	}
	d.in[0], d.in[1] = values, groups
	pairs := d.pairs.assign(d.numbers, d.in)
	d.rows = grown(d.rows, d.pairs.count())
	for i, pair := range pairs {
		before := d.rows[pair]
		if d.rows[pair] += int32(sign); (before == 0 || d.rows[pair] == 0) && values[i] != d.null {
			d.of[groups[i]] += sign
		}
	}
}

func (d *distincts) finish(count int) {
	d.states.finish(count)
	d.each(count, func(group int, values []int64, held *collected) { d.of[group] = countDistinct(values, held) })
}

// maxMarks keeps the bitset to eight megabytes.
const maxMarks = 1 << 26

func countDistinct(values []int64, held *collected) (count int64) {
	low, high := slice.Bounds(values)
	span := uint64(high - low)
	if span >= maxMarks {
		seen := numberings.Get().(*numbering)
		defer numberings.Put(seen)
		defer seen.reset()
		var numbers [batchRows]int64
		for batch := range slices.Chunk(values, batchRows) {
			seen.assign(numbers[:], batch)
		}
		return int64(len(seen.values))
	}
	held.marks = grown(held.marks, int(span/64+1))
	marks := held.marks[:span/64+1]
	for _, v := range values {
		word, bit := &marks[uint64(v-low)/64], uint64(v-low)%64
		count += int64(^*word >> bit & 1)
		*word |= 1 << bit
	}
	if len(marks) < 8*len(values) {
		clear(marks)
		return count
	}
	for _, v := range values {
		marks[uint64(v-low)/64] = 0
	}
	return count
}

func (g *groups) distinct(t *expr.AggregateTerm) (output, error) {
	if kind := t.Argument.Type.Kind; kind != 0 && !kind.CanBeKey() || t.By != nil {
		return output{}, t.Refusal()
	}
	d, err := accumulate(g, "distinct", t, g.r.identity, func(v *vector) *distincts {
		return &distincts{collector: collector{null: v.null()}}
	})
	return countOutput(d, func(group int) int64 { return d.of[group] }), err
}
