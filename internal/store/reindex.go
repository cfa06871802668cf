package store

import (
	"context"
	"errors"
	"time"

	"tarn/internal/base/durable"
	"tarn/internal/base/extsort"
	"tarn/internal/base/schema"
	"tarn/keyindex"
	"tarn/tail"
)

// indexLag gathers the commits that a crash left in the manifest but not in the index.
type indexLag struct {
	from    schema.Commit
	started bool
	tables  map[schema.TableID]*tableLag
}

type tableLag struct {
	entries tail.View
	// hasBulk means that the log does not hold all the missing rows.
	hasBulk bool
}

func (l *indexLag) note(marks keyindex.Marks, commit schema.Commit, record []byte) error {
	// If the log starts after the index ends, there is a gap and nothing in it helps.
	if l.started = l.started || commit == l.from; !l.started {
		return nil
	}
	sections, err := decodeRecord(record)
	for _, section := range sections {
		mark, marked := marks.Tables[section.table]
		if !marked || commit <= mark || section.tag != rowsSection && section.tag != filesSection {
			continue
		}
		if l.tables[section.table] == nil {
			l.tables[section.table] = &tableLag{}
		}
		lag := l.tables[section.table]
		lag.entries, lag.hasBulk = lag.entries.Append(commit, section.entries), lag.hasBulk || section.tag == filesSection
	}
	return err
}

// catchUpIndex reports whether a table's index must be rebuilt, after trying the cheaper way.
func (s *Store) catchUpIndex(table *Table, lag *tableLag) (unindexed bool) {
	mark, marked := s.index.Marks().Tables[table.ID]
	switch {
	case !table.Keyed(), marked && mark == table.lake.Through, !marked && len(table.lake.Files) == 0 && table.Source == nil:
		return false
	case table.Source != nil || lag == nil || lag.hasBulk || lag.entries.Commit() != table.lake.Through:
		return true
	}
	update := s.index.NewUpdate(table.ID)
	defer update.Discard()
	return putNewest(update, []tail.View{lag.entries}) != nil || s.applyToIndex(table, update) != nil
}

func (s *Store) applyToIndex(table *Table, update *keyindex.Update) error {
	return s.index.Apply([]*keyindex.Update{update}, keyindex.Marks{Tables: map[schema.TableID]schema.Commit{table.ID: table.lake.Through}})
}

// mendIndex replaces a damaged index and rebuilds the tables that it lacks. A table with a damaged
// file is no failure of the store's (S7). It needs lakeMu.
func (s *Store) mendIndex() (failures error) {
	if s.index.Damaged() {
		if err := s.resetIndex(); err != nil {
			return err
		}
	}
	for _, table := range s.Head().Tables {
		if table.awaitsMending() {
			failures = errors.Join(failures, s.mendTable(table))
		}
	}
	return failures
}

func (s *Store) mendTable(table *Table) error {
	last, began := table.shared.rebuildFailure.Load(), time.Now()
	if last == nil {
		s.config.Logger.Info("rebuilding the key index from the lake", "table", table.Name)
	} else if began.Before(last.retryAt) {
		return nil
	}
	err := s.contain(func() error { return s.rebuildIndex(table) })
	if err == nil {
		s.setUnindexed(func(other *Table) bool { return other.unindexed && other.ID != table.ID })
		table.shared.rebuildFailure.Store(nil)
		s.tidy = s.tidy && table.parked.files == nil
		return nil
	}
	failure := newRebuildFailure(table, err, time.Since(began))
	if table.shared.rebuildFailure.Store(failure); !errors.Is(err, durable.ErrDamaged) {
		return failure.cause
	}
	if last == nil || last.cause.Error() != failure.cause.Error() {
		s.config.Logger.Error("a table is damaged and takes no writes; the others go on", "cause", failure.cause)
	}
	return nil
}

func (s *Store) resetIndex() error {
	s.setUnindexed(func(table *Table) bool { return table.Keyed() })
	if err := s.index.Reset(); err != nil {
		return err
	}
	// A table that was created meanwhile must not go on reading the old index.
	s.setUnindexed(func(table *Table) bool { return table.unindexed })
	return nil
}

// awaitsMending leaves out an attached table, whose files only a refresh can read.
func (t *Table) awaitsMending() bool { return t.unindexed && t.Source == nil }

func (s *Store) setUnindexed(unindexed func(*Table) bool) {
	s.headMu.Lock()
	defer s.headMu.Unlock()
	draft := s.Head().draft()
	for _, table := range draft.Tables {
		draft.edit(table.ID).unindexed = unindexed(table)
	}
	s.publish(draft, true)
}

// clearAbsent takes the tables that a snapshot lacks out of the index.
func (s *Store) clearAbsent(snapshot *Snapshot) error {
	for id := range s.index.Marks().Tables {
		if table := snapshot.Table(id); table == nil || !table.Keyed() {
			if err := s.index.Clear(id); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) rebuildIndex(table *Table) (err error) {
	sorter := extsort.New(s.config.FS, s.TempDir(), s.config.SortBytes)
	defer func() { err = errors.Join(err, sorter.Close()) }()
	if err := s.sortFiles(context.Background(), sorter, table.Table, table.lake.Files, nil); err != nil {
		return err
	}
	update := s.index.NewUpdate(table.ID)
	defer update.Discard()
	if err := putSorted(update, sorter); err != nil {
		return err
	}
	if err := s.index.Clear(table.ID); err != nil {
		return err
	}
	return s.applyToIndex(table, update)
}
