package load

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/parse"
)

// Binder finds the columns of a table that a body names. A position is an index in the table's
// columns, and the one after the last is the delete marker's.
type Binder struct {
	Table   *schema.Table
	Options *Options
	// columns are the table's as readers see them, and units is nil without the option epoch: see bindEpochs.
	columns []schema.Column
	units   []*epochUnit
}

// deletedColumn lets readers treat the delete marker as one more column, after the table's last.
var deletedColumn = schema.Column{Name: schema.DeletedField, Type: schema.Type{Kind: schema.Boolean}}

// Dropped is the position of a body's column that goes nowhere.
const Dropped = -1

// Column returns the column at a position.
func (b *Binder) Column(position int) *schema.Column {
	if position == len(b.columns) {
		return &deletedColumn
	}
	return &b.columns[position]
}

// Find returns the position of a column, or dropped. Most bodies follow the table's order, so it
// tries a guess first.
func (b *Binder) Find(name []byte, guess int) (int, error) {
	if guess < len(b.Table.Columns) && b.Table.Columns[guess].Name == string(name) {
		return guess, nil
	}
	if position, ok := b.lookup(name); ok || b.Options.IgnoreUnknown {
		return position, nil
	}
	return Dropped, b.UnknownColumn(string(name))
}

func (b *Binder) lookup(name []byte) (position int, known bool) {
	if bytes.EqualFold(name, []byte(schema.DeletedField)) {
		return len(b.Table.Columns), true
	}
	if position, ok := b.Table.ColumnIndex(name); ok {
		return position, true
	}
	// The lake's own files have the row ID, which means nothing in another table.
	return Dropped, bytes.EqualFold(name, []byte(schema.RowIDColumn))
}

// UnknownColumn refuses a name that the table lacks.
func (b *Binder) UnknownColumn(name string) error {
	return fault.Bad(fault.StateUndefinedColumn,
		"table %q has no column %q; its columns are %s; unknown=ignore drops the others",
		b.Table.Name, fault.Excerpt(name), fault.Excerpt(strings.Join(b.Table.ColumnNames(), ", ")))
}

// ColumnNames gives the columns of a file names that a table can have: column3 for a third that
// has none, and id_1 for a second id.
func ColumnNames(header []string) []string {
	taken := make(map[string]bool, len(header))
	names := make([]string, len(header))
	for i, name := range header {
		if folded := schema.Fold(name); name != "" && !taken[folded] {
			names[i], taken[folded] = name, true
		}
	}
	repeats := map[string]int{}
	for i, base := range header {
		if names[i] != "" {
			continue
		}
		if base == "" {
			base = "column" + strconv.Itoa(i+1)
		}
		name, folded := base, schema.Fold(base)
		for taken[schema.Fold(name)] {
			repeats[folded]++
			name = base + "_" + strconv.Itoa(repeats[folded])
		}
		names[i], taken[schema.Fold(name)] = name, true
	}
	return names
}

var wordJoiner = strings.NewReplacer(" ", "_", "-", "_")

// lookupLoosely is lookup for a name in a header, where "Unit Price" means unit_price too.
func (b *Binder) lookupLoosely(name string) (position int, known bool) {
	if position, known = b.lookup([]byte(name)); known {
		return position, true
	}
	name = strings.Join(strings.Fields(name), " ")
	if position, known = b.lookup([]byte(name)); known {
		return position, true
	}
	return b.lookup([]byte(wordJoiner.Replace(name)))
}

// BindHeader returns the position in the table of each of a file's columns. One that has no name
// is dropped unless the table has its number, and the caller decides what its values mean.
func (b *Binder) BindHeader(header []string) ([]int, error) {
	positions := make([]int, len(header))
	bound := make([]bool, len(b.Table.Columns)+1)
	for i, name := range ColumnNames(header) {
		position, known := b.lookupLoosely(name)
		if !known && header[i] != "" {
			position, known = b.lookupLoosely(header[i])
		}
		switch {
		case !known && header[i] != "" && !b.Options.IgnoreUnknown:
			return nil, b.UnknownColumn(header[i])
		case position != Dropped && bound[position]:
			return nil, RepeatedColumn(b.Column(position).Name)
		case position != Dropped:
			bound[position] = true
		}
		positions[i] = position
	}
	if !slices.Contains(bound, true) {
		return nil, fault.Bad(fault.StateUndefinedColumn, "the file has none of the columns of table %q, which are %s",
			b.Table.Name, fault.Excerpt(strings.Join(b.Table.ColumnNames(), ", ")))
	}
	return positions, nil
}

// CountKnown counts the names in a header that the table has.
func (b *Binder) CountKnown(names []string) (count int) {
	for i, name := range ColumnNames(names) {
		if _, known := b.lookupLoosely(name); known && names[i] != "" {
			count++
		}
	}
	return count
}

// IsReserved reports whether a name is tarn's own.
func IsReserved(name []byte) bool { return parse.IsAny(name, schema.DeletedField, schema.RowIDColumn) }
