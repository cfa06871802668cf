package schema

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// StoredName is what the lake's files call a column (ordinal 0), or one of the struct fields in it, depth first.
func (c *Column) StoredName(ordinal int, own string) string {
	switch {
	case c.Stored == "":
		return fmt.Sprintf("c%08d", int(c.ID)+ordinal)
	case ordinal == 0:
		return c.Stored
	}
	return own
}

// IsStoredName reports whether files with these columns have one that a reader would find under a name.
func IsStoredName(columns []Column, name string) bool {
	return slices.ContainsFunc(columns, func(c Column) bool { return strings.EqualFold(c.StoredName(0, ""), name) })
}

// unusedName is a new column's own, unless a file of any layout may have that for another.
func (t *Table) unusedName(column Column) string {
	name := column.Name
	hasName := func(columns []Column) bool { return IsStoredName(columns, name) }
	for name != "" && (hasName(t.Columns) || slices.ContainsFunc(t.Former, hasName)) {
		name += "_" + strconv.Itoa(int(column.ID))
	}
	return name
}

// HasOwnNames reports whether new files call the columns what users do.
func (t *Table) HasOwnNames() bool {
	return !slices.ContainsFunc(t.Columns, func(c Column) bool { return c.Stored != c.Name })
}

// StoreOwnNames gives an unfinished definition a layout after old's that HasOwnNames. Older files are then outdated.
func (t *Table) StoreOwnNames(old *Table) {
	for i := range t.Columns {
		t.Columns[i].Stored = t.Columns[i].Name
	}
	t.StartLayout(old)
	t.Revision = old.Revision + 1
}
