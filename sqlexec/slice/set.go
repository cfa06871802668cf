package slice

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/memory"
	"tarn/internal/base/schema"
	"tarn/internal/base/version"
	"tarn/internal/base/wait"
	"tarn/internal/store"
	"tarn/sqlexec/replica"
)

// Config says what a Set may use.
type Config struct {
	Store   *store.Store
	Replica *replica.Replica
	Ledger  *memory.Ledger
	// Bytes bounds the slices with their dictionaries.
	Bytes int64
	// ChunkRows is for tests to make small. Zero is the default.
	ChunkRows int
	Logger    *slog.Logger
}

// defaultChunkRows makes a chunk's own cost small beside that of its rows, and keeps merging one quick.
const defaultChunkRows = 8192

// Set holds the slices of all tables within a budget. It is safe for concurrent use.
type Set struct {
	// Loads counts the scans that filled slices, and Evictions the slices that gave way.
	Loads, Evictions atomic.Int64

	config Config
	room   room
	disk   disk
	// turn is taken to load or to evict. Nothing is loaded before restsUntil.
	turn       chan struct{}
	restsUntil atomic.Int64
	largeLoad  largeLoad
	// loadedAt is when work last loaded anything. The requests that this has answered are followed by other panels.
	loadedAt version.Instant
	// savedHints belongs to work too.
	savedHints []byte
	woken      chan struct{}
	// life ends at Close.
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	mu     sync.Mutex
	tables map[schema.TableID]*Table
}

// NewSet returns an empty set. It must be closed.
func NewSet(config Config) *Set {
	config.ChunkRows = cmp.Or(config.ChunkRows, defaultChunkRows)
	s := &Set{config: config, tables: map[schema.TableID]*Table{}}
	s.turn, s.woken = make(chan struct{}, 1), make(chan struct{}, 1)
	s.largeLoad.standIns = make(chan struct{}, max(1, runtime.GOMAXPROCS(0)/2))
	s.room.account = config.Ledger.ForCache(config.Bytes, s.giveBack)
	s.disk.dir, s.disk.maps = config.Store.TempDir(), map[*byte][]byte{}
	s.disk.maxBytes = diskFactor * config.Bytes
	s.life, s.end = context.WithCancel(context.Background())
	s.workers.Go(s.work)
	return s
}

// Close stops the background work and waits for it.
func (s *Set) Close() {
	s.end()
	s.workers.Wait()
}

// ChunkRows is the most rows that a chunk has.
func (s *Set) ChunkRows() int { return s.config.ChunkRows }

// Table returns what is kept for a definition.
func (s *Set) Table(definition *schema.Table) *Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.tables[definition.ID]
	if known != nil && known.Definition.Revision == definition.Revision && !known.Dropped() {
		return known
	}
	t := &Table{Definition: definition, set: s, progress: new(progress), lock: wait.NewLock(), derived: map[string]Derived{}}
	t.sampling, t.samples = make(chan struct{}, 1), map[int]knownSample{}
	t.builder.chunkRows = s.config.ChunkRows
	t.fields.Store(new([]*Field))
	t.used.Store(int64(version.Now()))
	if known != nil && known.Definition.Revision > definition.Revision {
		t.dropped.Store(true)
		return t
	} else if known != nil {
		known.dropped.Store(true)
		s.workers.Go(func() { s.dropOnceFree(known) })
	}
	s.tables[definition.ID] = t
	return t
}

// openingFor is how long it takes for all of a board's panels to be seen.
const openingFor = 30 * time.Second

// IsOpening reports whether requests have lately asked a table for new fields, as those of a new board do.
func (s *Set) IsOpening(id schema.TableID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.tables[id]
	return t != nil && t.grown.Load() != 0 && time.Duration(int64(version.Now())-t.grown.Load()) < openingFor
}

func (s *Set) all() []*Table {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.tables))
}

// drop needs the table's lock. Programs may hold on to the table for long, so it lets go of its rows.
func (s *Set) drop(t *Table, cause error) {
	s.warn(t, cause)
	t.dropped.Store(true)
	for _, l := range t.layouts {
		l.slices, l.owners = nil, nil
	}
	t.follower = follower{}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.tables[t.Definition.ID] == t {
		delete(s.tables, t.Definition.ID)
	}
}

