package relation

import (
	"slices"

	"tarn/sqlexec/expr"
)

// Past these bounds a run gives up, since DuckDB is better at such work and accounts for its memory.
const (
	// MaxRows and maxValues bound what one operator gives.
	MaxRows   = 200_000
	maxValues = 5 * MaxRows
	// maxSteps bounds the pairs that a run's joins try, and the rows that its window frames add up.
	maxSteps = 4_000_000
)

// operator makes rows. It never changes those of its input, or their order.
type operator interface {
	rows(*run) (Rows, error)
}

// run is the state of one Plan.Run.
type run struct {
	input Input
	arena *Arena
	frame expr.Frame
	steps int
	// first is what a sort asks of the ranked scan below it, and whole is that scan's reply.
	first int64
	whole bool
	// fetched has the rows that a join has looked up, for the operators of its other side.
	fetched Rows
}

// rows runs an operator, and gives up if one of its expressions has.
func (r *run) rows(op operator) (Rows, error) {
	rows, err := op.rows(r)
	if err == nil && (r.frame.Unsure || len(rows) > MaxRows) {
		return nil, expr.ErrUnsure
	}
	return rows, err
}

// spend counts steps, and reports whether the run may go on.
func (r *run) spend(steps int) bool {
	r.steps += steps
	return r.steps <= maxSteps
}

// scanning reads one of the plan's scans.
type scanning struct {
	index int
	// ranking is nil unless the scan has one.
	ranking ordering
	// exact is set if rows that the scan was free to leave out must not count as being among the first.
	exact bool
	// assumed has what the scan's joins assume.
	assumed []expr.Expression
}

func (s *scanning) rows(r *run) (rows Rows, err error) {
	if slices.ContainsFunc(s.assumed, func(holds expr.Expression) bool { return !holds(&r.frame).IsTrue() }) {
		return nil, expr.ErrUnsure
	}
	if s.ranking == nil {
		rows, _, err = r.input.Scan(s.index, -1)
		return rows, err
	}
	rows, r.whole, err = r.input.Scan(s.index, r.first)
	if err != nil || r.whole || !s.exact || r.first <= 0 || int64(len(rows)) <= r.first {
		return rows, err
	}
	if rows, err = s.ranking.sorted(rows); err != nil {
		return nil, err
	}
	return rows[:s.ranking.endOfTies(rows, int(r.first)-1)], nil
}

type projecting struct {
	input   operator
	outputs []expr.Expression
}

func (p *projecting) rows(r *run) (Rows, error) {
	input, err := r.rows(p.input)
	if err != nil {
		return nil, err
	}
	rows, err := r.arena.NewRows(len(input), len(p.outputs))
	for i, row := range rows {
		r.frame.Values = input[i]
		for j, output := range p.outputs {
			row[j] = output(&r.frame)
		}
	}
	return rows, err
}

// narrowing keeps the first columns.
type narrowing struct {
	input operator
	width int
}

func (n *narrowing) rows(r *run) (Rows, error) {
	input, err := r.rows(n.input)
	rows := make(Rows, len(input))
	for i, row := range input {
		rows[i] = row[:n.width:n.width]
	}
	return rows, err
}

type filtering struct {
	input      operator
	conditions expr.Conditions
}

func (f *filtering) rows(r *run) (Rows, error) {
	input, err := r.rows(f.input)
	rows := make(Rows, 0, len(input))
	for _, row := range input {
		if r.frame.Values = row; f.conditions.Hold(&r.frame) {
			rows = append(rows, row)
		}
	}
	return rows, err
}

type constants struct {
	lists [][]expr.Expression
	width int
}

func (c *constants) rows(r *run) (Rows, error) {
	rows, err := r.arena.NewRows(len(c.lists), c.width)
	for i, row := range rows {
		for j, value := range c.lists[i] {
			row[j] = value(&r.frame)
		}
	}
	return rows, err
}

type union []operator

func (u union) rows(r *run) (rows Rows, err error) {
	for _, branch := range u {
		more, err := r.rows(branch)
		if err != nil {
			return nil, err
		}
		if rows = append(rows, more...); len(rows) > MaxRows {
			return nil, expr.ErrUnsure
		}
	}
	return rows, nil
}

// scalar gives exactly one row. DuckDB fails if there are more.
type scalar struct {
	input operator
	width int
}

func (s *scalar) rows(r *run) (Rows, error) {
	rows, err := r.rows(s.input)
	switch {
	case err != nil || len(rows) == 1:
		return rows, err
	case len(rows) == 0:
		return Rows{slices.Repeat([]expr.Value{expr.Null}, s.width)}, nil
	}
	return nil, expr.ErrUnsure
}
