package store

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tarn/internal/base/durable"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/version"
	"tarn/tail"
)

// Follow applies an entry of the cluster's log (M3). After an error it can be called again with the
// same entry. Follow, Reload, CatchUp and Lead must not overlap.
func (s *Store) Follow(ctx context.Context, entry tail.SharedEntry) error {
	if err := s.Halted(); err != nil {
		return err
	}
	if entry.Note != nil {
		return s.followNote(entry.Note)
	}
	head := s.Head()
	if entry.First > head.Commit+1 {
		return fmt.Errorf("the log goes on at commit %d, and this node is at %d", entry.First, head.Commit)
	}
	if !s.hasRoom(head) {
		// A manifest that has been collected has a successor further on in the log.
		if err := s.CatchUp(); err != nil && !errors.Is(err, durable.ErrDamaged) {
			return err
		}
	}
	var plain [][]section
	for _, record := range entry.Records[min(int(head.Commit+1-entry.First), len(entry.Records)):] {
		sections, err := s.prepare(record)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(sections, func(each section) bool { return each.tag == filesSection || each.tag == attachSection }) {
			plain = append(plain, sections)
			continue
		}
		s.applyFollowed(plain, nil)
		if plain, err = nil, s.followFiles(ctx, sections); err != nil {
			return err
		}
	}
	s.applyFollowed(plain, nil)
	return nil
}

// applyFollowed publishes commits. With index, which completes the draft, it needs lakeMu.
func (s *Store) applyFollowed(commits [][]section, index func(draft *Snapshot)) {
	if len(commits) == 0 {
		return
	}
	s.headMu.Lock()
	defer s.headMu.Unlock()
	draft := s.Head().draft()
	for _, sections := range commits {
		s.apply(draft, sections)
	}
	if index != nil {
		index(draft)
	}
	s.backdate(s.Head())
	s.publish(draft, index != nil)
	s.Stats.Commits.Add(int64(len(commits)))
}

// backdate makes this node's lag count towards the age of a cached answer: what it has only now
// applied may have been acknowledged at any time since it was last known to be current (M4).
func (s *Store) backdate(head *Snapshot) {
	for _, table := range head.Tables {
		table.Version.Backdate(version.Instant(s.member.currentAt.Load()))
	}
}

// followFiles applies a commit that changes a table's files.
func (s *Store) followFiles(ctx context.Context, sections []section) error {
	s.lakeMu.Lock()
	defer s.lakeMu.Unlock()
	if err := s.adoptAnnounced(); err != nil {
		return err
	}
	var batches []*Batch
	var unindexed []schema.TableID
	defined := map[schema.TableID]*schema.Table{}
	for _, each := range sections {
		switch each.tag {
		case defineSection:
			defined[each.table] = each.definition
		case filesSection:
			before := s.Head().Table(each.table)
			batch := &Batch{store: s, table: defined[each.table]}
			if batch.table == nil {
				batch.table = before.Table
			}
			if each.bulk.Reset {
				batch.mode, before = Replace, nil
			}
			defer batch.discard()
			switch err := batch.indexFiles(ctx, before, each.bulk); {
			case errors.Is(err, durable.ErrDamaged):
				// The leader did not have to read that file, and the other tables do not (S7).
				unindexed = append(unindexed, each.table)
			case err != nil:
				return fmt.Errorf("follow a bulk write to table %q: %w", batch.table.Name, err)
			default:
				batches = append(batches, batch)
			}
		case attachSection:
			unindexed = append(unindexed, each.table)
		}
	}
	s.applyFollowed([][]section{sections}, func(draft *Snapshot) {
		for _, batch := range batches {
			s.indexBulk(draft, batch)
		}
		for _, id := range unindexed {
			table := draft.edit(id)
			table.unindexed = table.Keyed()
		}
	})
	s.background.nudge()
	return nil
}

// indexFiles works out from a bulk write's files what its writer told its own index.
func (b *Batch) indexFiles(ctx context.Context, before *Table, bulk *bulkWrite) error {
	// A leader that has started from a manifest which was never announced has a shorter tail.
	if before != nil && (before.active.Len() > 0 || len(before.sealed) > 0) {
		return errors.New("it builds on a manifest that this node lacks")
	}
	if !b.table.Keyed() {
		return nil
	}
	b.files = b.store.newBulkFiles(b.table)
	b.startSorter()
	if before != nil {
		if err := b.store.sortFiles(ctx, b.sorter, b.table, before.lake.Files, bulk.ended); err != nil {
			return err
		}
	}
	if err := b.store.sortFiles(ctx, b.sorter, b.table, bulk.files, nil); err != nil {
		return err
	}
	return putSorted(b.files.update, b.sorter)
}

// IndexAttached gives a follower the index of an attached table as it is now.
func (s *Store) IndexAttached(table *Table, read RowReader) error {
	b := &Batch{store: s, table: table.Table, attached: table.Attached(), files: s.newBulkFiles(table.Table)}
	defer b.discard()
	b.startSorter()
	err := read(table.lake.Live(), func(id schema.RowID, fields []byte) (err error) {
		if b.key, err = row.AppendKey(b.key[:0], b.table, fields); err != nil {
			return err
		}
		return b.sortRow(id, fields)
	})
	if err == nil {
		err = putSorted(b.files.update, b.sorter)
	}
	if err != nil {
		return err
	}
	s.lakeMu.Lock()
	defer s.lakeMu.Unlock()
	if current := s.Head().Table(table.ID); current == nil || !current.unindexed || current.lake.Through != table.lake.Through {
		return nil
	}
	if err := s.index.Clear(table.ID); err != nil {
		return err
	}
	if err := s.applyToIndex(table, b.files.update); err != nil {
		return err
	}
	s.setUnindexed(func(other *Table) bool { return other.unindexed && other.ID != table.ID })
	return nil
}
