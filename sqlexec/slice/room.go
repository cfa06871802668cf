package slice

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"tarn/internal/base/memory"
	"tarn/internal/base/version"
)

// room is the set's account. It is made true after each load and each round of upkeep.
type room struct {
	mu      sync.Mutex
	account *memory.Account
	slices  atomic.Int64
	// notes is the part of it that the chunks' notes take.
	notes atomic.Int64
}

// Held returns how many slices are in memory, and their size with the dictionaries.
func (s *Set) Held() (slices, bytes int64) { return s.room.slices.Load(), s.room.account.Held() }

// HasRoomForNotes keeps notes to a quarter of the memory, since they do not go to disk with their chunks.
func (s *Set) HasRoomForNotes() bool { return s.room.notes.Load() <= s.config.Bytes/4 }

// giveBack serves the ledger. Evicting takes the tables' locks, so that follows in the background.
func (s *Set) giveBack(bytes int64) {
	s.room.mu.Lock()
	defer s.room.mu.Unlock()
	s.room.account.Release(min(bytes, s.room.account.Held()))
	s.wake()
}

// reserve makes the account hold just this much, if it can.
func (r *room) reserve(bytes int64) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	more := bytes - r.account.Held()
	if more <= 0 {
		r.account.Release(-more)
	}
	return more <= 0 || r.account.Reserve(more)
}

// candidate is a slice that could give way.
type candidate struct {
	table  *Table
	slice  *slice
	chunks []Chunk
	used   version.Instant
	bytes  int64
}

// survey returns the size of all that the set holds, and its slices, the least recently used first.
func (s *Set) survey() (bytes int64, all []candidate) {
	for _, t := range s.all() {
		if t.acquire(s.life) != nil {
			break
		}
		bytes += t.sharedBytes()
		for _, l := range t.layouts {
			_, size := l.held()
			bytes += size
			for _, each := range l.slices {
				if each != nil && each.from != absent {
					all = append(all, candidate{t, each, each.Chunks, each.used, int64(each.size())})
				}
			}
		}
		t.release()
	}
	slices.SortFunc(all, func(a, b candidate) int { return cmp.Compare(a.used, b.used) })
	notes := 0
	for _, c := range all {
		for i := range c.chunks {
			notes += c.chunks[i].noteBytes()
		}
	}
	s.room.slices.Store(int64(len(all)))
	s.room.notes.Store(int64(notes))
	return bytes, all
}

// makeRoom moves slices to disk until extra bytes more would fit, and then evicts those that have been idle
// for this long or are outdated. It returns how many bytes do fit. It needs the set's turn.
func (s *Set) makeRoom(extra int64, idle time.Duration, outdated func(*slice) bool) int64 {
	bytes, all := s.survey()
	before := version.Now() - version.Instant(idle)
	fits := func() bool { return bytes+extra <= s.config.Bytes && s.room.reserve(bytes) }
	for i := 0; i < len(all) && !fits(); i++ {
		c := &all[i]
		if freed, swap := s.spill(c.chunks); freed > 0 && c.table.acquire(s.life) == nil {
			swap(c.slice)
			c.table.release()
			bytes, c.bytes = bytes-int64(freed), c.bytes-int64(freed)
		}
		c.chunks = nil
	}
	for _, c := range all {
		if fits() {
			break
		}
		if c.used > before && !outdated(c.slice) || c.table.acquire(s.life) != nil {
			continue
		}
		c.slice.evict()
		c.table.release()
		bytes -= c.bytes
		s.Evictions.Add(1)
		s.room.slices.Add(-1)
	}
	return s.config.Bytes - bytes
}

// balance makes the account true, and reports whether it had to evict for that. It needs the set's turn.
func (s *Set) balance() (evicted bool) {
	before := s.Evictions.Load()
	for s.life.Err() == nil && !s.room.reserve(s.config.Bytes-s.makeRoom(0, 0, func(*slice) bool { return true })) {
		// Only dictionaries are left, and they go with their tables.
		tables := s.all()
		if len(tables) == 0 {
			continue
		}
		t := slices.MinFunc(tables, func(a, b *Table) int { return cmp.Compare(a.used.Load(), b.used.Load()) })
		s.dropOnceFree(t)
		evicted = true
	}
	return evicted || s.Evictions.Load() > before
}
