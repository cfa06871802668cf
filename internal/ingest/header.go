package ingest

import (
	"slices"
	"strconv"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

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
func (a *assembler) lookupLoosely(name string) (position int, known bool) {
	if position, known = a.lookup([]byte(name)); known {
		return position, true
	}
	name = strings.Join(strings.Fields(name), " ")
	if position, known = a.lookup([]byte(name)); known {
		return position, true
	}
	return a.lookup([]byte(wordJoiner.Replace(name)))
}

// bindHeader returns the position in the table of each of a file's columns. One that has no name
// is dropped unless the table has its number, and the caller decides what its values mean.
func (a *assembler) bindHeader(header []string) ([]int, error) {
	positions := make([]int, len(header))
	bound := make([]bool, len(a.table.Columns)+1)
	for i, name := range columnNames(header) {
		position, known := a.lookupLoosely(name)
		if !known && header[i] != "" {
			position, known = a.lookupLoosely(header[i])
		}
		switch {
		case !known && header[i] != "" && !a.options.IgnoreUnknown:
			return nil, a.errUnknownColumn(header[i])
		case position != dropped && bound[position]:
			return nil, errRepeatedColumn(a.column(position).Name)
		case position != dropped:
			bound[position] = true
		}
		positions[i] = position
	}
	if !slices.Contains(bound, true) {
		return nil, fault.Bad(fault.StateUndefinedColumn, "the file has none of the columns of table %q, which are %s",
			a.table.Name, fault.Excerpt(strings.Join(a.table.ColumnNames(), ", ")))
	}
	return positions, nil
}
