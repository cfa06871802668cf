package write

import (
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/analyze"
)

// addedKey reads ADD [CONSTRAINT name] PRIMARY KEY (columns), and gives nil for any other change.
func (d *ddl) addedKey() []string {
	s, at := d.Statement, d.rest+1
	if s.Is(at, "CONSTRAINT") {
		at += 2
	}
	if !s.Is(d.rest, "ADD") || !s.Is(at, "PRIMARY", "KEY", "(") {
		return nil
	}
	if key, next := analyze.ColumnNames(s, at+2); next == s.Len() {
		return key
	}
	return nil
}

// addKey replaces a table without a key by a copy that has one, and has the same producers' marks.
func (d *ddl) addKey(old *schema.Table, key []string) error {
	if old.Keyed() {
		return errKeyChange
	}
	table, err := withKey(old, key)
	if err != nil {
		return err
	}
	d.checkRowsOf(old, uniqueKeys(table, schema.Quote(old.Name), "two rows of table %q have the key %s = %s", key))
	d.table, d.definition.copied, d.definition.query = table, old, "FROM "+schema.Quote(old.Name)
	return d.define(old, table, sqltext.Statement{})
}

// withKey returns the definition of a new table that is old with a key.
func withKey(old *schema.Table, key []string) (*schema.Table, error) {
	table := &schema.Table{Name: old.Name, Options: old.Options}
	table.Options.ClusterBy = nil
	for i, column := range old.Columns {
		column.Fill = nil
		table.AddColumn(column)
		if column.ID == old.Options.TTLColumn {
			table.Options.TTLColumn = table.Columns[i].ID
		}
	}
	for _, id := range old.Options.ClusterBy {
		table.Options.ClusterBy = append(table.Options.ClusterBy, table.Columns[old.Position(id)].ID)
	}
	for _, name := range key {
		position, err := findColumn(old, name)
		if err != nil {
			return nil, err
		}
		table.Key, table.Columns[position].NotNull = append(table.Key, position), true
	}
	return table, nil
}
