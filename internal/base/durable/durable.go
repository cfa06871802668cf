// Package durable holds the file operations that must survive a power loss.
package durable

import (
	"errors"
	"hash/crc32"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// Castagnoli is the polynomial of every checksum that tarn chooses itself.
var Castagnoli = crc32.MakeTable(crc32.Castagnoli)

// ErrDamaged marks stored data that fails its checks, as opposed to a passing I/O error.
var ErrDamaged = errors.New("stored data is damaged")

// ErrNewerFormat marks data that a later version of tarn wrote.
var ErrNewerFormat = errors.New("written by a newer version of tarn; upgrade tarn to open it")

// SyncDir makes the names in a directory durable.
func SyncDir(fs vfs.FS, dir string) error {
	handle, err := fs.OpenDir(dir)
	if err != nil {
		return err
	}
	return errors.Join(handle.Sync(), handle.Close())
}

// MakeDir creates a directory and its missing parents, durably.
func MakeDir(fs vfs.FS, dir string) error {
	parent := fs.PathDir(dir)
	if _, err := fs.Stat(parent); err != nil && parent != dir {
		if err := MakeDir(fs, parent); err != nil {
			return err
		}
	}
	if err := fs.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	return SyncDir(fs, parent)
}
