package patch

import (
	"slices"

	"tarn/sqlexec/expr"
)

// guardComputed keeps a condition from hiding the errors of a subquery's columns. DuckDB works those out first,
// unless it knows that the condition cannot fail.
func (r *planReader) guardComputed(out *relation, condition *expr.Term) {
	asWritten := condition.Rewrite(func(part *expr.Term) *expr.Term {
		if slices.Contains(out.columns, part) {
			return expr.Column(part.Type, 0, 0)
		}
		return nil
	})
	if expr.IsPlain(asWritten) {
		return
	}
	for _, t := range out.computed {
		if t.Sources&condition.Sources != 0 {
			guard := expr.Guard(t)
			r.guards = append(r.guards, guard)
			r.addFilter(out, guard)
		}
	}
}

// checkGuards drops those of columns that an aggregate's query does not use, as DuckDB drops the columns. It refuses
// the query if any is left, since DuckDB would optimise that out of the summary. Its sieves still hold.
func (r *planReader) checkGuards(root *relation) {
	g := root.grouping
	if g == nil || root.refusal != "" {
		return
	}
	filters := []*[]*expr.Term{&root.afterJoin, &g.having}
	for _, s := range r.scans {
		filters = append(filters, &s.filters)
	}
	terms := slices.Concat(root.columns, root.joins, g.keys)
	for _, list := range filters {
		terms = append(terms, *list...)
	}
	for _, aggregate := range g.aggregates {
		terms = append(terms, aggregate.Argument, aggregate.By, aggregate.Filter)
	}
	for _, key := range g.order {
		terms = append(terms, key.Term)
	}
	used := map[*expr.Term]bool{}
	for _, t := range terms {
		if t != nil && !slices.Contains(r.guards, t) {
			t.Visit(func(part *expr.Term) bool { used[part] = true; return true })
		}
	}
	for _, list := range filters {
		*list = slices.DeleteFunc(*list, func(t *expr.Term) bool {
			return slices.Contains(r.guards, t) && !used[t.Args[0].Args[0]]
		})
		if slices.ContainsFunc(*list, func(t *expr.Term) bool { return slices.Contains(r.guards, t) }) {
			root.refuse("it filters, by an expression, a subquery whose columns can fail")
		}
	}
}
