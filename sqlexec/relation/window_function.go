package relation

import (
	"errors"
	"sort"

	"tarn/sqlexec/expr"
)

// windowFunction is a compiled window.
type windowFunction struct {
	name       string
	args       []expr.Expression
	aggregate  *expr.Aggregate
	start, end frameEdge
	// tellsTiesApart is set if the values depend on the order among tied rows.
	tellsTiesApart bool
	atMost         expr.Expression
}

type frameEdge struct {
	kind      edgeKind
	offset    expr.Expression
	preceding bool
}

func (b *builder) windowFunction(w *window, result *expr.Term, columns []*expr.Term) (*windowFunction, error) {
	f := &windowFunction{name: w.name}
	var err error
	if f.args, err = b.compile(columns, w.args); err != nil {
		return nil, err
	}
	if f.atMost, err = b.optional(nil, w.atMost); err != nil {
		return nil, err
	}
	if f.start, err = b.frameEdge(w, w.start, columns); err != nil {
		return nil, err
	}
	if f.end, err = b.frameEdge(w, w.end, columns); err != nil {
		return nil, err
	}
	switch w.name {
	case "lag", "lead":
		if !expr.SameForm(result.Type, w.args[0], w.args[2]) {
			return nil, expr.ErrUnknownTerm
		}
		f.tellsTiesApart = true
	case "row_number", "ntile":
		f.tellsTiesApart = true
	case "first_value", "last_value", "aggregate":
		f.tellsTiesApart = w.start.kind == rowsEdge || w.end.kind == rowsEdge
	}
	if w.aggregate != nil {
		aggregate, err := b.compiler.Aggregate(mapAggregate(*w.aggregate, placing(columns)))
		if err != nil {
			return nil, err
		}
		f.aggregate = &aggregate
	}
	return f, nil
}

func (b *builder) frameEdge(w *window, e edge, columns []*expr.Term) (frameEdge, error) {
	if e.kind == rangeEdge {
		typ := e.offset.Type
		if len(w.orders) != 1 || !typ.Kind.StoredAsInteger() || !expr.SameForm(typ, w.orders[0].column) {
			return frameEdge{}, errors.New("it has a RANGE frame over values of type " + typ.String())
		}
	}
	offset, err := b.optional(columns, e.offset)
	return frameEdge{e.kind, offset, e.preceding}, err
}

// at evaluates an expression on one of the partition's rows.
func (p *partition) at(r *run, row int, e expr.Expression) expr.Value {
	r.frame.Values = p.rows[row]
	return e(&r.frame)
}

// fill works out the function's column.
func (f *windowFunction) fill(r *run, p *partition, column int) {
	if f.aggregate != nil {
		f.fillAggregate(r, p, column)
		return
	}
	// DuckDB may evaluate an argument for a row whose value nothing takes.
	var arguments []expr.Value
	if len(f.args) > 0 {
		arguments = make([]expr.Value, len(p.rows))
		for i := range arguments {
			arguments[i] = p.at(r, i, f.args[0])
		}
	}
	count, dense, checked := len(p.rows), int64(0), span{}
	for i, row := range p.rows {
		switch ties, v := p.ties[i], &row[column]; f.name {
		case "row_number":
			v.Whole = int64(i + 1)
		case "rank":
			v.Whole = int64(ties.start + 1)
		case "rank_dense":
			if ties.start == i {
				dense++
			}
			v.Whole = dense
		case "percent_rank":
			v.Float = float64(ties.start) / float64(max(count-1, 1))
		case "cume_dist":
			v.Float = float64(ties.end) / float64(count)
		case "ntile":
			*v = tile(r, arguments[i], int64(i), int64(count))
		case "lag", "lead":
			*v = f.neighbour(r, p, i, arguments)
		default:
			*v = f.endOfFrame(r, p, i, arguments, &checked)
		}
	}
}

