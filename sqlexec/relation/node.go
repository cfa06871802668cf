package relation

import (
	"slices"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
)

type nodeKind uint8

const (
	// tableNode defines a column for each of its table's.
	tableNode nodeKind = iota
	// valuesNode has a row for each of its lists.
	valuesNode
	// computeNode adds a column for each of its terms.
	computeNode
	// filterNode keeps the rows for which all its terms hold.
	filterNode
	// groupNode defines a column for each of its terms, which are the keys, and then for each aggregate.
	groupNode
	// sortNode has orders, a limit or an offset.
	sortNode
	// windowNode adds a column for each of its windows.
	windowNode
	// joinNode pairs the rows for which all its terms hold.
	joinNode
	// unionNode takes its columns from one list for each input.
	unionNode
	// scalarNode gives its input's only row, or NULL for none, as a subquery in an expression does.
	scalarNode
	// sharedNode is one use of a CTE that DuckDB works out once for all its uses.
	sharedNode
)

type joinKind uint8

const (
	innerJoin joinKind = iota
	leftJoin
	fullJoin
	semiJoin
	antiJoin
	// markJoin adds a column to the left rows, with the value of IN.
	markJoin
)

// node is an operator of the plan before it is compiled. Each column is one term, made by the node that
// defines it, and has a Position that no other in the plan has. So a term means the same wherever it is moved.
type node struct {
	kind   nodeKind
	inputs []*node
	// columns are those that the node defines.
	columns []*expr.Term
	terms   []*expr.Term
	// used lists the columns that the nodes above read. prune sets it.
	used []*expr.Term

	table      *schema.Table
	lists      [][]*expr.Term
	aggregates []expr.AggregateTerm
	windows    []*window
	orders     []order
	// limit and offset may be nil.
	limit, offset *expr.Term
	join          joinKind
	// firstRight divides a join's columns: those of its left input have a lower Position.
	firstRight int
}

type order struct {
	column                 *expr.Term
	descending, nullsFirst bool
}

func (n *node) cuts() bool { return n.limit != nil || n.offset != nil }

// isPlain reports whether the node's rows are those of tables, and so too many for the operators.
func (n *node) isPlain() bool {
	switch n.kind {
	case tableNode, computeNode, filterNode, joinNode, sharedNode:
		return !slices.ContainsFunc(n.inputs, func(input *node) bool { return !input.isPlain() })
	}
	return false
}

// contains reports whether the node, or one below it, passes a test.
func (n *node) contains(test func(*node) bool) bool {
	return test(n) || slices.ContainsFunc(n.inputs, func(input *node) bool { return input.contains(test) })
}

// canFail reports whether the node's own work can fail on some row.
func (n *node) canFail() bool {
	return slices.ContainsFunc(n.terms, canFail) || slices.ContainsFunc(n.aggregates, aggregateCanFail) ||
		slices.ContainsFunc(n.windows, (*window).canFail)
}

func aggregateCanFail(a expr.AggregateTerm) bool {
	if slices.ContainsFunc(termsOf(a), canFail) {
		return true
	}
	switch a.Name {
	case "count", "count_star", "min", "max", "arg_min", "arg_max", "bool_and", "bool_or", "quantile_disc":
		return false
	case "sum", "avg", "median", "quantile_cont":
		// No table has rows enough to overflow 128 bits with values of 64.
		typ := a.Argument.Type
		isNarrow := typ.Kind == schema.Decimal && typ.Precision <= 18 || typ.Kind.IsInteger() && typ.Kind.Bits() <= 64
		return !isNarrow && !expr.IsFloat(typ.Kind)
	}
	return true
}

// termsOf lists what an aggregate evaluates on each row.
func termsOf(a expr.AggregateTerm) []*expr.Term { return present(a.Argument, a.By, a.Filter) }

// mapAggregate returns an aggregate with each of its terms changed.
func mapAggregate(a expr.AggregateTerm, change func(*expr.Term) *expr.Term) expr.AggregateTerm {
	for _, t := range []**expr.Term{&a.Argument, &a.By, &a.Filter} {
		if *t != nil {
			*t = change(*t)
		}
	}
	return a
}

// side is a set of a join's inputs.
type side uint8

const (
	leftSide side = 1 << iota
	rightSide
	bothSides = leftSide | rightSide
)

// sideOf returns the inputs of a join that a term reads. A mark counts as reading both.
func (n *node) sideOf(t *expr.Term) (s side) {
	for _, column := range columnsOf(nil, t) {
		switch {
		case slices.Contains(n.columns, column):
			s |= bothSides
		case column.Position < n.firstRight:
			s |= leftSide
		default:
			s |= rightSide
		}
	}
	return s
}

// operands returns what each input of a join gives to a comparison, or nil if the condition is not of that form.
func (n *node) operands(condition *expr.Term) (left, right *expr.Term) {
	if !isComparison(condition) {
		return nil, nil
	}
	for i := range 2 {
		left, right = condition.Args[i], condition.Args[1-i]
		if n.sideOf(left)&rightSide == 0 && n.sideOf(right) == rightSide {
			return left, right
		}
	}
	return nil, nil
}

// canFailOnPair reports whether a condition of a join can fail other than on the rows of one input.
func (n *node) canFailOnPair(condition *expr.Term) bool {
	left, _ := n.operands(condition)
	return left == nil && n.sideOf(condition) == bothSides && canFail(condition)
}
