package store

import (
	"errors"
	"fmt"

	"github.com/google/uuid"

	"tarn/internal/base/durable"
	"tarn/internal/base/schema"
	"tarn/internal/base/version"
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
		Database: s.database, CacheBytes: s.config.IndexBytes / 4, RowCacheBytes: s.config.IndexBytes * 3 / 4, Logger: s.config.Logger, OnDamage: s.background.nudge,
	})
	if err != nil {
		return err
	}
	draft, err := s.snapshotOf(manifest)
	if err != nil {
		return err
	}
	if s.member != nil {
		draft.Position = tail.Position(*manifest.LogPosition)
		s.publishLoaded(draft, nil)
		s.mendLoaded()
		return nil
	}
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
	if err := s.claimLake(); err != nil {
		return err
	}
	s.publishLoaded(draft, lag.tables)
	s.mendLoaded()
	return nil
}

// publishLoaded publishes a snapshot that the index was not kept in step with.
func (s *Store) publishLoaded(draft *Snapshot, lags map[schema.TableID]*tableLag) {
	// An index that is ahead of the log has rows under IDs that other tables will get.
	absentErr := s.clearAbsent(draft)
	for _, table := range draft.Tables {
		table.unindexed = s.catchUpIndex(table, lags[table.ID])
	}
	if s.publish(draft, true); absentErr != nil {
		draft.base.index.Condemn(absentErr)
	}
}

func (s *Store) mendLoaded() {
	// One unreadable file or a full disk must not keep the other tables from being served.
	if err := s.mendIndex(); err != nil {
		s.config.Logger.Error("the key index could not be rebuilt and will be tried again", "cause", err)
		s.background.nudge()
	}
}

func (s *Store) logDir() string { return s.config.FS.PathJoin(s.config.Dir, "log") }

func (s *Store) openLake() (*lake.Manifest, error) {
	manifest, err := s.openStorage()
	if err != nil {
		return nil, err
	}
	if s.member != nil {
		manifest, err = s.openSharedLake(manifest)
	} else {
		err = s.matchLake(manifest)
	}
	if err != nil {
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

func (s *Store) snapshotOf(manifest *lake.Manifest) (*Snapshot, error) {
	snapshot := &Snapshot{Commit: manifest.Commit, superseded: make(chan struct{})}
	for _, part := range manifest.Parts {
		rows, parked := splitParked(part.Rows)
		table := &Table{Table: part.Definition, Version: &version.Version{Commit: part.Version}, lake: rows, shared: newTableState()}
		if err := s.loadParked(table, parked); err != nil {
			return nil, err
		}
		table.shared.noteRow(part.LastRow)
		if part.Producers != nil {
			table.shared.producers = part.Producers
		}
		snapshot.Tables = append(snapshot.Tables, table)
	}
	snapshot.Catalog = schema.NewCatalog(manifest.CatalogVersion, snapshot.definitions(), manifest.Views...)
	return snapshot, nil
}
