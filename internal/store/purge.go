package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
	"tarn/lake"
)

// purge tiers the tail, and then rewrites some tables without the rows that are dead by then. The next round publishes
// the result.
func (c *Compactor) purge(ctx context.Context, tables []schema.TableID) (err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	began, needed := c.role.term.Load(), c.timeline.Head().Commit
	roundErr := c.tiering.round()
	c.tiering.mu.Lock()
	if err := c.role.checkTerm(began); err != nil || c.tiering.tiered < needed {
		c.tiering.mu.Unlock()
		return cmp.Or(err, roundErr, errLeaderChanged)
	}
	var versions []*lake.Version
	for _, id := range tables {
		if installed := c.lake.Installed(id); installed != nil {
			versions = append(versions, installed)
		}
	}
	pin := c.lake.Pin()
	c.tiering.mu.Unlock()
	defer pin.Release()
	for _, version := range versions {
		if failure := c.purgeTable(ctx, began, version); failure != nil {
			err = errors.Join(err, fmt.Errorf("rewrite table %q: %w", version.Definition.Name, failure))
		}
	}
	return Retryable(err)
}

func (c *Compactor) purgeTable(ctx context.Context, began *term, version *lake.Version) error {
	table := c.timeline.Head().Table(version.Definition.ID)
	if table == nil {
		return nil
	} else if table.IndexFailed() {
		return table.checkIndexed()
	}
	for {
		inputs := version.Rows.Impure(version.Definition)
		if inputs == nil {
			break
		}
		rewritten, err := c.replace(ctx, began, table, version.Definition, inputs)
		if err != nil {
			return err
		}
		// The head may soon have no live row in them, and the version needs them all the same.
		defer rewritten.Release()
		version.Rows = version.Rows.Compacted(inputs, rewritten)
	}
	c.tiering.mu.Lock()
	defer c.tiering.mu.Unlock()
	if err := c.role.checkTerm(began); err != nil {
		return err
	}
	c.lake.Stage(version)
	c.tiering.tidy = false
	return nil
}

// impurePlain lists the tables that are published only once they have been purged. With all it lists them whether or
// not their files need that yet.
func (s *Snapshot) impurePlain(all bool) (tables []schema.TableID) {
	for _, table := range s.Tables {
		if table.Options.IsPlain && (all || table.lake.Impure(table.Table) != nil) {
			tables = append(tables, table.ID)
		}
	}
	return tables
}

// plainRest is how many times as long as it has worked that the purging of plain tables rests.
const plainRest = 9

// purgePlainUntil is the background's part in publishing plain tables.
func (s *Store) purgePlainUntil(ctx context.Context) {
	for delay := s.config.TierEvery; wait.For(ctx, delay) == nil; {
		began := time.Now()
		if tables := s.Head().impurePlain(false); tables != nil && !s.Role.Follows() {
			if err := cmp.Or(s.Compactor.purge(ctx, tables), s.Tiering.round()); err != nil && ctx.Err() == nil {
				s.config.Logger.Error("a table with publish='plain' could not be rewritten, which will be tried again", "cause", err)
			}
		}
		delay = max(s.config.TierEvery, plainRest*time.Since(began))
	}
}
