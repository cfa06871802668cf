package store

import (
	"errors"
	"fmt"
	"io/fs"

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
	fs, temp := s.config.FS, s.dir.Temp()
	manifest, err := s.openLake()
	if err != nil {
		return err
	}
	if err := errors.Join(fs.RemoveAll(temp), fs.MkdirAll(temp, 0o750)); err != nil {
		return err
	}
	s.index, err = keyindex.Open(keyindex.Config{
		FS: fs, Dir: fs.PathJoin(s.dir.Derived(), "index"), TempDir: temp, Database: s.database,
		CacheBytes: s.config.IndexBytes / 4, RowCacheBytes: s.config.IndexBytes * 3 / 4,
		MaxRowCacheBytes: s.config.MaxRowCacheBytes, Logger: s.config.Logger, OnDamage: s.roundWanted.signal,
	})
	if err != nil {
		return err
	}
	draft, err := s.snapshotOf(manifest)
	if err != nil {
		return err
	}
	lag := &indexLag{from: min(s.index.Marks().Tiered, draft.Commit) + 1, tables: map[schema.TableID]*tableLag{}}
	if s.config.Shared {
		draft.Position = tail.Position(*manifest.LogPosition)
	} else if err := s.replay(draft, lag); err != nil {
		return err
	}
	if !s.config.Shared {
		draft.endClocked()
		draft.backdateViews()
	}
	s.Tiering.tiered = manifest.Commit
	s.indexer.publishLoaded(draft, lag.tables)
	s.indexer.mendLoaded()
	return nil
}

// replay opens a single node's log, and applies to draft what the lake lacks.
func (s *Store) replay(draft *Snapshot, lag *indexLag) error {
	tiered := draft.Commit
	log, err := tail.OpenLog(tail.Recovery{
		FS: s.config.FS, Dir: s.dir.Log(), Database: s.database, Tiered: tiered, From: lag.from,
		Apply: func(commit schema.Commit, record []byte) error {
			if commit <= tiered {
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
	s.Role.term.Store(&term{log: log})
	if s.config.Lake == nil {
		return nil
	}
	return s.dir.Claim(s.lake, s.storage.Locate(""), s.database)
}

func (s *Store) openLake() (manifest *lake.Manifest, err error) {
	open := s.config.Lake
	if open == nil {
		if location, err := s.dir.LakeLocation(); err != nil {
			return nil, err
		} else if location != "" {
			return nil, fmt.Errorf("the lake of %s is in %s; start with --lake %[2]s", s.config.Dir, location)
		}
		open = lake.InDirectory(s.config.FS, s.dir.Lake())
	}
	if s.storage, err = open(s.dir.Scratch(), &s.Stats.ObjectRequests); err != nil {
		return nil, err
	}
	s.lake, manifest, err = lake.Open(s.storage)
	if err == nil && s.config.Shared {
		manifest, err = s.openSharedLake(manifest)
	} else if err == nil && s.config.Lake != nil {
		err = s.dir.Match(s.lake, s.storage.Locate(""), manifest)
	}
	if err != nil {
		return nil, err
	}
	if manifest == nil {
		if s.dir.HasLog() {
			return nil, fmt.Errorf("open %s: %w: it has a log but no lake; restore the data directory from a backup",
				s.config.Dir, durable.ErrDamaged)
		}
		manifest = &lake.Manifest{Database: uuid.New()}
		if err := s.lake.Install(manifest); err != nil {
			return nil, err
		}
	}
	s.database = manifest.Database
	return manifest, nil
}

const howToMove = "move that server's data with tarn backup and tarn restore --cluster"

// openSharedLake creates the database, unless another node is first.
func (s *Store) openSharedLake(manifest *lake.Manifest) (_ *lake.Manifest, err error) {
	if s.dir.HasLog() {
		return nil, fmt.Errorf("%s holds a single server's data; give the node an empty --data, and %s", s.config.Dir, howToMove)
	}
	if manifest == nil {
		manifest = &lake.Manifest{Database: uuid.New(), LogPosition: new(uint64)}
		if err = s.lake.Install(manifest); errors.Is(err, fs.ErrExist) {
			s.lake, manifest, err = lake.Open(s.storage)
		}
	}
	if err == nil && manifest.LogPosition == nil {
		err = fmt.Errorf("%s is a single server's lake, whose log may hold more; %s", s.storage.Locate(""), howToMove)
	}
	if err != nil {
		return nil, err
	}
	s.lake.Share()
	return manifest, nil
}

func (l *timeline) snapshotOf(manifest *lake.Manifest) (*Snapshot, error) {
	snapshot := &Snapshot{Commit: manifest.Commit, positions: manifest.Positions, erasures: manifest.Erasures, superseded: make(chan struct{})}
	for _, part := range manifest.Parts {
		rows, parked := splitParked(part.Rows)
		table := &Table{Table: part.Definition, Version: &version.Version{Commit: part.Version}, lake: rows, Progress: part.Progress, shared: newTableState()}
		if err := l.loadParked(table, parked); err != nil {
			return nil, err
		}
		table.shared.noteRow(part.LastRow)
		table.shared.marks.adopt(part.Marks)
		snapshot.Tables = append(snapshot.Tables, table)
	}
	snapshot.Catalog = schema.NewCatalog(manifest.CatalogVersion, snapshot.definitions(), manifest.Views...)
	snapshot.Catalog = snapshot.Catalog.WithEndpoints(manifest.CatalogVersion, manifest.Endpoints)
	snapshot.Catalog = snapshot.Catalog.WithSources(manifest.CatalogVersion, manifest.Sources)
	l.noteTable(manifest.LastTable)
	snapshot.endOutdated(snapshot.Commit)
	snapshot.backdateViews()
	return snapshot, nil
}
