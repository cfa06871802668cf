package relation

import (
	"errors"
	"slices"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
)

// maxTables bounds the search for the order of a scan's joins.
const maxTables = 16

var (
	errJoinedCanFail = errors.New("it filters or computes on a joined table with an expression that can fail")
	errSubquery      = errors.New("it has NOT IN, an anti join or a subquery under OR, on a table's rows")
	errSharedCanFail = errors.New("it filters a CTE that has other uses, and an expression that can fail")
)

// flattener makes one scan of a tree of plain rows. Until the joins are in order, the Source of a table is its
// index in tables.
type flattener struct {
	tables []flatTable
	// values has each of the tree's columns as a term over the tables.
	values map[*expr.Term]*expr.Term
	// conditions are those of the inner joins.
	conditions []*expr.Term
	// early has the sources that are read below a join by something that can fail.
	early uint64
	// canFailOnPair is set if a condition can fail on a combination of rows.
	canFailOnPair bool
}

type flatTable struct {
	*schema.Table
	// outer is set for the right side of a left join, whose conditions are on.
	outer bool
	on    []*expr.Term
	// semi is set for a table whose rows must not multiply the others'.
	semi bool
}

// flat is what a subtree does to its tables' rows.
type flat struct {
	filters []*expr.Term
	// computed has the columns that can fail, which DuckDB evaluates on all the rows that pass the filters.
	computed []*expr.Term
	// shared is set if something in it can fail on rows that a later filter does not hide from DuckDB.
	shared bool
}

// guarded returns the filters, with guards for the computed columns.
func (f flat) guarded() []*expr.Term { return slices.Concat(f.filters, guards(f.computed)) }

// flatten completes a scan, whose keys, aggregates and outputs read the columns of n.
func flatten(n *node, scan *Scan) error {
	f := flattener{values: map[*expr.Term]*expr.Term{}}
	rows, err := f.add(n)
	if err != nil {
		return err
	}
	scan.change(f.resolve)
	rows.computed = slices.DeleteFunc(rows.computed, scan.alwaysEvaluates)
	scan.Filters = slices.Concat(rows.guarded(), f.conditions)
	for _, t := range scan.terms() {
		if err := checkKnown(t); err != nil {
			return err
		}
	}
	return f.arrange(scan)
}

func checkKnown(root *expr.Term) error {
	if mentions(root, isAny) {
		return errAny
	}
	if mentions(root, func(t *expr.Term) bool { return t.Op == expr.OpUnknown }) {
		return expr.ErrUnknownTerm
	}
	return nil
}

func (f *flattener) resolve(t *expr.Term) *expr.Term {
	return replace(t, func(column *expr.Term) *expr.Term { return f.values[column] })
}

func (f *flattener) add(n *node) (rows flat, err error) {
	switch n.kind {
	case tableNode:
		if len(f.tables) == maxTables {
			return rows, errTooLarge
		}
		for position, column := range n.columns {
			f.values[column] = expr.Column(column.Type, len(f.tables), position)
		}
		f.tables = append(f.tables, flatTable{Table: n.table})
		return rows, nil
	case joinNode:
		return f.addJoin(n)
	}
	if rows, err = f.add(n.inputs[0]); err != nil {
		return rows, err
	}
	terms := mapTerms(n.terms, f.resolve)
	switch n.kind {
	case computeNode:
		for i, t := range terms {
			if f.values[n.columns[i]] = t; canFail(n.terms[i]) {
				rows.computed = append(rows.computed, t)
			}
		}
	case filterNode:
		return f.addFilter(n, rows, terms)
	case sharedNode:
		rows.shared = n.contains((*node).canFail)
	}
	return rows, nil
}

