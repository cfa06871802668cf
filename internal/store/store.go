// Package store orders commits and keeps the log, the lake and the key index in step.
//
// Invariants:
//   - S1: The data is the lake's manifest plus the log after it. The key index is derived.
//   - S2: Every change is one log record. It is published after its fsync and before its
//     acknowledgement, by the same function in recovery as in service.
//   - S3: A write that depends on a table's rows holds that table's turn alone until it is
//     published, or else Expects the one row that it has read. Other writes share the turn.
//   - S4: A Snapshot never changes, and taking one never waits.
//   - S5: A snapshot's index holds exactly the rows of its lake; its tail holds the rest.
//   - S6: The order on disk is files, manifest, index, and only then the log is trimmed.
//   - S7: One table's damage holds up no other: its tail is parked in the lake, and its writes are refused.
//   - S8: After a panic in a commit or in a change of the manifest, nothing more is written.
//
// Locks are taken in this order: turns by table ID, compactMu, lakeMu, headMu.
package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"tarn/internal/base/durable"
	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/keyindex"
	"tarn/lake"
	"tarn/tail"
)

// Config says where a store lives and what it may use.
type Config struct {
	FS  vfs.FS
	Dir string
	// Lake opens a lake that is not in Dir.
	Lake lake.Opener
	// Shared opens one node of a cluster, which has no log of its own and starts as a follower.
	Shared bool
	// Writers wait while the tail holds BacklogRows or TailBytes.
	BacklogRows int
	TailBytes   int
	IndexBytes  int64
	// FeedBytes bounds the changes that are kept for watched tables.
	FeedBytes int
	// SortBytes is the memory for sorting a bulk write.
	SortBytes int
	// BulkBytes is the size from which a write goes to the lake directly. Zero means 4 MiB.
	BulkBytes int
	// TierEvery bounds how long a commit stays out of the lake. Zero turns background work off.
	TierEvery time.Duration
	// Retention is how long a file stays after the last Delta version that named it.
	Retention time.Duration
	Logger    *slog.Logger
	// OnHalt, if set, is called when Halted first gives an error. It must not block.
	OnHalt func()
}

// Stats counts what the store has done since it was opened.
type Stats struct {
	Commits, Syncs, Rounds, Compactions, ObjectRequests atomic.Int64
}

// Store is an open database.
type Store struct {
	Stats Stats

	config   Config
	database uuid.UUID
	dirLock  io.Closer
	log      tail.Log
	storage  lake.Storage
	lake     *lake.Lake
	index    *keyindex.Index

	// member is nil on a single node.
	member *member

	head        atomic.Pointer[Snapshot]
	catalogTurn *semaphore.Weighted
	lastTable   atomic.Uint32
	queue       commitQueue
	halted      atomic.Pointer[error]
	// headMu is held from a commit's numbering to its publication, and by whoever else publishes.
	headMu sync.Mutex
	// compactMu lets one rewrite of files run at a time.
	compactMu sync.Mutex
	// lakeMu is held while the lake's tables or the index change. It guards the fields below it.
	lakeMu sync.Mutex
	// tiered is the commit of the manifest. tidy is false while the manifest lacks a compaction,
	// or unused files remain.
	tiered schema.Commit
	tidy   bool

	pins       pins
	feeds      feeds
	sortMemory *semaphore.Weighted
	background background
}

// Open recovers the database in config.Dir, or creates it.
func Open(config Config) (_ *Store, err error) {
	if config.BulkBytes == 0 {
		config.BulkBytes = 4 << 20
	}
	s := &Store{config: config, catalogTurn: newTurn(), sortMemory: semaphore.NewWeighted(1)}
	s.background.wake = make(chan struct{}, 1)
	s.feeds.bytes = config.FeedBytes
	if config.Shared {
		s.member = newMember()
	}
	if err := durable.MakeDir(config.FS, config.Dir); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	if s.dirLock, err = lockDir(config.FS, config.Dir); err != nil {
		return nil, err
	}
	if err := s.recover(); err != nil {
		return nil, errors.Join(err, s.closeFiles())
	}
	s.startBackground()
	return s, nil
}

const lockName = "LOCK"

func lockDir(fs vfs.FS, dir string) (io.Closer, error) {
	lock, err := fs.Lock(fs.PathJoin(dir, lockName))
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w; is another tarn using this data directory?", dir, err)
	}
	return lock, nil
}

// Close stops background work and closes the files. Every Tx and Snapshot must have ended.
func (s *Store) Close() error {
	s.storage.Interrupt()
	s.background.stop()
	return errors.Join(s.Halted(), s.closeFiles())
}

func (s *Store) closeFiles() (err error) {
	if head := s.head.Load(); head != nil {
		head.Release()
	}
	if s.index != nil {
		err = s.index.Close()
	}
	if s.log != nil {
		err = errors.Join(err, s.log.Close())
	}
	return errors.Join(err, s.dirLock.Close())
}

// Database identifies this database to derived data.
func (s *Store) Database() uuid.UUID { return s.database }

// DerivedDir holds what can be rebuilt.
func (s *Store) DerivedDir() string { return s.config.FS.PathJoin(s.config.Dir, "derived") }

// TempDir is emptied at every start.
func (s *Store) TempDir() string { return s.config.FS.PathJoin(s.DerivedDir(), "tmp") }

// Head returns the newest snapshot without pinning it: its rows must not be read.
func (s *Store) Head() *Snapshot { return s.head.Load() }

// Settled returns the newest commit once any that is being published has been. A producer's mark
// shows just before its commit does.
func (s *Store) Settled() schema.Commit {
	s.headMu.Lock()
	defer s.headMu.Unlock()
	return s.Head().Commit
}

// Acquire pins the newest snapshot until its Release (S4).
func (s *Store) Acquire() *Snapshot {
	for {
		if head := s.head.Load(); head.base.tryPin() {
			return head
		}
	}
}

// awaitLimit is how long a reader waits for a commit that it has been told of.
const awaitLimit = 5 * time.Second

// Await returns once commit is published.
func (s *Store) Await(ctx context.Context, commit schema.Commit) error {
	if s.Head().Commit >= commit {
		return nil
	}
	reached, err := s.waitUntil(ctx, awaitLimit, func(head *Snapshot) bool { return head.Commit >= commit })
	if err == nil && !reached {
		return fault.New(fault.Unavailable, fault.StateUnavailable, "commit %d was not reached in %s: the server is at commit %d", commit, awaitLimit, s.Head().Commit)
	}
	return err
}

func (s *Store) waitUntil(ctx context.Context, limit time.Duration, holds func(*Snapshot) bool) (bool, error) {
	timer := time.NewTimer(limit)
	defer timer.Stop()
	for head := s.Head(); !holds(head); head = s.Head() {
		select {
		case <-head.Superseded():
		case <-timer.C:
			return false, nil
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	return true, nil
}
