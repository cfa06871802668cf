package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/lake"
)

// Compact rewrites files until no table has any worth rewriting. The next round puts the result
// in the manifest. A damaged file fails it once, and is left out from then on.
func (s *Store) Compact(ctx context.Context) error {
	return s.rewrite(ctx, func(table *Table) []*lake.File {
		sound := table.soundFiles()
		if file := sound.Outdated(table.Table); file != nil {
			return []*lake.File{file}
		}
		return sound.Compactable()
	})
}

func outdated(table *Table) []*lake.File {
	if file := table.lake.Outdated(table.Table); file != nil {
		return []*lake.File{file}
	}
	return nil
}

// rewrite goes on until choose finds nothing in any table.
func (s *Store) rewrite(ctx context.Context, choose func(*Table) []*lake.File) (err error) {
	for _, table := range s.Head().Tables {
		for more := choose(table) != nil; more; {
			var failure error
			if more, failure = s.compactOnce(ctx, table.ID, choose); failure != nil {
				err = errors.Join(err, fmt.Errorf("compact table %q: %w", table.Name, failure))
			}
		}
	}
	return ioFault(err)
}

func (s *Store) compactOnce(ctx context.Context, id schema.TableID, choose func(*Table) []*lake.File) (compacted bool, err error) {
	s.compactMu.Lock()
	defer s.compactMu.Unlock()
	began := s.currentTerm()
	if s.checkTerm(began) != nil {
		return false, nil
	}
	snapshot := s.Acquire()
	defer snapshot.Release()
	table := snapshot.Table(id)
	if table == nil {
		return false, nil
	}
	inputs := choose(table)
	if inputs == nil {
		return false, nil
	}
	var rewritten *lake.Writer
	err = s.contain(func() (err error) {
		rewritten, err = s.lake.Rewrite(ctx, table.Table, inputs)
		return err
	})
	if err != nil {
		s.noteDamage(table, inputs, err)
		return false, err
	}
	s.lakeMu.Lock()
	defer s.lakeMu.Unlock()
	if s.checkTerm(began) != nil {
		rewritten.Discard()
		return false, nil
	}
	defer rewritten.Release()
	s.headMu.Lock()
	defer s.headMu.Unlock()
	draft := s.Head().draft()
	if current := draft.edit(id); current != nil {
		current.lake = current.lake.Compacted(inputs, rewritten)
	}
	s.publish(draft, true)
	s.tidy = false
	s.Stats.Compactions.Add(1)
	return true, nil
}

// TombstoneLife is how long, at least, a deleted key remembers its version.
const TombstoneLife = 7 * 24 * time.Hour

// ExpireTombstones forgets the tombstones that reached the lake before a moment.
func (s *Store) ExpireTombstones(ctx context.Context, before time.Time) (failures error) {
	expired := func(file *lake.File) bool { return file.Tombstones != 0 && file.Tombstones < before.Unix() }
	for _, table := range s.Head().Tables {
		if s.Follows() || table.stuck() || !slices.ContainsFunc(table.soundFiles().Files, expired) {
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
			if err != nil || newest(table.generations(), key) != nil {
				return err
			}
			return batch.Delete(fields)
		})
		if err != nil {
			s.noteDamage(table, []*lake.File{file}, err)
			return err
		}
	}
	_, err = tx.Commit(ctx)
	return err
}
