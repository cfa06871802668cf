package patch

import (
	"math"

	"tarn/internal/base/schema"
)

func isFinite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// checked gives up where DuckDB would report an overflow.
func checked(typ schema.Type, arg expression) expression {
	fits := fitsCheck(typ)
	return strict(arg, func(f *frame, v value) value {
		if !fits(v) {
			return f.giveUp()
		}
		return v
	})
}

var floatOperations = map[string]func(a, b float64) float64{
	"+": func(a, b float64) float64 { return a + b }, "-": func(a, b float64) float64 { return a - b },
	"*": func(a, b float64) float64 { return a * b }, "/": func(a, b float64) float64 { return a / b },
}

func arithmetic(t *term, args []expression) expression {
	if len(args) == 1 && (t.op == "-" || t.op == "abs") && sameForm(t.typ, t.args...) {
		return signChange(t, args[0])
	}
	if len(args) != 2 {
		return nil
	}
	if operate := floatOperations[t.op]; operate != nil && t.typ.Kind == schema.Double && sameForm(t.typ, t.args...) {
		divides := t.op == "/"
		return strictPair(args, func(f *frame, a, b value) value {
			result := operate(a.float, b.float)
			if divides && b.float == 0 || !isFinite(result) && isFinite(a.float) && isFinite(b.float) {
				return f.giveUp()
			}
			return value{float: result}
		})
	}
	left, right := t.args[0].typ, t.args[1].typ
	var operate func(f *frame, a, b value) value
	switch {
	case !isExact(t.typ.Kind) || !isExact(left.Kind) || !isExact(right.Kind):
		return nil
	case t.op == "*" && left.Scale+right.Scale == t.typ.Scale:
		operate = func(_ *frame, a, b value) value { return multiply(a, b) }
	case !sameForm(t.typ, t.args...):
		return nil
	case t.op == "+":
		operate = func(_ *frame, a, b value) value { return add(a, b) }
	case t.op == "-":
		operate = func(_ *frame, a, b value) value { return subtract(a, b) }
	case (t.op == "//" || t.op == "%") && t.typ.Kind.IsInteger():
		wantsQuotient, fits := t.op == "//", fitsCheck(t.typ)
		operate = func(f *frame, a, b value) value {
			if b.sign() == 0 {
				return f.giveUp()
			}
			quotient, remainder := divide(a, b)
			if wantsQuotient || !fits(quotient) {
				return quotient
			}
			return remainder
		}
	default:
		return nil
	}
	return checked(t.typ, strictPair(args, operate))
}

func signChange(t *term, arg expression) expression {
	negates := t.op == "-"
	switch {
	case isFloat(t.typ.Kind):
		return strict(arg, func(_ *frame, v value) value {
			if negates {
				return value{float: -v.float}
			}
			return value{float: math.Abs(v.float)}
		})
	case isExact(t.typ.Kind) && !t.typ.Kind.IsUnsigned():
		return checked(t.typ, strict(arg, func(_ *frame, v value) value {
			if negates || v.sign() < 0 {
				return negate(v)
			}
			return v
		}))
	}
	return nil
}

var floatRoundings = map[string]func(float64) float64{"floor": math.Floor, "ceil": math.Ceil, "ceiling": math.Ceil, "round": math.Round}

// maxRoundedDigits keeps the power of ten exact.
const maxRoundedDigits = 15

func rounding(t *term, args []expression) expression {
	round, from := floatRoundings[t.op], t.args[0].typ
	var digits int64
	if len(args) == 2 {
		given := t.args[1].value
		if t.op != "round" || given == nil || given.null || given.whole < 0 || given.whole > maxRoundedDigits {
			return nil
		}
		digits = given.whole
	}
	switch {
	case round == nil || len(args) > 2 || from.Kind != t.typ.Kind:
		return nil
	case from.Kind == schema.Double:
		factor := math.Pow10(int(digits))
		return strict(args[0], func(_ *frame, v value) value {
			if rounded := round(v.float*factor) / factor; isFinite(rounded) {
				return value{float: rounded}
			}
			return v
		})
	case !isExact(from.Kind) || t.typ.Scale != min(from.Scale, uint8(digits)):
		return nil
	case t.op == "round":
		return checked(t.typ, strict(args[0], func(_ *frame, v value) value { return rescale(v, from.Scale, t.typ.Scale) }))
	}
	direction := 1
	if t.op == "floor" {
		direction = -1
	}
	return checked(t.typ, strict(args[0], func(_ *frame, v value) value {
		whole, fraction := divide(v, powersOfTen[from.Scale])
		if fraction.sign() == direction {
			return add(whole, value{whole: int64(direction)})
		}
		return whole
	}))
}

// exactInDouble bounds the integers that a DOUBLE holds, all of them.
const exactInDouble = 1 << 53

func (c compiler) cast(t *term, args []expression) expression {
	from, to := t.args[0].typ, t.typ
	switch {
	case t.op != opCast:
		return nil
	case (isExact(from.Kind) || from.Kind == schema.Boolean) && isExact(to.Kind):
		return checked(to, strict(args[0], func(_ *frame, v value) value { return rescale(v, from.Scale, to.Scale) }))
	case from.Kind == schema.Float && to.Kind == schema.Double:
		return args[0]
	case isExact(from.Kind) && to.Kind == schema.Double && from.Scale <= 22:
		// Beyond this DuckDB converts a wide number in parts, and rounds more than once.
		inOneStep, divisor := from.Kind.IsInteger() && from.Kind.Bits() <= 64, math.Pow10(int(from.Scale))
		return strict(args[0], func(f *frame, v value) value {
			if v.large != nil || !inOneStep && (v.whole > exactInDouble || v.whole < -exactInDouble) {
				return f.giveUp()
			}
			return value{float: float64(v.whole) / divisor}
		})
	case from.Kind == schema.Double && to.Kind.IsInteger():
		return checked(to, strict(args[0], func(f *frame, v value) value {
			// Which way a half goes depends on the width.
			if !(math.Abs(v.float) < exactInDouble) || math.Abs(v.float-math.Trunc(v.float)) == 0.5 || v.float < 0 && to.Kind.IsUnsigned() {
				return f.giveUp()
			}
			return value{whole: int64(math.Round(v.float))}
		}))
	}
	return c.castMoment(from.Kind, to.Kind, args[0])
}
