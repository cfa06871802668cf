package write

import (
	"context"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/store"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/replica"
)

// AddKey replaces a table without a key by a copy that has one, in one commit.
func (w *Writer) AddKey(ctx context.Context, name string, key []string) (Written, error) {
	tx, err := w.store.Begin(ctx, store.Catalog)
	if err != nil {
		return Written{}, err
	}
	defer tx.Close()
	catalog := w.store.Head().Catalog
	old, err := analyze.FindTable(catalog, []string{name})
	if err != nil {
		return Written{}, err
	}
	if err := tx.Take(ctx, old.ID); err != nil {
		return Written{}, err
	}
	if old.Keyed() || len(w.store.Head().Table(old.ID).Producers()) > 0 {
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
	err = w.inReplica(ctx, replica.Request{Catalog: catalog, Tables: []schema.TableID{old.ID}}, func(s *instance.Session) error {
		repeated, err := repeatedKey(ctx, s, table, schema.Quote(old.Name))
		if err != nil {
			return err
		} else if repeated != nil {
			return fault.Bad(fault.StateConstraint, "two rows of table %q have the key %s = %s", old.Name, strings.Join(key, ", "), fault.Excerpt(repeated))
		}
		return s.Each(ctx, "FROM "+schema.Quote(old.Name), nil, func(fields []byte) error { return batch.Put(fields, nil) })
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
