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
	column := &t.Definition.Columns[position]
	name, span := schema.Quote(column.Name), "0"
	if column.Type.Kind.IsInteger() {
		span = fmt.Sprintf("coalesce(max(%s)::DOUBLE - min(%[1]s)::DOUBLE, 0)", name)
	}
	query := fmt.Sprintf("SELECT count(*), approx_count_distinct(%s), %s::DOUBLE FROM %s",
		name, span, replica.Copy(t.Definition))
	if rows > sampledRows {
		query += fmt.Sprintf(" USING SAMPLE %f PERCENT (system, 1)", 100*sampledRows/float64(rows))
	}
	_, err = t.set.config.Replica.Use(ctx, request, func(session *instance.Session) error {
		fields, err := session.Row(ctx, query, nil)
		if err == nil {
			sample = Sample{row.Int(row.At(fields, 0)), row.Int(row.At(fields, 1)), row.Float(row.At(fields, 2))}
			t.samples[position] = knownSample{sample, rows}
		}
		return err
	})
	return sample, err
}

// knownSample was taken when the table had had ofRows rows.
type knownSample struct {
	Sample
	ofRows int64
}
