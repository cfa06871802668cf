package scan

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// band is the values of a group that lie near a quantile. Of the others it knows only how many are less.
// It follows changes until the quantile leaves it.
type band struct {
	within interval
	below  int64
	// tallies ascend. changes are yet to go into them.
	tallies, changes []tally
}

type tally struct{ value, count int64 }

// quantiles has a band for each group and each of the quantiles that are wanted of one argument.
type quantiles struct {
	// states counts each group's values.
	states[int64]
	collector
	wanted []expr.Quantile
	bands  []band
	// margin is how many ranks a band has on either side of its quantile. banded is set once there are bands.
	margin int64
	banded bool
	// tallies is memory for the bands of one run.
	tallies []tally
	spans   []interval
	// groups is how many there have been so far.
	groups int
	frame  *expr.Frame
}

// maxBands and maxQuantiles keep finish, which cannot be stopped, to a fraction of a second.
const maxBands, maxQuantiles = 1 << 18, 128

var errManyQuantiles = fmt.Errorf("it has more than %d quantiles of one column", maxQuantiles)

// keptMargin makes a band outlast about a million changes that favour neither side.
const keptMargin = 1024

func (q *quantiles) reset(kept bool) {
	q.states.reset(kept)
	q.release()
	clear(q.bands)
	q.groups = 0
	q.bands, q.tallies, q.margin, q.banded = q.bands[:0], q.tallies[:0], keptMargin*truth(kept), false
}

func (q *quantiles) bytes() int {
	total := q.states.bytes() + q.collector.bytes() + 72*max(cap(q.bands), q.groups*len(q.wanted))
	if q.held != nil {
		// This is about what finish will make of the values.
		total += 16 * len(q.wanted) * min(len(q.held.values), q.groups*(sortedAtOnce+4*int(q.margin)))
	}
	for i := 0; q.margin > 0 && i < len(q.bands); i++ {
		total += 16 * (cap(q.bands[i].tallies) + cap(q.bands[i].changes))
	}
	return total
}

func (q *quantiles) grow(count int) {
	q.states.finish(count)
	for len(q.bands) < count*len(q.wanted) {
		q.bands = append(q.bands, band{within: everything})
	}
}

func (q *quantiles) bandsOf(group int) []band { return q.bands[group*len(q.wanted):][:len(q.wanted)] }

func (q *quantiles) add(to *placing, values []int64) {
	if q.groups = to.count; q.groups*len(q.wanted) > maxBands {
		q.frame.GiveUp()
		return
	} else if !q.banded {
		q.collect(to, values)
		return
	}
	q.grow(to.count)
	sign := to.sign
	for i, v := range values {
		if v == slice.Null {
			continue
		}
		q.of[to.groupOf(i)] += sign
		bands := q.bandsOf(int(to.groupOf(i)))
		for j := range bands {
			if b := &bands[j]; v < b.within.low {
				b.below += sign
			} else if v <= b.within.high {
				b.changes = append(b.changes, tally{v, sign})
			}
		}
	}
}

func (q *quantiles) finish(count int) {
	// A run that has met no row may still have numbered very many groups, which need no bands.
	q.states.finish(count)
	q.grow(q.groups)
	q.banded = true
	q.each(count, func(group int, values []int64, held *collected) {
		q.of[group] = int64(len(values))
		q.spans = q.spans[:0]
		for i := range q.wanted {
			first, second, _ := q.wanted[i].Ranks(q.of[group])
			q.spans = append(q.spans, interval{max(min(first, second)-q.margin, 0),
				min(max(first, second)+q.margin, q.of[group]-1)})
		}
		held.selector.around(values, q.spans, func(i int, kept []int64, below int64) {
			q.fill(&q.bandsOf(group)[i], kept, below, q.of[group])
		})
	})
	for i := 0; q.margin > 0 && i < len(q.bands); i++ {
		if b, count := &q.bands[i], q.of[i/len(q.wanted)]; len(b.changes) > 0 {
			rank, _, _ := q.wanted[i%len(q.wanted)].Ranks(max(count, 1))
			b.applyChanges()
			b.trim(rank, int(q.margin))
		}
	}
}

