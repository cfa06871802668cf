package ingest

import (
	"fmt"
	"slices"
	"strings"

	"tarn/internal/fault"
	"tarn/internal/row"
	"tarn/internal/schema"
)

var errRowTooLarge = fault.New(fault.TooLarge, fault.StateLimit, "the row is larger than the limit of %d MiB", schema.MaxRowBytes>>20)

func errRepeatedColumn(name string) error {
	return fault.Bad(fault.StateBadData, "column %q is given twice", name)
}

// deletedColumn lets readers treat the delete marker as one more column, after the table's last.
var deletedColumn = schema.Column{Name: schema.DeletedField, Type: schema.Type{Kind: schema.Boolean}}

// span is the place of a field in a buffer. A field is never empty, so the zero span is none.
type span struct{ start, end int }

func (s span) given() bool { return s.end != 0 }

// assembler makes rows from values that come in any order, whatever the body's format.
// For each row a reader calls begin, then set for each value that it has, then finish.
type assembler struct {
	table       *schema.Table
	nextDefault func(column int) ([]byte, error)
	emit        func(Row) error
	emitted     int64

	// values holds the current row's fields in the order of their arrival.
	values []byte
	// spans locates each column's field in values, and last the delete marker's.
	spans   []span
	ordered []byte
}

func (a *assembler) reset(table *schema.Table, nextDefault func(int) ([]byte, error), emit func(Row) error) {
	a.table, a.nextDefault, a.emit, a.emitted = table, nextDefault, emit, 0
	count := len(table.Columns) + 1
	a.spans = slices.Grow(a.spans[:0], count)[:count]
}

func (a *assembler) column(position int) *schema.Column {
	if position == len(a.table.Columns) {
		return &deletedColumn
	}
	return &a.table.Columns[position]
}

// find returns the position of a column. Most bodies follow the table's order, so it tries a guess first.
func (a *assembler) find(name []byte, guess int) (int, error) {
	columns := a.table.Columns
	if guess < len(columns) && columns[guess].Name == string(name) {
		return guess, nil
	}
	if strings.EqualFold(string(name), schema.DeletedField) {
		return len(columns), nil
	}
	if position, ok := a.table.ColumnIndex(name); ok {
		return position, nil
	}
	return 0, fault.Bad(fault.StateUndefinedColumn, "table %q has no column %q; its columns are %s",
		a.table.Name, fault.Excerpt(name), fault.Excerpt(strings.Join(a.table.ColumnNames(), ", ")))
}

func (a *assembler) begin() {
	a.values = a.values[:0]
	clear(a.spans)
}

// set takes the outcome of appending the field of one column to a.values.
func (a *assembler) set(position int, extended []byte, err error) error {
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
			field, err := a.nextDefault(position)
			if err != nil {
				return fmt.Errorf("the default of column %q: %w", column.Name, err)
			}
			fields = append(fields, field...)
		}
	}
	a.ordered = fields
	if err := a.emit(Row{Fields: fields, Deleted: deleted}); err != nil {
		return err
	}
	a.emitted++
	return nil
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
