package relation

import (
	"slices"

	"tarn/sqlexec/expr"
)

// pushDown returns n filtered by conditions, with those and its own filters as near to the tables as they go.
func pushDown(n *node, conditions []*expr.Term) *node {
	conditions = conjuncts(conditions...)
	var moved []*expr.Term
	kept, all := conditions, func(*expr.Term) bool { return true }
	switch n.kind {
	case filterNode:
		return pushDown(n.inputs[0], slices.Concat(n.terms, conditions))
	case joinNode:
		return pushIntoJoin(n, conditions)
	case unionNode:
		for i, input := range n.inputs {
			n.inputs[i] = pushDown(input, substitute(conditions, n.columns, n.lists[i]))
		}
		return n
	case computeNode:
		moved, kept = divide(conditions, all, n.canFail())
		moved = substitute(moved, n.columns, n.terms)
	case groupNode:
		keys := n.columns[:len(n.terms)]
		onKeys := func(c *expr.Term) bool { return len(keys) > 0 && readsOnly(c, keys) }
		moved, kept = divide(conditions, onKeys, n.canFail())
		moved = substitute(moved, keys, n.terms)
	case sortNode:
		if !n.cuts() {
			moved, kept = conditions, nil
		}
	case windowNode:
		moved, kept = divide(conditions, n.keepsPartitionsWhole, n.canFail())
		n.boundRowNumbers(kept)
	case sharedNode:
		// DuckDB works the CTE out for the rows that any of its uses wants, and then filters them for each.
		if n.contains((*node).canFail) || slices.ContainsFunc(conditions, canFail) {
			moved = guards(conditions)
		} else {
			moved, kept = conditions, nil
		}
	}
	if len(n.inputs) == 1 {
		n.inputs[0] = pushDown(n.inputs[0], moved)
	}
	return filter(n, kept)
}

// divide says which conditions go below a node and which stay above it. One that DuckDB may apply late must not
// hide rows from something that can fail, so it stays, and only its guard goes down (R1).
func divide(conditions []*expr.Term, movable func(*expr.Term) bool, fallible bool) (moved, kept []*expr.Term) {
	fallible = fallible || slices.ContainsFunc(conditions, func(c *expr.Term) bool { return !movable(c) && canFail(c) })
	for _, c := range conditions {
		switch {
		case !movable(c):
			kept = append(kept, c)
		case !fallible || goesFirst(c) || isGuard(c):
			moved = append(moved, c)
		default:
			moved, kept = append(moved, guard(c)), append(kept, c)
		}
	}
	return moved, kept
}

// guards returns the guard of each term that can fail.
func guards(terms []*expr.Term) []*expr.Term {
	return mapTerms(slices.DeleteFunc(slices.Clone(terms), expr.CannotFail), guard)
}

func (n *node) keepsPartitionsWhole(condition *expr.Term) bool {
	return !slices.ContainsFunc(n.windows, func(w *window) bool { return !readsOnly(condition, w.partitions) })
}

// boundRowNumbers notes conditions such as row_number() OVER (…) <= 3, past which ties do not matter.
func (n *node) boundRowNumbers(conditions []*expr.Term) {
	for _, c := range conditions {
		if (c.Op == "=" || c.Op == "<" || c.Op == "<=") && c.Args[1].Sources == 0 && goesFirst(c) {
			if i := slices.Index(n.columns, c.Args[0]); i >= 0 && n.windows[i].name == "row_number" {
				n.windows[i].atMost = c.Args[1]
			}
		}
	}
}

