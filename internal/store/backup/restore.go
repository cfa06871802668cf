package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/google/uuid"

	"tarn/internal/base/durable"
	"tarn/internal/base/schema"
	"tarn/internal/store/datadir"
	"tarn/lake"
	"tarn/tail"
)

// Restore unpacks a backup into a directory that is missing or empty, and verifies it.
// After an error the directory has no data.
func Restore(ctx context.Context, dir datadir.Dir, r io.Reader) (schema.Commit, error) {
	backup, err := newReader(r)
	if err != nil {
		return 0, err
	}
	if err := durable.MakeDir(dir.FS, dir.Path); err != nil {
		return 0, err
	}
	if err := dir.RequireEmpty(); err != nil {
		return 0, err
	}
	lock, err := dir.Lock()
	if err != nil {
		return 0, err
	}
	// A server may have come and gone before the lock was taken.
	if err := dir.RequireEmpty(); err != nil {
		return 0, errors.Join(err, lock.Close())
	}
	if err = backup.unpack(ctx, dir); err != nil {
		err = errors.Join(err, dir.FS.RemoveAll(dir.Lake()), dir.FS.RemoveAll(dir.Log()))
	}
	return backup.Commit, errors.Join(err, lock.Close())
}

func (b *reader) unpack(ctx context.Context, dir datadir.Dir) error {
	if err := startLog(dir, b.Database, b.Commit); err != nil {
		return err
	}
	storage, err := lake.Directory(dir.FS, dir.Lake())
	if err == nil {
		_, _, err = b.restoreLake(ctx, storage)
	}
	return err
}

func startLog(dir datadir.Dir, database uuid.UUID, after schema.Commit) error {
	logs, err := lake.Directory(dir.FS, dir.Log())
	if err != nil {
		return err
	}
	return logs.Replace(tail.EmptyLog(database, after))
}

// RestoreInto is Restore for a lake outside the data directory, which must be empty too.
func RestoreInto(ctx context.Context, dir datadir.Dir, open lake.Opener, r io.Reader) (schema.Commit, error) {
	backup, err := newReader(r)
	if err != nil {
		return 0, err
	}
	return makeDirFor(dir, open, func(storage lake.Storage) (*lake.Lake, *lake.Manifest, error) {
		return backup.restoreLake(ctx, storage)
	})
}

// RestoreForCluster makes the lake of a new database, whose first node creates the log.
func RestoreForCluster(ctx context.Context, open lake.Opener, scratchDir string, r io.Reader) (schema.Commit, error) {
	backup, err := newReader(r)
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

// restoreLake stores and verifies the lake's files, and removes them again if it fails.
func (b *reader) restoreLake(ctx context.Context, storage lake.Storage) (_ *lake.Lake, _ *lake.Manifest, err error) {
	if names, err := storage.List(""); err != nil {
		return nil, nil, err
	} else if slices.ContainsFunc(names, lake.IsObject) {
		return nil, nil, fmt.Errorf("%s holds a lake already; restore into another place", storage.Locate(""))
	}
	if err := b.copyNext(io.Discard, b.Files[0]); err != nil {
		return nil, nil, err
	}
	var stored []string
	defer func() {
		for i := len(stored) - 1; i >= 0 && err != nil; i-- {
			if failure := storage.Remove(stored[i]); failure != nil {
				err = errors.Join(err, fmt.Errorf("empty %s before you try again: %w", storage.Locate(""), failure))
				return
			}
		}
	}()
	for _, file := range b.Files[1:] {
		name := strings.TrimPrefix(file.Name, lakePrefix)
		if err := b.storeNext(ctx, storage, name, file); err != nil {
			return nil, nil, err
		}
		stored = append(stored, name)
	}
	restored, manifest, err := lake.Open(storage)
	if err != nil {
		return nil, nil, err
	}
	if manifest == nil || manifest.Database != b.Database || manifest.Commit != b.Commit {
		return nil, nil, damaged("its manifest is not the one that %s describes", inventoryName)
	}
	pin := restored.Pin()
	defer pin.Release()
	_, _, err = pin.Verify(ctx)
	return restored, manifest, err
}

func (b *reader) storeNext(ctx context.Context, storage lake.Storage, name string, file lake.ObjectInfo) error {
	object, err := storage.Create(name)
	if err != nil {
		return err
	}
	defer object.Abort()
	if err := errors.Join(b.copyNext(object, file), ctx.Err()); err != nil {
		return err
	}
	return object.Commit()
}

// TakeOver makes a data directory for a lake whose own is lost, with the commits that were only in
// its log. A server that still runs on the former one is fenced.
func TakeOver(dir datadir.Dir, open lake.Opener) (schema.Commit, error) {
	return makeDirFor(dir, open, func(storage lake.Storage) (*lake.Lake, *lake.Manifest, error) {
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
func makeDirFor(dir datadir.Dir, open lake.Opener,
	prepare func(lake.Storage) (*lake.Lake, *lake.Manifest, error)) (_ schema.Commit, err error) {
	fs := dir.FS
	if err := durable.MakeDir(fs, dir.Path); err != nil {
		return 0, err
	}
	lock, err := dir.Lock()
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, lock.Close()) }()
	// A start that was refused leaves these, and nothing else.
	if names, _ := fs.List(dir.Derived()); len(names) == 1 && fs.RemoveAll(dir.Scratch()) == nil {
		_ = fs.Remove(dir.Derived())
	}
	if err := dir.RequireEmpty(); err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, fs.RemoveAll(dir.Derived())) }()
	storage, err := open(dir.Scratch(), new(atomic.Int64))
	if err != nil {
		return 0, err
	}
	prepared, manifest, err := prepare(storage)
	if err != nil {
		return 0, err
	}
	err = dir.Claim(prepared, storage.Locate(""), manifest.Database)
	return manifest.Commit, errors.Join(err, startLog(dir, manifest.Database, manifest.Commit))
}
