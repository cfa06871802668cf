package ingest

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"tarn/internal/base/fault"
)

// batchSink takes the schema and the record batches of an Arrow or Parquet file.
type batchSink interface {
	// open reports whether the sink wants the batches too.
	open(source *arrow.Schema) (more bool, err error)
	read(batch arrow.RecordBatch) error
}

func readBatches(f *file, tempDir string, sink batchSink) (err error) {
	if f.kind == arrowStreamFile {
		return readArrowStream(f.content, sink)
	}
	// The other formats have their index at the end.
	stored := f.stored
	if stored == nil {
		copied := spool{dir: tempDir}
		defer func() { err = errors.Join(err, copied.close()) }()
		if _, err := io.Copy(&copied, f.content); err != nil {
			return err
		}
		stored = copied.from(0)
	}
	if f.kind == arrowFile {
		return readArrowFile(stored, sink)
	}
	return readParquet(stored, sink)
}

func fieldNames(source *arrow.Schema) []string {
	names := make([]string, source.NumFields())
	for i := range names {
		names[i] = source.Field(i).Name
	}
	return names
}

// batchReader turns record batches into rows.
type batchReader struct {
	rows      *assembler
	bytes     *allowance
	durations *bareUnits
	// count numbers the current row.
	count   int64
	columns []batchColumn
}

// batchColumn is a column of the file that the table has.
type batchColumn struct {
	field arrow.Field
	// index is the column's place in the file, and position in the table.
	index, position int
	convert         converter
}

func (r *batchReader) open(source *arrow.Schema) (bool, error) {
	positions, err := r.rows.bindHeader(fieldNames(source))
	if err != nil {
		return false, err
	}
	for i, position := range positions {
		if field := source.Field(i); position != dropped {
			column := r.rows.column(position)
			if err := r.durations.check(column.Name, field, column.Type); err != nil {
				return false, err
			}
			r.columns = append(r.columns, batchColumn{field: field, index: i, position: position})
		} else if field.Name == "" && !r.rows.options.IgnoreUnknown {
			return false, r.rows.errUnknownColumn("")
		}
	}
	return true, nil
}

func (r *batchReader) read(batch arrow.RecordBatch) error {
	if err := r.bind(batch); err != nil {
		return fmt.Errorf("after row %d: %w", r.count, err)
	}
	for i := range int(batch.NumRows()) {
		r.count++
		err := r.convertRow(i)
		if tooLarge := r.bytes.spend(max(len(r.rows.values), 1)); tooLarge != nil {
			return tooLarge
		}
		if err == nil {
			err = r.rows.finish()
		}
		if err == nil {
			continue
		}
		if err := r.rows.reject(r.count, fmt.Errorf("row %d: %w", r.count, err)); err != nil {
			return err
		}
	}
	return nil
}

func (r *batchReader) bind(batch arrow.RecordBatch) (err error) {
	defer catchMalformed(&err)
	for i := range r.columns {
		from := &r.columns[i]
		values, column := batch.Column(from.index), r.rows.column(from.position)
		if err := validate(values); err != nil {
			return fmt.Errorf("column %q: %w", column.Name, errMalformedArrow(err))
		}
		if int64(values.Len()) != batch.NumRows() {
			return fault.Bad(fault.StateBadData, "column %q has %d values in a batch of %d rows", column.Name, values.Len(), batch.NumRows())
		}
		from.convert = newConverter(from.field, values, &column.Type)
	}
	return nil
}

// validate works around array.Validate, which refuses the arrays of the null type that the IPC
// reader makes. Their parents go unchecked, so a bad offset in one is found by its panic.
func validate(values arrow.Array) error {
	if !hasNullType(values.DataType()) {
		return array.Validate(values)
	}
	for _, child := range values.Data().Children() {
		part := array.MakeFromData(child)
		defer part.Release()
		if err := validate(part); err != nil {
			return err
		}
	}
	return nil
}

func hasNullType(source arrow.DataType) bool {
	switch source := source.(type) {
	case *arrow.DictionaryType:
		return hasNullType(source.ValueType)
	case arrow.NestedType:
		return slices.ContainsFunc(source.Fields(), func(field arrow.Field) bool { return hasNullType(field.Type) })
	}
	return source.ID() == arrow.NULL
}

func (r *batchReader) convertRow(index int) (err error) {
	defer catchMalformed(&err)
	r.rows.begin()
	for i := range r.columns {
		column := &r.columns[i]
		values, err := column.convert(r.rows.values, index)
		if err := r.rows.set(column.position, values, err); err != nil {
			return err
		}
	}
	return nil
}
