package patch

import (
	"context"
	"crypto/sha256"
	"sync"
	"sync/atomic"
	"time"

	"tarn/internal/base/version"
	"tarn/internal/store"
	"tarn/sqlexec"
)

// Keeper compiles programs, and holds all queries' state to one budget (P4).
type Keeper struct {
	store    *store.Store
	executor *sqlexec.Executor
	budget   int
	zones    sync.Map

	mu    sync.Mutex
	held  map[*Holding]int
	bytes int
	cells map[string]*sharedCells
}

// NewKeeper returns a keeper that holds nothing.
func NewKeeper(data *store.Store, executor *sqlexec.Executor, budgetBytes int) *Keeper {
	return &Keeper{store: data, executor: executor, budget: budgetBytes, held: map[*Holding]int{}, cells: map[string]*sharedCells{}}
}

// maxStateBytes keeps one query from pushing out all the others.
func (k *Keeper) maxStateBytes() int { return k.budget / 2 }

// Holding is a place for a Query, which the Keeper may empty at any moment.
type Holding struct {
	query atomic.Pointer[Query]
	used  atomic.Int64
	// counted is what the Keeper has on its books, to spare its lock when little has changed.
	counted atomic.Int64
}

// Query returns the query, or nil.
func (h *Holding) Query() *Query { return h.query.Load() }

// Hold keeps a query, or notes that it has been used and may have grown. extraBytes is what its
// user keeps with it.
func (k *Keeper) Hold(h *Holding, q *Query, extraBytes int) {
	size := q.Bytes() + extraBytes
	h.used.Store(int64(version.Now()))
	if counted := int(h.counted.Load()); h.Query() == q && size <= counted && size > counted/2 {
		return
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.drop(h); size > k.maxStateBytes() {
		return
	}
	size += size / 8
	for k.bytes+size > k.budget {
		k.drop(k.coldOne())
	}
	k.held[h], k.bytes = size, k.bytes+size
	h.counted.Store(int64(size))
	h.query.Store(q)
}

// coldOne returns the least recently used of a few holdings. It needs k.mu.
func (k *Keeper) coldOne() (coldest *Holding) {
	sampled := 0
	for h := range k.held {
		if coldest == nil || h.used.Load() < coldest.used.Load() {
			coldest = h
		}
		if sampled++; sampled == 16 {
			break
		}
	}
	return coldest
}

// Drop empties a holding.
func (k *Keeper) Drop(h *Holding) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.drop(h)
}

func (k *Keeper) drop(h *Holding) {
	k.bytes -= k.held[h]
	delete(k.held, h)
	h.query.Store(nil)
}

// DropCold drops what has not been used for this long.
func (k *Keeper) DropCold(unused time.Duration) {
	before := int64(version.Now()) - int64(unused)
	k.mu.Lock()
	defer k.mu.Unlock()
	for h := range k.held {
		if h.used.Load() <= before {
			k.drop(h)
		}
	}
	for name, cells := range k.cells {
		if cells.used.Load() <= before {
			delete(k.cells, name)
		}
	}
}

// Held returns how many queries have state, and its size.
func (k *Keeper) Held() (queries, bytes int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.held), k.bytes
}

// sharedCells holds the cells of all the ranges of one query that lie near one another.
type sharedCells struct {
	Holding
	turn chan struct{}
	// firstAsked is the range that made the entry.
	firstAsked span
}

// maxCellNames bounds the entries, most of which only remember that a range was asked for once.
const maxCellNames = 4096

// cellsNamed returns nil until two different ranges have asked under a name.
func (k *Keeper) cellsNamed(name string, asked span) *sharedCells {
	digest := sha256.Sum256([]byte(name))
	k.mu.Lock()
	defer k.mu.Unlock()
	if found := k.cells[string(digest[:])]; found != nil {
		if found.firstAsked == asked && found.Query() == nil {
			return nil
		}
		return found
	}
	for victim, cells := range k.cells {
		if len(k.cells) < maxCellNames {
			break
		}
		k.drop(&cells.Holding)
		delete(k.cells, victim)
	}
	made := &sharedCells{turn: make(chan struct{}, 1), firstAsked: asked}
	made.used.Store(int64(version.Now()))
	k.cells[string(digest[:])] = made
	return nil
}

func (c *sharedCells) lock(ctx context.Context) error {
	select {
	case c.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (c *sharedCells) unlock() { <-c.turn }
