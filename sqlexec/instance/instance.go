// Package instance runs an embedded DuckDB: it declares the store's catalog in it, lends out sessions, words
// its errors for users, and reopens it after a failure. Slots and LowPriority share the cores among statements.
package instance

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"regexp"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/base/wait"
	"tarn/internal/store"
	"tarn/sqlexec/duck"
	"tarn/sqlexec/limit"
)

// Database is what every instance calls the database that users see.
const Database = "tarn"

// Config says what an instance holds and may use.
type Config struct {
	Store  *store.Store
	Logger *slog.Logger
	// Path is the database's file. Without one the instance stays in memory, and neither spills nor reads files.
	Path, SpillDir string
	ReadableDirs   []string
	MemoryBytes    int64
	Threads        int
	// Values bounds what DuckDB does not count against MemoryBytes.
	Values *limit.Pool
	// Objects lists what stands for a table.
	Objects func(*schema.Table) []Object
	// OnDeclare, if it is not nil, is told of each catalog before any session can see it.
	OnDeclare func(*Declared)
	// Hidden, if it is not nil, matches what is cut from DuckDB's messages.
	Hidden *regexp.Regexp
}

// Instance is one DuckDB.
type Instance struct {
	config Config
	db     *duck.DB
	users  sync.WaitGroup
	idle   chan *Session
	// life ends the waits for a checkpoint. That holds all of writing, and a transaction that may write holds one.
	life        context.Context
	writing     *semaphore.Weighted
	lowPriority LowPriority
	// failed asks for a new instance, and damaged for a new file as well.
	failed, damaged atomic.Bool

	// declared is nil while the catalog is being changed.
	declared atomic.Pointer[Declared]
	// declaring is a lock that a waiter can leave. It guards objects.
	declaring chan struct{}
	// objects maps the drop statement of each object that exists to its create statement.
	objects map[string]string
}

// Open starts an instance, which has no catalog until Declare.
func Open(life context.Context, config Config) (*Instance, error) {
	db, err := duck.Open(map[string]string{
		"autoinstall_known_extensions": "false", "autoload_known_extensions": "false",
		"memory_limit": strconv.FormatInt(config.MemoryBytes, 10) + "B", "threads": strconv.Itoa(config.Threads),
		// A checkpoint rewrites every row group with deletions, so it is left to the background.
		"checkpoint_threshold": "1000TB",
		// With this, BEGIN alone pins what a transaction will read.
		"immediate_transaction_mode": "true",
	})
	if err != nil {
		return nil, err
	}
	var conn *duck.Conn
	if err = config.Values.Install(db); err == nil {
		conn, err = db.Connect()
	}
	if err == nil {
		attach := "':memory:' AS " + Database
		if config.Path != "" {
			// The file needs no log of its own: after a crash it is as of its last checkpoint (X4).
			attach = sqltext.Quote(config.Path) + " AS " + Database + " (TYPE duckdb, RECOVERY_MODE no_wal_writes)"
		}
		err = conn.Exec("ATTACH " + attach + "; USE " + Database + `; DETACH memory;
			PRAGMA disable_checkpoint_on_shutdown;
			SET temp_directory = ` + sqltext.Quote(config.SpillDir) + `;
			SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian';
			SET allowed_directories = ` + ListLiteral("VARCHAR", append([]string{}, config.ReadableDirs...)) + `;
			SET allowed_configs = ['TimeZone', 'schema', 'search_path'];
			SET enable_external_access = false; SET lock_configuration = true`)
		conn.Close()
	}
	if err != nil {
		db.Close()
		return nil, err
	}
	return &Instance{
		config: config, db: db, idle: make(chan *Session, 16),
		life: life, writing: semaphore.NewWeighted(allWriters), lowPriority: NewLowPriority(life),
		declaring: make(chan struct{}, 1), objects: map[string]string{},
	}, nil
}

// Close waits for the instance's users, and for a checkpoint.
func (in *Instance) Close() {
	in.users.Wait()
	_ = in.writing.Acquire(context.Background(), allWriters) // Only a context can fail it.
	for len(in.idle) > 0 {
		(<-in.idle).Close()
	}
	in.db.Close()
}

// Go runs work that may outlast its caller's use of the instance.
func (in *Instance) Go(work func()) { in.users.Go(work) }

// Condemn has the instance replaced by one with a new file.
func (in *Instance) Condemn() {
	in.damaged.Store(true)
	in.failed.Store(true)
}