// tile deals rows into tiles whose sizes differ by at most one, the larger ones first.
func tile(r *run, tiles expr.Value, row, rows int64) expr.Value {
	if tiles.Null {
		return expr.Null
	} else if tiles.Whole <= 0 {
		return r.frame.GiveUp()
	}
	size, larger := rows/tiles.Whole, rows%tiles.Whole
	if inLarger := larger * (size + 1); row >= inLarger {
		return expr.Value{Whole: larger + (row-inLarger)/size + 1}
	}
	return expr.Value{Whole: row/(size+1) + 1}
}

func (f *windowFunction) neighbour(r *run, p *partition, row int, arguments []expr.Value) expr.Value {
	distance, fallback := p.at(r, row, f.args[1]), p.at(r, row, f.args[2])
	if distance.Null || distance.Whole > maxCount || distance.Whole < -maxCount {
		return r.frame.GiveUp()
	}
	if f.name == "lag" {
		distance.Whole = -distance.Whole
	}
	if other := int64(row) + distance.Whole; other >= 0 && other < int64(len(arguments)) {
		return arguments[other]
	}
	return fallback
}

// endOfFrame is first_value or last_value. checked is the last ties that were found to have one value.
func (f *windowFunction) endOfFrame(r *run, p *partition, row int, arguments []expr.Value, checked *span) expr.Value {
	frame := f.frame(r, p, row)
	if frame.start == frame.end {
		return expr.Null
	}
	chosen := frame.start
	if f.name == "last_value" {
		chosen = frame.end - 1
	}
	if ties := p.ties[chosen]; ties != *checked {
		for i := ties.start; i < ties.end; i++ {
			if !r.spend(1) || !isSame(&arguments[i], &arguments[chosen]) {
				return r.frame.GiveUp()
			}
		}
		*checked = ties
	}
	return arguments[chosen]
}

// fillAggregate adds to the last frame's state while frames only grow, and otherwise starts afresh.
func (f *windowFunction) fillAggregate(r *run, p *partition, column int) {
	arguments := make([]expr.Value, len(p.rows))
	for i, row := range p.rows {
		r.frame.Values = row
		arguments[i] = f.aggregate.ArgumentOf(&r.frame)
	}
	var partial expr.Partial
	var added span
	for i, row := range p.rows {
		frame := f.frame(r, p, i)
		if i > 0 && frame == added {
			row[column] = p.rows[i-1][column]
			continue
		}
		if frame.start != added.start || frame.end < added.end {
			partial, added = expr.Partial{}, span{frame.start, frame.start}
		}
		if !r.spend(frame.end - added.end) {
			r.frame.GiveUp()
			return
		}
		for ; added.end < frame.end; added.end++ {
			f.aggregate.Add(&partial, arguments[added.end], 1)
		}
		row[column] = f.aggregate.Result(&r.frame, &partial)
	}
}

func (f *windowFunction) frame(r *run, p *partition, row int) span {
	start := f.start.find(r, p, row, 0)
	return span{start, max(start, f.end.find(r, p, row, 1))}
}

// find returns the index at which a row's frame starts, or with past = 1 the index after its end.
func (e *frameEdge) find(r *run, p *partition, row, past int) int {
	if e.kind == partitionEdge {
		return past * len(p.rows)
	}
	peers := [2]int{p.ties[row].start, p.ties[row].end}[past]
	if e.kind == peerEdge {
		return peers
	}
	offset := p.at(r, row, e.offset)
	if e.kind == rowsEdge {
		if offset.Null || offset.Whole < 0 || offset.Whole > maxCount {
			r.frame.GiveUp()
			return 0
		}
		if e.preceding {
			offset.Whole = -offset.Whole
		}
		return int(min(max(int64(row+past)+offset.Whole, 0), int64(len(p.rows))))
	}
	key := &p.order[0]
	own := &p.rows[row][key.position]
	if own.Null {
		return peers
	}
	// DuckDB fails for an offset that points the wrong way.
	order := key.compare(&offset, own)
	if offset.Null || order != 0 && order < 0 != e.preceding {
		r.frame.GiveUp()
	}
	return sort.Search(len(p.rows), func(i int) bool { return key.compare(&p.rows[i][key.position], &offset) >= past })
}
