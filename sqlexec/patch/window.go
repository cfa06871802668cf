package patch

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// window is a range of a time column, in a query whose ends move from one request to the next.
// The rows are also tallied by cell, a fixed stretch of time. The cells inside the range are kept
// and patched, and DuckDB reads only the rows between them and the two ends. Cells are named by
// every other constant, so a query in which anything else moves never finds any.
type window struct {
	column *term
	ends   []end
	// others holds the rest of the scan's filters.
	others []*term
}

// end is a condition on the column, as in column >= constant.
type end struct {
	op       string
	constant value
	// local is set if the column is a reading of the wall clock, and the constant an instant.
	local bool
}

// span is the moments from first through last.
type span struct{ first, last int64 }

const unbounded = math.MaxInt64

var mirrored = map[string]string{"<": ">", "<=": ">=", ">": "<", ">=": "<="}

// timeColumn sees through a cast from TIMESTAMP to TIMESTAMPTZ, and in UTC through its reverse.
func timeColumn(t *term, z *zone) *term {
	if t.op == opCast && (t.typ.Kind == schema.TimestampTZ || t.typ.Kind == schema.Timestamp && z == nil) {
		t = t.args[0]
	}
	if t.op != opColumn || t.typ.Kind != schema.Timestamp && t.typ.Kind != schema.TimestampTZ {
		return nil
	}
	return t
}

// findWindow wants a lower end, and either a clock in the query or groups by time. Otherwise a new
// range is unlikely to share much with the last.
func findWindow(p *Program, root *relation) *window {
	if p.summary.join != nil {
		return nil
	}
	w := &window{}
	for _, filter := range p.summary.fact.filters {
		if !w.addEnd(filter, p.compiler.zone) {
			w.others = append(w.others, filter)
		}
	}
	bucketed := false
	for _, key := range root.grouping.keys {
		key.visit(func(t *term) bool {
			bucketed = bucketed || w.column != nil && t.op == opColumn && t.position == w.column.position
			return true
		})
	}
	if !slices.ContainsFunc(w.ends, func(e end) bool { return e.op[0] == '>' }) || !bucketed && !p.plan.ReadsClock {
		return nil
	}
	return w
}

func (w *window) addEnd(filter *term, z *zone) bool {
	op := filter.op
	if mirrored[op] == "" || filter.value != nil {
		return false
	}
	side, constant := filter.args[0], filter.args[1]
	if side.value != nil {
		op, side, constant = mirrored[op], constant, side
	}
	column := timeColumn(side, z)
	if column == nil || constant.value == nil || w.column != nil && w.column.position != column.position {
		return false
	}
	w.column, w.ends = column, append(w.ends, end{op, *constant.value, column != side})
	return true
}

// span gives up on a local end that is near a change of the zone's offset.
func (w *window) span(z *zone) (span, error) {
	within := span{math.MinInt64, unbounded}
	for _, e := range w.ends {
		at := e.constant
		if at.null || at.whole < firstMoment || at.whole > lastMoment {
			return span{}, ErrUnsure
		}
		if f := (&frame{}); e.local {
			offset := z.offset(f, at.whole-day)
			if offset != z.offset(f, at.whole+day) || f.unsure {
				return span{}, ErrUnsure
			}
			at.whole += offset
		}
		switch e.op {
		case ">":
			within.first = max(within.first, at.whole+1)
		case ">=":
			within.first = max(within.first, at.whole)
		case "<":
			within.last = min(within.last, at.whole-1)
		default:
			within.last = min(within.last, at.whole)
		}
	}
	return within, nil
}

func (w *window) condition(within span) *term {
	compare := func(op string, at int64) *term {
		return call(op, of(schema.Boolean), w.column, literal(w.column.typ, value{whole: at}))
	}
	if within.last == unbounded {
		return compare(">=", within.first)
	}
	return call("and", of(schema.Boolean), compare(">=", within.first), compare("<=", within.last))
}

// cellWidths are round, so that a cell rarely holds parts of two buckets.
var cellWidths = []int64{second, 10 * second, minute, 5 * minute, 15 * minute, hour, 6 * hour, day, 7 * day, 28 * day}

// minCells keeps the two ends to a small part of the range.
const minCells = 50