// Holder keeps an instance open, and replaces one that has failed.
type Holder struct {
	mu      sync.Mutex
	current *Instance
	open    func(damaged bool) (*Instance, error)
	// using counts the calls of Use that have an instance, and recent those of them that began after takeRecent.
	using  atomic.Int64
	recent *atomic.Int64
}

// Hold opens the first instance. open is told whether the last one's file was damaged.
func Hold(open func(damaged bool) (*Instance, error)) (*Holder, error) {
	first, err := open(false)
	return &Holder{current: first, open: open}, err
}

// HoldWhenNeeded is Hold, but opens nothing before the first use.
func HoldWhenNeeded(open func(damaged bool) (*Instance, error)) *Holder { return &Holder{open: open} }

// acquire returns the instance with one more of its users, and the count of recent ones, for the caller to take back.
func (h *Holder) acquire() (*Instance, *atomic.Int64, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err := h.ensureOpen(); err != nil {
		return nil, nil, err
	}
	if h.recent == nil {
		h.recent = new(atomic.Int64)
	}
	h.current.users.Add(1)
	h.using.Add(1)
	h.recent.Add(1)
	return h.current, h.recent, nil
}

// ensureOpen needs mu.
func (h *Holder) ensureOpen() error {
	damaged := false
	if h.current != nil && h.current.failed.Load() {
		h.current.Close()
		damaged, h.current = h.current.damaged.Load(), nil
	}
	if h.open == nil {
		return errors.New("the executor is closed")
	}
	if h.current == nil {
		opened, err := h.open(damaged)
		if err != nil {
			return err
		}
		h.current = opened
	}
	return nil
}

// Replace holds new users back for a time that grows from firstHold to lastHold, until one suffices for the others to end.
// Users that always overlap and each take longer than lastHold keep it waiting, rather than have all others time out.
const firstHold, lastHold = 20 * time.Millisecond, 10 * time.Second

// Replace opens an instance with a new file, at a moment when nobody uses the old one.
func (h *Holder) Replace(ctx context.Context) error {
	for hold := firstHold; ; hold = min(4*hold, lastHold) {
		if isReplaced, err := h.replaceWithin(ctx, hold); isReplaced || err != nil {
			return err
		}
		// Those who outlasted the hold end first, so that one long statement does not cause hold after hold.
		for late := h.takeRecent(); late.Load() > 0; {
			if err := wait.For(ctx, 10*time.Millisecond); err != nil {
				return err
			}
		}
	}
}

func (h *Holder) takeRecent() *atomic.Int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	recent := cmp.Or(h.recent, new(atomic.Int64))
	h.recent = nil
	return recent
}

func (h *Holder) replaceWithin(ctx context.Context, hold time.Duration) (isReplaced bool, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for end := time.Now().Add(hold); h.using.Load() > 0; time.Sleep(time.Millisecond) {
		if ctx.Err() != nil || time.Now().After(end) {
			return false, ctx.Err()
		}
	}
	if err := h.ensureOpen(); err != nil {
		return false, err
	}
	h.current.Condemn()
	return true, h.ensureOpen()
}

// Use lends use the instance at a catalog that includes wanted, or at any if that is nil. It translates the error.
func (h *Holder) Use(ctx context.Context, wanted *schema.Catalog, use func(*Declared) error) error {
	in, recent, err := h.acquire()
	if err != nil {
		return err
	}
	defer recent.Add(-1)
	defer h.using.Add(-1)
	defer in.users.Done()
	declared, err := in.Declare(ctx, wanted)
	if err == nil {
		err = use(declared)
	}
	return in.Translate(err)
}

// WithSession lends use a read-only transaction that needs no particular catalog, for statements of tarn's own.
func (h *Holder) WithSession(zone string, use func(*Session) error) error {
	return h.Use(context.Background(), nil, func(d *Declared) error { return WithoutExcerpt(d.Transact(zone, ReadOnly, use)) })
}

// closeGrace is how long a stop waits for a checkpoint, which cannot be interrupted.
const closeGrace = 2 * time.Second

// Close closes the instance for good. A long checkpoint is left to the end of the process, as if in a crash (X4).
func (h *Holder) Close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if in := h.current; in != nil {
		in.users.Wait()
		closed := make(chan struct{})
		go func() {
			in.Close()
			close(closed)
		}()
		select {
		case <-closed:
		case <-time.After(closeGrace):
		}
	}
	h.current, h.open = nil, nil
}
