package keyindex

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"runtime"
	"sync"
	"sync/atomic"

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
	// fullAt is the allowance that warming has filled. It waits for a larger one.
	fullAt atomic.Int64
	// warming maps each table that is wanted whole to its *warmth.
	warming sync.Map
	// shrunk tells warming that there may be room again. After rows have been lost it starts over, once the misses reach
	// rewarmAt, unless that is 0.
	shrunk     atomic.Bool
	rewarmAt   int64
	lossesSeen uint64
	// shards are few, so that each is large enough for huge pages. Their number is a power of two.
	shards    []cacheShard
	losses    lossCount
	allowance allowance
}

var cacheSeed = maphash.MakeSeed()

// minShards keeps it short to rehash one.
const minShards = 8

func newRowCache(least, most int64) *rowCache {
	most = max(least, most)
	wanted := max(2*runtime.GOMAXPROCS(0), minShards, int(most/maxShardBytes)+1)
	c := &rowCache{shards: make([]cacheShard, 1<<bits.Len(uint(wanted-1)))}
	c.allowance.least, c.allowance.most, c.allowance.shards = least, most, int64(len(c.shards))
	c.allowance.allowed.Store(least)
	for i := range c.shards {
		c.shards[i].allowance, c.shards[i].losses = &c.allowance, &c.losses
		c.shards[i].segmentBytes = min(c.allowance.leastPerShard()/16, maxSegmentBytes)
	}
	c.generation.Store(1)
	return c
}

// appendCacheKey is shorter than appendKey, since the cache needs no order.
func appendCacheKey(dst []byte, table schema.TableID, key []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(table)), key...)
}

func tableOf(cacheKey []byte) schema.TableID {
	table, _ := binary.Uvarint(cacheKey)
	return schema.TableID(table)
}

func tagOf(key []byte) uint32 { return uint32(maphash.Bytes(cacheSeed, key) >> 32) }

// locate returns a key's shard and its tagOf.
func (c *rowCache) locate(key []byte) (*cacheShard, uint32) {
	hash := maphash.Bytes(cacheSeed, key)
	return &c.shards[hash&uint64(len(c.shards)-1)], uint32(hash >> 32)
}

// get returns a key's row, with Stored appended to buffer. That is the zero Row if the key is known to be absent.
func (c *rowCache) get(generation uint64, buffer, key []byte) (found Row, ok bool) {
	// A shard can be locked for long while the cache moves on.
	if c.generation.Load() != generation {
		return Row{}, false
	}
	shard, tag := c.locate(key)
	shard.mu.Lock()
	if at, value := shard.find(key, tag); value != nil && c.generation.Load() == generation {
		if shard.slots[at]&wasRead == 0 {
			shard.slots[at] |= wasRead
		}
		found, ok = DecodeRow(value), true
		found.Stored = append(buffer, found.Stored...)
		shard.hits++
	} else if ok = value == nil && c.isWhole(tableOf(key)) && c.generation.Load() == generation; ok {
		shard.hits++
	} else {
		shard.misses++
	}
	shard.mu.Unlock()
	return found, ok
}

// fill offers a row that a lookup has missed, and reports whether it was added.
func (c *rowCache) fill(generation uint64, key, value []byte) bool {
	if c.generation.Load() != generation {
		return false
	}
	shard, tag := c.locate(key)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if !shard.admits() || c.generation.Load() != generation {
		return false
	}
	_, held := shard.find(key, tag)
	return held == nil && shard.displace(key, tag, value)
}

// preload adds a row that nobody has asked for, and so evicts none. It reports false if the row should be
// offered again later.
func (c *rowCache) preload(generation uint64, key, value []byte) bool {
	shard, tag := c.locate(key)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if c.generation.Load() != generation {
		return false
	}
	allowed := c.allowance.allowed.Load()
	if _, held := shard.find(key, tag); held != nil || !shard.takes(key, value) || shard.add(key, tag, value) {
		return true
	}
	c.fullAt.Store(allowed)
	return false
}

// A step leads from one state of the index to the next.
type step struct {
	// Each journal holds pairs of a key and its new value.
	journals [][]byte
	// The dropped tables have changed without a journal. So have the filled ones, which had no rows before.
	dropped, filled []schema.TableID
}

// advance moves to the next state of the index. All rows go if that is not certain.
func (c *rowCache) advance(by step, certain bool) {
	next := c.generation.Swap(0) + 1
	defer c.generation.Store(next)
	if !certain {
		c.empty()
		return
	}
	for _, table := range by.filled {
		c.warming.Delete(table)
	}
	for _, table := range by.dropped {
		c.drop(table)
	}
	for _, journal := range by.journals {
		c.replaceAll(journal)
	}
}

func (c *rowCache) replaceAll(journal []byte) {
	var keys, values [PrefetchKeys][]byte
	for len(journal) > 0 {
		var ahead prefetcher
		for i := 0; i < PrefetchKeys && len(journal) > 0; i++ {
			keys[i], journal = row.Next(journal)
			values[i], journal = row.Next(journal)
			ahead.add(c, keys[i])
		}
		ahead.fetchRows()
		for i := range ahead.count {
			c.replace(keys[i], values[i])
		}
	}
}

func (c *rowCache) drop(table schema.TableID) {
	c.warming.Delete(table)
	for i := range c.shards {
		shard := &c.shards[i]
		shard.mu.Lock()
		freed := shard.drop(appendCacheKey(nil, table, nil))
		if shard.mu.Unlock(); !freed {
			continue
		}
		c.fullAt.Store(0)
		for other := range c.warming.Range {
			c.warming.Store(other, c.coldTable(other.(schema.TableID)))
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
	c.fullAt.Store(0)
	c.warming.Clear()
}

func (c *rowCache) replace(key, value []byte) {
	shard, tag := c.locate(key)
	shard.mu.Lock()
	defer shard.mu.Unlock()
	isTaken := true
	switch at, held := shard.find(key, tag); {
	case held == nil:
		isTaken = DecodeRow(value).ID == 0 || shard.add(key, tag, value)
	case DecodeRow(value).ID == 0:
		shard.remove(at, pairBytes(key, held))
	case len(value) == len(held):
		copy(held, value)
	default:
		shard.remove(at, pairBytes(key, held))
		isTaken = shard.displace(key, tag, value)
	}
	if !isTaken {
		c.noteRefusal(shard, key, value)
	}
}

// CacheCounts returns how many reads of a key the row cache has answered, and how many it has not.
func (x *Index) CacheCounts() (hits, misses int64) {
	hits, misses, _ = x.db.Load().rows.counts()
	return hits, misses
}

func (c *rowCache) counts() (hits, misses, rows int64) {
	for i := range c.shards {
		shard := &c.shards[i]
		shard.mu.Lock()
		hits, misses, rows = hits+shard.hits, misses+shard.misses, rows+int64(shard.pairs)
		shard.mu.Unlock()
	}
	return hits, misses, rows
}
