package relation

import (
	"slices"

	"tarn/sqlexec/expr"
)

// prune drops the columns that are not used and cannot fail, and tells each node which of its columns are used.
// shared is set within a CTE that has other uses.
func prune(n *node, used []*expr.Term, shared bool) {
	n.used = columnsOf(nil, used...)
	unused := func(column int) bool { return !slices.Contains(n.used, n.columns[column]) }
	needed := slices.DeleteFunc(slices.Clone(n.used), func(c *expr.Term) bool { return slices.Contains(n.columns, c) })
	switch n.kind {
	case computeNode:
		// DuckDB does not work out an unused column of a table's rows either.
		droppable := !shared && n.isPlain()
		drop := func(i int) bool { return unused(i) && (droppable || !canFail(n.terms[i])) }
		n.columns, n.terms = without(n.columns, drop), without(n.terms, drop)
	case groupNode:
		keys := len(n.terms)
		drop := func(i int) bool { return unused(keys+i) && !aggregateCanFail(n.aggregates[i]) }
		columns := slices.Concat(n.columns[:keys], without(n.columns[keys:], drop))
		n.columns, n.aggregates, needed = columns, without(n.aggregates, drop), nil
		for _, aggregate := range n.aggregates {
			needed = columnsOf(needed, termsOf(aggregate)...)
		}
	case windowNode:
		drop := func(i int) bool { return unused(i) && !n.windows[i].canFail() }
		n.columns, n.windows = without(n.columns, drop), without(n.windows, drop)
		for _, w := range n.windows {
			needed = columnsOf(needed, w.terms()...)
		}
	case sortNode:
		for _, key := range n.orders {
			needed = columnsOf(needed, key.column)
		}
	case unionNode:
		for i, input := range n.inputs {
			prune(input, substitute(n.used, n.columns, n.lists[i]), shared)
		}
		return
	}
	needed = columnsOf(needed, n.terms...)
	for i, input := range n.inputs {
		prune(input, slices.DeleteFunc(slices.Clone(needed), func(column *expr.Term) bool {
			return n.kind == joinNode && n.sideOf(column) != leftSide<<i
		}), shared || n.kind == sharedNode)
	}
}

// without returns a copy of a list without the elements at the indexes for which drop holds.
func without[T any](list []T, drop func(index int) bool) (rest []T) {
	for i, element := range list {
		if !drop(i) {
			rest = append(rest, element)
		}
	}
	return rest
}
