// Package datadir has the layout of a data directory, and pairs one with a lake that lies elsewhere.
package datadir

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"

	"tarn/internal/base/durable"
	"tarn/lake"
)

// Dir is a data directory, which need not exist yet.
type Dir struct {
	FS   vfs.FS
	Path string
}

// Log holds the segments of a single node's log.
func (d Dir) Log() string { return d.FS.PathJoin(d.Path, "log") }

// Lake holds the lake, unless that lies elsewhere.
func (d Dir) Lake() string { return d.FS.PathJoin(d.Path, "lake") }

// Derived holds what can be rebuilt.
func (d Dir) Derived() string { return d.FS.PathJoin(d.Path, "derived") }

// Temp is emptied at every start.
func (d Dir) Temp() string { return d.FS.PathJoin(d.Derived(), "tmp") }

// Scratch holds the local files of a lake that lies elsewhere.
func (d Dir) Scratch() string { return d.FS.PathJoin(d.Derived(), "lake") }

// HasLog reports whether a single node has used the directory.
func (d Dir) HasLog() bool {
	segments, _ := d.FS.List(d.Log())
	return len(segments) > 0
}

const lockName = "LOCK"

// Lock keeps other processes out until Close.
func (d Dir) Lock() (io.Closer, error) {
	lock, err := d.FS.Lock(d.FS.PathJoin(d.Path, lockName))
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w; is another tarn using this data directory?", d.Path, err)
	}
	return lock, nil
}

// RequireEmpty refuses a directory that a restore would overwrite.
func (d Dir) RequireEmpty() error {
	names, err := d.FS.List(d.Path)
	if slices.ContainsFunc(names, func(name string) bool { return name != lockName && name != "lost+found" }) {
		return fmt.Errorf("%s is not empty; restore into a new directory, or move this one aside", d.Path)
	}
	return err
}

const (
	// linkName is the file that points from a data directory to a lake that lies elsewhere.
	linkName   = "LAKE"
	linkFormat = 1
)

type link struct {
	Format   int    `json:"format"`
	Location string `json:"location"`
	// Database is nil until the first start is complete.
	Database uuid.UUID `json:"database"`
	lake.Claim
}

// LakeLocation returns where the lake is, or "" if it is in the directory.
func (d Dir) LakeLocation() (string, error) {
	linked, err := d.readLink()
	return linked.Location, err
}

func (d Dir) readLink() (linked link, err error) {
	path := d.FS.PathJoin(d.Path, linkName)
	file, err := d.FS.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return linked, nil
	} else if err != nil {
		return linked, err
	}
	text, err := io.ReadAll(file)
	switch err = errors.Join(err, file.Close()); {
	case err != nil:
		return linked, err
	case json.Unmarshal(text, &linked) != nil || linked.Location == "":
		return linked, fmt.Errorf("read %s: %w; remove that file, and start with the right --lake", path, durable.ErrDamaged)
	case linked.Format > linkFormat:
		return linked, fmt.Errorf("read %s: format %d: %w", path, linked.Format, durable.ErrNewerFormat)
	}
	return linked, nil
}

// Claim notes where a lake outside the directory is, and who writes to it from now on.
func (d Dir) Claim(outside *lake.Lake, location string, database uuid.UUID) error {
	text, err := json.Marshal(link{linkFormat, location, database, outside.Claim()})
	if err != nil {
		return err
	}
	path := d.FS.PathJoin(d.Path, linkName)
	file, err := d.FS.Create(path+".tmp", vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(append(text, '\n'))
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := d.FS.Rename(path+".tmp", path); err != nil {
		return err
	}
	return durable.SyncDir(d.FS, d.Path)
}

// Match makes sure that a lake outside the directory goes with the log inside it. One that
// has been copied whole is accepted in its new place.
func (d Dir) Match(outside *lake.Lake, location string, manifest *lake.Manifest) error {
	linked, err := d.readLink()
	remedy := "start with --lake " + linked.Location
	if err == nil && linked.Location == "" {
		linked, err = d.linkToOwnLake()
		remedy = "start without --lake"
	}
	if err != nil {
		return err
	}
	dir, hasLog, known := d.Path, d.HasLog(), linked.Database != uuid.Nil
	switch {
	case manifest == nil && !known && !hasLog:
		return d.Claim(outside, location, uuid.Nil)
	case manifest == nil:
		return fmt.Errorf("%s holds no lake, and %s has one elsewhere; %s, or copy the lake there first",
			location, dir, remedy)
	case linked == link{} && !hasLog && manifest.LogPosition != nil:
		return fmt.Errorf("%s is the lake of a cluster; start with --log", location)
	case linked == link{} && !hasLog:
		return fmt.Errorf("%s is the lake of another data directory; start with that one, or if it is lost, "+
			"run: tarn restore --take-over --lake %[1]s --data %s", location, dir)
	case linked == link{}, outside.Honours(linked.Claim) && (!known || linked.Database == manifest.Database):
		return nil
	case linked.Location == location:
		return fmt.Errorf("another server has written to %s since %s was last used, so the log there no longer fits it",
			location, dir)
	}
	return fmt.Errorf("%s is not the lake of %s, nor a current copy of it; %s", location, dir, remedy)
}

// linkToOwnLake describes the lake in the directory, if there is one.
func (d Dir) linkToOwnLake() (link, error) {
	if names, _ := d.FS.List(d.Lake()); len(names) == 0 {
		return link{}, nil
	}
	storage, err := lake.Directory(d.FS, d.Lake())
	if err != nil {
		return link{}, err
	}
	own, manifest, err := lake.Open(storage)
	if manifest == nil || err != nil {
		return link{}, err
	}
	return link{Database: manifest.Database, Claim: own.Claim()}, nil
}
