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

	in [][]int64
	of [batchRows]int32
}

// accumulator is one kind of state, for all groups.
type accumulator interface {
	// add adds a value to each of the groups, which are less than count. If sign is -1 it takes them back.
	add(groups []int32, count int, values []int64, sign int64)
	// finish follows the last add before results are asked for.
	finish(count int)
	// reset forgets all. kept is as in groups.
	reset(kept bool)
	bytes() int
}

type input struct {
	accumulator
	values func(slice.Rows) []int64
}

// output is a column of the groups.
type output struct {
	value func(group int) expr.Value
	// number, if it is set, is a quicker way to a number that grows with the value.
	number func(group int) int64
}

func (r *runner) compileGroups() (*groups, error) {
	g := &groups{r: r, numbers: newTuples(len(r.Keys)), byName: map[string]accumulator{}, in: make([][]int64, len(r.Keys))}
	for place, t := range r.Keys {
		if t.Type.Kind != 0 && !t.Type.Kind.CanBeKey() {
			return nil, errors.New("it groups by a nested value")
		}
		key, err := r.natural(t)
		if err != nil {
			return nil, err
		}
		decode := key.decoder()
		g.keys = append(g.keys, r.withOneZero(key))
		g.columns = append(g.columns, output{value: func(group int) expr.Value { return decode(g.numbers.value(group, place)) }})
	}
	for i := range r.Aggregates {
		column, err := g.aggregate(i)
		if err != nil {
			return nil, err
		}
		g.columns = append(g.columns, column)
	}
	return g, nil
}

// withOneZero gives up on -0.0, since DuckDB may show either zero for both.
func (r *runner) withOneZero(v *vector) *vector {
	if !expr.IsFloat(v.typ.Kind) {
		return v
	}
	return &vector{typ: v.typ, values: func(rows slice.Rows) []int64 {
		values := v.values(rows)
		if slices.Contains(values, slice.NegativeZero) {
			r.frame.GiveUp()
		}
		return values
	}}
}

func (g *groups) reset(kept bool) {
	g.numbers.reset()
	g.rows, g.kept = g.rows[:0], kept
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
	of, count := g.numbers.assign(g.of[:len(rows)], g.in), g.numbers.count()
	if g.rows = grown(g.rows, count); count == 1 {
		g.rows[0] += sign * int64(len(rows))
	} else {
		counts := g.rows
		for _, group := range of {
			counts[group] += sign
		}
	}
	for _, in := range g.inputs {
		in.add(of, count, in.values(rows), sign)
	}
}

func (g *groups) bytes() int {
	total := g.numbers.bytes() + 8*cap(g.rows)
	for _, in := range g.inputs {
		total += in.bytes()
	}
	return total
}

// maxRows bounds the rows of a scan, each of which takes a microsecond or so from here on.
const maxRows = 200_000

var errManyRows = errors.New("it has more groups or tied rows than are worth handling outside DuckDB")

// result is relation.Input's Scan.
func (g *groups) result(first int64) (_ relation.Rows, whole bool, err error) {
	count := g.numbers.count()
	g.rows = grown(g.rows, count)
	for _, in := range g.inputs {
		in.finish(count)
	}
	var chosen []int
	if whole = first < 0 || first >= int64(count)/2; whole {
		chosen = make([]int, 0, min(count, maxRows))
		for group, rows := range g.rows {
			if rows > 0 || len(g.keys) == 0 {
				chosen = append(chosen, group)
			}
		}
	} else {
		chosen = g.leading(first)
	}
	if len(chosen) > maxRows {
		return nil, false, errManyRows
	}
	rows := newRows(len(chosen), len(g.columns))
	for i, group := range chosen {
		for j := range g.columns {
			rows[i][j] = g.columns[j].value(group)
		}
	}
	return rows, whole, nil
}

func newRows(count, width int) relation.Rows {
	rows, values := make(relation.Rows, count), make([]expr.Value, count*width)
	for i := range rows {
		rows[i] = values[i*width:][:width:width]
	}
	return rows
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
