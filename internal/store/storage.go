package store

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"

	"tarn/internal/base/durable"
	"tarn/lake"
)

const (
	// leadName is the file that leads from a data directory to a lake that lies elsewhere.
	leadName   = "LAKE"
	leadFormat = 1
)

type lakeLead struct {
	Format   int    `json:"format"`
	Location string `json:"location"`
	// Database is nil until the first start is complete.
	Database uuid.UUID `json:"database"`
	lake.Claim
}

// LakeLocation returns where a data directory's lake is, or "" if it is in the directory.
func LakeLocation(fs vfs.FS, dir string) (string, error) {
	lead, err := readLead(fs, dir)
	return lead.Location, err
}

func readLead(files vfs.FS, dir string) (lead lakeLead, err error) {
	path := files.PathJoin(dir, leadName)
	file, err := files.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return lead, nil
	} else if err != nil {
		return lead, err
	}
	text, err := io.ReadAll(file)
	switch err = errors.Join(err, file.Close()); {
	case err != nil:
		return lead, err
	case json.Unmarshal(text, &lead) != nil || lead.Location == "":
		return lead, fmt.Errorf("read %s: %w; remove that file, and start with the right --lake", path, durable.ErrDamaged)
	case lead.Format > leadFormat:
		return lead, fmt.Errorf("read %s: format %d: %w", path, lead.Format, durable.ErrNewerFormat)
	}
	return lead, nil
}

func writeLead(fs vfs.FS, dir string, lead lakeLead) error {
	text, err := json.Marshal(lead)
	if err != nil {
		return err
	}
	path := fs.PathJoin(dir, leadName)
	file, err := fs.Create(path+".tmp", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(append(text, '\n'))
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := fs.Rename(path+".tmp", path); err != nil {
		return err
	}
	return durable.SyncDir(fs, dir)
}

// openStorage opens the lake and returns its newest manifest, which is nil if it has none.
func (s *Store) openStorage() (manifest *lake.Manifest, err error) {
	fs, open := s.config.FS, s.config.Lake
	if open == nil {
		if location, err := LakeLocation(fs, s.config.Dir); err != nil {
			return nil, err
		} else if location != "" {
			return nil, fmt.Errorf("the lake of %s is in %s; start with --lake %[2]s", s.config.Dir, location)
		}
		open = lake.InDirectory(fs, s.ownLakeDir())
	}
	if s.storage, err = open(s.scratchDir(), &s.Stats.ObjectRequests); err != nil {
		return nil, err
	}
	s.lake, manifest, err = lake.Open(s.storage)
	return manifest, err
}

// matchLake makes sure that a lake outside the data directory goes with the log inside it. One that
// has been copied whole is accepted in its new place.
func (s *Store) matchLake(manifest *lake.Manifest) error {
	if s.config.Lake == nil {
		return nil
	}
	dir, location := s.config.Dir, s.storage.Locate("")
	lead, err := readLead(s.config.FS, dir)
	remedy := "start with --lake " + lead.Location
	if err == nil && lead.Location == "" {
		lead, err = s.leadToOwnLake()
		remedy = "start without --lake"
	}
	if err != nil {
		return err
	}
	segments, _ := s.config.FS.List(s.logDir())
	known := lead.Database != uuid.Nil
	switch {
	case manifest == nil && !known && len(segments) == 0:
		return s.claimLake()
	case manifest == nil:
		return fmt.Errorf("%s holds no lake, and %s has one elsewhere; %s, or copy the lake there first", location, dir, remedy)
	case lead == lakeLead{} && len(segments) == 0 && manifest.LogPosition != nil:
		return fmt.Errorf("%s is the lake of a cluster; start with --log", location)
	case lead == lakeLead{} && len(segments) == 0:
		return fmt.Errorf("%s is the lake of another data directory; start with that one, or if it is lost, run: tarn restore --take-over --lake %[1]s --data %s", location, dir)
	case lead == lakeLead{}, s.lake.Honours(lead.Claim) && (!known || lead.Database == manifest.Database):
		return nil
	case lead.Location == location:
		return fmt.Errorf("another server has written to %s since %s was last used, so the log there no longer fits it", location, dir)
	}
	return fmt.Errorf("%s is not the lake of %s, nor a current copy of it; %s", location, dir, remedy)
}

// leadToOwnLake describes the lake in the data directory, if there is one.
func (s *Store) leadToOwnLake() (lakeLead, error) {
	if names, _ := s.config.FS.List(s.ownLakeDir()); len(names) == 0 {
		return lakeLead{}, nil
	}
	storage, err := lake.Directory(s.config.FS, s.ownLakeDir())
	if err != nil {
		return lakeLead{}, err
	}
	own, manifest, err := lake.Open(storage)
	if manifest == nil || err != nil {
		return lakeLead{}, err
	}
	return lakeLead{Database: manifest.Database, Claim: own.Claim()}, nil
}

func (s *Store) scratchDir() string { return s.config.FS.PathJoin(s.DerivedDir(), "lake") }

func (s *Store) ownLakeDir() string { return s.config.FS.PathJoin(s.config.Dir, "lake") }

// claimLake notes where a lake outside the data directory is, and who writes to it from now on.
func (s *Store) claimLake() error {
	if s.config.Lake == nil {
		return nil
	}
	return writeLead(s.config.FS, s.config.Dir, lakeLead{leadFormat, s.storage.Locate(""), s.database, s.lake.Claim()})
}
