package arrow

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

// Sink takes the schema and the record batches of an Arrow or Parquet file.
type Sink interface {
	// Open reports whether the sink wants the batches too.
	Open(source *arrow.Schema) (more bool, err error)
	Read(batch arrow.RecordBatch) error
}

func fieldNames(source *arrow.Schema) []string {
	names := make([]string, source.NumFields())
	for i := range names {
		names[i] = source.Field(i).Name
	}
	return names
}

// ToRows returns the sink that turns record batches into a table's rows, or into its columns.
func ToRows(f *load.File, rows *load.Assembler) Sink { return &batchReader{file: f, rows: rows} }

type batchReader struct {
	rows *load.Assembler
	file *load.File
	// count numbers the current row.
	count   int64
	columns []batchColumn
	// bulk is nil unless the rows may go on as columns.
	bulk *columnReader
}

// batchColumn is a column of the file that the table has.
type batchColumn struct {
	field arrow.Field
	// index is the column's place in the file, and position in the table.
	index, position int
	// values are those of the current batch.
	values  arrow.Array
	convert converter
}

func (r *batchReader) Open(source *arrow.Schema) (bool, error) {
	positions, err := r.rows.BindHeader(fieldNames(source))
	if err != nil {
		return false, err
	}
	for i, position := range positions {
		if field := source.Field(i); position != load.Dropped {
			column := r.rows.Column(position)
			if err := r.checkUnits(column.Name, field, column.Type); err != nil {
				return false, err
			}
			r.columns = append(r.columns, batchColumn{field: field, index: i, position: position})
		} else if field.Name == "" && !r.rows.Options.IgnoreUnknown {
			return false, r.rows.UnknownColumn("")
		}
	}
	if r.rows.TakesColumns(positions) {
		r.bulk = newColumnReader(r.rows.Table, r.columns)
	}
	return true, nil
}

func (r *batchReader) Read(batch arrow.RecordBatch) error {
	if err := r.bind(batch); err != nil {
		return fmt.Errorf("after row %d: %w", r.count, err)
	}
	for from, end := 0, int(batch.NumRows()); from < end; {
		to, taken, err := r.offerColumns(from, end)
		if err == nil && !taken {
			err = r.readRows(from, to)
		}
		if from = to; err != nil {
			return err
		}
	}
	return nil
}

// offerColumns passes on the rows from one up to to as columns, or leaves those to readRows. That is also the one
// to explain a bad value, and to skip its row.
func (r *batchReader) offerColumns(from, end int) (to int, taken bool, err error) {
	if r.bulk == nil || end-from < load.MinColumnRows {
		return end, false, nil
	}
	batch, to := r.bulk.read(from, end)
	if batch == nil {
		return to, false, nil
	}
	if taken, err = r.rows.Options.Columns(batch); err != nil {
		return to, false, fmt.Errorf("after row %d: %w", r.count, err)
	} else if taken {
		r.count, r.rows.Result.Rows = r.count+int64(to-from), r.rows.Result.Rows+int64(to-from)
		err = r.file.Decoded.Spend(r.bulk.fileBytes())
	}
	return to, taken, err
}

func (r *batchReader) readRows(from, to int) error {
	for i := from; i < to; i++ {
		r.count++
		err := r.convertRow(i)
		if tooLarge := r.file.Decoded.Spend(max(len(r.rows.Values), 1)); tooLarge != nil {
			return tooLarge
		}
		if err == nil {
			err = r.rows.Finish()
		}
		if err == nil {
			continue
		}
		if err := r.rows.Reject(r.count, fmt.Errorf("row %d: %w", r.count, err)); err != nil {
			return err
		}
	}
	return nil
}

func (r *batchReader) bind(batch arrow.RecordBatch) (err error) {
	defer catchMalformed(&err)
	for i := range r.columns {
		from := &r.columns[i]
		values, column := batch.Column(from.index), r.rows.Column(from.position)
		if err := validate(values); err != nil {
			return fmt.Errorf("column %q: %w", column.Name, errMalformed(err))
		}
		if int64(values.Len()) != batch.NumRows() {
			return fault.Bad(fault.StateBadData,
				"column %q has %d values in a batch of %d rows", column.Name, values.Len(), batch.NumRows())
		}
		from.values, from.convert = values, newConverter(from.field, values, &column.Type)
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
	r.rows.Begin()
	for i := range r.columns {
		column := &r.columns[i]
		values, err := column.convert(r.rows.Values, index)
		if err := r.rows.Set(column.position, values, err); err != nil {
			return err
		}
	}
	return nil
}

// checkUnits refuses a second unit for durations that load as bare integers in one place.
// t is the type that field is loaded into.
func (r *batchReader) checkUnits(path string, field arrow.Field, t schema.Type) error {
	if nested, ok := field.Type.(arrow.NestedType); ok {
		return r.checkNested(path, nested, t)
	}
	unit, isDuration := strings.CutPrefix(extensionName(field), DurationExtension)
	if !isDuration || t.Kind == schema.Interval {
		return nil
	}
	if r.file.Units == nil {
		r.file.Units = map[string]string{}
	}
	if earlier, has := r.file.Units[path]; has && earlier != unit {
		return fault.Bad(fault.StateBadData, "column %q is a duration that counts %s in one file and %s in another, "+
			"and %s keeps no unit; load it into an INTERVAL, or write one unit", fault.Excerpt(path), earlier, unit, t)
	}
	r.file.Units[path] = unit
	return nil
}

func (r *batchReader) checkNested(path string, source arrow.NestedType, t schema.Type) error {
	fields := source.Fields()
	if entries, ok := source.(*arrow.MapType); ok {
		fields = []arrow.Field{entries.KeyField(), entries.ItemField()}
	}
	for i, field := range fields {
		// Writers differ in what they call the parts of lists and maps.
		name, index := strconv.Itoa(i+1), i
		if source.ID() == arrow.STRUCT {
			name = schema.Fold(field.Name)
			if !parse.IsTuple(&t) {
				index = schema.Origin{Name: name}.Find(t.Fields, nil)
			}
		}
		inner := t
		if index >= 0 && index < len(t.Fields) {
			inner = t.Fields[index].Type
		}
		if err := r.checkUnits(path+"."+name, field, inner); err != nil {
			return err
		}
	}
	return nil
}
