package scan

import (
	"fmt"
	"slices"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// rowByRow has package expr work out the top of a term, from the vectors of its parts. Where those have few
// values between them, it does that once for each combination.
func (r *runner) rowByRow(t *expr.Term, coded bool) (*vector, error) {
	var parts []*expr.Term
	top := t.Rewrite(func(part *expr.Term) *expr.Term {
		if part.Sources == 0 || part == t && t.Op != expr.OpColumn || part.Op != expr.OpColumn && staysInside(part) {
			return nil
		}
		parts = append(parts, part)
		return expr.Column(part.Type, 0, len(parts)-1)
	})
	evaluate, err := r.compiler.Compile(top)
	if err != nil {
		return nil, err
	}
	inputs, decoders := make([]*vector, len(parts)), make([]func(int64) expr.Value, len(parts))
	for i, part := range parts {
		if inputs[i], err = r.natural(part); err != nil {
			return nil, err
		}
		decoders[i] = inputs[i].decoder()
	}
	v := &vector{typ: t.Type, grows: coded}
	if coded {
		name := fmt.Sprint("values of ", t.Type, signature(t))
		v.dictionary = r.table.Derive(name, func(d *slice.Dictionary) slice.Derived { return results{d} }).(results).Dictionary
	}
	encode, in := encoder(t.Type.Kind, v.dictionary), make([][]int64, len(inputs))
	f := expr.Frame{Values: make([]expr.Value, len(inputs))}
	work := func(row int) int64 {
		for i, decode := range decoders {
			f.Values[i] = decode(in[i][row])
		}
		f.Variables, f.Unsure = r.frame.Variables, false
		result := encode(evaluate(&f))
		if f.Unsure || result == failed {
			r.frame.GiveUp()
			return v.null()
		}
		return result
	}
	each := func(out []int64) {
		for row := range out {
			out[row] = work(row)
		}
	}
	if len(inputs) > 0 && (coded || !slices.ContainsFunc(inputs, hasManyValues)) {
		each = r.remembering(inputs, in, work)
	}
	out := r.buffer()
	v.values = func(rows slice.Rows) []int64 {
		for i, input := range inputs {
			in[i] = input.values(rows)
		}
		each(out[:len(rows)])
		return out[:len(rows)]
	}
	if len(inputs) == 1 && t.Type.Kind == schema.Boolean && !coded {
		v.keep = r.keepByCode(v, inputs[0], evaluate)
	}
	return v, nil
}

// rowsPerMark is from where it pays to work out a condition for every code before the scan.
const rowsPerMark = 16

// keepByCode makes marks of a condition on the codes of one vector, for a run that has many rows.
func (r *runner) keepByCode(v, codes *vector, evaluate expr.Expression) filter {
	var marks []uint8
	byValues, decode, f := v.filter(), codes.decoder(), expr.Frame{Values: make([]expr.Value, 1)}
	r.binders = append(r.binders, func() {
		marks, f.Variables, f.Unsure = marks[:0], r.frame.Variables, false
		if size := codes.size(); size*rowsPerMark <= int64(r.view.rows) && !r.isKept() {
			for code := range size {
				f.Values[0] = decode(code)
				marks = append(marks, uint8(truth(evaluate(&f).IsTrue())))
			}
		}
	})
	return func(dst, rows slice.Rows) slice.Rows {
		if len(marks) == 0 || f.Unsure {
			return byValues(dst, rows)
		}
		return r.marked(dst, rows, codes, marks)
	}
}

// staysInside reports whether a part of a term is better not made a vector, since each of its values would
// have to go through a dictionary.
func staysInside(part *expr.Term) bool {
	if slice.IsNumber(part.Type.Kind) {
		return false
	}
	column, varies := soleColumn(part)
	return column == nil || slice.IsNumber(column.Type.Kind) || varies
}

func hasManyValues(v *vector) bool { return v.dictionary == nil && v.typ.Kind != schema.Boolean }

// results holds the dictionary of a term that is worked out row by row.
type results struct{ *slice.Dictionary }

func (results) Bytes() int64 { return 0 }

// maxRemembered bounds the combinations that a run remembers for one term.
const maxRemembered = 1 << 16

// remembering returns a loop that calls work only for a combination of the inputs that is new to it.
func (r *runner) remembering(inputs []*vector, in [][]int64, work func(row int) int64) func(out []int64) {
	// No result is failed, so an entry is 0 until it has one.
	var known []int64
	combinations, numbers := newTuples(len(in)), r.buffer()
	forget := func() {
		combinations.reset()
		combinations.expect(inputs, min(r.view.rows/4, maxRemembered))
		known = known[:0]
	}
	r.binders = append(r.binders, forget)
	return func(out []int64) {
		if len(known) > maxRemembered {
			forget()
		}
		numbers := combinations.assign(numbers, in)
		known = grown(known, combinations.count())
		for row, table := 0, known; row < len(out); row++ {
			entry := &table[numbers[row]]
			if *entry != 0 {
				out[row] = *entry ^ failed
			} else if out[row] = work(row); !r.frame.Unsure {
				// A run goes on after a summary has given up, and must then meet the cause again.
				*entry = out[row] ^ failed
			}
		}
	}
}
