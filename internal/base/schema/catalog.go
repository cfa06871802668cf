package schema

import (
	"cmp"
	"slices"
	"strings"
	"sync/atomic"
)

// View is a named query.
type View struct {
	Name string `json:"name"`
	// Columns renames the query's first columns.
	Columns []string `json:"columns,omitempty"`
	Query   string   `json:"query"`
}

// Catalog is the set of tables, views, endpoints and sources as of one commit, or a part of that set.
type Catalog struct {
	// Version is the last commit, or draft, that changed a definition in it.
	Version Commit
	// Tables is ordered by ID.
	Tables    []*Table
	Views     []*View
	Endpoints []*Endpoint
	Sources   []*Source
	// Materialized has those of Tables that are materialized views. Each comes after those that it reads.
	Materialized []*Table

	byName          map[string]*Table
	endpointsByName map[string]*Endpoint
	// definedAt holds the commit of each table's and view's definition, by folded name.
	definedAt map[string]Commit
	partial   bool
	// includedIn is the Version of a catalog that includes this part, which spares a cache hit the comparison.
	includedIn atomic.Uint64
}

// NewCatalog indexes tables, and takes ownership of the slice.
func NewCatalog(version Commit, tables []*Table, views ...*View) *Catalog {
	slices.SortFunc(tables, func(a, b *Table) int { return cmp.Compare(a.ID, b.ID) })
	catalog := &Catalog{
		Version: version, Tables: tables, Views: views,
		byName: make(map[string]*Table, len(tables)), definedAt: make(map[string]Commit, len(tables)+len(views)),
	}
	for _, table := range tables {
		name := Fold(table.Name)
		catalog.byName[name], catalog.definedAt[name] = table, version
		if table.Materialized != nil {
			catalog.Materialized = append(catalog.Materialized, table)
		}
	}
	for _, view := range views {
		catalog.definedAt[Fold(view.Name)] = version
	}
	return catalog
}

// Next returns the catalog that follows c, with the same endpoints and sources. It remembers which definitions have stayed the same.
func (c *Catalog) Next(version Commit, tables []*Table, views []*View) *Catalog {
	next := NewCatalog(version, tables, views...)
	next.Endpoints, next.endpointsByName, next.Sources = c.Endpoints, c.endpointsByName, c.Sources
	for name, table := range next.byName {
		if c.byName[name] == table {
			next.definedAt[name] = c.definedAt[name]
		}
	}
	before := make(map[string]*View, len(c.Views))
	for _, view := range c.Views {
		before[view.Name] = view
	}
	for _, view := range views {
		if old := before[view.Name]; old != nil && old.Query == view.Query && slices.Equal(old.Columns, view.Columns) {
			next.definedAt[Fold(view.Name)] = c.definedAt[Fold(view.Name)]
		}
	}
	return next
}

// Drafts are numbered from firstDraft, which is past every commit.
const firstDraft = 1 << 63

var drafts atomic.Uint64

// NewDraft returns a number that no commit and no other draft has.
func NewDraft() Commit { return Commit(firstDraft + drafts.Add(1)) }

// IsDraft reports whether the catalog has a definition that only an open transaction sees.
func (c *Catalog) IsDraft() bool { return c.Version >= firstDraft }

// Part returns a catalog of only these of c's tables and views. For the part that a query names,
// Version grows exactly when the query may come to mean something else.
func (c *Catalog) Part(ids []TableID, views []*View) *Catalog {
	tables := make([]*Table, len(ids))
	for i, id := range ids {
		position, _ := c.Position(id)
		tables[i] = c.Tables[position]
	}
	part := NewCatalog(0, tables, views...)
	part.partial = true
	part.includedIn.Store(uint64(c.Version))
	for name := range part.definedAt {
		part.definedAt[name] = c.definedAt[name]
		part.Version = max(part.Version, c.definedAt[name])
	}
	return part
}

// Includes reports whether other is c, or is a Part of any catalog whose definitions c has too.
func (c *Catalog) Includes(other *Catalog) bool {
	if !other.partial {
		return c == other
	}
	if other.includedIn.Load() == uint64(c.Version) {
		return true
	}
	for name, commit := range other.definedAt {
		if c.definedAt[name] != commit {
			return false
		}
	}
	other.includedIn.Store(uint64(c.Version))
	return true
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

// ByID returns the table with this ID, or nil.
func (c *Catalog) ByID(id TableID) *Table {
	if position, found := c.Position(id); found {
		return c.Tables[position]
	}
	return nil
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

// Quote spells a name as a SQL identifier.
func Quote(name string) string {
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
}

// Fold gives the form in which names are compared. Like DuckDB, it folds ASCII letters only.
func Fold(name string) string {
	return string(appendFolded(make([]byte, 0, len(name)), name))
}

func appendFolded[T string | []byte](dst []byte, name T) []byte {
	for i := range len(name) {
		c := name[i]
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		dst = append(dst, c)
	}
	return dst
}

// find looks a name up without allocating. A name that matches only under Unicode case
// folding is found too, unless two entries match it.
func find[V any](byName map[string]V, name []byte) (V, bool) {
	var buf [64]byte
	if found, ok := byName[string(appendFolded(buf[:0], name))]; ok {
		return found, true
	}
	var found, none V
	matches := 0
	for candidate, value := range byName {
		if strings.EqualFold(candidate, string(name)) {
			found = value
			matches++
		}
	}
	if matches != 1 {
		return none, false
	}
	return found, true
}
