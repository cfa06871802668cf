package schema

import (
	"cmp"
	"slices"
)

// View is a named query.
type View struct {
	Name string `json:"name"`
	// Columns renames the query's first columns.
	Columns []string `json:"columns,omitempty"`
	Query   string   `json:"query"`
}

// Catalog is the set of tables and views as of one commit.
type Catalog struct {
	// Version is the last commit that changed a definition.
	Version Commit
	// Tables is ordered by ID.
	Tables []*Table
	Views  []*View

	byName map[string]*Table
}

// NewCatalog indexes tables, and takes ownership of the slice.
func NewCatalog(version Commit, tables []*Table, views ...*View) *Catalog {
	slices.SortFunc(tables, func(a, b *Table) int { return cmp.Compare(a.ID, b.ID) })
	catalog := &Catalog{Version: version, Tables: tables, Views: views, byName: make(map[string]*Table, len(tables))}
	for _, table := range tables {
		catalog.byName[Fold(table.Name)] = table
	}
	return catalog
}

// Find returns the table with this name in any case, or nil.
func (c *Catalog) Find(name []byte) *Table {
	table, _ := find(c.byName, name)
	return table
}

// Table returns the table that this name means in SQL, or nil.
func (c *Catalog) Table(name string) *Table { return c.byName[Fold(name)] }

// Position returns the index in Tables of the table with this ID.
func (c *Catalog) Position(id TableID) (int, bool) {
	return slices.BinarySearchFunc(c.Tables, id, func(t *Table, id TableID) int { return cmp.Compare(t.ID, id) })
}

// View returns the view that this name means in SQL, or nil.
func (c *Catalog) View(name string) *View {
	for _, view := range c.Views {
		if len(view.Name) == len(name) && Fold(view.Name) == Fold(name) {
			return view
		}
	}
	return nil
}
