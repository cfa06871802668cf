package view

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/store"
	"tarn/sqlexec/expr"
)

// grouping keeps the aggregates of groups. An incoming row has the keys and then the inputs, and an outgoing one the keys
// and then the results.
type grouping struct {
	output
	prefix  string
	keys    equality
	inputs  []input
	results []result

	// isCold is set while many rows find their groups only in the table.
	isCold        bool
	touched       []touchedGroup
	key, item     []byte
	before, after []byte
}

// group is an entry of the state.
type group struct {
	slot
	rows int64
	// isShown is set once its row has been given. Without keys there is one even for no rows.
	isShown      bool
	isTouched    bool
	accumulators []accumulator
}

type touchedGroup struct {
	*group
	key []byte
	// before is the row that it had, or the failure in its place.
	before  []byte
	failure error
}

func (g *group) appendTo(dst []byte) []byte {
	if !g.isShown {
		return dst
	}
	dst = binary.AppendVarint(dst, g.rows)
	for i := range g.accumulators {
		a := &g.accumulators[i]
		if dst = a.appendTo(dst); a.values != nil {
			dst = a.values.appendItems(dst)
		}
	}
	return dst
}

func (g *grouping) decode(data []byte) *group {
	decoded, in := &group{isShown: data != nil, accumulators: make([]accumulator, len(g.inputs))}, decoder(data)
	if data != nil {
		decoded.rows = in.number()
	}
	for i := range decoded.accumulators {
		a := &decoded.accumulators[i]
		if g.inputs[i].isOrdered || g.inputs[i].distinct != nil {
			a.values = &page{owner: decoded}
		}
		if data == nil {
			continue
		} else if a.read(&in); a.values != nil {
			a.values.read(&in)
		}
	}
	return decoded
}

// enter returns the group with a key, and the first time in a batch notes its row.
func (g *grouping) enter(key []byte) *group {
	found := load(g.state, g.prefix, key, g.decode)
	if found.isTouched {
		return found
	}
	// An entry's size is all that bounds the memory of a build.
	g.touch(found, max(0, entryOverhead+accumulatorBytes*len(g.inputs)-found.size))
	touched, start := touchedGroup{group: found}, len(g.before)
	if g.before = append(g.before, key...); found.isShown {
		g.before, touched.failure = g.appendResults(g.before, found)
	}
	touched.key, touched.before = g.before[start:start+len(key)], g.before[start:]
	found.isTouched, g.touched = true, append(g.touched, touched)
	return found
}

func (g *grouping) valuesOf(of *group, input int) bag {
	return bag{g.state, of.accumulators[input].values}
}

func (g *grouping) appendResults(dst []byte, of *group) (_ []byte, failure error) {
	for _, r := range g.results {
		value, err := r.of(&of.accumulators[r.input], g.valuesOf(of, r.input))
		dst, failure = expr.AppendField(dst, r.kind, value), cmp.Or(failure, err)
	}
	return dst, failure
}

// start gives the one row of an aggregate without keys.
func (g *grouping) start() {
	g.enter(nil)
	g.push(nil)
}

func (g *grouping) push(changes []change) {
	for some := range slices.Chunk(changes, store.PrefetchKeys) {
		if g.isCold {
			g.prefetch(g.prefix, g.keys, some)
		}
		before := g.reads
		for _, each := range some {
			g.take(each)
		}
		g.isCold = g.reads-before > len(some)/8
	}
	touched, wasShown := g.touched, make([]bool, len(g.touched))
	for i, t := range touched {
		wasShown[i], t.isShown, t.isTouched = t.isShown, t.rows > 0 || len(g.keys) == 0, false
		if t.rows < 0 {
			g.fail(errAstray)
		}
	}
	for i, t := range touched {
		var failure error
		if g.after = append(g.after[:0], t.key...); t.isShown {
			g.after, failure = g.appendResults(g.after, t.group)
		}
		if wasShown[i] && t.isShown && failure == nil && t.failure == nil && bytes.Equal(t.before, g.after) {
			continue
		}
		if wasShown[i] {
			g.give(-1, t.before, t.failure)
		}
		if t.isShown {
			g.give(1, g.after, failure)
		}
	}
	clear(touched)
	g.touched, g.before = touched[:0], g.before[:0]
	g.flush()
}

func (g *grouping) take(each change) {
	var fields []byte
	g.key, fields = g.keys.cut(g.key[:0], each.fields)
	into := g.enter(g.key)
	into.rows += each.count
	for i := range g.inputs {
		fields = g.accumulate(into, i, fields, each.count)
	}
}

func (g *grouping) give(count int64, fields []byte, failure error) {
	if failure != nil {
		g.countError(count, failure)
	} else {
		g.emit(count, fields)
	}
}

// accumulate takes one input off the front of fields.
func (g *grouping) accumulate(into *group, index int, fields []byte, count int64) (rest []byte) {
	in := &g.inputs[index]
	value, rest := row.Next(fields)
	own, sorted := fields[:len(fields)-len(rest)], fields
	if in.hasBy {
		sorted = rest
		var by []byte
		if by, rest = row.Next(rest); by == nil {
			return rest
		}
	}
	switch {
	case value == nil:
		return rest
	case in.isOrdered:
		g.item, _ = in.order.cut(g.item[:0], sorted)
		g.item = appendPayload(g.item, own)
		g.valuesOf(into, index).add(g.item, count)
	case in.distinct != nil:
		g.item, _ = in.distinct.cut(g.item[:0], own)
		after := g.valuesOf(into, index).add(g.item, count)
		count = min(after, 1) - min(after-count, 1)
	}
	into.accumulators[index].add(in, value, count)
	return rest
}
