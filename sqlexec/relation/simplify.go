package relation

import (
	"slices"

	"tarn/sqlexec/expr"
)

// conjuncts simplifies conditions that must all hold, and splits them at AND.
func conjuncts(conditions ...*expr.Term) []*expr.Term {
	all := simplify(expr.Call("and", boolean, conditions...))
	if all.Value != nil && all.Value.IsTrue() {
		return nil
	}
	return all.Conjuncts()
}

// simplify returns a condition that is true for the same rows. It may be false in place of NULL, or the reverse.
func simplify(t *expr.Term) *expr.Term {
	switch {
	case t.Value != nil:
		return truth(t.Value.IsTrue())
	case t.Op == "and" || t.Op == "or":
		return simplifyConnective(t)
	case t.Op == opAny:
		return simplify(expr.Call("contains", boolean, t.Args...))
	case canFail(t):
	case isGuard(t):
		return truth(true)
	case (isStrictComparison(t) || t.Op == "contains") && slices.ContainsFunc(t.Args, isNull):
		return truth(false)
	case (t.Op == "is null" || t.Op == "is not null") && t.Args[0].Value != nil:
		return truth(isNull(t.Args[0]) == (t.Op == "is null"))
	}
	return t
}

func simplifyConnective(t *expr.Term) *expr.Term {
	decisive, decided := t.Op == "or", false
	var operands []*expr.Term
	for _, arg := range t.Args {
		if arg = simplify(arg); arg.Value == nil {
			operands = append(operands, arg)
		} else if arg.Value.IsTrue() == decisive {
			decided = true
		}
	}
	if decided && slices.ContainsFunc(operands, canFail) {
		operands = append(operands, truth(decisive))
	} else if decided {
		return truth(decisive)
	}
	switch len(operands) {
	case 0:
		return truth(!decisive)
	case 1:
		return operands[0]
	}
	return expr.Call(t.Op, boolean, operands...)
}

// mapOperands changes the operands of a condition's ANDs and ORs.
func mapOperands(t *expr.Term, change func(*expr.Term) *expr.Term) *expr.Term {
	if t.Op != "and" && t.Op != "or" {
		return change(t)
	}
	args := mapTerms(t.Args, func(arg *expr.Term) *expr.Term { return mapOperands(arg, change) })
	return expr.Call(t.Op, boolean, args...)
}

// delayAny makes each = ANY in a condition late. To DuckDB it is a join, which follows the other conditions.
func delayAny(condition *expr.Term) *expr.Term {
	return mapOperands(condition, func(t *expr.Term) *expr.Term {
		if isAny(t) {
			return late(simplify(t))
		}
		return t
	})
}

// undelay undoes late.
func undelay(condition *expr.Term) *expr.Term {
	return mapOperands(condition, func(t *expr.Term) *expr.Term {
		if isLate(t) {
			return t.Args[0]
		}
		return t
	})
}

// simplifyCases simplifies each WHEN that has = ANY in it.
func simplifyCases(root *expr.Term) *expr.Term {
	return root.Rewrite(func(t *expr.Term) *expr.Term {
		if t.Op != expr.OpCase || !mentions(t, isAny) {
			return nil
		}
		args := mapTerms(t.Args, simplifyCases)
		for i := 0; i+1 < len(args); i += 2 {
			args[i] = simplify(args[i])
		}
		return expr.Call(t.Op, t.Type, args...)
	})
}
