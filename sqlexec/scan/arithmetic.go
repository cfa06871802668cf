package scan

import (
	"math"
	"math/bits"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// unary compiles an operator that gives NULL for NULL. loop may make anything of such a row.
func (r *runner) unary(t *expr.Term, loop func(out, in []int64)) (*vector, error) {
	arg, err := r.number(t.Args[0])
	if err != nil {
		return nil, err
	}
	out := r.buffer()
	return &vector{typ: t.Type, values: func(rows slice.Rows) []int64 {
		in := arg.values(rows)
		loop(out[:len(in)], in)
		return r.passNulls(out[:len(in)], in, arg)
	}}, nil
}

// binary is unary for two arguments.
func (r *runner) binary(t *expr.Term, loop func(out, left, right []int64)) (*vector, error) {
	args, err := r.numbers(t.Args)
	if err != nil {
		return nil, err
	}
	out := r.buffer()
	return &vector{typ: t.Type, values: func(rows slice.Rows) []int64 {
		left, right := args[0].values(rows), args[1].values(rows)
		loop(out[:len(rows)], left, right)
		return r.passNulls(r.passNulls(out[:len(rows)], left, args[0]), right, args[1])
	}}, nil
}

// passNulls makes out NULL where in, which are the values of from, is.
func (r *runner) passNulls(out, in []int64, from *vector) []int64 {
	if from.field != nil && !r.chunk.Fields[from.field.ID].HasNulls {
		return out
	}
	for i, v := range in[:len(out)] {
		if v == slice.Null {
			out[i] = v
		}
	}
	return out
}

// arithmetic covers + - * of exact numbers, and those and / of doubles. Package expr has judged the types.
func (r *runner) arithmetic(t *expr.Term) (*vector, error) {
	if len(t.Args) != 2 || len(t.Op) != 1 {
		return nil, nil
	}
	op, left, right := t.Op[0], t.Args[0].Type.Kind, t.Args[1].Type.Kind
	isSum := op == '+' || op == '-'
	if t.Type.Kind == schema.Double && left == schema.Double && right == schema.Double &&
		(isSum || op == '*' || op == '/') {
		return r.binary(t, func(out, left, right []int64) { floatArithmetic(op, out, left, right) })
	}
	if !expr.IsExact(t.Type.Kind) || !expr.IsExact(left) || !expr.IsExact(right) || !isSum && op != '*' {
		return nil, nil
	}
	low, high := boundsOf(t.Type)
	return r.binary(t, func(out, left, right []int64) {
		for i, a := range left {
			b, result, overflows := right[i], int64(0), false
			if op == '*' {
				upper, lower := bits.Mul64(uint64(a), uint64(b))
				result = int64(lower)
				overflows = int64(upper)-a>>63&b-b>>63&a != result>>63
			} else {
				if op == '-' {
					b = -b
				}
				result = a + b
				overflows = (a^result)&(b^result) < 0
			}
			if out[i] = result; (overflows || result < low || result > high) && a != slice.Null && b != slice.Null {
				r.frame.GiveUp()
			}
		}
	})
}

func floatArithmetic(op byte, out, left, right []int64) {
	for i := range left {
		a, b := slice.Float(left[i]), slice.Float(right[i])
		switch op {
		case '+':
			a += b
		case '-':
			a -= b
		case '*':
			a *= b
		default:
			a /= b
		}
		out[i] = slice.OfFloat(a)
	}
}

// exactInDouble bounds the integers that a DOUBLE holds, all of them.
const exactInDouble = 1 << 53

// cast covers the casts that lose nothing but a DOUBLE's last digit.
func (r *runner) cast(t *expr.Term) (*vector, error) {
	if t.Op != expr.OpCast {
		return nil, nil
	}
	from, to := t.Args[0].Type, t.Type
	isExact := expr.IsExact(from.Kind) || from.Kind == schema.Boolean
	switch {
	case r.keepsNumbers(t):
		v, err := r.number(t.Args[0])
		if err == nil {
			v.typ = to
		}
		return v, err
	case isExact && expr.IsExact(to.Kind) && to.Scale >= from.Scale && to.Scale-from.Scale <= maxDigits:
		factor := int64(math.Pow10(int(to.Scale - from.Scale)))
		low, high := boundsOf(to)
		low, high = low/factor, high/factor
		return r.unary(t, func(out, in []int64) {
			for i, v := range in {
				if out[i] = v * factor; (v < low || v > high) && v != slice.Null {
					r.frame.GiveUp()
				}
			}
		})
	case isExact && to.Kind == schema.Double:
		divisor := math.Pow10(int(from.Scale))
		return r.unary(t, func(out, in []int64) {
			for i, v := range in {
				if out[i] = slice.OfFloat(float64(v) / divisor); (v < -exactInDouble || v > exactInDouble) &&
					v != slice.Null {
					r.frame.GiveUp()
				}
			}
		})
	}
	return nil, nil
}

// keepsNumbers reports whether a cast leaves every number as it is.
func (p *program) keepsNumbers(t *expr.Term) bool {
	from, to := t.Args[0].Type, t.Type
	switch {
	case expr.IsExact(from.Kind) && expr.IsExact(to.Kind):
		return from.Scale == to.Scale && expr.CannotFail(t)
	case isTimestamp(from.Kind) && isTimestamp(to.Kind):
		return p.zone == ""
	}
	return from.Kind == schema.Float && to.Kind == schema.Double
}

func isTimestamp(kind schema.Kind) bool {
	return kind == schema.Timestamp || kind == schema.TimestampTZ
}
