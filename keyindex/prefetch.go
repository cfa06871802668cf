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
