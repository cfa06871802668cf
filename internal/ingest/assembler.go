package ingest

import (
	"fmt"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

func errRepeatedColumn(name string) error {
	return fault.Bad(fault.StateBadData, "column %q is given twice", name)
}

// Row is one row of a body.
type Row struct {
	// Fields holds one field per column of the table, in order. It is valid during the call only.
	Fields []byte
	// Deleted marks a delete. Columns left out are NULL: NOT NULL and defaults do not apply.
	Deleted bool
	// Given says for each column whether the body has it, as NULL too. It is nil unless
	// Options.Partial is set, and valid during the call only.
	Given []bool
}

// assembler makes rows from values that come in any order, whatever the body's format.
// For each row a reader calls begin, then set for each value that it has, then finish.
type assembler struct {
	binder
	result Result
	// summing is set where sums, which show a row of totals, are worth their cost. JSON for a table
	// that exists is how programs write, so it does not pay for them.
	summing bool
	emit    func(Row) error
	// fileName goes into rejections and warnings.
	fileName string
	folders  []folderValue
	totals   totals
	// count is space for the text of one time.
	count []byte

	// values holds the current row's fields in the order of their arrival.
	values []byte
	// spans locates each column's field in values, and last the delete marker's.
	spans   []span
	ordered []byte
	given   []bool
}

// reset starts a body.
func (a *assembler) reset(table *schema.Table, options *settings, emit func(Row) error) error {
	a.binder, a.emit = binder{table: table, options: options, columns: table.Columns}, emit
	count := len(table.Columns) + 1
	a.spans = slices.Grow(a.spans[:0], count)[:count]
	return a.bindEpochs()
}

// maxPooledBytes keeps the buffers of one huge row from staying in a pool.
const maxPooledBytes = 1 << 20

// release forgets the body, and returns the size of the largest buffer that is kept.
func (a *assembler) release() int {
	a.binder, a.emit, a.result = binder{}, nil, Result{}
	return max(cap(a.values), cap(a.ordered), cap(a.totals.last), cap(a.totals.previous))
}

// readFile takes the rows of one file from its format's reader.
func (a *assembler) readFile(f *file, read func(*file, *assembler) error) error {
	a.fileName, a.totals.rows = f.name, 0
	if err := a.bindFolders(f); err != nil {
		return err
	}
	err := read(f, a)
	a.totals.warn(a.table, f.name, &a.result)
	return err
}

func (a *assembler) begin() {
	a.values = a.values[:0]
	clear(a.spans)
}

// set takes the outcome of appending the field of one column to a.values.
func (a *assembler) set(position int, extended []byte, err error) error {
	if err == nil && a.takesCounts(position) {
		extended, err = a.textToTime(position, extended)
	}
	switch {
	case err != nil:
		return fmt.Errorf("column %q: %w", a.column(position).Name, err)
	case a.spans[position].given():
		return errRepeatedColumn(a.column(position).Name)
	case len(extended) > schema.MaxRowBytes:
		return fmt.Errorf("column %q: %w", a.column(position).Name, errRowTooLarge)
	}
	a.spans[position] = span{len(a.values), len(extended)}
	a.values = extended
	return nil
}

// finish fills in the columns that were left out, and emits the row.
func (a *assembler) finish() error {
	if err := a.fillFromFolders(); err != nil {
		return err
	}
	deleted, err := a.deleted()
	if err != nil {
		return err
	}
	fields := a.ordered[:0]
	for position, place := range a.spans[:len(a.table.Columns)] {
		switch column := &a.table.Columns[position]; {
		case place.given():
			fields = append(fields, a.values[place.start:place.end]...)
		case deleted, column.Default == "" && column.DefaultField == nil:
			fields = row.AppendNull(fields)
		case column.DefaultField != nil:
			fields = append(fields, column.DefaultField...)
		default:
			field, err := a.options.Default(position)
			if err != nil {
				return fatal(fmt.Errorf("the default of column %q: %w", column.Name, err))
			}
			fields = append(fields, field...)
		}
	}
	a.ordered = fields
	if err := a.emit(Row{Fields: fields, Deleted: deleted, Given: a.givenColumns()}); err != nil {
		return err
	}
	a.result.Rows++
	return nil
}

func (a *assembler) givenColumns() []bool {
	if !a.options.Partial {
		return nil
	}
	a.given = a.given[:0]
	for _, place := range a.spans[:len(a.table.Columns)] {
		a.given = append(a.given, place.given())
	}
	return a.given
}

func (a *assembler) deleted() (bool, error) {
	marker := a.spans[len(a.table.Columns)]
	if !marker.given() {
		return false, nil
	}
	if value, _ := row.Next(a.values[marker.start:]); value == nil || !row.Bool(value) {
		return false, nil
	}
	if !a.table.Keyed() {
		return false, fault.Bad(fault.StateBadData, "%q needs a primary key, and table %q has none", schema.DeletedField, a.table.Name)
	}
	return true, nil
}

// maxRejections keeps the answer small when every row of a large body is bad.
const maxRejections = 100

// reject reports a bad row and returns nil, or returns err if the row cannot be skipped.
func (a *assembler) reject(line int64, err error) error {
	if !a.options.skips(err) {
		return err
	}
	a.result.RejectedRows++
	if len(a.result.Rejected) < maxRejections {
		a.result.Rejected = append(a.result.Rejected, Rejection{Line: line, Error: err.Error(), File: a.fileName})
	}
	return nil
}

// finishAt is finish for a row of text, which may be one of totals.
func (a *assembler) finishAt(at place) error {
	err := a.finish()
	// A delete has gaps by its nature.
	if deleted, _ := a.deleted(); err == nil && !deleted {
		a.ordered = a.totals.add(a.table, a.ordered, at, a.summing)
	}
	return err
}

// finishNote is finish for a row that may be a note below the totals.
func (a *assembler) finishNote(line int64) error {
	err := a.finish()
	if err == nil && len(a.totals.notes) <= maxNotes {
		a.totals.notes = append(a.totals.notes, line)
	}
	return err
}
