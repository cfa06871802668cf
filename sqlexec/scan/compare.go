package scan

import (
	"math"
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// mirrored has the comparisons that name a range, each with the one that holds for its sides swapped.
var mirrored = map[string]string{"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

// againstConstant reads a comparison as operand op constant. operand is nil if it is not one.
func againstConstant(t *expr.Term) (operand *expr.Term, op string, constant *expr.Term) {
	switch {
	case mirrored[t.Op] == "" || t.Sources == 0:
	case t.Args[1].Sources == 0:
		return t.Args[0], t.Op, t.Args[1]
	case t.Args[0].Sources == 0:
		return t.Args[1], mirrored[t.Op], t.Args[0]
	}
	return nil, "", nil
}

// interval is the numbers from low through high, of which none is slice.Null.
type interval struct{ low, high int64 }

var everything, nothing = interval{slice.Null + 1, math.MaxInt64}, interval{1, 0}

// intervalOf returns the numbers that stand in a comparison to a value.
func intervalOf(kind schema.Kind, op string, v expr.Value) interval {
	equal := interval{v.Whole, v.Whole}
	switch {
	case v.Null:
		return nothing
	case expr.IsFloat(kind) && v.Float == 0:
		equal = interval{slice.NegativeZero, 0}
	case expr.IsFloat(kind):
		equal.low, equal.high = slice.OfFloat(v.Float), slice.OfFloat(v.Float)
	case v.Large != nil || v.Whole == slice.Null:
		if below := v.Large == nil || v.Large.Sign() < 0; op != "=" && below == (op[0] == '>') {
			return everything
		}
		return nothing
	}
	switch {
	case op == "<":
		return interval{everything.low, equal.low - 1}
	case op == "<=":
		return interval{everything.low, equal.high}
	case op == ">=":
		return interval{equal.low, everything.high}
	case op == "=":
		return equal
	case equal.high == everything.high:
		return nothing
	}
	return interval{equal.high + 1, everything.high}
}

// comparison covers comparisons of numbers, and membership of constants.
func (r *runner) comparison(t *expr.Term) (*vector, error) {
	if t.Op == "<>" || t.Op == "not in" {
		opposite := map[string]string{"<>": "=", "not in": "in"}[t.Op]
		positive := expr.Call(opposite, t.Type, t.Args...)
		if m := r.membersOf(positive); m != nil && r.prefersCodes(m.operand) {
			return r.membership(t, m, true)
		}
		return r.logic(expr.Call("not", t.Type, positive))
	}
	operand, op, constant := againstConstant(t)
	if m := r.membersOf(t); m != nil && (operand == nil || r.prefersCodes(operand)) {
		return r.membership(t, m, false)
	}
	if mirrored[t.Op] == "" || !slice.IsNumber(t.Args[0].Type.Kind) {
		return nil, nil
	} else if operand != nil {
		return r.within(t, operand, op, constant)
	}
	if expr.IsFloat(t.Args[0].Type.Kind) {
		return nil, nil
	}
	less, equal, greater := truth(t.Op[0] == '<'), truth(t.Op[len(t.Op)-1] == '='), truth(t.Op[0] == '>')
	return r.binary(t, func(out, left, right []int64) {
		for i, a := range left {
			b := right[i]
			out[i] = truth(a < b)&less | truth(a == b)&equal | truth(a > b)&greater
		}
	})
}

// prefersCodes reports whether a term is better compared for equality by its codes.
func (r *runner) prefersCodes(t *expr.Term) bool {
	column := t.BareColumn()
	return !slice.IsNumber(t.Type.Kind) || column != nil && column.Source == 0 &&
		column.Position == r.access.partitionAt
}

func (r *runner) within(t, operand *expr.Term, op string, constant *expr.Term) (*vector, error) {
	numbers, err := r.number(operand)
	if err != nil {
		return nil, err
	}
	evaluate, err := r.compiler.Compile(constant)
	if err != nil {
		return nil, err
	}
	var wanted interval
	var unknown bool
	r.binders = append(r.binders, func() {
		value := evaluate(&r.frame)
		wanted, unknown = intervalOf(operand.Type.Kind, op, value), value.Null
	})
	out := r.buffer()
	v := &vector{typ: t.Type, values: func(rows slice.Rows) []int64 {
		low, high := wanted.low, wanted.high
		for i, n := range numbers.values(rows) {
			if out[i] = truth(n >= low) & truth(n <= high); n == slice.Null || unknown {
				out[i] = slice.Null
			}
		}
		return out[:len(rows)]
	}}
	if field := numbers.field; field != nil {
		v.keep = func(dst, rows slice.Rows) slice.Rows {
			return r.chunk.Fields[field.ID].Between(dst, rows, wanted.low, wanted.high)
		}
	}
	return v, nil
}

// members is the constants of which an operand is to equal one.
type members struct {
	operand *expr.Term
	// each visits those that are not NULL. It returns what the condition is for an operand that is none of them.
	each func(f *expr.Frame, visit func(expr.Value)) (absent int64)
}

// membersOf reads =, IN or contains. It returns nil for any other term.
func (p *program) membersOf(t *expr.Term) *members {
	operand, op, constant := againstConstant(t)
	constants, isList := []*expr.Term{constant}, false
	switch {
	case op == "=":
	case t.Op == "in":
		operand, constants = t.Args[0], t.Args[1:]
	case t.Op == "contains" && t.Args[0].Type.Kind == schema.List:
		operand, constants, isList = t.Args[1], t.Args[:1], true
	default:
		return nil
	}
	kind := operand.Type.Kind
	if kind == 0 || !kind.CanBeKey() || expr.IsFloat(kind) ||
		slices.ContainsFunc(constants, func(c *expr.Term) bool { return c.Sources != 0 }) {
		return nil
	}
	if _, err := p.compiler.Compile(shallow(t)); err != nil {
		return nil
	}
	compiled, _ := p.compiler.All(constants)
	return &members{operand, func(f *expr.Frame, visit func(expr.Value)) (absent int64) {
		for _, evaluate := range compiled {
			switch v := evaluate(f); {
			case v.Null:
				absent = slice.Null
			case !isList:
				visit(v)
			default:
				for rest := v.Bytes; len(rest) > 0; {
					var element []byte
					if element, rest = row.Next(rest); element != nil {
						visit(expr.Decode(kind, element))
					}
				}
			}
		}
		return absent
	}}
}

// membership compiles whether an operand is one of some constants. negated needs an operand with codes.
func (r *runner) membership(t *expr.Term, m *members, negated bool) (*vector, error) {
	operand := m.operand
	if column := operand.BareColumn(); column != nil {
		operand = column
	}
	if !r.prefersCodes(operand) {
		return r.amongNumbers(t, m)
	}
	if staysInside(operand) && operand.Op != expr.OpColumn {
		return nil, nil
	}
	codes, err := r.compile(operand, true)
	if err != nil || codes.grows {
		return nil, err
	}
	// marks has a 1 for each code for which the condition holds. Only those in listed differ from the usual.
	var marks []uint8
	var listed []int64
	var buffer []byte
	var outcomes [2]int64
	usual := uint8(truth(negated))
	list := func(v expr.Value) {
		if code := codes.dictionary.Find(bytesOf(&buffer, operand.Type.Kind, v)); code != 0 &&
			code < int64(len(marks)) {
			marks[code], listed = usual^1, append(listed, code)
		}
	}
	r.binders = append(r.binders, func() {
		for _, code := range listed {
			marks[code] = usual
		}
		for size := int(codes.size()); len(marks) < size; {
			marks = append(marks, usual)
		}
		marks[0], listed, outcomes = 0, listed[:0], [2]int64{0, 1}
		if m.each(&r.frame, list) == slice.Null {
			outcomes[usual] = slice.Null
		}
	})
	out := r.buffer()
	v := &vector{typ: t.Type, values: func(rows slice.Rows) []int64 {
		marks, outcomes := marks, outcomes
		for i, code := range codes.values(rows) {
			if out[i] = outcomes[marks[code]&1]; code == 0 {
				out[i] = slice.Null
			}
		}
		return out[:len(rows)]
	}}
	v.keep = func(dst, rows slice.Rows) slice.Rows {
		if outcomes[1] != 1 {
			return nil
		}
		return r.marked(dst, rows, codes, marks)
	}
	return v, nil
}

// marked returns those of the rows whose code has a 1 in marks.
func (r *runner) marked(dst, rows slice.Rows, codes *vector, marks []uint8) slice.Rows {
	if codes.field != nil {
		return r.chunk.Fields[codes.field.ID].Marked(dst, rows, marks)
	}
	dst, kept := dst[:len(rows)], 0
	for i, code := range codes.values(rows) {
		dst[kept] = rows[i]
		kept += int(marks[code])
	}
	return dst[:kept]
}

func (r *runner) amongNumbers(t *expr.Term, m *members) (*vector, error) {
	numbers, err := r.number(m.operand)
	if err != nil {
		return nil, err
	}
	var set numbering
	var absent int64
	add := func(v expr.Value) {
		// A number that cannot be held equals none that is.
		if v.Large == nil {
			set.number(v.Whole)
		}
	}
	r.binders = append(r.binders, func() {
		set.reset()
		absent = m.each(&r.frame, add)
	})
	out := r.buffer()
	return &vector{typ: t.Type, values: func(rows slice.Rows) []int64 {
		outcomes := [2]int64{absent, 1}
		for i, n := range numbers.values(rows) {
			if out[i] = outcomes[truth(set.has(n))]; n == slice.Null {
				out[i] = slice.Null
			}
		}
		return out[:len(rows)]
	}}, nil
}
