package load

import (
	"fmt"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/parse"
)

// RepeatedColumn refuses a column that is given twice.
func RepeatedColumn(name string) error {
	return fault.Bad(fault.StateBadData, "column %q is given twice", name)
}

// Row is one row of a body.
type Row struct {
	// Fields holds one field per column of the table, in order. It is valid during the call only.
	Fields []byte
	// Deleted marks a delete. Columns left out are NULL: NOT NULL and defaults do not apply.
	Deleted bool
	// Given says for each column whether the body has it, as NULL too. It is nil unless
	// Options.Partial or HasUnchanged is set, and valid during the call only.
	Given []bool
	// HasUnchanged marks a row that is whole only with some values of the row that it replaces.
	HasUnchanged bool
}

// Assembler makes rows from values that come in any order, whatever the body's format.
// For each row a reader calls Begin, then Set for each value that it has, then Finish.
type Assembler struct {
	Binder
	Result Result
	// Summing is set where sums, which show a row of totals, are worth their cost. JSON for a table
	// that exists is how programs write, so it does not pay for them.
	Summing bool
	emit    func(Row) error
	// fileName goes into rejections and warnings.
	fileName string
	folders  []folderValue
	totals   totals
	// count is space for the text of one time.
	count []byte

	// Values holds the current row's fields in the order of their arrival.
	Values []byte
	// spans locates each column's field in values, and last the delete marker's.
	spans   []parse.Span
	ordered []byte
	given   []bool
	// unchanged has the positions that Keep was given.
	unchanged []int
}

// Reset starts a body.
func (a *Assembler) Reset(table *schema.Table, options *Options, emit func(Row) error) error {
	a.Binder, a.emit = Binder{Table: table, Options: options, columns: table.Columns}, emit
	count := len(table.Columns) + 1
	a.spans = slices.Grow(a.spans[:0], count)[:count]
	return a.bindEpochs()
}

// MaxPooledBytes keeps the buffers of one huge row from staying in a pool.
const MaxPooledBytes = 1 << 20

// Release forgets the body, and returns the size of the largest buffer that is kept.
func (a *Assembler) Release() int {
	a.Binder, a.emit, a.Result = Binder{}, nil, Result{}
	return max(cap(a.Values), cap(a.ordered), cap(a.totals.last), cap(a.totals.previous))
}

// ReadFile takes the rows of one file from its format's reader.
func (a *Assembler) ReadFile(f *File, read func(*File, *Assembler) error) error {
	a.fileName, a.totals.rows = f.Name, 0
	if err := a.bindFolders(f); err != nil {
		return err
	}
	err := read(f, a)
	a.totals.warn(a.Table, f.Name, &a.Result)
	return err
}

// TakesColumns reports whether the rows of a file with the columns at these positions may go to Options.Columns.
// They need nothing then but constants for the other columns.
func (a *Assembler) TakesColumns(positions []int) bool {
	if a.Options.Columns == nil || a.Options.Partial || a.units != nil || len(a.folders) > 0 ||
		slices.Contains(positions, len(a.Table.Columns)) {
		return false
	}
	for position, column := range a.Table.Columns {
		if column.Type.Kind.IsNested() ||
			column.Default != "" && column.DefaultField == nil && !slices.Contains(positions, position) {
			return false
		}
	}
	return true
}

// Begin starts a row.
func (a *Assembler) Begin() {
	a.Values, a.unchanged = a.Values[:0], a.unchanged[:0]
	clear(a.spans)
}

// Keep leaves a column the value that it has in the row that the current one replaces.
func (a *Assembler) Keep(position int) { a.unchanged = append(a.unchanged, position) }

// MarkDeleted makes the current row a delete.
func (a *Assembler) MarkDeleted() error {
	return a.Set(len(a.Table.Columns), row.AppendBool(a.Values, true), nil)
}

// Key returns the key of the current row, which is a delete, and emits nothing.
func (a *Assembler) Key() ([]byte, error) {
	fields, _, err := a.appendRow(nil)
	if err != nil {
		return nil, err
	}
	return row.AppendKey(nil, a.Table, fields)
}

// Set takes the outcome of appending the field of one column to a.Values.
func (a *Assembler) Set(position int, extended []byte, err error) error {
	if err == nil && a.TakesCounts(position) {
		extended, err = a.textToTime(position, extended)
	}
	switch {
	case err != nil:
		return fmt.Errorf("column %q: %w", a.Column(position).Name, err)
	case a.spans[position].Given():
		return RepeatedColumn(a.Column(position).Name)
	case len(extended) > schema.MaxRowBytes:
		return fmt.Errorf("column %q: %w", a.Column(position).Name, parse.ErrRowTooLarge)
	}
	a.spans[position] = parse.Span{Start: len(a.Values), End: len(extended)}
	a.Values = extended
	return nil
}

