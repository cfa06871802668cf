package store

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/durable"
	"tarn/internal/base/fault"
	"tarn/lake"
	"tarn/tail"
)

// maxInventoryBytes has room for about two million files.
const maxInventoryBytes = 256 << 20

func badBackup(format string, args ...any) error {
	return fmt.Errorf("read the backup: %w: %s; use another backup", durable.ErrDamaged, fmt.Sprintf(format, args...))
}

// backupReader reads the members of a backup in order.
type backupReader struct {
	Inventory
	archive *tar.Reader
}

func openBackup(r io.Reader) (*backupReader, error) {
	b := &backupReader{archive: tar.NewReader(r)}
	if header, err := b.archive.Next(); err != nil || header.Name != inventoryName {
		return nil, fmt.Errorf("this is not a backup of tarn, which is a tar archive that starts with %s; unpack a compressed one first", inventoryName)
	}
	if err := json.NewDecoder(io.LimitReader(b.archive, maxInventoryBytes)).Decode(&b.Inventory); err != nil {
		return nil, badBackup("%s: %v", inventoryName, err)
	}
	if b.Format > backupFormat {
		return nil, fmt.Errorf("read the backup: format %d: %w", b.Format, durable.ErrNewerFormat)
	}
	logName, log := tail.EmptyLog(b.Database, b.Commit)
	if len(b.Files) < 2 || b.Files[0] != (lake.ObjectInfo{Name: logPrefix + logName, Bytes: int64(len(log)), Checksum: crc32.Checksum(log, durable.Castagnoli)}) {
		return nil, badBackup("%s does not list its log and its manifest", inventoryName)
	}
	for _, file := range b.Files[1:] {
		if name, inLake := strings.CutPrefix(file.Name, lakePrefix); !inLake || !lake.IsObject(name) {
			return nil, badBackup("%q is not the name of a file of tarn", fault.Excerpt(file.Name))
		}
	}
	return b, nil
}

// copyNext copies the next member, which must be the file given.
func (b *backupReader) copyNext(w io.Writer, file lake.ObjectInfo) error {
	header, err := b.archive.Next()
	if err != nil {
		return badBackup("it is cut short before %s (%v)", file.Name, err)
	}
	if header.Name != file.Name || header.Typeflag != tar.TypeReg || header.Size != file.Bytes {
		return badBackup("it has %q where %s belongs", fault.Excerpt(header.Name), file.Name)
	}
	checksum := crc32.New(durable.Castagnoli)
	if _, err := io.Copy(io.MultiWriter(checksum, w), b.archive); errors.Is(err, io.ErrUnexpectedEOF) {
		return badBackup("it is cut short in %s", file.Name)
	} else if err != nil {
		return err
	}
	if checksum.Sum32() != file.Checksum {
		return badBackup("%s fails its checksum", file.Name)
	}
	return nil
}

// VerifyBackup checks that a backup is whole. It may leave the archive's padding unread.
func VerifyBackup(r io.Reader) (*Inventory, error) {
	backup, err := openBackup(r)
	if err != nil {
		return nil, err
	}
	for _, file := range backup.Files {
		if err := backup.copyNext(io.Discard, file); err != nil {
			return nil, err
		}
	}
	return &backup.Inventory, nil
}

// Restore unpacks a backup into a directory that is missing or empty, and verifies it.
// After an error the directory has no data.
func Restore(ctx context.Context, fs vfs.FS, dir string, r io.Reader) (*Inventory, error) {
	backup, err := openBackup(r)
	if err != nil {
		return nil, err
	}
	if err := durable.MakeDir(fs, dir); err != nil {
		return nil, err
	}
	if err := requireEmpty(fs, dir); err != nil {
		return nil, err
	}
	lock, err := lockDir(fs, dir)
	if err != nil {
		return nil, err
	}
	// A server may have come and gone before the lock was taken.
	if err := requireEmpty(fs, dir); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	if err = backup.unpack(ctx, fs, dir); err != nil {
		err = errors.Join(err, fs.RemoveAll(fs.PathJoin(dir, "lake")), fs.RemoveAll(fs.PathJoin(dir, "log")))
	}
	return &backup.Inventory, errors.Join(err, lock.Close())
}

func requireEmpty(fs vfs.FS, dir string) error {
	names, err := fs.List(dir)
	if slices.ContainsFunc(names, func(name string) bool { return name != lockName && name != "lost+found" }) {
		return fmt.Errorf("%s is not empty; restore into a new directory, or move this one aside", dir)
	}
	return err
}

func (b *backupReader) unpack(ctx context.Context, fs vfs.FS, dir string) error {
	storage, err := lake.Directory(fs, dir)
	if err != nil {
		return err
	}
	for _, file := range b.Files {
		if err := storeObject(storage, file.Name, func(w io.Writer) error { return errors.Join(b.copyNext(w, file), ctx.Err()) }); err != nil {
			return err
		}
	}
	if storage, err = lake.Directory(fs, fs.PathJoin(dir, "lake")); err != nil {
		return err
	}
	_, _, err = b.openRestored(ctx, storage)
	return err
}