func (f *flattener) addFilter(n *node, rows flat, conditions []*expr.Term) (flat, error) {
	if rows.shared && slices.ContainsFunc(conditions, goesFirst) {
		return rows, errSharedCanFail
	}
	input, below := n.inputs[0], rows.guarded()
	if input.kind == joinNode && slices.ContainsFunc(n.terms, input.canFailOnPair) {
		f.canFailOnPair = true
	}
	switch {
	case n.canFail():
		// DuckDB tries a filter's conditions in any order, but for those that its scan of a table applies.
		for i, c := range conditions {
			if input.kind != tableNode || !c.ComparesWithConstant() {
				conditions[i] = late(c)
			}
		}
	case !f.canFailOnPair && !slices.ContainsFunc(below, canFail):
		conditions = conjuncts(mapTerms(conditions, undelay)...)
	}
	return flat{filters: slices.Concat(below, conditions), shared: rows.shared}, nil
}

func (f *flattener) addJoin(n *node) (flat, error) {
	left, err := f.add(n.inputs[0])
	if err != nil {
		return flat{}, err
	}
	source := len(f.tables)
	right, err := f.add(n.inputs[1])
	if err != nil {
		return flat{}, err
	}
	for _, t := range guards(slices.Concat(left.guarded(), right.guarded())) {
		f.early |= t.Sources
	}
	f.canFailOnPair = f.canFailOnPair || slices.ContainsFunc(n.terms, n.canFailOnPair)
	rows, on := flat{filters: left.guarded(), shared: left.shared || right.shared}, mapTerms(n.terms, f.resolve)
	switch table := &f.tables[source]; {
	case n.join == innerJoin || n.join == semiJoin:
		for i := source; n.join == semiJoin && i < len(f.tables); i++ {
			f.tables[i].semi = true
		}
		rows.filters, f.conditions = append(rows.filters, right.guarded()...), append(f.conditions, on...)
	case n.join == markJoin || n.join == antiJoin:
		return rows, errSubquery
	case n.join == fullJoin:
		return rows, errors.New("it has a FULL JOIN of tables")
	case len(f.tables) > source+1 || len(table.Key) == 0:
		return rows, errNotByKey
	default:
		table.outer, table.on = true, slices.Concat(on, right.guarded())
		f.nullWithoutPartner(n.inputs[1].used, source)
	}
	return rows, nil
}

// nullWithoutPartner makes the columns that are computed from an outer table NULL where that has no row.
func (f *flattener) nullWithoutPartner(columns []*expr.Term, source int) {
	table := f.tables[source]
	found := expr.Call("is not null", boolean, expr.Column(table.Columns[table.Key[0]].Type, source, table.Key[0]))
	for _, column := range columns {
		if t := f.values[column]; t.BareColumn() == nil {
			f.values[column] = expr.Call(expr.OpCase, t.Type, found, t, expr.Literal(t.Type, expr.Null))
		}
	}
}

// change replaces each of the scan's terms.
func (s *Scan) change(by func(*expr.Term) *expr.Term) {
	s.Filters, s.Keys, s.Outputs = mapTerms(s.Filters, by), mapTerms(s.Keys, by), mapTerms(s.Outputs, by)
	for i, aggregate := range s.Aggregates {
		s.Aggregates[i] = mapAggregate(aggregate, by)
	}
	for i := range s.Joins {
		join := &s.Joins[i]
		join.Key, join.Matches = mapTerms(join.Key, by), mapTerms(join.Matches, by)
	}
}

// terms lists the scan's terms, but for those of its joins.
func (s *Scan) terms() []*expr.Term {
	terms := slices.Concat(s.Filters, s.Keys, s.Outputs)
	for _, aggregate := range s.Aggregates {
		terms = append(terms, termsOf(aggregate)...)
	}
	return terms
}

// alwaysEvaluates reports whether the scan is sure to evaluate a part of its terms on each row that passes.
func (s *Scan) alwaysEvaluates(part *expr.Term) (found bool) {
	roots := slices.Clone(s.Keys)
	for _, aggregate := range s.Aggregates {
		if aggregate.Filter == nil && aggregate.By == nil {
			roots = append(roots, termsOf(aggregate)...)
		}
	}
	for _, root := range roots {
		root.Visit(func(t *expr.Term) bool {
			found = found || t == part
			return t.Op != expr.OpCase && t.Op != "coalesce"
		})
	}
	return found
}