// Finish fills in the columns that were left out, and emits the row.
func (a *Assembler) Finish() error {
	_, err := a.finish()
	if err == nil {
		a.Result.Rows++
	}
	return err
}

func (a *Assembler) finish() (Row, error) {
	fields, deleted, err := a.appendRow(a.ordered[:0])
	if err != nil {
		return Row{}, err
	}
	a.ordered = fields
	finished := Row{Fields: fields, Deleted: deleted, Given: a.givenColumns(), HasUnchanged: len(a.unchanged) > 0}
	return finished, a.emit(finished)
}

// refuseNext makes an error of emit that of the next row, which is the same row read again.
func (a *Assembler) refuseNext(err error) {
	emit := a.emit
	a.emit = func(Row) error {
		a.emit = emit
		return err
	}
}

// appendRow appends a field for each column of the table.
func (a *Assembler) appendRow(fields []byte) (_ []byte, deleted bool, err error) {
	if err := a.fillFromFolders(); err != nil {
		return nil, false, err
	}
	if deleted, err = a.deleted(); err != nil {
		return nil, false, err
	}
	// The fields that came in the table's order are copied at once.
	spans, position, end := a.spans[:len(a.Table.Columns)], 0, 0
	for ; position < len(spans) && spans[position].Given() && spans[position].Start == end; position++ {
		end = spans[position].End
	}
	for fields = append(fields, a.Values[:end]...); position < len(spans); position++ {
		switch place, column := spans[position], &a.Table.Columns[position]; {
		case place.Given():
			fields = append(fields, a.Values[place.Start:place.End]...)
		case deleted, column.Default == "" && column.DefaultField == nil:
			fields = row.AppendNull(fields)
		case column.DefaultField != nil:
			fields = append(fields, column.DefaultField...)
		default:
			field, err := a.Options.Default(position)
			if err != nil {
				return nil, false, parse.Fatal(fmt.Errorf("the default of column %q: %w", column.Name, err))
			}
			fields = append(fields, field...)
		}
	}
	return fields, deleted, nil
}

func (a *Assembler) givenColumns() []bool {
	if !a.Options.Partial && len(a.unchanged) == 0 {
		return nil
	}
	a.given = a.given[:0]
	for _, place := range a.spans[:len(a.Table.Columns)] {
		a.given = append(a.given, place.Given() || !a.Options.Partial)
	}
	for _, position := range a.unchanged {
		a.given[position] = false
	}
	return a.given
}

func (a *Assembler) deleted() (bool, error) {
	marker := a.spans[len(a.Table.Columns)]
	if !marker.Given() {
		return false, nil
	}
	if value, _ := row.Next(a.Values[marker.Start:]); value == nil || !row.Bool(value) {
		return false, nil
	}
	if !a.Table.Keyed() {
		return false, fault.Bad(fault.StateBadData, "%q needs a primary key, and table %q has none",
			schema.DeletedField, a.Table.Name)
	}
	return true, nil
}

// maxRejections keeps the answer small when every row of a large body is bad.
const maxRejections = 100

// Reject reports a bad row and returns nil, or returns err if the row cannot be skipped.
func (a *Assembler) Reject(line int64, err error) error {
	if !a.Options.Skips(err) {
		return err
	}
	a.Result.RejectedRows++
	if len(a.Result.Rejected) < maxRejections {
		a.Result.Rejected = append(a.Result.Rejected, Rejection{Line: line, Error: err.Error(), File: a.fileName})
	}
	return nil
}

// FinishAt is Finish for a row of text. That may be one of totals, or else it is a note, which may be below them.
func (a *Assembler) FinishAt(at Place, note bool) error {
	finished, err := a.finish()
	if err == nil {
		a.countText(finished, at, note)
	}
	return err
}

// countText takes a row of text once it is emitted.
func (a *Assembler) countText(emitted Row, at Place, note bool) {
	a.Result.Rows++
	switch {
	case note:
		a.totals.addNote(at.Line)
	// A delete has gaps by its nature.
	case !emitted.Deleted:
		a.totals.add(a.Table, emitted.Fields, at, a.Summing)
	}
}
