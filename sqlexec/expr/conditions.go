package expr

import (
	"cmp"
	"slices"
)

// Conditions is the compiled parts of a WHERE or a HAVING, as SplitConditions divides them.
type Conditions struct {
	safe, fallible []Expression
	// SafeTerms has the term of each that is tried first.
	SafeTerms []*Term
}

// Conditions compiles as much as it can. If that is not all, the result passes more rows, and the
// error says why.
func (c Compiler) Conditions(terms []*Term) (compiled Conditions, failure error) {
	first, rest := SplitConditions(terms)
	for _, t := range first {
		if condition, err := c.Compile(t); err != nil {
			failure = cmp.Or(failure, err)
		} else {
			compiled.safe, compiled.SafeTerms = append(compiled.safe, condition), append(compiled.SafeTerms, t)
		}
	}
	if failure == nil {
		compiled.fallible, failure = c.All(rest)
	}
	return compiled, failure
}

// SplitConditions divides the parts of a WHERE or a HAVING. A row that fails one of first need meet no other.
// DuckDB tries the rest in an order of its own, so a row that passes must meet them all, or an error of
// DuckDB's might be missed (E1).
func SplitConditions(terms []*Term) (first, rest []*Term) {
	mayFail := slices.ContainsFunc(terms, func(t *Term) bool { return !CannotFail(t) })
	for _, t := range terms {
		if !mayFail || isTriedFirst(t) {
			first = append(first, t)
		} else {
			rest = append(rest, t)
		}
	}
	return first, rest
}

var plainOperators = []string{
	"and", "or", "not", "is null", "is not null", "is distinct from", "is not distinct from", "in", "not in",
	"contains", "~~", "!~~",
}

func isPlainOperator(op string) bool {
	_, compares := comparisons[op]
	return compares || slices.Contains(plainOperators, op)
}

// isTriedFirst reports whether DuckDB itself knows that a condition cannot fail.
func isTriedFirst(t *Term) bool {
	if t.Value != nil || t.Op == OpVariable || t.BareColumn() != nil {
		return true
	}
	return isPlainOperator(t.Op) && !slices.ContainsFunc(t.Args, func(arg *Term) bool { return !isTriedFirst(arg) })
}

// IsEmpty reports whether every row passes.
func (c *Conditions) IsEmpty() bool { return len(c.safe)+len(c.fallible) == 0 }

// Hold reports whether a row passes.
func (c *Conditions) Hold(f *Frame) bool {
	for _, condition := range c.safe {
		if !condition(f).IsTrue() {
			return false
		}
	}
	all := true
	for _, condition := range c.fallible {
		all = condition(f).IsTrue() && all
	}
	return all
}
