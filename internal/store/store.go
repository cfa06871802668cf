// Package store orders commits and keeps the log, the lake and the key index in step.
//
// The tail is the commits that are in the log and in memory, but not yet in the lake. The head is the
// newest snapshot. A turn is a table's lock for writers. Each job has a type, which uses only those
// before it: Role, timeline, indexer, Tiering, Compactor, builder, Follower, and Store, which recovers and commits.
//
// Invariants:
//   - S1: The data is the lake's manifest plus the log after it. The key index is derived.
//   - S2: Every change is one log record. It is published after its fsync and before its
//     acknowledgement, by the same function in recovery as in service.
//   - S3: A write that depends on a table's rows holds that table's turn alone until it is
//     published, or else Expects each row that it has read. Other writes share the turn.
//   - S4: A Snapshot never changes, and taking one never waits.
//   - S5: A snapshot's index holds exactly the rows of its lake; its tail holds the rest.
//   - S6: The order on disk is files, manifest, index, and only then the log is trimmed.
//   - S7: One table's damage holds up no other: its tail is parked in the lake, and its writes are refused.
//   - S8: After a panic in a commit or in a change of the manifest, nothing more is written.
//   - S9: A materialized view's version ends with the first commit that its rows do not reflect.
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
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"tarn/internal/base/durable"
	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
	"tarn/internal/store/datadir"
	"tarn/keyindex"
	"tarn/lake"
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
	// MaxRowCacheBytes is the most that the RowCache can be allowed.
	MaxRowCacheBytes int64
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
	// roundWanted asks for a tiering round, which mends the index first.
	roundWanted wakeup
	// buildWanted has the builder look for second keys that the index lacks.
	buildWanted wakeup
	viewsWanted wakeup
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

	catalogTurn *semaphore.Weighted
	queue       commitQueue

	stopWorkers context.CancelFunc
	workers     sync.WaitGroup
}

// Open recovers the database in config.Dir, or creates it.
func Open(config Config) (_ *Store, err error) {
	config.BulkBytes = cmp.Or(config.BulkBytes, 4<<20)
	s := &Store{Role: newRole(config), catalogTurn: newTurn()}
	s.env = &env{config: config, stats: &s.Stats, role: s.Role, roundWanted: newWakeup(), buildWanted: newWakeup(), viewsWanted: newWakeup()}
	s.dir = datadir.Dir{FS: config.FS, Path: config.Dir}
	s.feeds.bytes = config.FeedBytes
	s.indexer = &indexer{env: s.env, timeline: &s.timeline}
	s.Tiering = &Tiering{env: s.env, timeline: &s.timeline, indexer: s.indexer}
	s.Compactor = &Compactor{env: s.env, timeline: &s.timeline, tiering: s.Tiering}
	if config.Shared {
		s.Follower = &Follower{env: s.env, timeline: &s.timeline, indexer: s.indexer, tiering: s.Tiering}
		s.Follower.wake = newWakeup()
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
	if term := s.Role.term.Load(); term != nil {
		err = errors.Join(err, term.log.Close())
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
	began := s.Role.term.Load()
	err := s.Compactor.rewrite(ctx, outdated)
	if tables := s.Head().impurePlain(true); tables != nil {
		err = errors.Join(err, s.Compactor.purge(ctx, tables))
	}
	return errors.Join(err, s.Tiering.Checkpoint(), s.Role.checkTerm(began))
}

// retryPause keeps a failing round from running back to back.
const retryPause = time.Second

// wakeup wakes a loop. Signals that come while it is busy count as one.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (w wakeup) signal() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// startBackground gives each job its own goroutine, so that a long rewrite never holds up the tail.
func (s *Store) startBackground() {
	var ctx context.Context
	ctx, s.stopWorkers = context.WithCancel(context.Background())
	if s.Follower != nil {
		s.workers.Go(func() { s.Follower.run(ctx) })
	}
	s.workers.Go(func() { (&builder{s.env, &s.timeline, s.indexer, s.Tiering}).run(ctx) })
	if s.config.TierEvery == 0 {
		return
	}
	s.workers.Go(func() { s.Tiering.run(ctx) })
	s.workers.Go(func() { s.compactUntil(ctx) })
	s.workers.Go(func() { s.purgePlainUntil(ctx) })
	s.workers.Go(func() { s.indexer.warmUntil(ctx) })
}

func (s *Store) stopBackground() {
	s.stopWorkers()
	s.workers.Wait()
}

func (s *Store) compactUntil(ctx context.Context) {
	for delay := retryPause; wait.For(ctx, min(delay, s.config.TierEvery)) == nil; {
		delay = retryPause
		if s.Compactor.yields() {
			continue
		}
		err := errors.Join(s.Compactor.Compact(ctx), s.expireTombstones(ctx, time.Now().Add(-tombstoneLife)))
		if err != nil && ctx.Err() == nil {
			s.config.Logger.Error("compaction failed and will be tried again", "cause", err)
			delay = s.config.TierEvery
		}
	}
}

// contain turns a panic into an error. It is for work that only reads the store and writes new files,
// so that nothing is left half changed.
func (e *env) contain(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			e.config.Logger.Error("work on the store's files panicked", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("a fault in tarn, of which the server's log has the details: %v", cause)
		}
	}()
	return work()
}
