package keyindex

import (
	"errors"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// shield is the file system of one Pebble database.
//
// Pebble ends the process when it cannot write its own records, which are all its files but the
// sorted tables. So the shield hides such a failure and drops those writes from then on (K5). The
// database stays right in memory. On disk it stays as a crash would have left it, and the next
// start catches up or rebuilds.
type shield struct {
	vfs.FS
	log      *slog.Logger
	volatile atomic.Bool

	mu sync.RWMutex
	// fenced means that the directory is another database's now.
	fenced bool
}

var errFenced = errors.New("it is being rebuilt")

func isTable(name string) bool { return strings.HasSuffix(name, ".sst") }

func (s *shield) fence() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fenced = true
}

func (s *shield) unlessFenced(operation func() error) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.fenced {
		return errFenced
	}
	return operation()
}

// record does a write of Pebble's records, unless one has failed before.
func (s *shield) record(write func() error) {
	if s.volatile.Load() {
		return
	}
	if err := write(); err != nil && !s.volatile.Swap(true) && !errors.Is(err, errFenced) {
		s.log.Warn("the key index cannot save its state; it goes on working, and the next start may rebuild it", "cause", err)
	}
}

// change creates, renames or removes a file.
func (s *shield) change(name string, operation func() error) error {
	if isTable(name) {
		return s.unlessFenced(operation)
	}
	s.record(func() error { return s.unlessFenced(operation) })
	return nil
}

func (s *shield) Create(name string, category vfs.DiskWriteCategory) (file vfs.File, err error) {
	err = s.change(name, func() (err error) {
		file, err = s.FS.Create(name, category)
		return err
	})
	if isTable(name) {
		return file, err
	}
	if file == nil {
		file, err = vfs.NewMem().Create("dropped", category)
	}
	return recordFile{file, s}, err
}

func (s *shield) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := s.Remove(old); err != nil {
		return nil, err
	}
	return s.Create(name, category)
}

func (s *shield) Open(name string, options ...vfs.OpenOption) (file vfs.File, err error) {
	err = s.unlessFenced(func() (err error) {
		file, err = s.FS.Open(name, options...)
		return err
	})
	return file, err
}

func (s *shield) OpenDir(name string) (vfs.File, error) {
	dir, err := s.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return recordFile{dir, s}, nil
}

func (s *shield) Link(old, name string) error {
	return s.change(name, func() error { return s.FS.Link(old, name) })
}

func (s *shield) Rename(old, name string) error {
	return s.change(name, func() error { return s.FS.Rename(old, name) })
}

func (s *shield) Remove(name string) error {
	if err := s.change(name, func() error { return s.FS.Remove(name) }); !errors.Is(err, errFenced) {
		return err
	}
	return nil
}

// Lock takes none: the data directory is locked, and a fenced database outlives its successor's start.
func (s *shield) Lock(string) (io.Closer, error) { return io.NopCloser(nil), nil }

type recordFile struct {
	vfs.File
	shield *shield
}

func (f recordFile) Write(data []byte) (int, error) {
	f.shield.record(func() error {
		_, err := f.File.Write(data)
		return err
	})
	return len(data), nil
}

func (f recordFile) Sync() error {
	f.shield.record(f.File.Sync)
	return nil
}

func (f recordFile) SyncData() error { return f.Sync() }

func (f recordFile) SyncTo(int64) (fullSync bool, err error) { return true, f.Sync() }

func (f recordFile) Preallocate(_, _ int64) error { return nil }

func (f recordFile) Close() error {
	err := f.File.Close()
	f.shield.record(func() error { return err })
	return nil
}
