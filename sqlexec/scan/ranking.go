package scan

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/relation"
	"tarn/sqlexec/slice"
)

// leaders gathers the rows that come first by a ranking, with all their ties. A lower rank is better, and
// rows that differ may have one rank.
type leaders struct {
	by    *relation.Ranking
	first int
	// worst is the rank past which a row is known not to be needed.
	worst   int64
	list    []leader
	pruneAt int
}

type leader struct {
	rank int64
	body *slice.Body
	row  int
}

func newLeaders(by *relation.Ranking, first int64) leaders {
	if first < 0 || first > relation.MaxRows {
		first = relation.MaxRows + 1
	}
	return leaders{
		by: by, first: max(1, int(first)), worst: math.MaxInt64, pruneAt: int(first) + 8,
		list: make([]leader, 0, min(2*first+8, batchRows)),
	}
}

// rankOf returns a number that does not fall as a value grows.
func rankOf(kind schema.Kind, v expr.Value) int64 {
	switch {
	case v.Null:
		return slice.Null
	case expr.IsFloat(kind):
		return slice.OfFloat(v.Float + 0)
	case v.Large != nil:
		return int64(v.Large.Sign()) * math.MaxInt64
	case kind.StoredAsInteger():
		return max(v.Whole, slice.Null+1)
	}
	var start [8]byte
	copy(start[:], v.Bytes)
	return int64(binary.BigEndian.Uint64(start[:]) >> 1)
}

func (l *leaders) rank(number int64) int64 {
	switch {
	case number == slice.Null && l.by.NullsFirst:
		return math.MinInt64
	case number == slice.Null:
		return math.MaxInt64
	case l.by.Descending:
		return ^number
	}
	return number
}

// add takes a row whose rank is not past worst.
func (l *leaders) add(row leader) {
	if l.list = append(l.list, row); len(l.list) >= l.pruneAt {
		l.finish()
		l.pruneAt = 2 * len(l.list)
	}
}

// finish drops the rows that are not needed, and returns the others.
func (l *leaders) finish() []leader {
	if len(l.list) >= l.first {
		held := collections.Get().(*collected)
		for _, each := range l.list {
			held.values = append(held.values, each.rank)
		}
		last := int64(l.first - 1)
		held.selector.around(held.values, []interval{{last, last}}, func(_ int, kept []int64, below int64) {
			l.worst = kept[last-below]
		})
		held.values = held.values[:0]
		collections.Put(held)
		l.list = slices.DeleteFunc(l.list, func(each leader) bool { return each.rank > l.worst })
	}
	return l.list
}

// ranking is the part of a runner that gives the first rows by an order.
type ranking struct {
	r *runner
	// numbers grow with the ranking's column.
	numbers           *vector
	outputs, fallible []*vector
	decoders          []func(int64) expr.Value
}

func (r *runner) columnType(index int) schema.Type {
	switch {
	case !r.Grouped:
		return r.Outputs[index].Type
	case index < len(r.Keys):
		return r.Keys[index].Type
	}
	return r.Aggregates[index-len(r.Keys)].Type
}

func (r *runner) compileRanking() (*ranking, error) {
	k := &ranking{r: r}
	for _, t := range r.Outputs {
		v, err := r.natural(t)
		if err != nil {
			return nil, err
		}
		if k.outputs, k.decoders = append(k.outputs, v), append(k.decoders, v.decoder()); !r.cannotFail(t) {
			k.fallible, r.mayFail = append(k.fallible, v), true
		}
	}
	by, decode := k.outputs[r.Ranking.Column], k.decoders[r.Ranking.Column]
	if k.numbers = by; by.dictionary == nil && !expr.IsFloat(by.typ.Kind) {
		return k, nil
	}
	out := r.buffer()
	k.numbers = &vector{values: func(rows slice.Rows) []int64 {
		for i, v := range by.values(rows) {
			if by.dictionary != nil {
				v = rankOf(by.typ.Kind, decode(v))
			} else if v == slice.NegativeZero {
				v = 0
			}
			out[i] = v
		}
		return out[:len(rows)]
	}}
	if by.dictionary == nil {
		k.numbers.field = by.field
	}
	return k, nil
}

