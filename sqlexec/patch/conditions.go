package patch

import (
	"cmp"
	"slices"
)

// conditions is the compiled parts of a WHERE or a HAVING. DuckDB first tries those that cannot
// fail, and then the rest in an order of its own. So a row that passes the first must meet all the
// rest, or an error of DuckDB's might be missed (P2).
type conditions struct {
	safe, fallible []expression
	// safeTerms has the term of each that is safe.
	safeTerms []*term
}

// conditions compiles as much as it can. If that is not all, the result passes more rows, and the
// error says why.
func (c compiler) conditions(terms []*term) (compiled conditions, failure error) {
	for _, t := range terms {
		condition, err := c.compile(t)
		switch {
		case err != nil:
			failure = cmp.Or(failure, err)
		case cannotFail(t):
			compiled.safe, compiled.safeTerms = append(compiled.safe, condition), append(compiled.safeTerms, t)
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

// cannotFail is for a term that has been compiled.
func cannotFail(t *term) bool {
	if t.value != nil || t.op == opColumn || bareColumn(t) != nil {
		return true
	}
	_, compares := comparisons[t.op]
	return (compares || slices.Contains(safeOperators, t.op)) && !slices.ContainsFunc(t.args, func(arg *term) bool { return !cannotFail(arg) })
}

func (c *conditions) isEmpty() bool { return len(c.safe)+len(c.fallible) == 0 }

func (c *conditions) hold(f *frame) bool {
	for _, condition := range c.safe {
		if !condition(f).isTrue() {
			return false
		}
	}
	all := true
	for _, condition := range c.fallible {
		all = condition(f).isTrue() && all
	}
	return all
}
