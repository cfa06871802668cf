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
		return r.logic(expr.Call("not", t.Type, expr.Call(opposite, t.Type, t.Args...)))
	}
	operand, op, constant := againstConstant(t)
	if m := r.membersOf(t); m != nil && (operand == nil || r.prefersCodes(operand)) {
		return r.membership(t, m)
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
	return !slice.IsNumber(t.Type.Kind) || column != nil && column.Source == 0 && column.Position == r.access.partitionAt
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
	if kind == 0 || !kind.CanBeKey() || expr.IsFloat(kind) || slices.ContainsFunc(constants, func(c *expr.Term) bool { return c.Sources != 0 }) {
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

func (r *runner) membership(t *expr.Term, m *members) (*vector, error) {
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
	var marks []uint8
	var marked []int64
	var absent int64
	var buffer []byte
	mark := func(v expr.Value) {
		if code := codes.dictionary.Find(bytesOf(&buffer, operand.Type.Kind, v)); code != 0 && code < int64(len(marks)) {
			marks[code], marked = 1, append(marked, code)
		}
	}
	r.binders = append(r.binders, func() {
		for _, code := range marked {
			marks[code] = 0
		}
		entries := codes.dictionary.Entries()
		marks, marked = append(marks, make([]uint8, entries.Len()-len(marks))...), marked[:0]
		absent = m.each(&r.frame, mark)
	})
	out := r.buffer()
	v := &vector{typ: t.Type, values: func(rows slice.Rows) []int64 {
		outcomes := [2]int64{absent, 1}
		for i, code := range codes.values(rows) {
			if out[i] = outcomes[marks[code]&1]; code == 0 {
				out[i] = slice.Null
			}
		}
		return out[:len(rows)]
	}}
	if field := codes.field; field != nil {
		v.keep = func(dst, rows slice.Rows) slice.Rows { return r.chunk.Fields[field.ID].Marked(dst, rows, marks) }
	}
	return v, nil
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
