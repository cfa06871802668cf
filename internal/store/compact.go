package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/lake"
)

// Compactor rewrites the lake's files: small ones, those with many deleted rows, and those of an old layout.
type Compactor struct {
	*env
	timeline *timeline
	tiering  *Tiering
	// mu lets one rewrite run at a time.
	mu sync.Mutex
	// bulkWrites counts those since yields last looked, and ranAt is when that last let compaction run.
	bulkWrites atomic.Int64
	ranAt      time.Time
}

// maxCompactionDelay bounds the files that a stream of bulk writes leaves unmerged.
const maxCompactionDelay = 2 * time.Minute

// yields reports whether compaction is to leave the cores to bulk writes, which make large files anyway.
func (c *Compactor) yields() bool {
	if c.bulkWrites.Swap(0) < 2 || time.Since(c.ranAt) > maxCompactionDelay {
		c.ranAt = time.Now()
		return false
	}
	return true
}

// Compact rewrites files until no table has any worth rewriting. The next round puts the result
// in the manifest. A damaged file fails it once, and is left out from then on.
func (c *Compactor) Compact(ctx context.Context) error {
	return c.rewrite(ctx, func(table *Table) []*lake.File {
		sound := table.soundFiles()
		if files := sound.Outdated(table.Table); files != nil {
			return files
		}
		return sound.Compactable()
	})
}

func outdated(table *Table) []*lake.File { return table.lake.Outdated(table.Table) }

// rewrite goes on until choose finds nothing in any table.
func (c *Compactor) rewrite(ctx context.Context, choose func(*Table) []*lake.File) (err error) {
	for _, table := range c.timeline.Head().Tables {
		for more := choose(table) != nil; more; {
			var failure error
			if more, failure = c.compactOnce(ctx, table.ID, choose); failure != nil {
				err = errors.Join(err, fmt.Errorf("compact table %q: %w", table.Name, failure))
			}
		}
	}
	return Retryable(err)
}

func (c *Compactor) compactOnce(ctx context.Context, id schema.TableID,
	choose func(*Table) []*lake.File) (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	began := c.role.term.Load()
	if c.role.checkTerm(began) != nil {
		return false, nil
	}
	snapshot := c.timeline.Acquire()
	defer snapshot.Release()
	table := snapshot.Table(id)
	if table == nil {
		return false, nil
	}
	inputs := choose(table)
	if inputs == nil {
		return false, nil
	}
	rewritten, err := c.replace(ctx, began, table, table.Table, inputs)
	if c.role.checkTerm(began) != nil && rewritten == nil {
		return false, nil
	} else if err != nil {
		return false, err
	}
	// A round that came before this would have spared files that no live row is in.
	c.tiering.mu.Lock()
	defer c.tiering.mu.Unlock()
	rewritten.Release()
	c.tiering.tidy = false
	return true, nil
}

// replace rewrites some files in a definition's layout, and puts the result in their place in the head. It needs mu.
// The caller releases the writer.
func (c *Compactor) replace(ctx context.Context, began *term, table *Table, definition *schema.Table,
	inputs []*lake.File) (rewritten *lake.Writer, err error) {
	err = c.contain(func() (err error) {
		rewritten, err = c.lake.Rewrite(ctx, definition, inputs)
		return err
	})
	if err != nil {
		table.noteDamage(c.lake, inputs, err)
		return nil, err
	}
	c.tiering.mu.Lock()
	defer c.tiering.mu.Unlock()
	if err := c.role.checkTerm(began); err != nil {
		rewritten.Discard()
		return nil, err
	}
	c.timeline.amend(true, func(draft *Snapshot) {
		if current := draft.edit(table.ID); current != nil {
			current.lake = current.lake.Compacted(inputs, rewritten)
		}
	})
	c.tiering.tidy = false
	c.stats.Compactions.Add(1)
	return rewritten, nil
}

// tombstoneLife is how long, at least, a deleted key remembers its version.
const tombstoneLife = 7 * 24 * time.Hour

// expireTombstones forgets the tombstones that reached the lake before a moment.
func (s *Store) expireTombstones(ctx context.Context, before time.Time) (failures error) {
	expired := func(file *lake.File) bool { return file.Tombstones != 0 && file.Tombstones < before.Unix() }
	for _, table := range s.Head().Tables {
		if s.Role.Follows() || table.IndexFailed() || !slices.ContainsFunc(table.soundFiles().Files, expired) {
			continue
		}
		if err := s.contain(func() error { return s.forget(ctx, table.ID, expired) }); err != nil {
			failures = errors.Join(failures, fmt.Errorf("expire the tombstones of table %q: %w", table.Name, err))
		}
	}
	return failures
}

func (s *Store) forget(ctx context.Context, id schema.TableID, expired func(*lake.File) bool) error {
	tx, err := s.Begin(ctx, id)
	if err != nil {
		return err
	}
	defer tx.Close()
	snapshot := s.Acquire()
	defer snapshot.Release()
	table := snapshot.Table(id)
	if table == nil {
		return nil
	}
	// A delete that heeded versions would only leave another tombstone.
	unversioned := table.Clone()
	unversioned.Options.VersionColumn = 0
	batch, err := tx.Write(unversioned, Upsert)
	if err != nil {
		return err
	}
	batch.current = true
	for _, file := range table.soundFiles().Files {
		if !expired(file) {
			continue
		}
		err := s.lake.Scan(table.Table, file, nil, func(_ schema.RowID, fields []byte) error {
			key, err := row.AppendKey(nil, table.Table, fields)
			if err != nil || table.newest(key) != nil {
				return err
			}
			return batch.Delete(fields)
		})
		if err != nil {
			table.noteDamage(s.lake, []*lake.File{file}, err)
			return err
		}
	}
	_, err = tx.Commit(ctx)
	return err
}
