package relation

import (
	"slices"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
)

// maxTermSize bounds a term, which can double with each subquery that is flattened into it.
const maxTermSize = 20_000

var boolean = expr.Of(schema.Boolean)

func truth(value bool) *expr.Term { return expr.Literal(boolean, expr.Boolean(value)) }

func isNull(t *expr.Term) bool { return t.Value != nil && t.Value.Null }

func canFail(t *expr.Term) bool { return !expr.CannotFail(t) }

// goesFirst reports whether DuckDB is sure to move a condition below the operators that can fail.
func goesFirst(condition *expr.Term) bool { return expr.IsPlain(condition) }

// guard returns a condition that holds for every row, and fails where t does (R1).
func guard(t *expr.Term) *expr.Term {
	if isGuard(t) {
		return t
	}
	return expr.Guard(t)
}

func isGuard(t *expr.Term) bool { return t.Op == "is not null" && t.Args[0].Op == "is null" }

// late returns a condition that passes the same rows, and does not go first.
func late(condition *expr.Term) *expr.Term {
	if !goesFirst(condition) {
		return condition
	}
	return expr.Call("coalesce", boolean, condition, truth(false))
}

func isLate(t *expr.Term) bool {
	return t.Op == "coalesce" && len(t.Args) == 2 && t.Args[1].Value != nil && !t.Args[1].Value.IsTrue()
}

// isStrictComparison reports whether t compares two values, and is NULL if either is.
func isStrictComparison(t *expr.Term) bool {
	return len(t.Args) == 2 && slices.Contains([]string{"=", "<>", "<", "<=", ">", ">="}, t.Op)
}

func isComparison(t *expr.Term) bool {
	return isStrictComparison(t) || t.Op == "is distinct from" || t.Op == "is not distinct from"
}

func present(terms ...*expr.Term) []*expr.Term {
	return slices.DeleteFunc(terms, func(t *expr.Term) bool { return t == nil })
}

func mapTerms(terms []*expr.Term, change func(*expr.Term) *expr.Term) (changed []*expr.Term) {
	for _, t := range terms {
		changed = append(changed, change(t))
	}
	return changed
}

// columnsOf returns a copy of list, with the columns that the terms read and that it lacks.
func columnsOf(list []*expr.Term, terms ...*expr.Term) []*expr.Term {
	list = slices.Clone(list)
	for _, root := range terms {
		root.Visit(func(t *expr.Term) bool {
			if t.Op == expr.OpColumn && !slices.Contains(list, t) {
				list = append(list, t)
			}
			return true
		})
	}
	return list
}

// readsOnly reports whether t reads no column but these.
func readsOnly(t *expr.Term, columns []*expr.Term) bool {
	return len(columnsOf(columns, t)) == len(columns)
}

// mentions reports whether a part of root passes a test.
func mentions(root *expr.Term, test func(*expr.Term) bool) (found bool) {
	root.Visit(func(t *expr.Term) bool {
		found = found || test(t)
		return !found
	})
	return found
}

// replace puts in what valueOf gives for a column, unless that is nil. A term that grows too large is unknown.
func replace(root *expr.Term, valueOf func(column *expr.Term) *expr.Term) *expr.Term {
	replaced, size := root.Rewrite(func(t *expr.Term) *expr.Term {
		if t.Op != expr.OpColumn {
			return nil
		}
		return valueOf(t)
	}), 0
	if mentions(replaced, func(*expr.Term) bool { size++; return size > maxTermSize }) {
		return expr.Unknown()
	}
	return replaced
}

// substitute returns the terms with each of these columns replaced by the value at its index.
func substitute(terms, columns, values []*expr.Term) []*expr.Term {
	return mapTerms(terms, func(t *expr.Term) *expr.Term {
		return replace(t, func(column *expr.Term) *expr.Term {
			if i := slices.Index(columns, column); i >= 0 {
				return values[i]
			}
			return nil
		})
	})
}
