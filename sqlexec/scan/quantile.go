package scan

import (
	"cmp"
	"math/bits"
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
}

// keptMargin makes a band outlast about a million changes that favour neither side.
const keptMargin = 1024

func (q *quantiles) reset(kept bool) {
	q.states.reset(kept)
	q.release()
	clear(q.bands)
	q.bands, q.tallies, q.margin, q.banded = q.bands[:0], q.tallies[:0], keptMargin*truth(kept), false
}

func (q *quantiles) bytes() int {
	total := q.states.bytes() + q.collector.bytes() + 72*cap(q.bands)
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

func (q *quantiles) add(groups []int32, count int, values []int64, sign int64) {
	if !q.banded {
		q.collect(groups, count, values)
		return
	}
	q.grow(count)
	for i, v := range values[:len(groups)] {
		if v == slice.Null {
			continue
		}
		q.of[groups[i]] += sign
		bands := q.bandsOf(int(groups[i]))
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
	q.grow(count)
	q.banded = true
	q.each(count, func(group int, values []int64, held *collected) {
		q.of[group] = int64(len(values))
		for i := range q.wanted {
			first, second, _ := q.wanted[i].Ranks(q.of[group])
			q.fill(&q.bandsOf(group)[i], values, min(first, second)-q.margin, max(first, second)+q.margin, held)
		}
	})
	for i := 0; q.margin > 0 && i < len(q.bands); i++ {
		if b, count := &q.bands[i], q.of[i/len(q.wanted)]; len(b.changes) > 0 {
			rank, _, _ := q.wanted[i%len(q.wanted)].Ranks(max(count, 1))
			b.applyChanges()
			b.trim(rank, int(q.margin))
		}
	}
}

// fill makes a band that has at least the ranks from one through another.
func (q *quantiles) fill(b *band, values []int64, from, through int64, held *collected) {
	kept, below := narrow(values, max(from, 0), min(through, int64(len(values))-1), &held.spare)
	if b.below = below; below > 0 {
		b.within.low = kept[0]
	}
	if int(below)+len(kept) < len(values) {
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

// Up to sortedAtOnce values, sorting is as quick as counting them into buckets.
const (
	sortedAtOnce  = 24
	maxBucketBits = 11
)

// narrow returns, in order, all the values of an interval that has two ranks in it, and how many are below it.
// Each round counts the values into buckets, and goes on with those of the buckets that have the ranks.
func narrow(values []int64, from, through int64, spare *[]int64) (kept []int64, below int64) {
	var counts [1 << maxBucketBits]int32
	for copied := false; int64(len(values)) > sortedAtOnce+2*(through-from); copied = true {
		low, high := boundsIn(values)
		if low == high {
			return values, below
		}
		bucketBits := min(bits.Len(uint(len(values)))-1, maxBucketBits)
		shift := uint(max(0, bits.Len64(uint64(high-low))-bucketBits)) % 64
		clear(counts[:1<<bucketBits])
		for _, v := range values {
			counts[uint64(v-low)>>shift%uint64(len(counts))]++
		}
		first, count := 0, int64(0)
		for ; below+int64(counts[first]) <= from; first++ {
			below += int64(counts[first])
		}
		last := first
		for count = int64(counts[first]); below+count <= through; count += int64(counts[last]) {
			last++
		}
		if int(count) == len(values) {
			break
		}
		if kept = values; !copied {
			*spare = slices.Grow((*spare)[:0], int(count)+1)
			kept = (*spare)[:count+1]
		}
		taken := 0
		for _, v := range values {
			kept[taken] = v
			if uint64(v-low)>>shift-uint64(first) <= uint64(last-first) {
				taken++
			}
		}
		values = kept[:taken]
	}
	slices.Sort(values)
	return values, below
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
	q, err := accumulate(g, "quantiles", t, compile, func(*vector) *quantiles { return &quantiles{collector: collector{null: slice.Null}} })
	if err != nil {
		return output{}, err
	}
	start := len(q.wanted)
	q.wanted = append(q.wanted, t.Quantiles...)
	one := func(group, i int) expr.Value {
		b, wanted := &q.bandsOf(group)[start+i], &q.wanted[start+i]
		firstRank, secondRank, share := wanted.Ranks(q.of[group])
		first, hasFirst := b.find(firstRank)
		second, hasSecond := b.find(secondRank)
		if !hasFirst || !hasSecond {
			return g.r.frame.GiveUp()
		}
		return wanted.Between(&g.r.frame, input.Kind, fromNumber(input.Kind, b.tallies[first].value), fromNumber(input.Kind, b.tallies[second].value), share)
	}
	return output{value: func(group int) (list expr.Value) {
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
