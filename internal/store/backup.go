package store

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"hash/crc32"
	"io"
	"strings"
	"time"

	"github.com/google/uuid"

	"tarn/internal/base/durable"
	"tarn/internal/base/schema"
	"tarn/lake"
	"tarn/tail"
)

const (
	backupFormat  = 1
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

// Backup is the database at one commit, held until Close.
type Backup struct {
	Inventory
	pin *lake.Pin
	log []byte
}

// Backup pins and verifies a manifest that has every commit so far. Writes go on meanwhile.
func (s *Store) Backup(ctx context.Context) (*Backup, error) {
	needed := s.Head().Commit
	err := s.round()
	s.lakeMu.Lock()
	pin, tiered := s.lake.Pin(), s.tiered
	s.lakeMu.Unlock()
	if tiered < needed {
		pin.Release()
		return nil, cmp.Or(err, errLeaderChanged)
	}
	manifest, objects, err := pin.Verify(ctx)
	if err != nil {
		pin.Release()
		return nil, err
	}
	name, log := tail.EmptyLog(manifest.Database, manifest.Commit)
	files := []lake.ObjectInfo{{Name: logPrefix + name, Bytes: int64(len(log)), Checksum: crc32.Checksum(log, durable.Castagnoli)}}
	for _, object := range objects {
		object.Name = lakePrefix + object.Name
		files = append(files, object)
	}
	return &Backup{Inventory{backupFormat, manifest.Database, manifest.Commit, files}, pin, log}, nil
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
	if err := errors.Join(add(inventoryName, int64(len(inventory)), bytes.NewReader(inventory)), add(b.Files[0].Name, b.Files[0].Bytes, bytes.NewReader(b.log))); err != nil {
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
