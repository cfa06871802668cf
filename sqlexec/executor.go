// Package sqlexec analyses and runs SQL in embedded DuckDB.
//
// It has two instances. The replica holds a copy of every table's rows and runs queries. The mirror
// holds the catalog alone, with its keys and defaults: it parses, tries DDL, and describes.
//
// Invariants:
//   - X1: A user's statement runs only after the gate has passed its parse tree.
//   - X2: A query reads all its tables at one commit, under the catalog that it was analysed with.
//   - X3: Only catching up commits rows in DuckDB. A user's write is tried and rolled back, and
//     the rows that it would change go to the store.
//   - X4: The replica is derived. It is compared with the store by row ID, and rebuilt if damaged.
//   - X5: What was read from attached files counts only if they are unchanged afterwards.
package sqlexec

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"tarn/internal/base/fault"
	"tarn/internal/store"
	"tarn/lake/s3"
	"tarn/sqlexec/duck"
)

// Config says what an executor may use.
type Config struct {
	Store       *store.Store
	MemoryBytes int64
	// CatchUpEvery is how often the replica follows writes that no query has asked about.
	// Zero turns background work off.
	CatchUpEvery time.Duration
	// AttachDirs are the only directories that DuckDB may read, with symbolic links resolved.
	AttachDirs []string
	// Buckets copies attached objects into one of AttachDirs.
	Buckets *s3.Sources
	Logger  *slog.Logger
}

// Executor is safe for concurrent use.
type Executor struct {
	// Executions counts the users' queries that were run in full, and Refusals those turned away.
	Executions, Refusals atomic.Int64

	config Config
	store  *store.Store
	// Writes have their own slots, so that heavy queries cannot stop them.
	reads, writes, parses slots
	// turns come before the slots, for work that can wait. See AwaitTurn.
	turns           *semaphore.Weighted
	replica, mirror holder
	reservedWords   map[string]bool
	humbleTasks     chan func()
	zones           knownZones
	// life ends at Close. Catching up runs under it, since others gain from it too.
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
}

// ErrRetry means that the catalog has changed. Nothing was done, and the statement must be
// analysed and run again.
var ErrRetry = fault.New(fault.Unavailable, fault.StateUnavailable, "the schema kept changing while the statement ran; send it again")

// ErrReopened means that nothing was done, and that the next attempt meets a new DuckDB.
var ErrReopened = fault.New(fault.Unavailable, fault.StateUnavailable, "the executor had to be reopened; send the statement again")

// Version is that of the embedded DuckDB.
func Version() string { return duck.Version() }

// Open starts an executor. It must be called before the store takes a write.
func Open(config Config) (*Executor, error) {
	e := &Executor{config: config, store: config.Store, humbleTasks: make(chan func())}
	e.life, e.end = context.WithCancel(context.Background())
	cores := runtime.GOMAXPROCS(0)
	e.reads.init(max(4, 2*cores))
	e.turns = semaphore.NewWeighted(e.reads.size / 2)
	e.writes.init(max(4, 2*cores))
	e.parses.init(max(4, 2*cores))
	e.mirror.open, e.replica.open = e.openMirror, e.openReplica
	for _, h := range []*holder{&e.mirror, &e.replica} {
		in, err := h.use()
		if err != nil {
			e.Close()
			return nil, err
		}
		in.users.Done()
	}
	if err := e.loadReservedWords(); err != nil {
		e.Close()
		return nil, err
	}
	if config.CatchUpEvery > 0 {
		e.startBackground()
	}
	return e, nil
}

// Close waits for running statements, and saves the replica.
func (e *Executor) Close() {
	e.end()
	e.workers.Wait()
	e.replica.close()
	e.mirror.close()
}

// Idle reports whether a query could have a core to itself.
func (e *Executor) Idle() bool { return e.reads.wanted.Load() < int64(runtime.GOMAXPROCS(0)) }

// holder keeps an instance open, and replaces one that has failed.
type holder struct {
	mu      sync.Mutex
	current *instance
	// open is told whether the last instance's file was damaged.
	open func(damaged bool) (*instance, error)
}

// use returns the instance with one more of its users, for the caller to mark done.
func (h *holder) use() (*instance, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	damaged := false
	if h.current != nil && h.current.failed.Load() {
		h.current.close()
		damaged, h.current = h.current.damaged.Load(), nil
	}
	if h.open == nil {
		return nil, errors.New("the executor is closed")
	}
	if h.current == nil {
		opened, err := h.open(damaged)
		if err != nil {
			return nil, err
		}
		h.current = opened
	}
	h.current.users.Add(1)
	return h.current, nil
}

// withSession lends use a read-only transaction that needs no particular schema.
func (h *holder) withSession(use func(*session) error) error {
	in, err := h.use()
	if err != nil {
		return err
	}
	defer in.users.Done()
	s, err := in.begin(nil, "", readOnly)
	if err != nil {
		return in.explain(err)
	}
	defer s.release()
	return in.explain(withoutExcerpt(use(s)))
}

func (h *holder) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.current != nil {
		h.current.close()
	}
	h.current, h.open = nil, nil
}
