package ingest

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"tarn/internal/fault"
)

// batchReader turns record batches into rows. It does not care where the batches come from.
type batchReader struct {
	rows   *assembler
	fields []arrow.Field
	// positions and converters have an element for each field.
	positions  []int
	converters []converter
}

func newBatchReader(source *arrow.Schema, rows *assembler) (*batchReader, error) {
	r := &batchReader{rows: rows, fields: source.Fields(), converters: make([]converter, source.NumFields())}
	for i, field := range r.fields {
		position, err := rows.find([]byte(field.Name), i)
		if err != nil {
			return nil, err
		}
		if slices.Contains(r.positions, position) {
			return nil, errRepeatedColumn(rows.column(position).Name)
		}
		r.positions = append(r.positions, position)
	}
	return r, nil
}

func (r *batchReader) read(batch arrow.RecordBatch) error {
	if err := r.bind(batch); err != nil {
		return fmt.Errorf("after row %d: %w", r.rows.emitted, err)
	}
	for i := range int(batch.NumRows()) {
		err := r.convertRow(i)
		if err == nil {
			err = r.rows.finish()
		}
		if err != nil {
			return fmt.Errorf("row %d: %w", r.rows.emitted+1, err)
		}
	}
	return nil
}

func (r *batchReader) bind(batch arrow.RecordBatch) (err error) {
	defer catchMalformed(&err)
	for i, values := range batch.Columns() {
		column := r.rows.column(r.positions[i])
		if err := array.Validate(values); err != nil {
			return fmt.Errorf("column %q: %w", column.Name, errMalformedArrow(err))
		}
		if int64(values.Len()) != batch.NumRows() {
			return fault.Bad(fault.StateBadData, "column %q has %d values in a batch of %d rows", column.Name, values.Len(), batch.NumRows())
		}
		r.converters[i] = newConverter(r.fields[i], values, &column.Type)
	}
	return nil
}

func (r *batchReader) convertRow(index int) (err error) {
	defer catchMalformed(&err)
	r.rows.begin()
	for i, convert := range r.converters {
		values, err := convert(r.rows.values, index)
		if err := r.rows.set(r.positions[i], values, err); err != nil {
			return err
		}
	}
	return nil
}
