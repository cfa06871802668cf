// Package store orders commits and keeps the log, the lake and the key index in step.
//
// The tail is the commits that are in the log and in memory, but not yet in the lake. The head is the
// newest snapshot. A turn is a table's lock for writers. Each job has a type, which uses only those above it:
//   - Role: whether this node may write, and how current it is.
//   - timeline: applies commits, and publishes and pins snapshots. A table's feed keeps its recent changes.
//   - indexer: builds and mends the key index.
//   - Tiering: moves the tail into the lake, in rounds.
//   - Compactor: rewrites the lake's files.
//   - Follower: applies a leader's log.
//   - Store: recovers, and commits what a Tx has gathered.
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
// Locks are taken in this order: turns by table ID, Compactor.mu, Tiering.mu, timeline.headMu.
package store

import (
	"cmp"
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
	"tarn/internal/base/schema"
	"tarn/internal/store/datadir"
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

// env is what all jobs of a store work with. It does not change once Open has returned.
type env struct {
	config   Config
	stats    *Stats
	role     *Role
	dir      datadir.Dir
	database uuid.UUID
	lake     *lake.Lake
	index    *keyindex.Index
}

// Store is an open database.
type Store struct {
	Stats     Stats
	Role      *Role
	Tiering   *Tiering
	Compactor *Compactor
	// Follower is nil on a single node.
	Follower *Follower

	timeline
	indexer *indexer
	dirLock io.Closer
	storage lake.Storage
	log     tail.Log

	catalogTurn *semaphore.Weighted
	queue       commitQueue

	stopWorkers context.CancelFunc
	workers     sync.WaitGroup
}

// Open recovers the database in config.Dir, or creates it.
func Open(config Config) (_ *Store, err error) {
	config.BulkBytes = cmp.Or(config.BulkBytes, 4<<20)
	s := &Store{Role: newRole(config), catalogTurn: newTurn()}
	s.env = &env{config: config, stats: &s.Stats, role: s.Role, dir: datadir.Dir{FS: config.FS, Path: config.Dir}}
	s.feeds.bytes = config.FeedBytes
	s.indexer = &indexer{env: s.env, timeline: &s.timeline, roundWanted: newWakeup()}
	s.Tiering = &Tiering{env: s.env, timeline: &s.timeline, indexer: s.indexer, wake: s.indexer.roundWanted}
	s.Compactor = &Compactor{env: s.env, timeline: &s.timeline, tiering: s.Tiering}
	if config.Shared {
		s.Follower = &Follower{env: s.env, timeline: &s.timeline, indexer: s.indexer, tiering: s.Tiering, wake: newWakeup()}
	}
	if err := durable.MakeDir(config.FS, config.Dir); err != nil {
		return nil, fmt.Errorf("create the data directory: %w", err)
	}
	if s.dirLock, err = s.dir.Lock(); err != nil {
		return nil, err
	}
	if err := s.recover(); err != nil {
		return nil, errors.Join(err, s.closeFiles())
	}
	s.startBackground()
	return s, nil
}

// Close stops background work and closes the files. Every Tx and Snapshot must have ended.
func (s *Store) Close() error {
	s.storage.Interrupt()
	s.stopBackground()
	return errors.Join(s.Role.Halted(), s.closeFiles())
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

// Interrupt fails every request to a bucket from now on, so that a node can stop while one hangs.
func (s *Store) Interrupt() { s.storage.Interrupt() }

// Database identifies this database to derived data.
func (s *Store) Database() uuid.UUID { return s.database }

// DerivedDir holds what can be rebuilt.
func (s *Store) DerivedDir() string { return s.dir.Derived() }

// TempDir is emptied at every start.
func (s *Store) TempDir() string { return s.dir.Temp() }

// Location tells an outside reader where a table is.
func (s *Store) Location(table schema.TableID) string { return s.lake.Location(table) }

// Publish is a checkpoint, after which every table's Delta version has every commit so far.
func (s *Store) Publish(ctx context.Context) error {
	began := s.Role.currentTerm()
	return errors.Join(s.Compactor.rewriteOutdated(ctx), s.Tiering.Checkpoint(), s.Role.checkTerm(began))
}
