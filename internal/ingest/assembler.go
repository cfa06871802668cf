package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

var errRowTooLarge = fault.New(fault.TooLarge, fault.StateLimit, "the row is larger than the limit of %d MiB", schema.MaxRowBytes>>20)

func errRepeatedColumn(name string) error {
	return fault.Bad(fault.StateBadData, "column %q is given twice", name)
}

// deletedColumn lets readers treat the delete marker as one more column, after the table's last.
var deletedColumn = schema.Column{Name: schema.DeletedField, Type: schema.Type{Kind: schema.Boolean}}

// dropped is the position of a body's column that goes nowhere.
const dropped = -1

// span is the place of a field in a buffer. A field is never empty, so the zero span is none.
type span struct{ start, end int }

func (s span) given() bool { return s.end != 0 }

// assembler makes rows from values that come in any order, whatever the body's format.
// For each row a reader calls begin, then set for each value that it has, then finish.
type assembler struct {
	table   *schema.Table
	options *Options
	emit    func(Row) error
	result  Result
	// fileName goes into rejections and warnings.
	fileName string
	folders  []folderValue
	totals   totals
	// columns are the table's as readers see them, and units is nil without the option epoch:
	// see bindEpochs. count is space for the text of one time.
	columns []schema.Column
	units   []*epochUnit
	count   []byte

	// values holds the current row's fields in the order of their arrival.
	values []byte
	// spans locates each column's field in values, and last the delete marker's.
	spans   []span
	ordered []byte
	given   []bool
}

func (a *assembler) reset(table *schema.Table, options *Options, emit func(Row) error) {
	a.table, a.options, a.emit, a.result = table, options, emit, Result{}
	a.columns, a.units = table.Columns, nil
	count := len(table.Columns) + 1
	a.spans = slices.Grow(a.spans[:0], count)[:count]
}

func (a *assembler) column(position int) *schema.Column {
	if position == len(a.columns) {
		return &deletedColumn
	}
	return &a.columns[position]
}

// find returns the position of a column, or dropped. Most bodies follow the table's order, so it
// tries a guess first.
func (a *assembler) find(name []byte, guess int) (int, error) {
	if guess < len(a.table.Columns) && a.table.Columns[guess].Name == string(name) {
		return guess, nil
	}
	if position, ok := a.lookup(name); ok || a.options.IgnoreUnknown {
		return position, nil
	}
	return dropped, a.errUnknownColumn(string(name))
}

func (a *assembler) lookup(name []byte) (position int, known bool) {
	if bytes.EqualFold(name, []byte(schema.DeletedField)) {
		return len(a.table.Columns), true
	}
	if position, ok := a.table.ColumnIndex(name); ok {
		return position, true
	}
	// The lake's own files have the row ID, which means nothing in another table.
	return dropped, bytes.EqualFold(name, []byte(schema.RowIDColumn))
}

func (a *assembler) errUnknownColumn(name string) error {
	return fault.Bad(fault.StateUndefinedColumn, "table %q has no column %q; its columns are %s; unknown=ignore drops the others",
		a.table.Name, fault.Excerpt(name), fault.Excerpt(strings.Join(a.table.ColumnNames(), ", ")))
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
				return fatal{fmt.Errorf("the default of column %q: %w", column.Name, err)}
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

// fatal marks an error that is met in one row but puts the others in doubt.
type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

// skips reports whether the row that has this error may be left out.
func (o *Options) skips(err error) bool {
	if !o.SkipBad || errors.As(err, new(fatal)) {
		return false
	}
	kind, _ := fault.Classify(err)
	return kind == fault.Invalid || kind == fault.TooLarge
}

// maxRejections keeps the answer small when every row of a large body is bad.
const maxRejections = 100

// reject reports a bad row and returns nil, or returns err if the row cannot be skipped.
func (a *assembler) reject(line int64, err error) error {
	if !a.options.skips(err) {
		return err
	}
	if a.result.RejectedRows++; len(a.result.Rejected) < maxRejections {
		a.result.Rejected = append(a.result.Rejected, Rejection{Line: line, Error: err.Error(), File: a.fileName})
	}
	return nil
}
