package keyindex

import (
	"hash/maphash"
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/cockroachdb/pebble/v2"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// rowCache holds rows of the index in flat memory outside Go's heap, where finding one costs a
// tenth of what it does in Pebble.
//
// It mirrors one state of the index, which its generation numbers. A View of any other state
// neither reads nor fills it (K3).
type rowCache struct {
	// generation is 0 while the cache moves from one state to the next.
	generation atomic.Uint64
	// overflowed is set once a row has had to make room, so the index does not fit.
	overflowed atomic.Bool
	// warming maps each table that is wanted whole to its *warmth.
	warming sync.Map
	// shards are few, so that each is large enough for huge pages. Their number is a power of two.
	shards []cacheShard
}

var cacheSeed = maphash.MakeSeed()

func newRowCache(bytes int64) *rowCache {
	wanted := max(2*runtime.GOMAXPROCS(0), int(bytes/maxShardBytes)+1)
	c := &rowCache{shards: make([]cacheShard, 1<<bits.Len(uint(wanted-1)))}
	for i := range c.shards {
		c.shards[i].bytes = int(bytes) / len(c.shards)
	}
	c.generation.Store(1)
	return c
}

func tagOf(key []byte) uint32 { return uint32(maphash.Bytes(cacheSeed, key) >> 32) }

// locate returns a key's shard and its tagOf.
func (c *rowCache) locate(key []byte) (*cacheShard, uint32) {
	hash := maphash.Bytes(cacheSeed, key)
	return &c.shards[hash&uint64(len(c.shards)-1)], uint32(hash >> 32)
}

// get returns a key's row, with Stored appended to buffer.
func (c *rowCache) get(generation uint64, buffer, key []byte) (found Row, ok bool) {
	// A shard can be locked for long while the cache moves on.
	if c.generation.Load() != generation {
		return Row{}, false
	}
	shard, tag := c.locate(key)
	shard.mu.Lock()
	if _, value := shard.find(key, tag); value != nil && c.generation.Load() == generation {
		found, ok = DecodeRow(value), true
		found.Stored = append(buffer, found.Stored...)
		shard.hits++
	} else {
		shard.misses++
	}
	shard.mu.Unlock()
	return found, ok
}

// fill adds what a View has read, and reports whether it was new to the cache.
func (c *rowCache) fill(generation uint64, key, value []byte) bool {
	if c.generation.Load() != generation {
		return false
	}
	shard, tag := c.locate(key)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if _, held := shard.find(key, tag); held != nil || c.generation.Load() != generation {
		return false
	}
	return c.add(shard, key, tag, value)
}

func (c *rowCache) add(shard *cacheShard, key []byte, tag uint32, value []byte) bool {
	added, evicted := shard.add(key, tag, value)
	if evicted && !c.overflowed.Load() {
		c.overflowed.Store(true)
	}
	return added
}

// advance moves to the next state of the index. Each journal holds pairs of a key and its new value.
// The rows of the dropped tables go, and all rows if the state is not certain.
func (c *rowCache) advance(journals [][]byte, dropped []schema.TableID, certain bool) {
	next := c.generation.Swap(0) + 1
	defer c.generation.Store(next)
	if !certain {
		c.empty()
		return
	}
	for _, table := range dropped {
		c.drop(table)
	}
	for _, journal := range journals {
		for len(journal) > 0 {
			key, rest := row.Next(journal)
			var value []byte
			value, journal = row.Next(rest)
			c.replace(key, value)
		}
	}
}

func (c *rowCache) drop(table schema.TableID) {
	c.warming.Delete(table)
	for i := range c.shards {
		shard := &c.shards[i]
		shard.mu.Lock()
		freed := shard.drop(appendKey(nil, table, nil))
		if shard.mu.Unlock(); !freed {
			continue
		}
		c.overflowed.Store(false)
		for other := range c.warming.Range {
			c.warming.Store(other, coldTable(other.(schema.TableID)))
		}
	}
}

// empty gives the memory back to the system.
func (c *rowCache) empty() {
	for i := range c.shards {
		shard := &c.shards[i]
		shard.mu.Lock()
		shard.free()
		shard.mu.Unlock()
	}
	c.overflowed.Store(false)
	c.warming.Clear()
}

func (c *rowCache) replace(key, value []byte) {
	shard, tag := c.locate(key)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	switch slot, held := shard.find(key, tag); {
	case held == nil:
	case len(value) == len(held):
		copy(held, value)
	default:
		shard.vacate(slot)
		c.add(shard, key, tag, value)
	}
}

// CacheCounts returns how many reads of a key the row cache has answered, and how many it has not.
func (x *Index) CacheCounts() (hits, misses int64) {
	cache := x.db.Load().rows
	for i := range cache.shards {
		shard := &cache.shards[i]
		shard.mu.Lock()
		hits, misses = hits+shard.hits, misses+shard.misses
		shard.mu.Unlock()
	}
	return hits, misses
}

// warmth is how far the row cache has been filled with a table's rows.
type warmth struct {
	// next is the key to go on from. It is nil at the end.
	next []byte
}

func coldTable(table schema.TableID) *warmth { return &warmth{appendKey(nil, table, nil)} }

func (c *rowCache) want(table schema.TableID) {
	if _, known := c.warming.Load(table); !known {
		c.warming.LoadOrStore(table, coldTable(table))
	}
}

// warmRows keeps one step to about a millisecond.
const warmRows = 2048

// Warm copies some more rows into the row cache, of a table that has been written or looked up,
// until the cache is full. It reports whether to call again. It must not be called concurrently.
func (v *View) Warm() (more bool) {
	cache := v.db.rows
	cache.warming.Range(func(table, progress any) bool {
		w := progress.(*warmth)
		if more = w.next != nil && !cache.overflowed.Load() && cache.generation.Load() == v.generation; more {
			w.next = v.warmFrom(table.(schema.TableID), w.next)
		}
		return !more
	})
	return more
}

// warmFrom gives up on the table at an error, which a lookup will meet and report.
func (v *View) warmFrom(table schema.TableID, from []byte) (next []byte) {
	// The blocks are read this once, so they must not make the cache of blocks grow.
	defer v.db.blocks.Reserve(int(max(0, v.db.blocks.MaxSize()-max(v.db.blocks.Size(), 2*minCacheBytes))))()
	rows, err := v.snapshot.NewIter(&pebble.IterOptions{LowerBound: from, UpperBound: appendKey(nil, table+1, nil)})
	if err != nil {
		return nil
	}
	for read, valid := 0, rows.First(); valid && err == nil; read, valid = read+1, rows.Next() {
		if read == warmRows {
			next = append(next, rows.Key()...)
			break
		}
		var value []byte
		value, err = rows.ValueAndErr()
		if err = v.db.failed(err); err == nil {
			v.db.rows.fill(v.generation, rows.Key(), value)
		}
	}
	if v.db.failed(rows.Close()) != nil {
		return nil
	}
	return next
}

// PrefetchKeys is how many keys the processor can wait for at once, about.
const PrefetchKeys = 32

// Prefetch has the processor fetch the cached rows of up to PrefetchKeys keys side by side, where
// each Get would wait for memory twice in turn.
func (v *View) Prefetch(table schema.TableID, keys [][]byte) {
	if v.db.rows.generation.Load() != v.generation {
		return
	}
	var shards [PrefetchKeys]*cacheShard
	var tags [PrefetchKeys]uint32
	var full [64]byte
	for i, key := range keys {
		shards[i], tags[i] = v.db.rows.locate(appendKey(full[:0], table, key))
		if slots := shards[i].table.Load(); slots != nil {
			prefetch(unsafe.Add(unsafe.Pointer(unsafe.SliceData(*slots)), slotBytes*home(*slots, tags[i])))
		}
	}
	for i, shard := range shards[:len(keys)] {
		shard.mu.Lock()
		for slot := home(shard.slots, tags[i]); len(shard.slots) > 0 && shard.slots[slot] != 0; slot = shard.after(slot) {
			if taken := shard.slots[slot]; uint32(taken>>32) == tags[i] {
				pair := unsafe.Pointer(&shard.ring[uint32(taken)-1])
				prefetch(pair)
				prefetch(unsafe.Add(pair, 32))
				break
			}
		}
		shard.mu.Unlock()
	}
}
