// Package resultcache keeps answers by key, and runs each missing one once. It knows no SQL.
//
// Invariants:
//   - R1: A request gets an answer, cached or just made, only if the versions and the clock
//     reading that it carries meet that request's own Bound. Nothing depends on an eviction.
//   - R2: A key's answer only moves forward.
//   - R3: An answer that fits is in the cache before any request gets it. An error never is.
//   - R4: A key has one run at a time, which stops when its last waiter leaves.
package resultcache

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/ristretto/v2"
)

// Config sizes a cache.
type Config struct {
	// Bytes bounds the cached answers. Those that are being made or sent may take as much again.
	Bytes int64
	// TempDir takes the bodies that are too large to keep.
	TempDir string
	// Idle reports whether a run could start at once. Only then are answers refreshed early.
	Idle func() bool
}

// Cache is safe for concurrent use. S is what the maker of an answer keeps with it.
type Cache[S any] struct {
	Bodies
	idle       func() bool
	entries    *ristretto.Cache[[]byte, *entry[S]]
	refreshing atomic.Bool
	running    sync.WaitGroup

	mu   sync.Mutex
	runs map[string]*run[S]
}

// entry keeps its key, because ristretto keeps only hashes of it.
type entry[S any] struct {
	key    string
	answer atomic.Pointer[Answer[S]]
	cost   int64
}

// entryOverhead is about what an entry takes besides its key and body.
const entryOverhead = 512

// New returns an empty cache.
func New[S any](config Config) (*Cache[S], error) {
	entries, err := ristretto.NewCache(&ristretto.Config[[]byte, *entry[S]]{
		MaxCost: config.Bytes, NumCounters: max(1<<10, min(config.Bytes/entryOverhead, 1<<22)), BufferItems: 64,
	})
	return &Cache[S]{
		Bodies: newBodies(config.Bytes, config.TempDir), idle: config.Idle, entries: entries, runs: map[string]*run[S]{},
	}, err
}

// Close stops the runs and waits for them.
func (c *Cache[S]) Close() {
	c.mu.Lock()
	for _, r := range c.runs {
		r.cancel()
	}
	c.mu.Unlock()
	c.running.Wait()
	c.entries.Close()
}

func (c *Cache[S]) find(key []byte) *entry[S] {
	if found, ok := c.entries.Get(key); ok && found.key == string(key) {
		return found
	}
	return nil
}

// Get returns the cached answer, if there is one, and whether it meets the bound. It never waits.
func (c *Cache[S]) Get(key []byte, bound *Bound) (Result[S], bool) {
	if found := c.find(key); found != nil {
		return found.answer.Load().Judge(bound)
	}
	return Result[S]{}, false
}

// Put keeps an answer that was made outside a run, unless the key has a later one (R2).
func (c *Cache[S]) Put(key []byte, answer *Answer[S]) {
	c.mu.Lock()
	pending := c.keep(key, answer)
	c.mu.Unlock()
	if pending {
		c.entries.Wait()
	}
}

// Maker makes a key's answer as of now or later. previous is the cached one, or nil.
type Maker[S any] func(ctx context.Context, previous *Answer[S]) (*Answer[S], error)

// keep needs c.mu.
func (c *Cache[S]) keep(key []byte, answer *Answer[S]) (pending bool) {
	if !answer.Body.InMemory() {
		c.entries.Del(key)
		return false
	}
	cost := int64(entryOverhead + len(key) + cap(answer.Body.Bytes) + len(answer.Body.Bytes)/2)
	kept := c.find(key)
	if kept == nil {
		kept = &entry[S]{key: string(key)}
	} else if kept.answer.Load().Commit > answer.Commit {
		return false
	}
	kept.answer.Store(answer)
	// A small change of size is not worth a message to ristretto's goroutine.
	if cost <= kept.cost && cost > kept.cost/2 {
		return false
	}
	if kept.cost != 0 {
		// ristretto evicts only to admit a new key, so a key that grows comes in as a new one.
		c.entries.Del(key)
	}
	kept.cost = cost + cost/8
	return c.entries.Set(key, kept, kept.cost)
}
