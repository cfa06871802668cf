package scan

import (
	"context"
	"slices"
	"strings"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// access says how a scan finds its rows: which slices of which layout, and what range of their order.
type access struct {
	layout *slice.Layout
	// partition has the values of the layout's partition, which is the column at partitionAt. That may be -1.
	partition   *members
	partitionAt int
	bounds      []bound
	// scattered lists the columns of integers that are better told apart by codes.
	scattered []int
	// before and after are the filters that are left for the rows, on either side of the joins.
	before, after []*expr.Term
}

// bound is a condition that limits a column to a range.
type bound struct {
	filter, column *expr.Term
	// The condition is operand op constant, where the operand is of this kind.
	kind     schema.Kind
	op       string
	constant expr.Expression
	// exact is set if the operand is the column itself. If not, it is a time that is at most early before the
	// column's value, and late after.
	exact       bool
	early, late int64
}

const day = 24 * 3600 * 1_000_000

// truncations has the most days that date_trunc takes off.
var truncations = map[string]int64{
	"second": 1, "minute": 1, "hour": 1, "day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366,
}

// truncatedDays is 0 unless a term is a date_trunc with a unit that is known.
func truncatedDays(t *expr.Term) int64 {
	if unit := t.Args[0].Value; t.Op == "date_trunc" && unit != nil {
		return truncations[strings.ToLower(string(unit.Bytes))]
	}
	return 0
}

func isTime(kind schema.Kind) bool { return kind == schema.Date || isTimestamp(kind) }

// boundOf returns nil for a filter that gives no range.
func (p *program) boundOf(filter *expr.Term) *bound {
	operand, op, constant := againstConstant(filter)
	if _, err := p.compiler.Compile(shallow(filter)); operand == nil || err != nil {
		return nil
	}
	b := &bound{filter: filter, kind: operand.Type.Kind, op: op, exact: true}
	b.constant, _ = p.compiler.Compile(constant)
	for operand.Op != expr.OpColumn {
		if len(operand.Args) == 0 {
			return nil
		}
		inner := operand.Args[len(operand.Args)-1]
		isCast, betweenTimes := operand.Op == expr.OpCast, isTime(operand.Type.Kind) && isTime(inner.Type.Kind)
		switch {
		case isCast && p.keepsNumbers(operand):
		case betweenTimes && (isCast || operand.Op == "timezone"):
			// No zone is a day from UTC, and a date is less than a day before its times.
			b.exact, b.early, b.late = false, b.early+2*day, b.late+day
		case betweenTimes && truncatedDays(operand) > 0:
			b.exact, b.early, b.late = false, b.early+(2+truncatedDays(operand))*day, b.late+day
		default:
			return nil
		}
		operand = inner
	}
	if b.column = operand; !slice.IsNumber(operand.Type.Kind) {
		return nil
	}
	return b
}

// The moments of the years 1 and 9999, outside of which a time is not worth reasoning about.
const firstMoment, lastMoment = -719_162 * day, 2_932_896 * day

func unitOf(kind schema.Kind) int64 {
	if kind == schema.Date {
		return day
	}
	return 1
}

// interval returns the values of the column outside of which the condition does not hold.
func (b *bound) interval(f *expr.Frame) interval {
	v := b.constant(f)
	if b.exact || v.Null {
		return intervalOf(b.kind, b.op, v)
	}
	within, unit := everything, unitOf(b.column.Type.Kind)
	if v.Whole < firstMoment/unitOf(b.kind) || v.Whole > lastMoment/unitOf(b.kind) {
		return within
	}
	at := v.Whole * unitOf(b.kind)
	if b.op[0] != '<' {
		within.low = (at-b.late)/unit - 1
	}
	if b.op[0] != '>' {
		within.high = (at+b.early)/unit + 1
	}
	return within
}

// minPartitions is the number of values from which slices by a column are worth another copy of the rows.
const minPartitions = 8

// chooseAccess partitions by the column that is compared for equality and has most values, and orders by one
// that is ranged over, a time if there is one.
func (p *program) chooseAccess(ctx context.Context) error {
	a := &p.access
	for _, filter := range p.Filters {
		if filter.Sources&^1 == 0 {
			a.before = append(a.before, filter)
		} else {
			a.after = append(a.after, filter)
		}
	}
	// Rows may be skipped only for a condition that DuckDB tries before those that can fail.
	usable, rest := p.split(a.before)
	a.before = slices.Concat(usable, rest)
	partition, err := p.choosePartition(ctx, usable)
	if err != nil {
		return err
	}
	orders, err := p.orders(usable)
	if err != nil {
		return err
	}
	if err := p.findScattered(ctx); err != nil {
		return err
	}
	a.layout = p.table.Layout(partition, orders...)
	for _, filter := range usable {
		b := p.boundOf(filter)
		if b == nil || !a.layout.Order.IsColumn(b.column.Position) {
			continue
		}
		if a.bounds = append(a.bounds, *b); b.exact {
			a.before = slices.DeleteFunc(slices.Clone(a.before), func(t *expr.Term) bool { return t == filter })
		}
	}
	return nil
}

func (p *program) choosePartition(ctx context.Context, filters []*expr.Term) (*slice.Field, error) {
	a, most := &p.access, int64(minPartitions-1)
	a.partitionAt = -1
	for _, filter := range filters {
		m := p.membersOf(filter)
		if m == nil || m.operand.BareColumn() == nil || isTime(m.operand.Type.Kind) {
			continue
		}
		position := m.operand.BareColumn().Position
		sample, err := p.table.Sample(ctx, position)
		if err != nil {
			return nil, err
		}
		distinct := sample.Distinct
		// A list names several values, and so narrows less.
		if filter.Op != "=" && distinct > minPartitions {
			distinct = max(distinct/8, minPartitions)
		}
		if distinct > most {
			a.partition, a.partitionAt, most = m, position, distinct
		}
	}
	if a.partition == nil {
		return nil, nil
	}
	return p.table.Field(true, a.partitionAt)
}

// orders lists the columns that would do as the order. It is empty if any would.
func (p *program) orders(filters []*expr.Term) (orders []*slice.Field, err error) {
	var positions []int
	for _, filter := range filters {
		if b := p.boundOf(filter); b != nil && isTime(b.column.Type.Kind) {
			positions = append(positions, b.column.Position)
		}
	}
	if len(positions) == 0 && !p.Grouped {
		ranked := p.Outputs[p.Ranking.Column]
		if ranked.Op == expr.OpColumn && ranked.Source == 0 && isTime(ranked.Type.Kind) {
			positions = append(positions, ranked.Position)
		}
	}
	for _, position := range positions {
		field, err := p.table.Field(false, position)
		if err != nil {
			return nil, err
		}
		orders = append(orders, field)
	}
	return orders, nil
}

// findScattered looks at the columns that the scan groups by or counts the values of. Integers that are too far
// apart for a table would have to be hashed in every run, unless nearly each row has its own.
func (p *program) findScattered(ctx context.Context) error {
	terms := slices.Clone(p.Keys)
	for _, aggregate := range p.Aggregates {
		if aggregate.Distinct {
			terms = append(terms, aggregate.Argument)
		}
	}
	for _, t := range terms {
		if t == nil || t.Op != expr.OpColumn || t.Source != 0 || !t.Type.Kind.IsInteger() || t.Type.Kind.Bits() < 32 {
			continue
		}
		sample, err := p.table.Sample(ctx, t.Position)
		if err != nil {
			return err
		}
		if sample.Span > maxDirect && sample.Distinct < sample.Rows*7/8 {
			p.access.scattered = append(p.access.scattered, t.Position)
		}
	}
	return nil
}
