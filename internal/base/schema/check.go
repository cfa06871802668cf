package schema

import (
	"slices"
	"strings"
	"unicode/utf8"

	"tarn/internal/base/fault"
)

// maxNesting is the depth to which JSON input may nest, so a deeper type could not be loaded.
const maxNesting = 128

// NewTable returns the unfinished definition of a table with these columns and key.
func NewTable(name string, fields []Field, key []string) (*Table, error) {
	return NewAttached(name, fields, key, nil)
}

// NewAttached is NewTable for a table over the files of another program.
func NewAttached(name string, fields []Field, key []string, external *External) (*Table, error) {
	table := &Table{Name: name, External: external}
	for _, field := range fields {
		table.AddColumn(Column{Name: field.Name, Type: field.Type})
	}
	table.Indexed()
	for _, part := range key {
		position, ok := table.ColumnIndex([]byte(part))
		if !ok {
			return nil, fault.Bad(fault.StateUndefinedColumn, "the key column %q is not among the columns: %s", fault.Excerpt(part), fault.Excerpt(strings.Join(table.ColumnNames(), ", ")))
		}
		table.Key, table.Columns[position].NotNull = append(table.Key, position), true
	}
	return table, table.Check()
}

// Check refuses a definition that tarn cannot store or serve.
func (t *Table) Check() error {
	if err := checkName(t.Name); err != nil {
		return err
	}
	if len(t.Columns) == 0 || len(t.Columns) > MaxColumns {
		return fault.Bad(fault.StateLimit, "table %q would have %d columns; a table has from 1 to %d", t.Name, len(t.Columns), MaxColumns)
	}
	seen := map[string]bool{}
	for _, column := range t.Columns {
		folded := Fold(column.Name)
		if folded == DeletedField && t.External == nil || folded == RowIDColumn || seen[folded] {
			return fault.Bad(fault.StateBadStatement, "the column name %q is reserved or taken; choose another", column.Name)
		}
		seen[folded] = true
		if err := checkName(column.Name); err != nil {
			return err
		}
		if !column.Type.storable(maxNesting) {
			return fault.Unsupported("column %q has the type %s, which a table cannot hold; cast it to another", column.Name, fault.Excerpt(column.Type.String()))
		}
	}
	for i, position := range t.Key {
		if column := t.Columns[position]; slices.Contains(t.Key[:i], position) {
			return fault.Bad(fault.StateBadParameter, "the key names column %q twice", column.Name)
		} else if !column.Type.Kind.CanBeKey() {
			return fault.Unsupported("column %q has the type %s, which cannot be part of a primary key", column.Name, column.Type)
		}
	}
	for _, index := range t.Indexes {
		if err := checkName(index.Name); err != nil {
			return err
		}
	}
	return t.checkOptions()
}

func checkName(name string) error {
	if name == "" || strings.ContainsRune(name, 0) || !utf8.ValidString(name) {
		return fault.Bad(fault.StateBadStatement, "%q cannot be a name: a name is UTF-8 text, not empty and without a zero byte", fault.Excerpt(name))
	}
	return nil
}

func (t Type) storable(depth int) bool {
	seen := map[string]bool{}
	for _, field := range t.Fields {
		if checkName(field.Name) != nil || seen[Fold(field.Name)] || depth == 0 || !field.Type.storable(depth-1) {
			return false
		}
		seen[Fold(field.Name)] = true
	}
	return t.Kind != TimestampNS && (!t.Kind.IsNested() || len(t.Fields) > 0)
}

func (t *Table) checkOptions() error {
	if id := t.Options.VersionColumn; id != 0 {
		position := t.Position(id)
		switch {
		case position < 0:
			return fault.Bad(fault.StateBadStatement, "the column is the version_column of table %q; RESET (version_column) first", t.Name)
		case !t.Keyed():
			return fault.Bad(fault.StateBadStatement, "version_column needs a primary key, and table %q has none", t.Name)
		case slices.Contains(t.Key, position) || !t.Columns[position].Type.Kind.CanBeKey():
			return fault.Bad(fault.StateBadStatement, "column %q cannot be the version_column: choose a number, a time or text that is not part of the key", t.Columns[position].Name)
		}
	}
	if slices.ContainsFunc(t.Options.ClusterBy, func(id ColumnID) bool { return t.Position(id) < 0 }) {
		return fault.Bad(fault.StateBadStatement, "table %q is clustered by the column; RESET (cluster_by) first", t.Name)
	}
	if (t.Options.TTLColumn == 0) != (t.Options.TTL == "") {
		return fault.Bad(fault.StateBadStatement, "ttl_column and ttl go together, as in (ttl_column='ts', ttl='30 days')")
	}
	if id := t.Options.TTLColumn; id != 0 {
		position := t.Position(id)
		if position < 0 {
			return fault.Bad(fault.StateBadStatement, "the column is the ttl_column of table %q; RESET (ttl_column, ttl) first", t.Name)
		}
		if column := t.Columns[position]; !slices.Contains([]Kind{Date, Timestamp, TimestampTZ}, column.Type.Kind) {
			return fault.Bad(fault.StateBadStatement, "ttl_column %q is a %s; it must be a DATE, TIMESTAMP or TIMESTAMPTZ", column.Name, column.Type)
		}
	}
	return nil
}
