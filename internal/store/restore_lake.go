package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/durable"
	"tarn/internal/base/schema"
	"tarn/lake"
	"tarn/tail"
)

// RestoreInto is Restore for a lake outside the data directory, which must be empty too.
func RestoreInto(ctx context.Context, fs vfs.FS, dir string, open lake.Opener, r io.Reader) (schema.Commit, error) {
	backup, err := openBackup(r)
	if err != nil {
		return 0, err
	}
	return makeDirFor(fs, dir, open, func(storage lake.Storage) (*lake.Lake, *lake.Manifest, error) {
		return backup.restoreLake(ctx, storage)
	})
}

// RestoreForCluster makes the lake of a new database, whose first node creates the log.
func RestoreForCluster(ctx context.Context, open lake.Opener, scratchDir string, r io.Reader) (schema.Commit, error) {
	backup, err := openBackup(r)
	if err != nil {
		return 0, err
	}
	storage, err := open(scratchDir, new(atomic.Int64))
	if err != nil {
		return 0, err
	}
	restored, manifest, err := backup.restoreLake(ctx, storage)
	if err != nil {
		return 0, err
	}
	return manifest.Commit, restored.StartOver(manifest)
}

func (b *backupReader) restoreLake(ctx context.Context, storage lake.Storage) (*lake.Lake, *lake.Manifest, error) {
	if names, err := storage.List(""); err != nil {
		return nil, nil, err
	} else if slices.ContainsFunc(names, lake.IsObject) {
		return nil, nil, fmt.Errorf("%s holds a lake already; restore into another place", storage.Locate(""))
	}
	stored, err := b.unpackLake(ctx, storage)
	if err == nil {
		var restored *lake.Lake
		var manifest *lake.Manifest
		if restored, manifest, err = b.openRestored(ctx, storage); err == nil {
			return restored, manifest, nil
		}
	}
	for _, name := range slices.Backward(stored) {
		if removeErr := storage.Remove(name); removeErr != nil {
			return nil, nil, errors.Join(err, fmt.Errorf("empty %s before you try again: %w", storage.Locate(""), removeErr))
		}
	}
	return nil, nil, err
}

func (b *backupReader) unpackLake(ctx context.Context, storage lake.Storage) (stored []string, err error) {
	if err := b.copyNext(io.Discard, b.Files[0]); err != nil {
		return nil, err
	}
	for _, file := range b.Files[1:] {
		name := strings.TrimPrefix(file.Name, lakePrefix)
		if err := storeObject(storage, name, func(w io.Writer) error { return errors.Join(b.copyNext(w, file), ctx.Err()) }); err != nil {
			return stored, err
		}
		stored = append(stored, name)
	}
	return stored, nil
}

func storeObject(storage lake.Storage, name string, write func(io.Writer) error) error {
	object, err := storage.Create(name)
	if err != nil {
		return err
	}
	defer object.Abort()
	if err := write(object); err != nil {
		return err
	}
	return object.Commit()
}

// TakeOver makes a data directory for a lake whose own is lost, with the commits that were only in
// its log. A server that still runs on the former one is fenced.
func TakeOver(fs vfs.FS, dir string, open lake.Opener) (schema.Commit, error) {
	return makeDirFor(fs, dir, open, func(storage lake.Storage) (*lake.Lake, *lake.Manifest, error) {
		taken, manifest, err := lake.Open(storage)
		if err != nil {
			return nil, nil, err
		} else if manifest == nil {
			return nil, nil, fmt.Errorf("%s holds no lake", storage.Locate(""))
		}
		manifest.LogPosition = nil
		return taken, manifest, taken.Install(manifest)
	})
}

// makeDirFor fills an empty directory with a log that goes on from the lake that prepare returns.
func makeDirFor(fs vfs.FS, dir string, open lake.Opener, prepare func(lake.Storage) (*lake.Lake, *lake.Manifest, error)) (_ schema.Commit, err error) {
	s := &Store{config: Config{FS: fs, Dir: dir, Lake: open}}
	if err := durable.MakeDir(fs, dir); err != nil {
		return 0, err
	}
	lock, err := lockDir(fs, dir)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	// A start that was refused leaves these, and nothing else.
	if names, _ := fs.List(s.DerivedDir()); len(names) == 1 && fs.RemoveAll(s.scratchDir()) == nil {
		_ = fs.Remove(s.DerivedDir())
	}
	if err := requireEmpty(fs, dir); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, fs.RemoveAll(s.DerivedDir())) }()
	if s.storage, err = open(s.scratchDir(), &s.Stats.ObjectRequests); err != nil {
		return 0, err
	}
	var manifest *lake.Manifest
	if s.lake, manifest, err = prepare(s.storage); err != nil {
		return 0, err
	}
	logs, err := lake.Directory(fs, s.logDir())
	if err != nil {
		return 0, err
	}
	name, log := tail.EmptyLog(manifest.Database, manifest.Commit)
	s.database = manifest.Database
	return manifest.Commit, errors.Join(s.claimLake(), storeObject(logs, name, func(w io.Writer) error {
		_, err := w.Write(log)
		return err
	}))
}

func (b *backupReader) openRestored(ctx context.Context, storage lake.Storage) (*lake.Lake, *lake.Manifest, error) {
	restored, manifest, err := lake.Open(storage)
	if err != nil {
		return nil, nil, err
	}
	if manifest == nil || manifest.Database != b.Database || manifest.Commit != b.Commit {
		return nil, nil, badBackup("its manifest is not the one that %s describes", inventoryName)
	}
	pin := restored.Pin()
	defer pin.Release()
	_, _, err = pin.Verify(ctx)
	return restored, manifest, err
}