// fill makes a band of some of a group's values, which are in order and have this many below them.
func (q *quantiles) fill(b *band, kept []int64, below, all int64) {
	if b.below = below; below > 0 {
		b.within.low = kept[0]
	}
	if below+int64(len(kept)) < all {
		b.within.high = kept[len(kept)-1]
	}
	start := len(q.tallies)
	for i, v := range kept {
		if i == 0 || v != kept[i-1] {
			q.tallies = append(q.tallies, tally{value: v})
		}
		q.tallies[len(q.tallies)-1].count++
	}
	if b.tallies = slices.Clip(q.tallies[start:]); q.margin > 0 {
		b.tallies, q.tallies = slices.Clone(b.tallies), q.tallies[:0]
	}
}

func (b *band) applyChanges() {
	slices.SortFunc(b.changes, func(x, y tally) int { return cmp.Compare(x.value, y.value) })
	old, merged := b.tallies, make([]tally, 0, len(b.tallies)+len(b.changes))
	for _, change := range b.changes {
		before := sort.Search(len(old), func(i int) bool { return old[i].value > change.value })
		merged, old = append(merged, old[:before]...), old[before:]
		if last := len(merged) - 1; last >= 0 && merged[last].value == change.value {
			merged[last].count += change.count
		} else {
			merged = append(merged, change)
		}
	}
	b.tallies, b.changes = slices.DeleteFunc(append(merged, old...), func(t tally) bool { return t.count == 0 }), nil
}

// trim keeps a band that has grown to a margin of values on either side of a rank.
func (b *band) trim(rank int64, margin int) {
	at, found := b.find(rank)
	if !found || len(b.tallies) <= 4*margin {
		return
	}
	if end := at + margin; end < len(b.tallies) {
		b.tallies, b.within.high = b.tallies[:end], b.tallies[end-1].value
	}
	if start := at - margin; start > 0 {
		for _, t := range b.tallies[:start] {
			b.below += t.count
		}
		b.tallies, b.within.low = b.tallies[start:], b.tallies[start].value
	}
}

// find returns the tally that has a rank.
func (b *band) find(rank int64) (at int, found bool) {
	for passed := b.below; at < len(b.tallies) && passed <= rank; at++ {
		if passed += b.tallies[at].count; passed > rank {
			return at, true
		}
	}
	return 0, false
}

func (g *groups) quantile(t *expr.AggregateTerm) (output, error) {
	result, input, isList := t.Type, t.Argument.Type, t.Type.Kind == schema.List
	if isList {
		result = result.Fields[0].Type
	}
	if !slice.IsNumber(input.Kind) || !t.Quantiles[0].Supports(input, result) {
		return output{}, t.Refusal()
	}
	compile := func(argument *expr.Term) (*vector, error) {
		v, err := g.r.number(argument)
		if err != nil {
			return nil, err
		}
		return g.r.withOneZero(v), nil
	}
	q, err := accumulate(g, "quantiles", t, compile, func(*vector) *quantiles {
		return &quantiles{collector: collector{null: slice.Null}, frame: &g.r.frame}
	})
	if err != nil {
		return output{}, err
	}
	start := len(q.wanted)
	if q.wanted = append(q.wanted, t.Quantiles...); len(q.wanted) > maxQuantiles {
		return output{}, errManyQuantiles
	}
	one := func(group, i int) expr.Value {
		b, wanted := &q.bandsOf(group)[start+i], &q.wanted[start+i]
		firstRank, secondRank, share := wanted.Ranks(q.of[group])
		first, hasFirst := b.find(firstRank)
		second, hasSecond := b.find(secondRank)
		if !hasFirst || !hasSecond {
			return g.r.frame.GiveUp()
		}
		return wanted.Between(&g.r.frame, input.Kind, fromNumber(input.Kind, b.tallies[first].value),
			fromNumber(input.Kind, b.tallies[second].value), share)
	}
	return output{from: q, value: func(group int) (list expr.Value) {
		if q.of[group] == 0 {
			return expr.Null
		} else if !isList {
			return one(group, 0)
		}
		for i := range t.Quantiles {
			list.Bytes = expr.AppendField(list.Bytes, result.Kind, one(group, i))
		}
		return list
	}}, nil
}
