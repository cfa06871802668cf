package scan

import (
	"errors"
	"slices"

	"tarn/sqlexec/expr"
	"tarn/sqlexec/relation"
	"tarn/sqlexec/slice"
)

// groups is the aggregation of a runner.
type groups struct {
	r    *runner
	keys []*vector
	// numbers tells the groups apart, and rows counts each one's.
	numbers *tuples
	rows    []int64
	// inputs feed the accumulators, which aggregates may share by name.
	inputs  []input
	byName  map[string]accumulator
	columns []output
	// kept is set if rows are to be taken back later.
	kept bool

	// only, if it is set, is the one input that is fed.
	only accumulator

	in      [][]int64
	of      [batchRows]int64
	placing placing
	whole   [1]int
	marks   []uint8
}

// accumulator is one kind of state, for all groups.
type accumulator interface {
	// add adds values to their groups, or takes them back.
	add(to *placing, values []int64)
	// finish follows the last add before results are asked for.
	finish(count int)
	// reset forgets all. kept is as in groups.
	reset(kept bool)
	bytes() int
}

// placing says where some values of a batch go.
type placing struct {
	// groups has each one's group. If it is nil they all have the one, which is much quicker.
	groups []int64
	one    int64
	// count is more than any group. sign is -1 for taking back. start is the first value's place in its batch.
	count int
	sign  int64
	start int
}

func (p *placing) groupOf(i int) int64 {
	if p.groups == nil {
		return p.one
	}
	return p.groups[i]
}

type input struct {
	accumulator
	// values is argument, with NULL where the aggregate's filter, which may be nil, does not pass.
	values, argument func(slice.Rows) []int64
	passes           *vector
	// alone, if it is set, is a quicker values for rows that all have one group and are never taken back.
	// It may leave out those that cannot matter.
	alone func(rows slice.Rows, group int64) []int64
}

// output is a column of the groups.
type output struct {
	value func(group int) expr.Value
	// number, if it is set, is a quicker way to a number that grows with the value.
	number func(group int) int64
	// from is the accumulator that it is read from, if any.
	from accumulator
}

func (r *runner) compileGroups() (*groups, error) {
	g := &groups{r: r, numbers: newTuples(len(r.Keys)), byName: map[string]accumulator{},
		in: make([][]int64, len(r.Keys))}
	for place, t := range r.Keys {
		if t.Type.Kind != 0 && !t.Type.Kind.CanBeKey() {
			return nil, errors.New("it groups by a nested value")
		}
		key, err := r.identity(t)
		if err != nil {
			return nil, err
		}
		decode := key.decoder()
		g.keys = append(g.keys, key)
		g.columns = append(g.columns, output{value: func(group int) expr.Value {
			return decode(g.numbers.value(group, place))
		}})
	}
	for i := range r.Aggregates {
		column, err := g.aggregate(i)
		if err != nil {
			return nil, err
		}
		g.columns = append(g.columns, column)
	}
	g.planSummaries()
	return g, nil
}

// withOneZero gives up on -0.0, since DuckDB may show either zero for both.
func (r *runner) withOneZero(v *vector) *vector {
	if !expr.IsFloat(v.typ.Kind) {
		return v
	}
	return &vector{typ: v.typ, field: v.field, values: func(rows slice.Rows) []int64 {
		values := v.values(rows)
		if v.field != nil && r.chunk.Fields[v.field.ID].Low > slice.NegativeZero {
			return values
		}
		if slices.Contains(values, slice.NegativeZero) {
			r.frame.GiveUp()
		}
		return values
	}}
}

func (g *groups) reset(kept bool) {
	g.numbers.reset()
	g.rows, g.kept, g.only = g.rows[:0], kept, nil
	for _, in := range g.inputs {
		in.reset(kept)
	}
}

// grown returns a list with at least count entries, of which the new ones are zero.
func grown[T any](list []T, count int) []T {
	if count <= len(list) {
		return list
	}
	return append(list, make([]T, count-len(list))...)
}

// add adds rows of the runner's chunk, or takes them back.
func (g *groups) add(rows slice.Rows, sign int64) {
	if len(rows) == 0 {
		return
	}
	for i, key := range g.keys {
		g.in[i] = key.values(rows)
	}
	to := &g.placing
	*to = placing{sign: sign}
	var runs []int
	switch {
	case len(g.keys) == 0:
		runs = append(g.whole[:0], len(rows))
		g.of[0] = 0
	case len(g.keys) == 1 && g.keys[0].runs != nil && len(g.keys[0].runs) <= 1+len(rows)/minRun:
		runs = g.keys[0].runs
		for i, end := range runs {
			g.of[i] = g.in[0][end-1]
		}
		g.in[0] = g.of[:len(runs)]
		g.numbers.assign(g.of[:], g.in)
	default:
		to.groups = g.numbers.assign(g.of[:], g.in)
	}
	to.count = g.numbers.count()
	g.rows = grown(g.rows, to.count)
	counts := g.rows
	for _, group := range to.groups {
		counts[group] += sign
	}
	for i, start := 0, 0; i < len(runs); i, start = i+1, runs[i] {
		counts[g.of[i]] += sign * int64(runs[i]-start)
	}
	for i := range g.inputs {
		if in := &g.inputs[i]; g.only == nil || g.only == in.accumulator {
			g.feed(in, rows, runs)
		}
	}
}

// minRun is the length from which the rows of a group are better added together.
const minRun = 8

// feed adds rows to an accumulator. Each of the runs, if there are any, has the group at its index in g.of.
func (g *groups) feed(in *input, rows slice.Rows, runs []int) {
	to := &g.placing
	if to.start, to.one = 0, g.of[0]; len(runs) == 1 && in.alone != nil && !g.kept {
		in.add(to, in.alone(rows, to.one))
		return
	}
	values := in.values(rows)
	if runs == nil {
		in.add(to, values)
	}
	for i, end := range runs {
		to.one = g.of[i]
		in.add(to, values[to.start:end])
		to.start = end
	}
}

func (g *groups) bytes() int {
	total := g.numbers.bytes() + 8*cap(g.rows)
	for _, in := range g.inputs {
		total += in.bytes()
	}
	return total
}

// finish returns the number of groups, of which some may have no rows.
func (g *groups) finish() int {
	count := g.numbers.count()
	g.rows = grown(g.rows, count)
	for _, in := range g.inputs {
		if g.only == nil || g.only == in.accumulator {
			in.finish(count)
		}
	}
	return count
}

// result is relation.Input's Scan.
func (g *groups) result(arena *relation.Arena, first int64) (_ relation.Rows, whole bool, err error) {
	count := g.finish()
	var chosen []int
	if whole = first < 0 || first >= int64(count)/2; whole {
		chosen = make([]int, 0, min(count, relation.MaxRows))
		for group, rows := range g.rows {
			if rows > 0 || len(g.keys) == 0 {
				chosen = append(chosen, group)
			}
		}
	} else {
		chosen = g.leading(first)
	}
	rows, err := arena.NewRows(len(chosen), len(g.columns))
	if err != nil {
		return nil, false, err
	}
	for i, group := range chosen {
		for j := range g.columns {
			rows[i][j] = g.columns[j].value(group)
		}
	}
	return rows, whole, nil
}
