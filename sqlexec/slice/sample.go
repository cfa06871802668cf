package slice

import (
	"context"
	"fmt"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/replica"
)

// Sample describes a column by some of its rows.
type Sample struct {
	Rows, Distinct int64
	// Span is the distance from its least value to its greatest, if it has integers.
	Span float64
}

// A sample has about sampledRows. It takes tellingRows to tell a column of few values from one of many.
const sampledRows, tellingRows = 500_000, 50_000

// Sample has DuckDB look at a column, once for all who ask.
func (t *Table) Sample(ctx context.Context, position int) (sample Sample, err error) {
	select {
	case t.sampling <- struct{}{}:
		defer func() { <-t.sampling }()
	case <-ctx.Done():
		return sample, context.Cause(ctx)
	}
	request, err := t.request()
	if err != nil {
		return sample, err
	}
	// A table that is still small may look quite different soon.
	rows := t.lastRow()
	t.sampledAt.CompareAndSwap(0, rows+1)
	if known, has := t.samples[position]; has && min(rows, sampledRows) <= 2*known.ofRows {
		return known.Sample, nil
	}
	positions, list := t.sampledWith(position), "count(*)"
	for _, each := range positions {
		column := &t.Definition.Columns[each]
		name, span := schema.Quote(column.Name), "0"
		if column.Type.Kind.IsInteger() {
			span = fmt.Sprintf("coalesce(max(%s)::DOUBLE - min(%[1]s)::DOUBLE, 0)", name)
		}
		list += fmt.Sprintf(", approx_count_distinct(%s), %s::DOUBLE", name, span)
	}
	query := "SELECT " + list + " FROM " + replica.Rows(t.Definition)
	if rows > sampledRows {
		query += fmt.Sprintf(" USING SAMPLE %f PERCENT (system, 1)", 100*sampledRows/float64(rows))
	}
	_, err = t.set.config.Replica.Use(ctx, request, func(session *instance.Session) error {
		fields, err := session.Row(ctx, query, nil)
		values := row.Split(nil, fields)
		for i := 0; err == nil && i < len(positions); i++ {
			t.samples[positions[i]] = knownSample{Sample{row.Int(values[0]), row.Int(values[1+2*i]),
				row.Float(values[2+2*i])}, rows}
		}
		return err
	})
	return t.samples[position].Sample, err
}

// sampledAtOnce is enough for the columns that a board filters and groups by. On a busy server each
// visit to DuckDB takes far longer than another column does.
const sampledAtOnce = 12

// sampledWith lists a column, and others that are likely to be asked about.
func (t *Table) sampledWith(position int) []int {
	positions := []int{position}
	for other, column := range t.Definition.Columns {
		_, known := t.samples[other]
		if kind := column.Type.Kind; !known && other != position && (kind.IsInteger() || isText(kind)) {
			positions = append(positions, other)
		}
	}
	return positions[:min(len(positions), sampledAtOnce)]
}

// knownSample was taken when the table had had ofRows rows.
type knownSample struct {
	Sample
	ofRows int64
}