func pushIntoJoin(n *node, conditions []*expr.Term) *node {
	if n.join == markJoin && slices.Contains(conditions, n.columns[0]) {
		// IN as a condition of its own is a semi join, and its value is then always true.
		marked := &node{kind: computeNode, inputs: []*node{n}, columns: n.columns, terms: []*expr.Term{truth(true)}}
		n.join, n.columns, n.terms = semiJoin, nil, conjuncts(n.terms...)
		return pushDown(marked, conditions)
	}
	if n.join == leftJoin && slices.ContainsFunc(conditions, n.needsPartner) {
		n.join = innerJoin
	}
	movable, kept := n.takeConditions(conditions)
	var below [2][]*expr.Term
	if n.join != fullJoin && n.join != markJoin {
		filtersRight := func(i int) bool { return n.sideOf(n.terms[i]) == rightSide && goesFirst(n.terms[i]) }
		below[1] = without(n.terms, func(i int) bool { return !filtersRight(i) })
		n.terms = without(n.terms, filtersRight)
	}
	// DuckDB may evaluate what reads one input on all its rows, with a partner or without.
	for _, c := range slices.Concat(n.terms, kept) {
		parts := []*expr.Term{c}
		if isComparison(c) && n.sideOf(c) == bothSides {
			parts = c.Args
		}
		n.distribute(&below, guards(parts))
	}
	fallible := slices.ContainsFunc(n.terms, n.canFailOnPair) || slices.ContainsFunc(kept, canFail)
	moved, held := divide(movable, func(*expr.Term) bool { return true }, fallible)
	n.distribute(&below, moved)
	implied := [2][]*expr.Term{n.implied(below[1], 0), n.implied(below[0], 1)}
	for i, input := range n.inputs {
		n.inputs[i] = pushDown(input, slices.Concat(below[i], implied[i]))
	}
	return filter(n, slices.Concat(kept, held))
}

// takeConditions divides the conditions above a join into those that may go to an input, and those that stay.
// An inner join pools them with its own, and takes those that read both inputs.
func (n *node) takeConditions(conditions []*expr.Term) (movable, kept []*expr.Term) {
	if n.join == innerJoin {
		conditions, n.terms = slices.Concat(n.terms, conditions), nil
	}
	for _, c := range conditions {
		switch s := n.sideOf(c); {
		case n.join == innerJoin && s == bothSides:
			n.terms = append(n.terms, c)
		case n.join == innerJoin || n.join != fullJoin && s&rightSide == 0:
			movable = append(movable, c)
		default:
			kept = append(kept, c)
		}
	}
	return movable, kept
}

// distribute adds each condition that reads at most one input of a join to the list of that input.
func (n *node) distribute(lists *[2][]*expr.Term, conditions []*expr.Term) {
	for _, c := range conditions {
		if s := n.sideOf(c); s == rightSide {
			lists[1] = append(lists[1], c)
		} else if s != bothSides {
			lists[0] = append(lists[0], c)
		}
	}
}

// needsPartner reports whether a condition drops the rows that a left join has filled with NULL.
func (n *node) needsPartner(condition *expr.Term) bool {
	return condition.ComparesWithConstant() && n.sideOf(condition) == rightSide
}

// implied returns what conditions on one input of a join say of the other, by way of columns that are equal.
func (n *node) implied(conditions []*expr.Term, target int) (implied []*expr.Term) {
	input := n.inputs[target]
	dropsUnmatched := n.join == innerJoin || n.join == semiJoin ||
		target == 1 && (n.join == leftJoin || n.join == antiJoin)
	if !dropsUnmatched || input.isPlain() {
		return nil
	}
	var equal [2][]*expr.Term
	for _, c := range n.terms {
		left, right := n.operands(c)
		if left != nil && (c.Op == "=" || c.Op == "is not distinct from") && areInterchangeable(left, right) {
			equal[0], equal[1] = append(equal[0], left), append(equal[1], right)
		}
	}
	fallible := input.contains((*node).canFail)
	for _, c := range conditions {
		// DuckDB carries only comparisons across, so the others must not hide rows from what can fail.
		if !canFail(c) && readsOnly(c, equal[1-target]) && (!fallible || c.ComparesWithConstant()) {
			implied = append(implied, c)
		}
	}
	return substitute(implied, equal[1-target], equal[target])
}

// areInterchangeable reports whether two terms are columns that nothing can tell apart when they are equal.
func areInterchangeable(a, b *expr.Term) bool {
	return a.Op == expr.OpColumn && b.Op == expr.OpColumn && a.Type.Equal(b.Type) &&
		a.Type.Kind.CanBeKey() && !expr.IsFloat(a.Type.Kind)
}
