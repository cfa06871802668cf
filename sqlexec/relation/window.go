package relation

import (
	"slices"

	"tarn/sqlexec/expr"
)

// windowing adds a column for each of some window functions that have the same partitions and order.
type windowing struct {
	input operator
	// ordering has the keys of the partitions, and then those of the order.
	ordering   ordering
	partitions int
	functions  []*windowFunction
	// decisive has the columns in which tied rows must not differ, if a function tells them apart (R2).
	decisive []int
}

// windows compiles a node into one operator for each order.
func (b *builder) windows(n *node, input built) (built, error) {
	decisive, done := slices.Clone(n.inputs[0].used), make([]bool, len(n.windows))
	for i, first := range n.windows {
		if done[i] {
			continue
		}
		var orders []order
		for _, column := range first.partitions {
			orders = append(orders, order{column: column})
		}
		ordering, err := newOrdering(input.columns, append(orders, first.orders...))
		if err != nil {
			return input, err
		}
		op := &windowing{input.operator, ordering, len(orders), nil, positions(input.columns, decisive)}
		columns := slices.Clone(input.columns)
		for j, w := range n.windows {
			if !slices.Equal(w.partitions, first.partitions) || !slices.Equal(w.orders, first.orders) {
				continue
			}
			function, err := b.windowFunction(w, n.columns[j], input.columns)
			if err != nil {
				return input, err
			}
			op.functions, done[j] = append(op.functions, function), true
			columns, decisive = append(columns, n.columns[j]), append(decisive, n.columns[j])
		}
		input = built{operator: op, columns: columns}
	}
	return input, nil
}

// partition is the sorted rows that a window function works on.
type partition struct {
	rows Rows
	// order is that of the rows, and ties has for each row the range of those that tie with it.
	order ordering
	ties  []span
}

// span is a range of rows, without its end.
type span struct{ start, end int }

func (w *windowing) rows(r *run) (Rows, error) {
	input, err := r.rows(w.input)
	if err != nil || len(input) == 0 {
		return nil, err
	}
	if input, err = w.ordering.sorted(input); err != nil {
		return nil, err
	}
	width := len(input[0])
	rows, err := r.arena.NewRows(len(input), width+len(w.functions))
	if err != nil {
		return nil, err
	}
	for i, row := range rows {
		copy(row, input[i])
	}
	p := partition{order: w.ordering[w.partitions:], ties: make([]span, 0, len(rows))}
	for rest := rows; len(rest) > 0 && !r.frame.Unsure; rest = rest[len(p.rows):] {
		p.rows, p.ties = rest[:w.ordering[:w.partitions].endOfTies(rest, 0)], p.ties[:0]
		for len(p.ties) < len(p.rows) {
			ties := span{len(p.ties), p.order.endOfTies(p.rows, len(p.ties))}
			for range ties.end - ties.start {
				p.ties = append(p.ties, ties)
			}
		}
		for i, function := range w.functions {
			if function.tellsTiesApart && p.tiesDiffer(r.count(function.atMost, maxCount), w.decisive) {
				return nil, expr.ErrUnsure
			}
			function.fill(r, &p, width+i)
		}
	}
	return rows, nil
}

// tiesDiffer reports whether one of the first rows ties with a row that differs from it at some positions.
func (p *partition) tiesDiffer(first int64, positions []int) bool {
	for i := 0; int64(i) < first && i < len(p.rows); i = p.ties[i].end {
		if !areAlike(p.rows[i:p.ties[i].end], positions) {
			return true
		}
	}
	return false
}
