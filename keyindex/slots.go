package keyindex

import "unsafe"

// A slot has a key's tag in its upper half. The lower half has the bit wasRead, and one more than the offset
// of the key's pair. An empty slot is zero.
type slot uint64

const (
	slotBytes      = 8
	wasRead   slot = 1 << 31
	// maxShardBytes keeps an offset below wasRead.
	maxShardBytes = 1 << 30
	minSlots      = 512
)

func newSlot(tag uint32, offset int) slot { return slot(tag)<<32 | slot(offset+1) }

func (s slot) tag() uint32 { return uint32(s >> 32) }

// offset is negative for an empty slot.
func (s slot) offset() int { return int(s&(wasRead-1)) - 1 }

// slotTable is an open-addressed hash table outside Go's heap. It always has an empty slot, unless it is nil.
type slotTable []slot

// mapSlots returns nil if there is no memory.
func mapSlots(count int) slotTable {
	memory := mapMemory(count * slotBytes)
	return unsafe.Slice((*slot)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/slotBytes)
}

func (t slotTable) unmap() {
	unmapMemory(unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(t))), len(t)*slotBytes))
}

// capacity is how many slots may be taken before searches get long.
func (t slotTable) capacity() int { return len(t) * 4 / 5 }

// home is where the search for a tag starts. It rises with the tag, so a copy to another table is sequential.
func (t slotTable) home(tag uint32) int { return int(uint64(tag) * uint64(len(t)) >> 32) }

func (t slotTable) after(at int) int {
	if at++; at == len(t) {
		return 0
	}
	return at
}

func (t slotTable) insert(s slot) {
	at := t.home(s.tag())
	for t[at] != 0 {
		at = t.after(at)
	}
	t[at] = s
}

// pointingAt finds the slot of the pair at an offset. There is none if the pair has been removed.
func (t slotTable) pointingAt(tag uint32, offset int) (at int, found bool) {
	for at = t.home(tag); t[at] != 0; at = t.after(at) {
		if t[at].offset() == offset {
			return at, true
		}
	}
	return 0, false
}

// vacate moves later slots up, so that no search stops short at the gap.
func (t slotTable) vacate(gap int) {
	distance := func(from, to int) int {
		if to < from {
			to += len(t)
		}
		return to - from
	}
	for at := t.after(gap); t[at] != 0; at = t.after(at) {
		if distance(t.home(t[at].tag()), at) >= distance(gap, at) {
			t[gap], gap = t[at], at
		}
	}
	t[gap] = 0
}
