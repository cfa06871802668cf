// Package backup writes a database at one commit as a tar archive of a data directory, and restores one.
package backup

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"
	"time"

	"github.com/google/uuid"

	"tarn/internal/base/durable"
	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/lake"
	"tarn/tail"
)

const (
	currentFormat = 1
	inventoryName = "tarn-backup.json"
	lakePrefix    = "lake/"
	logPrefix     = "log/"
)

// Inventory is the first member of a backup, and lists the others in order. The log comes first
// and the manifest last, so that no part of a backup is a directory that a server would open.
type Inventory struct {
	Format   int               `json:"format"`
	Database uuid.UUID         `json:"database"`
	Commit   schema.Commit     `json:"commit"`
	Files    []lake.ObjectInfo `json:"files"`
}

// emptyLog is the first file of a backup: a log that goes on from its commit.
func (i *Inventory) emptyLog() (lake.ObjectInfo, []byte) {
	name, log := tail.EmptyLog(i.Database, i.Commit)
	checksum := crc32.Checksum(log, durable.Castagnoli)
	return lake.ObjectInfo{Name: logPrefix + name, Bytes: int64(len(log)), Checksum: checksum}, log
}

// Backup is the database at one commit, held until Close.
type Backup struct {
	Inventory
	pin *lake.Pin
}

// Take verifies a pinned manifest and its files. It takes the pin over, and releases it if it fails.
func Take(ctx context.Context, pin *lake.Pin) (*Backup, error) {
	manifest, objects, err := pin.Verify(ctx)
	if err != nil {
		pin.Release()
		return nil, err
	}
	b := &Backup{Inventory{Format: currentFormat, Database: manifest.Database, Commit: manifest.Commit}, pin}
	log, _ := b.emptyLog()
	b.Files = append(b.Files, log)
	for _, object := range objects {
		object.Name = lakePrefix + object.Name
		b.Files = append(b.Files, object)
	}
	return b, nil
}

// Close lets the store remove the files that only the backup needed.
func (b *Backup) Close() { b.pin.Release() }

// WriteTar writes the backup as a tar archive of a data directory.
func (b *Backup) WriteTar(w io.Writer) error {
	archive, now := tar.NewWriter(w), time.Now()
	add := func(name string, size int64, content io.ReaderAt) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o640, ModTime: now}); err != nil {
			return err
		}
		_, err := io.CopyN(archive, io.NewSectionReader(content, 0, size), size)
		return err
	}
	inventory, err := json.Marshal(b.Inventory)
	if err != nil {
		return err
	}
	log, content := b.emptyLog()
	err = add(inventoryName, int64(len(inventory)), bytes.NewReader(inventory))
	if err := errors.Join(err, add(log.Name, log.Bytes, bytes.NewReader(content))); err != nil {
		return err
	}
	for _, file := range b.Files[1:] {
		object, err := b.pin.Open(strings.TrimPrefix(file.Name, lakePrefix))
		if err != nil {
			return err
		}
		if err := errors.Join(add(file.Name, file.Bytes, object), object.Close()); err != nil {
			return err
		}
	}
	return archive.Close()
}

// maxInventoryBytes has room for about two million files.
const maxInventoryBytes = 256 << 20

func damaged(format string, args ...any) error {
	return fmt.Errorf("read the backup: %w: %s; use another backup", durable.ErrDamaged, fmt.Sprintf(format, args...))
}

// reader reads the members of a backup in order.
type reader struct {
	Inventory
	archive *tar.Reader
}

func newReader(r io.Reader) (*reader, error) {
	b := &reader{archive: tar.NewReader(r)}
	if header, err := b.archive.Next(); err != nil || header.Name != inventoryName {
		return nil, fmt.Errorf("this is not a backup of tarn, which is a tar archive that starts with %s; "+
			"unpack a compressed one first", inventoryName)
	}
	if err := json.NewDecoder(io.LimitReader(b.archive, maxInventoryBytes)).Decode(&b.Inventory); err != nil {
		return nil, damaged("%s: %v", inventoryName, err)
	}
	if b.Format > currentFormat {
		return nil, fmt.Errorf("read the backup: format %d: %w", b.Format, durable.ErrNewerFormat)
	}
	log, _ := b.emptyLog()
	if len(b.Files) < 2 || b.Files[0] != log {
		return nil, damaged("%s does not list its log and its manifest", inventoryName)
	}
	for _, file := range b.Files[1:] {
		if name, inLake := strings.CutPrefix(file.Name, lakePrefix); !inLake || !lake.IsObject(name) {
			return nil, damaged("%q is not the name of a file of tarn", fault.Excerpt(file.Name))
		}
	}
	return b, nil
}

// copyNext copies the next member, which must be the file given.
func (b *reader) copyNext(w io.Writer, file lake.ObjectInfo) error {
	header, err := b.archive.Next()
	if err != nil {
		return damaged("it is cut short before %s (%v)", file.Name, err)
	}
	if header.Name != file.Name || header.Typeflag != tar.TypeReg || header.Size != file.Bytes {
		return damaged("it has %q where %s belongs", fault.Excerpt(header.Name), file.Name)
	}
	checksum := crc32.New(durable.Castagnoli)
	if _, err := io.Copy(io.MultiWriter(checksum, w), b.archive); errors.Is(err, io.ErrUnexpectedEOF) {
		return damaged("it is cut short in %s", file.Name)
	} else if err != nil {
		return err
	}
	if checksum.Sum32() != file.Checksum {
		return damaged("%s fails its checksum", file.Name)
	}
	return nil
}

// Verify checks that a backup is whole. It may leave the archive's padding unread.
func Verify(r io.Reader) (*Inventory, error) {
	backup, err := newReader(r)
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
