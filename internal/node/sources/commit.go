package sources

import (
	"context"
	"errors"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/store"
)

// commit is one that moves a source. It takes the catalog's turn only at its end, since a first copy may last hours.
type commit struct {
	ctx   context.Context
	store *store.Store
	tx    *store.Tx
	// from has what the catalog must still have under each name that is defined, or nil for nothing.
	from map[string]*schema.Table
	// replaced has the tables that it drops, and turns the IDs of all that it defines or writes.
	replaced []*schema.Table
	turns    []schema.TableID
}

var errOvertaken = fault.New(fault.Conflict, fault.StateConflict, "the source or one of its tables was changed meanwhile, and nothing was written; try again")

func beginCommit(ctx context.Context, data *store.Store, source *schema.Source, from *schema.Position) (*commit, error) {
	tx, err := data.BeginForSource(ctx, source, from)
	return &commit{ctx: ctx, store: data, tx: tx, from: map[string]*schema.Table{}}, err
}

// Define is that of source.Tx.
func (c *commit) Define(from, table *schema.Table) error {
	if err := table.Check(); err != nil {
		return err
	}
	if c.from[table.Name] = from; from != nil {
		c.turns = append(c.turns, from.ID)
	}
	if table.ID == 0 && from != nil {
		c.replaced = append(c.replaced, from)
		if err := checkUnread(c.store.Head().Catalog, from); err != nil {
			return err
		}
		c.tx.Drop(from.ID)
	}
	return c.tx.Define(table)
}

// checkUnread refuses to replace a table that a materialized view reads.
func checkUnread(catalog *schema.Catalog, table *schema.Table) error {
	for _, view := range catalog.Materialized {
		if slices.Contains(view.Materialized.Sources, table.ID) {
			return fault.Bad(fault.StateDependents, "table %q has to be made anew, but materialized view %q reads it; drop that first", table.Name, view.Name)
		}
	}
	return nil
}

// holdCatalog takes the turns that the definitions need, and checks that they still follow the catalog.
func (c *commit) holdCatalog() error {
	if err := c.tx.Take(c.ctx, store.Catalog); err != nil {
		return err
	}
	catalog := c.store.Head().Catalog
	for name, from := range c.from {
		if catalog.View(name) != nil {
			return fault.Bad(fault.StateDuplicateTable, "the source writes to a table %q, and that is the name of a view; rename or drop the view", name)
		}
		if catalog.Table(name) != from {
			return errOvertaken
		}
	}
	for _, table := range c.replaced {
		if err := checkUnread(catalog, table); err != nil {
			return err
		}
	}
	return c.tx.Take(c.ctx, c.turns...)
}

// finish leaves the position alone if it is given none.
func (c *commit) finish(to *schema.Position) error {
	if len(c.from) > 0 {
		if err := c.holdCatalog(); err != nil {
			return err
		}
	}
	if to != nil {
		if err := c.tx.Advance(*to); err != nil {
			return err
		}
	}
	_, err := c.tx.Commit(c.ctx)
	if errors.Is(err, store.ErrOvertaken) {
		return errOvertaken
	}
	return err
}
