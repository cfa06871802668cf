package expr

import "tarn/internal/base/schema"

func logic(t *Term, args []Expression) Expression {
	switch t.Op {
	case "and", "or":
		decisive := Boolean(t.Op == "or")
		return func(f *Frame) Value {
			// DuckDB may work out an argument that cannot change the outcome, and fail there.
			outcome, decided := Boolean(!decisive.IsTrue()), false
			for _, arg := range args {
				if v := arg(f); v.Null {
					outcome = Null
				} else if v.Whole == decisive.Whole {
					decided = true
				}
			}
			if decided {
				return decisive
			}
			return outcome
		}
	case "not":
		return strict(args[0], func(_ *Frame, v Value) Value { return Boolean(!v.IsTrue()) })
	case "is null", "is not null":
		wanted := t.Op == "is null"
		return func(f *Frame) Value { return Boolean(args[0](f).Null == wanted) }
	case "coalesce":
		if !SameForm(t.Type, t.Args...) {
			return nil
		}
		return func(f *Frame) Value {
			for _, arg := range args {
				if v := arg(f); !v.Null {
					return v
				}
			}
			return Null
		}
	case OpCase:
		for i, arg := range t.Args {
			if (i%2 == 1 || i == len(args)-1) && !SameForm(t.Type, arg) {
				return nil
			}
		}
		return func(f *Frame) Value {
			for i := 0; i+1 < len(args); i += 2 {
				if args[i](f).IsTrue() {
					return args[i+1](f)
				}
			}
			return args[len(args)-1](f)
		}
	}
	return nil
}

// comparisons says whether each holds when the left is less, equal and greater.
var comparisons = map[string][3]bool{
	"=": {false, true, false}, "<>": {true, false, true}, "<": {true, false, false},
	"<=": {true, true, false}, ">": {false, false, true}, ">=": {false, true, true},
}

func comparison(t *Term, args []Expression) Expression {
	kind := t.Args[0].Type.Kind
	if len(args) != 2 || !kind.CanBeKey() || !SameForm(t.Args[0].Type, t.Args[1]) {
		return nil
	}
	if holds, ok := comparisons[t.Op]; ok {
		return strictPair(args, func(_ *Frame, a, b Value) Value { return Boolean(holds[Compare(kind, a, b)+1]) })
	}
	if t.Op != "is distinct from" && t.Op != "is not distinct from" {
		return nil
	}
	wanted := t.Op == "is not distinct from"
	return func(f *Frame) Value {
		a, b := args[0](f), args[1](f)
		return Boolean((a.Null == b.Null && (a.Null || Compare(kind, a, b) == 0)) == wanted)
	}
}

// extremum covers least and greatest, which pass over NULL.
func extremum(t *Term, args []Expression) Expression {
	kind, better := t.Type.Kind, map[string]int{"least": -1, "greatest": 1}[t.Op]
	if better == 0 || !kind.CanBeKey() || !SameForm(t.Type, t.Args...) {
		return nil
	}
	return func(f *Frame) Value {
		best := Null
		for _, arg := range args {
			if v := arg(f); !v.Null && (best.Null || Compare(kind, v, best) == better) {
				best = v
			}
		}
		if kind == schema.Float && best.IsNegativeZero() {
			// DuckDB goes by way of a sort key, which has one zero.
			return Value{}
		}
		return best
	}
}
