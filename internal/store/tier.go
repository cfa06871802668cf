package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/keyindex"
	"tarn/lake"
	"tarn/tail"
)

// Checkpoint moves every commit so far into the lake, and tries damaged tables again. It fails for one
// whose commits can only be parked, after it has moved the others'.
func (s *Store) Checkpoint() error {
	for _, table := range s.Head().Tables {
		if last := table.shared.rebuildFailure.Load(); last != nil {
			table.shared.rebuildFailure.CompareAndSwap(last, &rebuildFailure{cause: last.cause})
		}
	}
	err := s.round()
	for _, table := range s.Head().Tables {
		if table.parked.files != nil {
			err = errors.Join(err, table.checkIndexed())
		}
	}
	return err
}

// round mends the index and tiers the tail.
func (s *Store) round() (err error) {
	s.lakeMu.Lock()
	defer s.lakeMu.Unlock()
	defer func() {
		if cause := recover(); cause != nil {
			err = s.halt(cause)
		}
	}()
	if err := s.Halted(); err != nil {
		return err
	}
	sound := !s.index.Damaged()
	err = errors.Join(s.mendIndex(), s.tier())
	if sound && s.index.Damaged() {
		err = errors.Join(s.mendIndex(), s.tier())
	}
	return ioFault(err)
}

// Publish is Checkpoint, after which every table's Delta version has every commit so far.
func (s *Store) Publish(ctx context.Context) error {
	began := s.currentTerm()
	return errors.Join(s.rewrite(ctx, outdated), s.Checkpoint(), s.checkTerm(began))
}

// Location tells an outside reader where a table is.
func (s *Store) Location(table schema.TableID) string { return s.lake.Location(table) }

// errTailStays marks the failures of a round that leave the backlog as it is.
var errTailStays = errors.New("move the tail into the lake")

// tier runs one round (S6). After a failure the sealed generations wait for the next.
func (s *Store) tier() error {
	if s.Follows() {
		return nil
	}
	if err := s.takeOver(); err != nil {
		return fmt.Errorf("%w: %w", errTailStays, err)
	}
	if s.Head().Commit == s.tiered && s.tidy && !s.logHasGrown() {
		return s.lake.Expire(s.config.Retention)
	}
	s.tidy = false
	// This comes first too, since it may be what makes room on a full disk.
	expireErr := s.lake.Expire(s.config.Retention)
	installed, err := s.moveTail()
	if err != nil {
		err = fmt.Errorf("%w: %w", errTailStays, err)
	}
	if installed == nil {
		return errors.Join(err, expireErr)
	}
	err = errors.Join(err, s.contain(func() error { return s.lake.Publish(installed, s.config.Retention) }))
	// Files may go only now that the manifest covers every bulk write, since the log names theirs.
	spared, collectErr := s.lake.Collect(s.pins.tables())
	err = errors.Join(err, collectErr, s.lake.Expire(s.config.Retention))
	s.tidy = err == nil && !spared
	return err
}

func (s *Store) moveTail() (installed *lake.Manifest, err error) {
	sealed, manifest, err := s.seal()
	if err != nil {
		return nil, err
	}
	defer sealed.Release()
	var releases []func()
	var updates []*keyindex.Update
	marks := keyindex.Marks{Tiered: sealed.Commit, Tables: map[schema.TableID]schema.Commit{}}
	for i, table := range sealed.Tables {
		if sealed.settleFeed(table); len(table.sealed) == 0 {
			continue
		}
		if table.stuck() {
			writer := s.newParkingWriter(table)
			defer writer.Discard()
			if manifest.Parts[i].Rows, err = table.park(writer); err != nil {
				return nil, err
			}
			// Recovery takes that mark to mean that the log has all that the index lacks.
			releases, marks.Tiered = append(releases, writer.Release), 0
			continue
		}
		files := s.newBulkFiles(table.Table)
		defer files.discard()
		if err := s.contain(func() error { return sealed.writeSealed(table, files) }); err != nil {
			return nil, fmt.Errorf("table %q: %w", table.Name, err)
		}
		manifest.Parts[i].Rows = table.lake.Changed(table.sealed[len(table.sealed)-1].Commit(), files.files, files.ended)
		if releases = append(releases, files.release); table.Keyed() {
			updates, marks.Tables[table.ID] = append(updates, files.update), manifest.Parts[i].Rows.Through
		}
	}
	// Files that no manifest can name are discarded, or failing rounds would fill the disk.
	if err = s.install(manifest); err == nil || errors.Is(err, lake.ErrInDoubt) {
		for _, release := range releases {
			release()
		}
	}
	if err != nil {
		return nil, err
	}
	if err := s.announce(manifest); err != nil {
		return nil, err
	}
	if err := s.index.Apply(updates, marks); err != nil {
		return manifest, err
	}
	clearErr := s.clearAbsent(s.Head())
	s.publishTiered(manifest)
	s.Stats.Rounds.Add(1)
	return manifest, errors.Join(clearErr, s.log.Trim(manifest.Commit))
}

