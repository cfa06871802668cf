package ingest

import (
	"bytes"
	"slices"
	"strconv"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

// binder finds the columns of a table that a body names. A position is an index in the table's
// columns, and the one after the last is the delete marker's.
type binder struct {
	table   *schema.Table
	options *settings
	// columns are the table's as readers see them, and units is nil without the option epoch: see bindEpochs.
	columns []schema.Column
	units   []*epochUnit
}

// deletedColumn lets readers treat the delete marker as one more column, after the table's last.
var deletedColumn = schema.Column{Name: schema.DeletedField, Type: schema.Type{Kind: schema.Boolean}}

// dropped is the position of a body's column that goes nowhere.
const dropped = -1

func (b *binder) column(position int) *schema.Column {
	if position == len(b.columns) {
		return &deletedColumn
	}
	return &b.columns[position]
}

// find returns the position of a column, or dropped. Most bodies follow the table's order, so it
// tries a guess first.
func (b *binder) find(name []byte, guess int) (int, error) {
	if guess < len(b.table.Columns) && b.table.Columns[guess].Name == string(name) {
		return guess, nil
	}
	if position, ok := b.lookup(name); ok || b.options.IgnoreUnknown {
		return position, nil
	}
	return dropped, b.errUnknownColumn(string(name))
}

func (b *binder) lookup(name []byte) (position int, known bool) {
	if bytes.EqualFold(name, []byte(schema.DeletedField)) {
		return len(b.table.Columns), true
	}
	if position, ok := b.table.ColumnIndex(name); ok {
		return position, true
	}
	// The lake's own files have the row ID, which means nothing in another table.
	return dropped, bytes.EqualFold(name, []byte(schema.RowIDColumn))
}

func (b *binder) errUnknownColumn(name string) error {
	return fault.Bad(fault.StateUndefinedColumn, "table %q has no column %q; its columns are %s; unknown=ignore drops the others",
		b.table.Name, fault.Excerpt(name), fault.Excerpt(strings.Join(b.table.ColumnNames(), ", ")))
}

// columnNames gives the columns of a file names that a table can have: column3 for a third that
// has none, and id_1 for a second id.
func columnNames(header []string) []string {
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
func (b *binder) lookupLoosely(name string) (position int, known bool) {
	if position, known = b.lookup([]byte(name)); known {
		return position, true
	}
	name = strings.Join(strings.Fields(name), " ")
	if position, known = b.lookup([]byte(name)); known {
		return position, true
	}
	return b.lookup([]byte(wordJoiner.Replace(name)))
}

// bindHeader returns the position in the table of each of a file's columns. One that has no name
// is dropped unless the table has its number, and the caller decides what its values mean.
func (b *binder) bindHeader(header []string) ([]int, error) {
	positions := make([]int, len(header))
	bound := make([]bool, len(b.table.Columns)+1)
	for i, name := range columnNames(header) {
		position, known := b.lookupLoosely(name)
		if !known && header[i] != "" {
			position, known = b.lookupLoosely(header[i])
		}
		switch {
		case !known && header[i] != "" && !b.options.IgnoreUnknown:
			return nil, b.errUnknownColumn(header[i])
		case position != dropped && bound[position]:
			return nil, errRepeatedColumn(b.column(position).Name)
		case position != dropped:
			bound[position] = true
		}
		positions[i] = position
	}
	if !slices.Contains(bound, true) {
		return nil, fault.Bad(fault.StateUndefinedColumn, "the file has none of the columns of table %q, which are %s",
			b.table.Name, fault.Excerpt(strings.Join(b.table.ColumnNames(), ", ")))
	}
	return positions, nil
}

// countKnown counts the names in a header that the table has.
func (b *binder) countKnown(names []string) (count int) {
	for i, name := range columnNames(names) {
		if _, known := b.lookupLoosely(name); known && names[i] != "" {
			count++
		}
	}
	return count
}

func isReserved(name []byte) bool { return isAny(name, schema.DeletedField, schema.RowIDColumn) }
