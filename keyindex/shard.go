package keyindex

import (
	"bytes"
	"encoding/binary"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"tarn/internal/base/row"
)

const (
	// maxShardBytes keeps an offset within half of a slot.
	maxShardBytes = 1 << 31
	slotBytes     = 8
	// The slots may take one part in this many of a shard, which suits rows of 50 bytes.
	slotShare = 5
	minSlots  = 512
)

// cacheShard is a hash table over a ring of rows, in which a new row displaces the oldest.
type cacheShard struct {
	mu sync.Mutex
	// slots is open-addressed and at most three quarters full. A slot holds a key's tag, and one more
	// than the offset of its pair.
	slots []uint64
	used  int
	// ring holds a field with a key and then a field with its value, for each pair. The pairs of this
	// lap end at head, and what is left of the last lap lies from oldest to lapEnd.
	ring                 []byte
	head, oldest, lapEnd int
	bytes                int
	hits, misses         int64
	// table is slots for a prefetch, which takes no lock.
	table atomic.Pointer[[]uint64]
	_     [64]byte
}

func home(slots []uint64, tag uint32) int { return int(uint64(tag) * uint64(len(slots)) >> 32) }

func (s *cacheShard) after(slot int) int {
	if slot++; slot == len(s.slots) {
		return 0
	}
	return slot
}

// find returns the key's slot and value, or the empty slot where it would go.
func (s *cacheShard) find(key []byte, tag uint32) (slot int, value []byte) {
	for slot = home(s.slots, tag); len(s.slots) > 0 && s.slots[slot] != 0; slot = s.after(slot) {
		if uint32(s.slots[slot]>>32) != tag {
			continue
		}
		if found, rest := row.Next(s.ring[uint32(s.slots[slot])-1:]); bytes.Equal(found, key) {
			value, _ = row.Next(rest)
			break
		}
	}
	return slot, value
}

// add takes a key that the shard lacks.
func (s *cacheShard) add(key []byte, tag uint32, value []byte) (added, evicted bool) {
	size := len(key) + len(value) + 2*binary.MaxVarintLen32
	if s.ring == nil && s.bytes >= slotShare*slotBytes*minSlots {
		s.ring = mapMemory(s.bytes - s.bytes/slotShare)
	}
	if size > len(s.ring)/64 {
		return false, false
	}
	for 4*s.used >= 3*len(s.slots) && !s.growSlots() {
		if s.used == 0 {
			return false, evicted
		}
		s.evict()
		evicted = true
	}
	for s.head+size > len(s.ring) || s.oldest < s.lapEnd && s.head+size > s.oldest {
		s.evict()
		evicted = true
	}
	slot, _ := s.find(key, tag)
	s.slots[slot], s.used = uint64(tag)<<32|uint64(s.head+1), s.used+1
	s.head = len(row.AppendBytes(row.AppendBytes(s.ring[:s.head], key), value))
	return true, evicted
}

// evict drops the oldest pair, or starts a lap if the last has none left.
func (s *cacheShard) evict() {
	if s.oldest == s.lapEnd {
		s.head, s.oldest, s.lapEnd = 0, 0, s.head
		return
	}
	key, rest := row.Next(s.ring[s.oldest:])
	_, rest = row.Next(rest)
	// The key may have a newer pair, or none.
	if slot, value := s.find(key, tagOf(key)); value != nil && uint32(s.slots[slot]) == uint32(s.oldest+1) {
		s.vacate(slot)
	}
	s.oldest = len(s.ring) - len(rest)
}

// drop removes the keys with a prefix. If they are much of the shard, it is quicker to free all of it.
func (s *cacheShard) drop(prefix []byte) (freed bool) {
	each := func(visit func(key []byte)) {
		for _, pairs := range [][]byte{s.ring[:s.head], s.ring[s.oldest:s.lapEnd]} {
			for len(pairs) > 0 {
				key, rest := row.Next(pairs)
				if _, pairs = row.Next(rest); bytes.HasPrefix(key, prefix) {
					visit(key)
				}
			}
		}
	}
	count := 0
	if each(func([]byte) { count++ }); count > s.used/4 {
		s.free()
		return true
	}
	each(func(key []byte) {
		if slot, value := s.find(key, tagOf(key)); value != nil {
			s.vacate(slot)
		}
	})
	return false
}

// vacate moves later slots up, so that no search stops short at the gap.
func (s *cacheShard) vacate(gap int) {
	distance := func(from, to int) int {
		if to < from {
			to += len(s.slots)
		}
		return to - from
	}
	for slot := s.after(gap); s.slots[slot] != 0; slot = s.after(slot) {
		if distance(home(s.slots, uint32(s.slots[slot]>>32)), slot) >= distance(gap, slot) {
			s.slots[gap], gap = s.slots[slot], slot
		}
	}
	s.slots[gap], s.used = 0, s.used-1
}

func (s *cacheShard) growSlots() bool {
	count := min(max(len(s.slots)*3/2, minSlots), s.bytes/slotShare/slotBytes)
	if count <= len(s.slots) {
		return false
	}
	memory := mapMemory(count * slotBytes)
	if memory == nil {
		return false
	}
	old, grown := s.slots, unsafe.Slice((*uint64)(unsafe.Pointer(&memory[0])), count)
	s.slots = grown
	for _, taken := range old {
		if taken == 0 {
			continue
		}
		slot := home(grown, uint32(taken>>32))
		for grown[slot] != 0 {
			slot = s.after(slot)
		}
		grown[slot] = taken
	}
	s.table.Store(&grown)
	unmapSlots(old)
	return true
}

func unmapSlots(slots []uint64) {
	unmapMemory(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(slots))), len(slots)*slotBytes))
}

func (s *cacheShard) free() {
	s.table.Store(nil)
	unmapSlots(s.slots)
	unmapMemory(s.ring)
	s.slots, s.used, s.ring, s.head, s.oldest, s.lapEnd = nil, 0, nil, 0, 0, 0
}

const hugePageBytes = 2 << 20

// mapMemory returns zeros that take no room until they are written, or nil if there are none to have.
func mapMemory(size int) []byte {
	memory, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return nil
	}
	// A random read would otherwise miss the TLB too. A small table stays in small pages.
	if size > hugePageBytes {
		adviseHugePages(memory[hugePageBytes/2:])
	}
	return memory
}

func unmapMemory(memory []byte) {
	if len(memory) > 0 {
		_ = unix.Munmap(memory) // It fails only for what was not mapped.
	}
}
