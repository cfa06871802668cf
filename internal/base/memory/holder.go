package memory

import (
	"sync"
	"sync/atomic"
	"time"

	"tarn/internal/base/version"
)

// Holder is a cache for state that is dear to make and that grows. Its users keep a Holding each,
// and it empties those that have been used least recently. It is safe for concurrent use.
type Holder[T any] struct {
	account *Account
	mu      sync.Mutex
	held    map[*Holding[T]]int64
}

// Holding is a place for a value, which its Holder may empty at any moment.
type Holding[T any] struct {
	value atomic.Pointer[T]
	used  atomic.Int64
	// reserved repeats the Holder's record, to spare its lock when little has changed.
	reserved atomic.Int64
}

// Value returns the value, or nil.
func (h *Holding[T]) Value() *T { return h.value.Load() }

// NewHolder returns an empty holder with an account of its own.
func NewHolder[T any](ledger *Ledger, limit int64) *Holder[T] {
	h := &Holder[T]{held: map[*Holding[T]]int64{}}
	h.account = ledger.ForCache(limit, h.shrink)
	return h
}

// MaxValueBytes keeps one value from pushing out all the others.
func (h *Holder[T]) MaxValueBytes() int { return int(h.account.limit / 2) }

// Hold keeps a value if there is room, or notes that it has been used and may have grown.
func (h *Holder[T]) Hold(place *Holding[T], value *T, bytes int) {
	size := int64(bytes)
	place.used.Store(int64(version.Now()))
	if reserved := place.reserved.Load(); place.Value() == value && size <= reserved && size > reserved/2 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.drop(place)
	if bytes > h.MaxValueBytes() {
		return
	}
	size += size / 8
	for !h.account.Reserve(size) {
		if len(h.held) == 0 {
			return
		}
		h.evict()
	}
	h.held[place] = size
	place.reserved.Store(size)
	place.value.Store(value)
}

// Drop empties a holding.
func (h *Holder[T]) Drop(place *Holding[T]) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.drop(place)
}

// DropUnused empties the holdings that have not been used for this long.
func (h *Holder[T]) DropUnused(length time.Duration) {
	before := int64(version.Now()) - int64(length)
	h.mu.Lock()
	defer h.mu.Unlock()
	for place := range h.held {
		if place.used.Load() <= before {
			h.drop(place)
		}
	}
}

// Held returns how many values are held, and their size.
func (h *Holder[T]) Held() (values int, bytes int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.held), h.account.Held()
}

func (h *Holder[T]) shrink(bytes int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for bytes > 0 && len(h.held) > 0 {
		bytes -= h.evict()
	}
}

// evict drops the least recently used of a few holdings, and returns its size. It needs h.mu, as drop does.
func (h *Holder[T]) evict() int64 {
	var coldest *Holding[T]
	sampled := 0
	for place := range h.held {
		if coldest == nil || place.used.Load() < coldest.used.Load() {
			coldest = place
		}
		if sampled++; sampled == 16 {
			break
		}
	}
	defer h.drop(coldest)
	return h.held[coldest]
}

func (h *Holder[T]) drop(place *Holding[T]) {
	h.account.Release(h.held[place])
	delete(h.held, place)
	place.value.Store(nil)
}
