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
func (c *Compactor) purge(ctx context.Context, tables []schema.TableID) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	began := c.role.term.Load()
	versions, pin, err := c.tiering.pinVersions(began, tables)
	if err != nil {
		return err
	}
	defer pin.Release()
	for _, version := range versions {
		if failure := c.purgeTable(ctx, began, version); failure != nil {
			err = errors.Join(err, fmt.Errorf("rewrite table %q: %w", version.Definition.Name, failure))
		}
	}
	return Retryable(err)
}

// pinVersions runs a round, and returns some tables as its manifest has them. Those are then the head's files too,
// which an earlier manifest's may not be.
func (t *Tiering) pinVersions(began *term, tables []schema.TableID) (versions []*lake.Version, _ *lake.Pin, _ error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if err := t.roundLocked(); errors.Is(err, errTailStays) {
		return nil, nil, err
	}
	if err := t.role.checkTerm(began); err != nil {
		return nil, nil, err
	}
	for _, id := range tables {
		if installed := t.lake.Installed(id); installed != nil {
			versions = append(versions, installed)
		}
	}
	return versions, t.lake.Pin(), nil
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