// bestIn returns a rank that no row of a segment is better than.
func (k *ranking) bestIn(best *leaders, s *segment, sorted bool) int64 {
	if k.numbers.field == nil || k.r.mayFail {
		return math.MinInt64
	}
	field := &s.body.Fields[k.numbers.field.ID]
	low, high := field.Low, field.High
	if sorted && !field.HasNulls {
		low, high = field.At(s.from), field.At(s.to-1)
	}
	rank := int64(math.MaxInt64)
	if low <= high {
		// One more at the top allows for -0.0, which ranks as 0.0.
		rank = min(best.rank(low), best.rank(high+truth(high == slice.NegativeZero)))
	}
	if field.HasNulls {
		rank = min(rank, best.rank(slice.Null))
	}
	return rank
}

// sortedBatchRows is small, since the first rows of a sorted chunk are often enough.
const sortedBatchRows = 128

// scan is relation.Input's Scan. It starts with the chunks that promise most, and ends at one that cannot matter.
func (k *ranking) scan(limits *limits, first int64) (_ relation.Rows, whole bool, err error) {
	r, best := k.r, newLeaders(k.r.Ranking, first)
	sorted := k.numbers.field != nil && k.numbers.field == r.access.layout.Order
	promises := make([]leader, len(r.view.segments))
	for i := range promises {
		promises[i] = leader{rank: k.bestIn(&best, &r.view.segments[i], sorted), row: i}
	}
	slices.SortFunc(promises, func(a, b leader) int { return cmp.Compare(a.rank, b.rank) })
	for _, promise := range promises {
		if promise.rank > best.worst {
			break
		}
		left := r.view.segments[promise.row]
		size := batchRows
		if sorted {
			size = sortedBatchRows
		}
		for ; left.from < left.to && k.bestIn(&best, &left, sorted) <= best.worst; size = min(2*size, batchRows) {
			batch := left
			if sorted && best.by.Descending {
				batch.from = max(left.from, left.to-size)
				left.to = batch.from
			} else {
				batch.to = min(left.to, left.from+size)
				left.from = batch.to
			}
			k.offer(&best, k.batch(&best, &batch), sorted && best.by.Descending)
		}
		if err := limits.check(r, 0); err != nil {
			return nil, false, err
		} else if len(best.list) > 2*relation.MaxRows {
			return nil, false, relation.ErrManyRows
		}
	}
	return k.rowsOf(limits.arena, best.finish(), best.worst == math.MaxInt64)
}

// batch returns the rows of a small segment that pass the filters. It may leave out those that rank past the worst.
func (k *ranking) batch(best *leaders, s *segment) slice.Rows {
	r := k.r
	r.chunk = s.body
	rows := slice.Span(s.from, s.to)
	if field := k.numbers.field; field != nil && !r.mayFail && best.rank(slice.Null) > best.worst {
		// One more at the bottom allows for -0.0.
		within := interval{everything.low, best.worst}
		if best.by.Descending {
			within = interval{max(^best.worst, everything.low+1) - 1, everything.high}
		}
		if rows = s.body.Fields[field.ID].Between(r.selected[:], rows, within.low, within.high); len(rows) == 0 {
			return nil
		}
	}
	return r.passing(s.dead.Skip(r.selected[:], rows))
}

func (k *ranking) offer(best *leaders, rows slice.Rows, backwards bool) {
	if len(rows) == 0 {
		return
	}
	for _, output := range k.fallible {
		output.values(rows)
	}
	numbers := k.numbers.values(rows)
	for i := range numbers {
		if backwards {
			i = len(numbers) - 1 - i
		}
		if rank := best.rank(numbers[i]); rank <= best.worst {
			best.add(leader{rank, k.r.chunk, int(rows[i])})
		}
	}
}

func (k *ranking) rowsOf(arena *relation.Arena, chosen []leader, whole bool) (relation.Rows, bool, error) {
	rows, err := arena.NewRows(len(chosen), len(k.outputs))
	if err != nil {
		return nil, false, err
	}
	for start := 0; start < len(chosen); {
		places := k.r.selected[:0]
		for k.r.chunk = chosen[start].body; start+len(places) < len(chosen) && len(places) < batchRows; {
			next := &chosen[start+len(places)]
			if next.body != k.r.chunk {
				break
			}
			places = append(places, uint16(next.row))
		}
		slices.Sort(places)
		for j, output := range k.outputs {
			for i, v := range output.values(places) {
				rows[start+i][j] = k.decoders[j](v)
			}
		}
		start += len(places)
	}
	return rows, whole, nil
}
