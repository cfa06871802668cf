package schema

import (
	"cmp"
	"slices"
	"strings"

	"tarn/internal/base/fault"
)

// Limits on a table's second keys. Each adds to the cost of moving every row into the lake.
const (
	MaxIndexes      = 16
	MaxIndexColumns = 16
)

// Index is a second key of a keyed table.
type Index struct {
	// ID is from the same series as those of tables.
	ID   TableID `json:"id"`
	Name string  `json:"name"`
	// Key holds the positions of its columns.
	Key    []int `json:"key"`
	Unique bool  `json:"unique,omitempty"`
}

// Index returns the second key with this name in any case, or nil.
func (t *Table) Index(name string) *Index {
	for i := range t.Indexes {
		if Fold(t.Indexes[i].Name) == Fold(name) {
			return &t.Indexes[i]
		}
	}
	return nil
}

// FindIndex is Index with an error in place of nil.
func (t *Table) FindIndex(name string) (*Index, error) {
	if index := t.Index(name); index != nil {
		return index, nil
	}
	names := make([]string, len(t.Indexes))
	for i, index := range t.Indexes {
		names[i] = index.Name
	}
	return nil, fault.Bad(fault.StateUndefinedObject, "table %q has no index %q; it has %s",
		t.Name, fault.Excerpt(name), cmp.Or(strings.Join(names, ", "), "none"))
}

// HasIndex reports whether the table has a second key with this ID.
func (t *Table) HasIndex(id TableID) bool {
	return slices.ContainsFunc(t.Indexes, func(index Index) bool { return index.ID == id })
}

// Enforces reports whether a write is refused that would give two rows one value of an index. Rows that come from
// elsewhere cannot be refused.
func (t *Table) Enforces(index *Index) bool {
	return index.Unique && t.External == nil && t.MirroredBy == "" && t.Materialized == nil
}

// KeyOf returns the positions of an index's columns, or with nil those of the primary key.
func (t *Table) KeyOf(index *Index) []int {
	if index == nil {
		return t.Key
	}
	return index.Key
}

// NamesAt lists the names of the columns at some positions.
func (t *Table) NamesAt(positions []int) []string {
	names := make([]string, len(positions))
	for i, position := range positions {
		names[i] = t.Columns[position].Name
	}
	return names
}

// MoveIndexes follows a change of an unfinished definition's columns. to gives a column's new position, or -1 if
// it is gone, and then so are its indexes.
func (t *Table) MoveIndexes(to func(position int) int) {
	var moved []Index
	for _, index := range t.Indexes {
		index.Key = slices.Clone(index.Key)
		for i, position := range index.Key {
			index.Key[i] = to(position)
		}
		if !slices.Contains(index.Key, -1) {
			moved = append(moved, index)
		}
	}
	t.Indexes = moved
}

// IndexedBy returns the table that has a second key with this name, or nil.
func (c *Catalog) IndexedBy(name string) *Table {
	for _, table := range c.Tables {
		if table.Index(name) != nil {
			return table
		}
	}
	return nil
}