// layOut chooses the cells for a range, and the span that they cover. Ranges of about one length
// that start near one another get the same, so a sliding range moves to new cells once per length.
func layOut(within span) (width int64, covered span) {
	length := min(within.last, max(time.Now().UnixMicro(), within.first)) - within.first
	if within.last != unbounded {
		length = within.last - within.first
	}
	width = cellWidths[0]
	for _, wider := range cellWidths {
		if wider*minCells <= length {
			width = wider
		}
	}
	stride := 64 * width
	for stride <= length {
		stride *= 2
	}
	if covered = (span{floorTo(within.first, stride), unbounded}); within.last != unbounded {
		covered.last = covered.first + 2*stride - 1
	}
	return width, covered
}

// celled returns the program that tallies the covered span by the query's keys and then by cell.
func (p *Program) celled(width int64, covered span) (*Program, error) {
	bigint := func(n int64) *term { return literal(of(schema.BigInt), value{whole: n}) }
	w, typ := p.window, of(schema.BigInt)
	cell := groupKey{term: call("//", typ, call("-", typ, call("epoch_us", typ, w.column), bigint(covered.first)), bigint(width))}
	var err error
	if cell.evaluate, err = p.compiler.compile(cell.term); err != nil {
		return nil, err
	}
	fact := *p.summary.fact
	fact.filters = append(slices.Clip(w.others), w.condition(covered))
	cells := &Program{plan: p.plan, zoneName: p.zoneName, compiler: p.compiler, sieves: make([]sieve, fact.index+1), bytes: p.bytes}
	cells.sieves[fact.index] = p.compiler.sieve(&fact)
	cells.summary = &summary{fact: &fact, keys: append(slices.Clip(p.summary.keys), cell), aggregates: p.summary.aggregates}
	return cells, nil
}

// Cells are the tallies from which a range, and others near it, can be answered.
type Cells struct {
	// Name is the same for all the ranges that can share the cells. Program computes them.
	Name    string
	Program *Program

	width           int64
	covered, within span
}

// Range returns the first and last moments that were asked for.
func (c *Cells) Range() [2]int64 { return [2]int64{c.within.first, c.within.last} }

// Cells lays out the cells of a program that Slides. It returns nil if its range is empty.
func (p *Program) Cells() (_ *Cells, err error) {
	c := &Cells{}
	if c.within, err = p.window.span(p.compiler.zone); err != nil || c.within.last < c.within.first {
		return nil, err
	}
	c.width, c.covered = layOut(c.within)
	if c.Program, err = p.celled(c.width, c.covered); err != nil {
		return nil, err
	}
	tallies := c.Program.summary
	c.Name = fmt.Sprint(p.plan.Catalog.Version, p.plan.Tables, p.zoneName, tallies.query(tallies.fact.filters))
	return c, nil
}

// FromCells answers a program from cells, the state of layout.Program, and from the rows at the two
// ends of its range. It returns nil if the cells cannot be used any more.
func (b *Builder) FromCells(ctx context.Context, p *Program, layout *Cells, cells *Query) (*Query, error) {
	width, covered, within := layout.width, layout.covered, layout.within
	inside := span{floorTo(within.first+width-1, width), unbounded}
	if within.last != unbounded {
		inside.last = floorTo(within.last+1, width) - 1
	}
	var edges []*term
	if inside.first > inside.last {
		edges = append(edges, p.window.condition(within))
	} else if edges = append(edges, p.window.condition(span{within.first, inside.first - 1})); inside.last < within.last {
		edges = append(edges, p.window.condition(span{inside.last + 1, within.last}))
	}
	q, err := b.scan(ctx, p, p.summary, append(slices.Clip(p.window.others), call("or", of(schema.Boolean), edges...)))
	if err != nil {
		return nil, err
	}
	snapshot := b.store.Acquire()
	defer snapshot.Release()
	if !snapshot.Catalog.Includes(p.plan.Catalog) || cells.advance(snapshot, q.Commit) == Rerun {
		return nil, nil
	}
	cells.Reading = q.Reading
	var key []byte
	for _, cell := range cells.groups.byKey {
		key = append(key[:0], cell.key...)
		rest := key
		for range p.summary.keys {
			_, rest = row.Next(rest)
		}
		// An infinite time has no cell, and passes only where there is no upper end.
		start := int64(unbounded)
		if number := row.At(rest, 0); number != nil {
			start = covered.first + row.Int(number)*width
		}
		if inside.first <= start && start <= inside.last {
			q.groups.mergeTally(&q.groups.touch(key[:len(key)-len(rest)]).tally, &cell.tally, 1)
		}
	}
	if q.finishFirst() != nil {
		return nil, nil
	}
	q.Clock = p.compiled
	return q, nil
}
