package expr

import (
	"cmp"
	"slices"
)

// Conditions is the compiled parts of a WHERE or a HAVING. DuckDB first tries those that cannot
// fail, and then the rest in an order of its own. So a row that passes the first must meet all the
// rest, or an error of DuckDB's might be missed (E1).
type Conditions struct {
	safe, fallible []Expression
	// SafeTerms has the term of each that is safe.
	SafeTerms []*Term
}

// Conditions compiles as much as it can. If that is not all, the result passes more rows, and the
// error says why.
func (c Compiler) Conditions(terms []*Term) (compiled Conditions, failure error) {
	for _, t := range terms {
		condition, err := c.Compile(t)
		switch {
		case err != nil:
			failure = cmp.Or(failure, err)
		case CannotFail(t):
			compiled.safe, compiled.SafeTerms = append(compiled.safe, condition), append(compiled.SafeTerms, t)
		default:
			compiled.fallible = append(compiled.fallible, condition)
		}
	}
	if failure != nil {
		compiled.fallible = nil
	}
	return compiled, failure
}

var safeOperators = []string{
	"and", "or", "not", "is null", "is not null", "is distinct from", "is not distinct from", "in", "not in", "contains", "~~", "!~~",
}

// CannotFail is for a term that has been compiled.
func CannotFail(t *Term) bool {
	if t.Value != nil || t.Op == OpVariable || t.BareColumn() != nil {
		return true
	}
	_, compares := comparisons[t.Op]
	return (compares || slices.Contains(safeOperators, t.Op)) && !slices.ContainsFunc(t.Args, func(arg *Term) bool { return !CannotFail(arg) })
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
