package keyindex

import (
	"bytes"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"tarn/internal/row"
)

// rowCache holds rows of the index in flat memory that the garbage collector does not scan, where
// finding one costs a tenth of what it does in Pebble.
//
// It mirrors one state of the index, which its generation numbers. A View of any other state
// neither reads nor fills it (K3).
type rowCache struct {
	// generation is 0 while the cache moves from one state to the next.
	generation atomic.Uint64
	// overflowed is set once a shard has had to start over, so the index does not fit.
	overflowed atomic.Bool
	shardBytes int
	// warming maps each table that is wanted whole to its *warmth.
	warming sync.Map
	shards  [cacheShards]cacheShard
}

const cacheShards = 256

type cacheShard struct {
	mu sync.Mutex
	// slots is open-addressed and at most three quarters full. A slot holds the high half of a key's
	// hash, and one more than the offset of its pair.
	slots []uint64
	used  int
	// pairs holds a field with a key and then a field with its value, for each entry.
	pairs []byte
	_     [64]byte
}

var cacheSeed = maphash.MakeSeed()

func newRowCache(bytes int64) *rowCache {
	c := &rowCache{shardBytes: int(min(bytes/cacheShards, 1<<31))}
	c.generation.Store(1)
	return c
}

// lock returns a key's shard, locked, and the high half of its hash.
func (c *rowCache) lock(key []byte) (*cacheShard, uint64) {
	hash := maphash.Bytes(cacheSeed, key)
	shard := &c.shards[hash%cacheShards]
	shard.mu.Lock()
	return shard, hash >> 32
}

// find returns the key's slot and value, or the empty slot where it would go.
func (s *cacheShard) find(key []byte, tag uint64) (slot *uint64, value []byte) {
	for i := tag; len(s.slots) > 0; i++ {
		if slot = &s.slots[i&uint64(len(s.slots)-1)]; *slot == 0 {
			break
		}
		if *slot>>32 != tag {
			continue
		}
		if found, rest := row.Next(s.pairs[uint32(*slot)-1:]); bytes.Equal(found, key) {
			value, _ = row.Next(rest)
			break
		}
	}
	return slot, value
}

// get returns a key's row, with Stored appended to buffer.
func (c *rowCache) get(generation uint64, buffer, key []byte) (found Row, ok bool) {
	shard, tag := c.lock(key)
	if _, value := shard.find(key, tag); value != nil && c.generation.Load() == generation {
		found, ok = DecodeRow(value), true
		found.Stored = append(buffer, found.Stored...)
	}
	shard.mu.Unlock()
	return found, ok
}

// fill adds what a View has read, and reports whether it was new to the cache.
func (c *rowCache) fill(generation uint64, key, value []byte) bool {
	shard, tag := c.lock(key)
	defer shard.mu.Unlock()
	if _, held := shard.find(key, tag); held != nil || c.generation.Load() != generation {
		return false
	}
	return c.add(shard, key, tag, value)
}

// add evicts by emptying the shard, after which the keys that are asked for come back.
func (c *rowCache) add(s *cacheShard, key []byte, tag uint64, value []byte) bool {
	size := len(key) + len(value) + 8
	if size > c.shardBytes/16 {
		return false
	}
	if len(s.pairs)+size+16*len(s.slots) > c.shardBytes {
		c.overflowed.Store(true)
		clear(s.slots)
		s.used, s.pairs = 0, s.pairs[:0]
	}
	if 4*s.used >= 3*len(s.slots) {
		s.growSlots()
	}
	if cap(s.pairs)-len(s.pairs) < size {
		s.pairs = append(make([]byte, 0, min(len(s.pairs)*3/2+4*size, c.shardBytes-8*len(s.slots))), s.pairs...)
	}
	slot, _ := s.find(key, tag)
	if *slot == 0 {
		s.used++
	}
	*slot = tag<<32 | uint64(len(s.pairs)+1)
	s.pairs = row.AppendBytes(row.AppendBytes(s.pairs, key), value)
	return true
}

func (s *cacheShard) growSlots() {
	old := s.slots
	s.slots = make([]uint64, max(2*len(old), 8))
	mask := uint64(len(s.slots) - 1)
	for _, slot := range old {
		if slot == 0 {
			continue
		}
		i := slot >> 32
		for s.slots[i&mask] != 0 {
			i++
		}
		s.slots[i&mask] = slot
	}
}

// advance moves to the next state of the index. Each journal holds pairs of a key and its new value.
// If the journals are not complete, every row is dropped.
func (c *rowCache) advance(journals [][]byte, complete bool) {
	next := c.generation.Swap(0) + 1
	defer c.generation.Store(next)
	for i := 0; i < cacheShards && !complete; i++ {
		shard := &c.shards[i]
		shard.mu.Lock()
		shard.slots, shard.used, shard.pairs = nil, 0, nil
		shard.mu.Unlock()
	}
	if !complete {
		c.overflowed.Store(false)
		c.warming.Clear()
	}
	for _, journal := range journals {
		for len(journal) > 0 && complete {
			key, rest := row.Next(journal)
			var value []byte
			value, journal = row.Next(rest)
			c.replace(key, value)
		}
	}
}

func (c *rowCache) replace(key, value []byte) {
	shard, tag := c.lock(key)
	defer shard.mu.Unlock()
	slot, held := shard.find(key, tag)
	switch {
	case held == nil:
	case len(value) <= len(held):
		offset := int(uint32(*slot)) - 1
		row.AppendBytes(row.AppendBytes(shard.pairs[offset:offset], key), value)
	case !c.add(shard, key, tag, value):
		// The slot stays taken, but matches no key.
		offset := int(uint32(*slot)) - 1
		row.AppendNull(shard.pairs[offset:offset])
	}
}
