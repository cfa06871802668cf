package scan

import (
	"sort"

	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// step is a span of times, from first and of this length, in which a term has one value.
type step struct {
	first, value int64
	length       uint64
}

func (s *step) has(at int64) bool { return uint64(at-s.first) < s.length }

// stepped compiles a function of a time that is the same for whole spans, such as the day.
// If shifts is set, it is the function's distance from the time that stays the same.
func (r *runner) stepped(t, column *expr.Term, steps expr.Steps, shifts bool) (*vector, error) {
	by := &r.summarising
	before := by.fields
	times, err := r.column(column, false)
	if err != nil {
		return nil, err
	}
	evaluate, err := r.compiler.Compile(overFirst(t))
	if err != nil {
		return nil, err
	}
	var last step
	out, f := r.buffer(), expr.Frame{Values: make([]expr.Value, 1)}
	find := func(at int64) step {
		f.Values[0], f.Unsure = fromNumber(column.Type.Kind, at), false
		found := step{at, toNumber(t.Type.Kind, evaluate(&f)), 1}
		if f.Unsure || found.value == failed {
			r.frame.GiveUp()
			return step{}
		} else if at != slice.Null {
			first, end := steps(at)
			first = max(first, slice.Null+1)
			found.first, found.length = first, uint64(end-first)+1
		}
		if shifts {
			found.value -= at
		}
		return found
	}
	if !shifts && times.field != nil && times.field == r.access.layout.Order {
		v := r.steppedInOrder(t, times.field, find)
		if by.fields = before; !by.inArgument {
			by.steps, by.names = append(by.steps, v), append(by.names, "step "+signature(t))
		}
		return v, nil
	}
	return &vector{typ: t.Type, values: func(rows slice.Rows) []int64 {
		current, in := last, times.values(rows)
		out := out[:len(in)]
		for i, at := range in {
			if !current.has(at) {
				current = find(at)
			}
			out[i] = current.value
		}
		for i := 0; shifts && i < len(in); i++ {
			out[i] += in[i]
		}
		last = current
		return out
	}}, nil
}

// steppedInOrder reads only the times that it needs to find the ends of the steps.
func (r *runner) steppedInOrder(t *expr.Term, times *slice.Field, find func(at int64) step) *vector {
	var current step
	out, v := r.buffer(), &vector{typ: t.Type, runs: []int{}}
	v.values = func(rows slice.Rows) []int64 {
		field := &r.chunk.Fields[times.ID]
		v.runs = v.runs[:0]
		for start, end := 0, 0; start < len(rows); start = end {
			if at := field.At(int(rows[start])); !current.has(at) {
				current = find(at)
			}
			// A step that was given up on has no length.
			if end = len(rows); current.length > 0 && !current.has(field.High) &&
				!current.has(field.At(int(rows[end-1]))) {
				past := field.Search(current.first + int64(current.length))
				end = start + sort.Search(end-start, func(i int) bool { return int(rows[start+i]) >= past })
			}
			for i := range out[start:end] {
				out[start+i] = current.value
			}
			v.runs = append(v.runs, end)
		}
		return out[:len(rows)]
	}
	return v
}
