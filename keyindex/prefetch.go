package keyindex

import (
	"unsafe"

	"tarn/internal/base/schema"
)

// PrefetchKeys is how many keys the processor can wait for at once, about.
const PrefetchKeys = 32

// Prefetch has the processor fetch the cached rows of up to PrefetchKeys keys side by side, where
// each Get would wait for memory twice in turn.
func (v *View) Prefetch(table schema.TableID, keys [][]byte) {
	if v.db.rows.generation.Load() != v.generation {
		return
	}
	var ahead prefetcher
	var full [64]byte
	for _, key := range keys {
		ahead.add(v.db.rows, appendCacheKey(full[:0], table, key))
	}
	ahead.fetchRows()
}

// prefetchSlot has the processor fetch a key's slot, and returns what locate does.
func (c *rowCache) prefetchSlot(key []byte) (*cacheShard, uint32) {
	shard, tag := c.locate(key)
	if slots := shard.table.Load(); slots != nil {
		prefetch(unsafe.Add(unsafe.Pointer(unsafe.SliceData(*slots)), slotBytes*slots.home(tag)))
	}
	return shard, tag
}

// prefetcher fetches the slots of some keys, and then their rows.
type prefetcher struct {
	shards [PrefetchKeys]*cacheShard
	tags   [PrefetchKeys]uint32
	count  int
}

func (p *prefetcher) add(c *rowCache, key []byte) {
	p.shards[p.count], p.tags[p.count] = c.prefetchSlot(key)
	p.count++
}

func (p *prefetcher) fetchRows() {
	for i, shard := range p.shards[:p.count] {
		shard.mu.Lock()
		slots := shard.slots
		for at := slots.home(p.tags[i]); len(slots) > 0 && slots[at] != 0; at = slots.after(at) {
			if slots[at].tag() == p.tags[i] {
				pair := unsafe.Pointer(&shard.memory[slots[at].offset()])
				prefetch(pair)
				prefetch(unsafe.Add(pair, 32))
				break
			}
		}
		shard.mu.Unlock()
	}
}
