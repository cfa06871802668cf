package scan

import (
	"math/bits"
	"slices"

	"tarn/sqlexec/slice"
)

// selector finds the values at some ranks without sorting them all. Each round counts the values into buckets,
// and goes on with those of the buckets that have the ranks.
type selector struct {
	counts [1 << maxBucketBits]int32
	wanted [1 << maxBucketBits]uint8
	// The buckets of the last round start at low, and are 1<<shift wide.
	low   int64
	shift uint

	found      []buckets
	near, part []int64
}

// buckets are those from first through last, which have count values, and this many below them.
type buckets struct {
	first, last  uint64
	below, count int64
}

// Up to sortedAtOnce values, sorting is as quick as counting them into buckets.
const (
	sortedAtOnce  = 24
	maxBucketBits = 11
)

// around visits, for each span of ranks, all the values of an interval that has those ranks in it, in order,
// and how many are below it. It may put the values in another order. All spans share the first round.
func (s *selector) around(values []int64, spans []interval, visit func(span int, kept []int64, below int64)) {
	if len(values) <= sortedAtOnce || !s.count(values) {
		slices.Sort(values)
		for i := range spans {
			visit(i, values, 0)
		}
		return
	}
	s.found = s.found[:0]
	room := int64(1)
	for _, span := range spans {
		b := s.find(span)
		for s.found, room = append(s.found, b), room+b.count; b.first <= b.last; b.first++ {
			s.wanted[b.first] = 1
		}
	}
	s.near = slices.Grow(s.near[:0], int(room))
	near, taken, low, shift := s.near[:room], 0, s.low, s.shift%64
	for _, v := range values {
		near[taken] = v
		taken += int(s.wanted[uint64(v-low)>>shift%uint64(len(s.wanted))])
	}
	for i, b := range s.found {
		clear(s.wanted[b.first : b.last+1])
		s.part, s.low, s.shift = slices.Grow(s.part[:0], int(b.count)+1), low, shift
		kept, below := s.narrow(s.take(s.part[:b.count+1], near[:taken], b),
			interval{spans[i].low - b.below, spans[i].high - b.below})
		visit(i, kept, b.below+below)
	}
}

// narrow does the later rounds, in place.
func (s *selector) narrow(values []int64, span interval) (kept []int64, below int64) {
	for int64(len(values)) > sortedAtOnce+2*(span.high-span.low) && s.count(values) {
		b := s.find(interval{span.low - below, span.high - below})
		if b.count == int64(len(values)) {
			break
		}
		values, below = s.take(values, values, b), below+b.below
	}
	slices.Sort(values)
	return values, below
}

// count starts a round, unless all the values are the same.
func (s *selector) count(values []int64) bool {
	low, high := slice.Bounds(values)
	bucketBits := min(bits.Len(uint(len(values)))-2, maxBucketBits)
	shift := uint(max(0, bits.Len64(uint64(high-low))-bucketBits)) % 64
	clear(s.counts[:1<<bucketBits])
	for _, v := range values {
		s.counts[uint64(v-low)>>shift%uint64(len(s.counts))]++
	}
	s.low, s.shift = low, shift
	return low < high
}

func (s *selector) find(span interval) (b buckets) {
	for ; b.below+int64(s.counts[b.first]) <= span.low; b.first++ {
		b.below += int64(s.counts[b.first])
	}
	for b.last, b.count = b.first, int64(s.counts[b.first]); b.below+b.count <= span.high; {
		b.last++
		b.count += int64(s.counts[b.last])
	}
	return b
}

// take copies the values of some buckets into dst, which has room for one more, or is where the values are.
func (s *selector) take(dst, values []int64, b buckets) []int64 {
	taken, low, shift := 0, s.low, s.shift%64
	for _, v := range values {
		dst[taken] = v
		taken += int(truth(uint64(v-low)>>shift-b.first <= b.last-b.first))
	}
	return dst[:taken]
}
