package expr

import (
	"cmp"
	"slices"

	"tarn/internal/base/schema"
)

// Conditions is the compiled parts of a WHERE or a HAVING.
type Conditions struct {
	safe, fallible []Expression
	// SafeTerms has the term of each that is tried first.
	SafeTerms []*Term
}

// Conditions compiles as much as it can. If that is not all, the result passes more rows, and the error says why.
//
// A row that fails one of first meets no other. DuckDB tries the rest in an order of its own, so a row that
// passes meets them all, or an error of DuckDB's might be missed (E1).
func (c Compiler) Conditions(first, rest []*Term) (compiled Conditions, failure error) {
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

// SplitConditions divides the parts of a condition on a table's rows, for Conditions. Beside one that can fail,
// only comparisons with a constant come first, since DuckDB's scan of the table applies those.
func SplitConditions(terms []*Term) (first, rest []*Term) {
	mayFail := slices.ContainsFunc(terms, func(t *Term) bool { return !CannotFail(t) })
	for _, t := range terms {
		if !mayFail || t.ComparesWithConstant() {
			first = append(first, t)
		} else {
			rest = append(rest, t)
		}
	}
	return first, rest
}

// ComparesWithConstant reports whether a term is such as x < 5.
func (t *Term) ComparesWithConstant() bool {
	_, compares := comparisons[t.Op]
	return compares && (t.Args[0].BareColumn() != nil && t.Args[1].Sources == 0 ||
		t.Args[1].BareColumn() != nil && t.Args[0].Sources == 0)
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

// Guard returns a condition that holds for every row, and fails where t does.
func Guard(t *Term) *Term {
	return Call("is not null", Of(schema.Boolean), Call("is null", Of(schema.Boolean), t))
}