// seal starts a new generation of every tail, and returns the manifest that is to hold the old.
func (s *Store) seal() (*Snapshot, *lake.Manifest, error) {
	s.headMu.Lock()
	defer s.headMu.Unlock()
	if err := s.Halted(); err != nil {
		return nil, nil, err
	}
	if err := s.log.Cut(); err != nil {
		return nil, nil, err
	}
	position, err := s.writeSeal()
	if err != nil {
		return nil, nil, err
	}
	draft := s.Head().draft()
	draft.seal()
	manifest := &lake.Manifest{
		Database: s.database, Commit: draft.Commit, CatalogVersion: draft.Catalog.Version,
		LastTable: schema.TableID(s.lastTable.Load()), Views: draft.Catalog.Views, LogPosition: position,
	}
	for _, table := range draft.Tables {
		manifest.Parts = append(manifest.Parts, lake.Part{
			Definition: table.Table, Version: table.Version.Commit, LastRow: table.LastRow(),
			Producers: table.Producers(), Rows: table.lake,
		})
	}
	s.publish(draft, false)
	return s.Acquire(), manifest, nil
}

func (s *Snapshot) seal() {
	for _, table := range s.Tables {
		if table.active.Len() > 0 {
			edited := s.edit(table.ID)
			edited.sealed, edited.active = table.generations(), tail.View{}
		}
	}
}

func (s *Snapshot) writeSealed(table *Table, files *bulkFiles) error {
	if err := table.checkIndexed(); err != nil {
		return err
	}
	changes, err := s.changesAfter(table, table.sealed, 0)
	if err != nil {
		return err
	}
	files.ended = changes.ended
	slices.SortFunc(changes.added, func(a, b *tail.Entry) int { return cmp.Compare(a.ID, b.ID) })
	for _, entry := range changes.added {
		if err := files.addToLake(entry.Tombstone, entry.ID, row.Fields(table.Table, entry.Row)); err != nil {
			return err
		}
	}
	if table.Keyed() {
		if err := putNewest(files.update, table.sealed); err != nil {
			return err
		}
	}
	return files.finish()
}

// putNewest writes each key's newest entry.
func putNewest(update *keyindex.Update, generations []tail.View) error {
	var entries []*tail.Entry
	for _, generation := range generations {
		for _, entry := range generation.After(0) {
			if newest(generations, entry.Key) == entry {
				entries = append(entries, entry)
			}
		}
	}
	sortByKey(entries)
	for _, entry := range entries {
		if err := update.Put(entry.Key, entryRow(entry)); err != nil {
			return err
		}
	}
	return update.Finish()
}

// publishTiered swaps the sealed generations for the lake and the index that hold them (S5).
func (s *Store) publishTiered(manifest *lake.Manifest) {
	s.headMu.Lock()
	defer s.headMu.Unlock()
	draft := s.Head().draft()
	for _, part := range manifest.Parts {
		if table := draft.edit(part.Definition.ID); table != nil {
			table.lake, table.parked.files = splitParked(part.Rows)
			table.sealed = slices.Concat(table.sealed[table.sealedThrough(part.Rows.Through):])
			table.parked.generations = table.sealedThrough(manifest.Commit)
		}
	}
	s.tiered = manifest.Commit
	s.publish(draft, true)
}
