package scan

import (
	"slices"

	"tarn/sqlexec/expr"
	"tarn/sqlexec/relation"
	"tarn/sqlexec/slice"
)

// rowsPerUnused keeps the numbers of groups that have no rows to a small part of a run's work.
const rowsPerUnused = 16

// groupsPerLeader is from where a second pass costs less than aggregates that nobody sees.
const groupsPerLeader = 32

// aggregate is relation.Input's Scan for one run of empty groups. If only a few of many groups are wanted,
// it first finds those by the one aggregate that ranks them, and works out the others for them alone.
func (r *runner) aggregate(limits *limits, first int64) (rows relation.Rows, whole bool, err error) {
	g, isLarge := r.groups, first >= 0 && int64(r.view.rows) > 4*groupsPerLeader*first
	pass := func() error {
		g.numbers.expect(g.keys, r.view.rows/rowsPerUnused)
		return r.fill(limits)
	}
	if isLarge && r.manyGroups.Load() && g.canLead() {
		g.only = g.columns[r.Ranking.Column].from
	}
	if err := pass(); err != nil {
		return nil, false, err
	}
	// A small tenant has few groups too, but not few for its rows.
	count := g.numbers.count()
	if many := int64(count) > groupsPerLeader*first; isLarge && (many || count < r.view.rows/64) {
		r.manyGroups.Store(many)
	}
	if g.only == nil {
		return g.result(limits.arena, first)
	}
	g.finish()
	filters, leaders := r.filters, g.leading(first)
	defer func() { r.filters = filters }()
	if keep := g.keeping(leaders); g.keys[0].field != nil && !r.mayFail {
		r.filters = append([]filter{keep}, filters...)
	} else {
		r.filters = append(slices.Clip(filters), keep)
	}
	g.reset(false)
	if err := pass(); err != nil {
		return nil, false, err
	}
	rows, _, err = g.result(limits.arena, first)
	// Fewer than were asked for are all that there are.
	return rows, int64(len(leaders)) < first, err
}

// canLead reports whether there are aggregates that the ranking does not need, and no row can make one fail.
func (g *groups) canLead() bool {
	by := g.r.Ranking
	return by != nil && len(g.keys) > 0 && len(g.inputs) > 1 && g.columns[by.Column].from != nil &&
		!slices.ContainsFunc(g.r.Aggregates, func(t expr.AggregateTerm) bool {
			_, isSpread := spreads[t.Name]
			canFail := func(part *expr.Term) bool { return part != nil && !expr.CannotFail(part) }
			return isSpread || slices.ContainsFunc([]*expr.Term{t.Argument, t.By, t.Filter}, canFail)
		})
}

// keeping returns a filter that passes at least the rows of some groups, and all the rows of any group that it
// passes one of.
func (g *groups) keeping(chosen []int) filter {
	key := g.keys[0]
	if size := key.size(); size > 0 {
		g.marks = grown(g.marks[:0], int(size))
		for _, group := range chosen {
			g.marks[g.numbers.value(group, 0)] = 1
		}
		return func(dst, rows slice.Rows) slice.Rows { return g.r.marked(dst, rows, key, g.marks) }
	}
	wanted := map[int64]bool{}
	for _, group := range chosen {
		wanted[g.numbers.value(group, 0)] = true
	}
	return func(dst, rows slice.Rows) slice.Rows {
		dst, kept := dst[:len(rows)], 0
		for i, v := range key.values(rows) {
			dst[kept] = rows[i]
			kept += int(truth(wanted[v]))
		}
		return dst[:kept]
	}
}

// leading returns the first groups by the scan's ranking, with all their ties.
func (g *groups) leading(first int64) (chosen []int) {
	by := g.r.Ranking
	column, typ := g.columns[by.Column], g.r.columnType(by.Column)
	number := column.number
	if number == nil {
		number = func(group int) int64 { return rankOf(typ.Kind, column.value(group)) }
	}
	best := newLeaders(by, first)
	for group, rows := range g.rows {
		if rows == 0 {
			continue
		}
		if rank := best.rank(number(group)); rank <= best.worst {
			best.add(leader{rank: rank, row: group})
		}
	}
	for _, each := range best.finish() {
		chosen = append(chosen, each.row)
	}
	return chosen
}
