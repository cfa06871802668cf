package sqlexec

import (
	"context"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/store"
)

// AddKey replaces a table without a key by a copy that has one, in one commit.
func (e *Executor) AddKey(ctx context.Context, name string, key []string) (Written, error) {
	tx, err := e.store.Begin(ctx, store.Catalog)
	if err != nil {
		return Written{}, err
	}
	defer tx.Close()
	catalog := e.store.Head().Catalog
	old, err := findTable(catalog, []string{name})
	if err != nil {
		return Written{}, err
	}
	if err := tx.Take(ctx, old.ID); err != nil {
		return Written{}, err
	}
	if old.Keyed() || len(e.store.Head().Table(old.ID).Producers()) > 0 {
		return Written{}, fault.Unsupported("a primary key can be added only to a table that has no key and no producers; create a table with the key and INSERT … SELECT into it")
	}
	table, err := withKey(old, key)
	if err != nil {
		return Written{}, err
	}
	tx.Drop(old.ID)
	if err := tx.Define(table); err != nil {
		return Written{}, err
	}
	batch, err := tx.Write(table, store.Upsert)
	if err != nil {
		return Written{}, err
	}
	_, err = e.read(ctx, &Plan{Catalog: catalog, Tables: []schema.TableID{old.ID}}, "", func(s *session) error {
		columns, from := quoteAll(table.KeyNames()), " FROM "+schema.Quote(old.Name)
		repeated, err := s.Row(ctx, "SELECT concat_ws(', ', "+columns+")"+from+" GROUP BY "+columns+" HAVING count(*) > 1 LIMIT 1", nil)
		if err != nil {
			return err
		} else if repeated != nil {
			return fault.Bad(fault.StateConstraint, "two rows of table %q have the key %s = %s", old.Name, strings.Join(key, ", "), fault.Excerpt(row.At(repeated, 0)))
		}
		return s.Each(ctx, from, nil, func(fields []byte) error { return batch.Put(fields, nil) })
	})
	if err != nil {
		return Written{}, err
	}
	receipt, err := tx.Commit(ctx)
	return Written{Commit: receipt.Commit}, err
}

// withKey returns the definition of a new table that is old with a key.
func withKey(old *schema.Table, key []string) (*schema.Table, error) {
	table := &schema.Table{Name: old.Name, Options: schema.Options{TTL: old.Options.TTL}}
	for i, column := range old.Columns {
		column.Fill = nil
		if table.AddColumn(column); column.ID == old.Options.TTLColumn {
			table.Options.TTLColumn = table.Columns[i].ID
		}
	}
	for _, id := range old.Options.ClusterBy {
		table.Options.ClusterBy = append(table.Options.ClusterBy, table.Columns[old.Position(id)].ID)
	}
	for _, name := range key {
		position, found := old.ColumnIndex([]byte(name))
		if !found {
			return nil, fault.Bad(fault.StateUndefinedColumn, "table %q has no column %q", old.Name, fault.Excerpt(name))
		}
		table.Key, table.Columns[position].NotNull = append(table.Key, position), true
	}
	return table, table.Check()
}
