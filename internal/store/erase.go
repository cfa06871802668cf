package store

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
	"tarn/lake"
)

// AllTables stands for every table among erasures, the dropped ones included.
const AllTables schema.TableID = 0

// Erasures has the last erasure of each table.
type Erasures = lake.Erasures

// Erasures must not be changed.
func (s *Snapshot) Erasures() Erasures { return s.erasures }

// Erase rids the log and the lake of the rows that some tables no longer have, and of their tombstones. Then it tells
// every node, by the manifest, to Scrub. The files that had them go as any others do. before is the head from when the
// erasure began.
func (s *Store) Erase(ctx context.Context, began time.Time, before *Snapshot, tables []schema.TableID) error {
	term := s.Role.term.Load()
	for _, id := range tables {
		if err := s.forgetAll(ctx, id); err != nil {
			return err
		}
	}
	if err := s.Compactor.purge(ctx, tables); err != nil {
		return err
	}
	s.Tiering.mu.Lock()
	s.amend(false, func(draft *Snapshot) {
		erasures := lake.Erasures{}
		if !slices.Contains(tables, AllTables) {
			maps.Copy(erasures, draft.erasures)
		}
		for _, id := range tables {
			erasure := lake.Erasure{At: began.UnixNano()}
			if table := before.Table(id); table != nil {
				erasure.Version = table.Version.Commit
			}
			erasures[id] = erasure
		}
		if s.Role.checkTerm(term) == nil {
			draft.erasures = erasures
		}
	})
	s.Tiering.tidy = false
	s.Tiering.mu.Unlock()
	return cmp.Or(s.Tiering.round(), s.Role.checkTerm(term))
}

// forgetAll forgets the tombstones that a table has now, which hold the keys of deleted rows.
func (s *Store) forgetAll(ctx context.Context, id schema.TableID) error {
	isTombstones := func(file *lake.File) bool { return file.Tombstones != 0 }
	table := s.Head().Table(id)
	if table == nil || !table.Keyed() || table.External != nil || table.Materialized != nil {
		return nil
	}
	if !table.isTiered() {
		if err := s.Tiering.round(); err != nil {
			return err
		}
	}
	if table = s.Head().Table(id); table == nil || !slices.ContainsFunc(table.lake.Files, isTombstones) {
		return nil
	}
	return s.forget(ctx, id, isTombstones)
}

// Scrub rids this node's key index, and its copies of a bucket's files, of what some tables no longer have in the lake.
// Whatever has been dropped goes too, since it may have been a second key, a view or a predecessor of one of them.
// It first waits for those who still read an earlier state.
func (s *Store) Scrub(ctx context.Context, tables []schema.TableID) error {
	if err := s.awaitEarlierReaders(ctx); err != nil {
		return err
	}
	s.Tiering.mu.Lock()
	s.lake.ForgetUnused()
	view := s.index.View()
	s.Tiering.mu.Unlock()
	var spared []schema.TableID
	for _, table := range s.Head().Tables {
		if slices.Contains(tables, table.ID) || slices.Contains(tables, AllTables) {
			continue
		}
		spared = append(spared, table.ID)
		for _, index := range table.Indexes {
			spared = append(spared, index.ID)
		}
	}
	return errors.Join(s.index.Scrub(ctx, view, spared), view.Close())
}

func (l *timeline) awaitEarlierReaders(ctx context.Context) error {
	var earlier []any
	for pinned := range l.pinned.Range {
		earlier = append(earlier, pinned)
	}
	current := l.Head().base
	isInUse := func(each any) bool {
		_, isPinned := l.pinned.Load(each)
		return isPinned && each != current
	}
	for slices.ContainsFunc(earlier, isInUse) {
		if err := wait.For(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
