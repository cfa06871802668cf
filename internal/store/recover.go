package store

import (
	"errors"
	"fmt"

	"github.com/google/uuid"

	"tarn/internal/durable"
	"tarn/internal/extsort"
	"tarn/internal/row"
	"tarn/internal/schema"
	"tarn/internal/version"
	"tarn/keyindex"
	"tarn/lake"
	"tarn/tail"
)

// recover loads the manifest, replays the log after it, and brings the index up to the lake (S1).
func (s *Store) recover() error {
	fs := s.config.FS
	manifest, err := s.openLake()
	if err != nil {
		return err
	}
	if err := errors.Join(fs.RemoveAll(s.TempDir()), fs.MkdirAll(s.TempDir(), 0o750)); err != nil {
		return err
	}
	s.index, err = keyindex.Open(keyindex.Config{
		FS: fs, Dir: fs.PathJoin(s.DerivedDir(), "index"), TempDir: s.TempDir(),
		Database: s.database, CacheBytes: s.config.IndexBytes, Logger: s.config.Logger,
	})
	if err != nil {
		return err
	}
	draft := snapshotOf(manifest)
	lag := indexLag{from: min(s.index.Marks().Tiered, s.tiered) + 1, tables: map[schema.TableID]*tableLag{}}
	s.log, err = tail.OpenLog(tail.Recovery{
		FS: fs, Dir: s.logDir(), Database: s.database, Tiered: s.tiered, From: lag.from,
		Apply: func(commit schema.Commit, record []byte) error {
			if commit <= s.tiered {
				return lag.note(s.index.Marks(), commit, record)
			}
			sections, err := s.prepare(record)
			if err == nil {
				s.apply(draft, sections)
			}
			return err
		},
	})
	if err != nil {
		return err
	}
	for _, table := range draft.Tables {
		if table.unindexed, err = s.catchUpIndex(table, lag.tables[table.ID]); err != nil {
			return err
		}
	}
	s.publish(draft, true)
	return s.rebuildUnindexed()
}

func (s *Store) logDir() string { return s.config.FS.PathJoin(s.config.Dir, "log") }

func (s *Store) openLake() (*lake.Manifest, error) {
	directory, err := lake.Directory(s.config.FS, s.config.FS.PathJoin(s.config.Dir, "lake"))
	if err != nil {
		return nil, err
	}
	var manifest *lake.Manifest
	if s.lake, manifest, err = lake.Open(countedStorage{directory, &s.Stats.ObjectRequests}); err != nil {
		return nil, err
	}
	if manifest == nil {
		if segments, _ := s.config.FS.List(s.logDir()); len(segments) > 0 {
			return nil, fmt.Errorf("open %s: %w: it has a log but no lake; restore the data directory from a backup", s.config.Dir, durable.ErrDamaged)
		}
		manifest = &lake.Manifest{Database: uuid.New()}
		if err := s.lake.Install(manifest); err != nil {
			return nil, err
		}
	}
	s.database, s.tiered = manifest.Database, manifest.Commit
	s.noteTable(manifest.LastTable)
	return manifest, nil
}

func snapshotOf(manifest *lake.Manifest) *Snapshot {
	snapshot := &Snapshot{Commit: manifest.Commit, superseded: make(chan struct{})}
	for _, part := range manifest.Parts {
		table := &Table{Table: part.Definition, Version: &version.Version{Commit: part.Version}, lake: part.Rows, shared: newTableState()}
		table.shared.noteRow(part.LastRow)
		if part.Producers != nil {
			table.shared.producers = part.Producers
		}
		snapshot.Tables = append(snapshot.Tables, table)
	}
	snapshot.recatalog(manifest.Views)
	snapshot.Catalog.Version = manifest.CatalogVersion
	return snapshot
}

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
func (s *Store) catchUpIndex(table *Table, lag *tableLag) (unindexed bool, err error) {
	mark, marked := s.index.Marks().Tables[table.ID]
	switch {
	case !table.Keyed(), marked && mark == table.lake.Through, !marked && len(table.lake.Files) == 0:
		return false, nil
	case lag == nil || lag.hasBulk || lag.entries.Commit() != table.lake.Through:
		return true, nil
	}
	update := s.index.NewUpdate(table.ID)
	defer update.Discard()
	if err := putNewest(update, []tail.View{lag.entries}); err != nil {
		return false, err
	}
	return false, s.applyToIndex(table, update)
}

func (s *Store) applyToIndex(table *Table, update *keyindex.Update) error {
	return s.index.Apply([]*keyindex.Update{update}, keyindex.Marks{Tables: map[schema.TableID]schema.Commit{table.ID: table.lake.Through}})
}

// rebuildUnindexed needs lakeMu.
func (s *Store) rebuildUnindexed() error {
	for _, table := range s.Head().Tables {
		if !table.unindexed {
			continue
		}
		s.config.Logger.Info("rebuilding the key index from the lake", "table", table.Name)
		if err := s.rebuildIndex(table); err != nil {
			return fmt.Errorf("rebuild the key index of table %q: %w", table.Name, err)
		}
		s.headMu.Lock()
		draft := s.Head().draft()
		if edited := draft.edit(table.ID); edited != nil {
			edited.unindexed = false
		}
		s.publish(draft, true)
		s.headMu.Unlock()
	}
	return nil
}

func (s *Store) rebuildIndex(table *Table) (err error) {
	sorter := extsort.New(s.config.FS, s.TempDir(), s.config.SortBytes)
	defer func() { err = errors.Join(err, sorter.Close()) }()
	var key, stored, value []byte
	for _, file := range table.lake.Files {
		err := s.lake.Scan(table.Table, file, nil, func(id schema.RowID, fields []byte) (err error) {
			if key, err = row.AppendKey(key[:0], table.Table, fields); err != nil {
				return err
			}
			stored = row.AppendStored(stored[:0], table.Layout, fields)
			value = keyindex.Row{ID: id, Tombstone: file.Tombstones != 0, Stored: stored}.AppendTo(value[:0])
			return sorter.Add(key, value)
		})
		if err != nil {
			return err
		}
	}
	update := s.index.NewUpdate(table.ID)
	defer update.Discard()
	if err := sorter.Each(func(key, value []byte) error { return update.Put(key, keyindex.DecodeRow(value)) }); err != nil {
		return err
	}
	if err := errors.Join(update.Finish(), s.index.Clear(table.ID)); err != nil {
		return err
	}
	return s.applyToIndex(table, update)
}