func (s *Set) dropOnceFree(t *Table) {
	if t.acquire(s.life) == nil {
		s.drop(t, nil)
		t.release()
	}
}

// Drop forgets the slices of some tables, with those that lie on disk. Requests load them anew.
func (s *Set) Drop(ctx context.Context, tables []schema.TableID) error {
	for _, t := range s.all() {
		if !slices.Contains(tables, t.Definition.ID) {
			continue
		}
		if err := t.acquire(ctx); err != nil {
			return err
		}
		s.drop(t, nil)
		t.release()
	}
	return nil
}

// warn logs a failure that has no ordinary cause, such as a change of schema or of attached files.
func (s *Set) warn(t *Table, err error) {
	if kind, _ := fault.Classify(err); kind == fault.Internal && s.life.Err() == nil && !isPassing(err) {
		s.config.Logger.Warn("a table's slices could not be kept, so DuckDB answers its queries",
			"table", t.Definition.Name, "cause", err)
	}
}

func (s *Set) wake() {
	select {
	case s.woken <- struct{}{}:
	default:
	}
}

// Background runs work on a goroutine of the set's, with a snapshot.
func (s *Set) Background(work func(context.Context, *store.Snapshot)) {
	s.workers.Go(func() {
		snapshot := s.config.Store.Acquire()
		defer snapshot.Release()
		work(s.life, snapshot)
	})
}

const (
	// upkeepEvery keeps small what a request after a pause finds to catch up with, and the account true.
	upkeepEvery = time.Second
	// A load waits until no new field has been asked for in gatherFor. That lets the other panels of a board ask
	// for theirs, so that one scan loads them all. It waits for at most a small part of what it will take.
	gatherFor    = 100 * time.Millisecond
	gatherPerRow = 75 * time.Nanosecond
)

func (s *Set) work() {
	s.followHints()
	s.loadAsked(func() {})
	timer := time.NewTimer(upkeepEvery)
	for gathering := false; ; {
		select {
		case <-s.life.Done():
			return
		case <-s.woken:
			if !gathering {
				gathering = true
				timer.Reset(gatherFor / 10)
			}
		case <-timer.C:
			s.upkeep()
			_ = s.withTurn(s.life, func() { s.balance() })
			s.loadAsked(s.gather)
			gathering = false
			timer.Reset(upkeepEvery)
		}
	}
}

func (s *Set) loadAsked(gather func()) {
	// A board waits for its slices, and hardly needs a copy once it has them.
	defer s.config.Replica.PauseFills()()
	defer s.largeLoad.end()
	gather()
	loads := s.Loads.Load()
	if _ = s.load(s.life, s.all()); s.Loads.Load() > loads {
		s.loadedAt = version.Now()
	}
}

func (s *Set) gather() {
	for started := version.Now(); ; {
		end := started
		for _, t := range s.all() {
			latest := started + version.Instant(time.Duration(t.lastRow())*gatherPerRow)
			asked := max(version.Instant(t.grown.Load()), s.loadedAt)
			if len(t.sampling) > 0 {
				asked = version.Now()
			}
			end = max(end, min(asked+version.Instant(gatherFor), latest))
		}
		if left := end - version.Now(); left <= 0 || wait.For(s.life, time.Duration(left)) != nil {
			return
		}
	}
}

// upkeep brings the tables up to date, and drops those that are not used or had better start anew.
func (s *Set) upkeep() {
	var hints []hint
	for _, t := range s.all() {
		if t.acquire(s.life) != nil {
			return
		}
		snapshot := s.config.Store.Acquire()
		if t.hasExpired(version.Now()) || t.hasOutgrownLayouts() {
			s.drop(t, nil)
		} else if snapshot.CanRead(t.Definition.ID) {
			_ = s.catchUp([]*Table{t}, snapshot)
		}
		snapshot.Release()
		hints = t.appendHints(hints)
		t.release()
	}
	s.saveHints(hints)
}
