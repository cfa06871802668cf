package keyindex

import (
	"bytes"
	"iter"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"

	"tarn/internal/base/row"
)

// cacheShard is a hash table over pairs: a field with a key, and then a field with its value.
//
// Pairs are appended to segments of equal size, which are added while the allowance lasts. After that a hand goes
// round the segments, and makes room in each by evicting the pairs that have not been read since it last came by.
type cacheShard struct {
	mu    sync.Mutex
	slots slotTable
	// memory has room for as many segments as the shard can ever have.
	memory       []byte
	hits, misses int64

	allowance    *allowance
	losses       *lossCount
	segmentBytes int
	segments     []segment
	// New pairs go to the segment head. hand is the last that was evicted from.
	head, hand int
	// These are the sums over the segments.
	pairs, liveBytes, deadBytes int
	// held is what the segments and slots take of the allowance.
	held int
	// lottery chooses the rows that a full shard admits.
	lottery uint32
	// table is slots for a prefetch, which takes no lock.
	table atomic.Pointer[slotTable]
	_     [64]byte
}

// segment counts the pairs that have a slot, their bytes, and the bytes of those that have lost theirs.
type segment struct{ pairs, liveBytes, deadBytes int }

func (g segment) end() int { return g.liveBytes + g.deadBytes }

const (
	// maxSegmentBytes keeps the eviction from one segment well under a millisecond.
	maxSegmentBytes = 128 << 10
	// admitOneIn is how many misses of a full shard add one row. A scan then takes that much longer to push
	// the others out, while a key that is often read soon gets in.
	admitOneIn = 8
)

func fieldBytes(value []byte) int { return (bits.Len(uint(len(value)+1))+6)/7 + len(value) }

func pairBytes(key, value []byte) int { return fieldBytes(key) + fieldBytes(value) }

// find returns the key's slot and value, or a nil value.
func (s *cacheShard) find(key []byte, tag uint32) (at int, value []byte) {
	for at = s.slots.home(tag); len(s.slots) > 0 && s.slots[at] != 0; at = s.slots.after(at) {
		if s.slots[at].tag() != tag {
			continue
		}
		if found, rest := row.Next(s.memory[s.slots[at].offset():]); bytes.Equal(found, key) {
			value, _ = row.Next(rest)
			break
		}
	}
	return at, value
}

// takes reports whether a pair is small enough to be held.
func (s *cacheShard) takes(key, value []byte) bool { return pairBytes(key, value) <= s.segmentBytes/4 }

// add takes a key that the shard lacks, if there is room without evicting.
func (s *cacheShard) add(key []byte, tag uint32, value []byte) bool {
	size := pairBytes(key, value)
	if !s.takes(key, value) || s.pairs >= s.slots.capacity() && !s.growSlots() || !s.fits(size) && !s.nextSegment() {
		return false
	}
	offset := s.head*s.segmentBytes + s.segments[s.head].end()
	row.AppendBytes(row.AppendBytes(s.memory[:offset], key), value)
	s.slots.insert(newSlot(tag, offset))
	s.count(s.head, segment{pairs: 1, liveBytes: size})
	return true
}

// displace is add that may evict. It too can fail, since it looks at no more than one segment.
func (s *cacheShard) displace(key []byte, tag uint32, value []byte) bool {
	if s.add(key, tag, value) {
		return true
	}
	if !s.takes(key, value) || len(s.segments) == 0 {
		return false
	}
	// Rows have become smaller, so the slots run out first and need some of the segments' memory.
	if len(s.segments) >= 4 && s.pairs >= s.slots.capacity() && s.isHalfEmpty() {
		s.shrink(s.held * 3 / 4)
	} else {
		s.hand = (s.hand + 1) % len(s.segments)
		s.compact(s.hand, true)
	}
	return s.add(key, tag, value)
}

// admits decides whether a row that has missed is added. All are, unless the shard is about full.
func (s *cacheShard) admits() bool {
	nextStep := max(s.segmentBytes, len(s.slots)*slotBytes/minSlotGrowth)
	if s.isHalfEmpty() || s.allowance.has(s.held, nextStep) {
		return true
	}
	// Steps of the golden ratio fall in with no period of the requests.
	s.lottery += 0x9e3779b9
	return s.lottery < 1<<32/admitOneIn
}

func (s *cacheShard) isHalfEmpty() bool { return 2*s.liveBytes < len(s.segments)*s.segmentBytes }

func (s *cacheShard) fits(size int) bool {
	return len(s.segments) > 0 && s.segments[s.head].end()+size <= s.segmentBytes
}

func (s *cacheShard) count(number int, change segment) {
	g := &s.segments[number]
	g.pairs, s.pairs = g.pairs+change.pairs, s.pairs+change.pairs
	g.liveBytes, s.liveBytes = g.liveBytes+change.liveBytes, s.liveBytes+change.liveBytes
	g.deadBytes, s.deadBytes = g.deadBytes+change.deadBytes, s.deadBytes+change.deadBytes
}

// remove takes the slot from a pair of this size.
func (s *cacheShard) remove(at, size int) {
	s.count(s.slots[at].offset()/s.segmentBytes, segment{pairs: -1, liveBytes: -size, deadBytes: size})
	s.slots.vacate(at)
}

// nextSegment moves the head to a segment in which any pair fits. It reuses one while a quarter of all is dead,
// so that rewriting the same rows takes no more memory. So it does while half is unused, or a new segment would
// take back the memory that displace has just freed for the slots.
func (s *cacheShard) nextSegment() bool {
	if 4*s.deadBytes > len(s.segments)*s.segmentBytes {
		s.compact(slices.IndexFunc(s.segments, func(g segment) bool { return 4*g.deadBytes > s.segmentBytes }), false)
		return true
	}
	if s.isHalfEmpty() {
		s.compact(slices.IndexFunc(s.segments, func(g segment) bool { return 2*g.liveBytes < s.segmentBytes }), false)
		return true
	}
	if s.memory == nil {
		s.memory = mapMemory(s.allowance.mostPerShard())
	}
	if (len(s.segments)+1)*s.segmentBytes > len(s.memory) || !s.allowance.has(s.held, s.segmentBytes) {
		return false
	}
	s.head, s.segments = len(s.segments), append(s.segments, segment{})
	s.updateHeld()
	return true
}

// pair is one in a segment, dead or alive.
type pair struct {
	key          []byte
	offset, size int
}

func (s *cacheShard) pairsIn(number int) iter.Seq[pair] {
	return func(yield func(pair) bool) {
		offset := number * s.segmentBytes
		for end := offset + s.segments[number].end(); offset < end; {
			key, rest := row.Next(s.memory[offset:end])
			_, rest = row.Next(rest)
			next := end - len(rest)
			if !yield(pair{key, offset, next - offset}) {
				return
			}
			offset = next
		}
	}
}

// compact moves a segment's live pairs to its start, and makes it the head. To evict, it keeps only those that
// have been read, and gives them until the next time to be read again.
func (s *cacheShard) compact(number int, evict bool) {
	to := number * s.segmentBytes
	for p := range s.pairsIn(number) {
		at, live := s.slots.pointingAt(tagOf(p.key), p.offset)
		if !live {
			continue
		}
		moved := newSlot(s.slots[at].tag(), to)
		if !evict {
			moved |= s.slots[at] & wasRead
		} else if s.slots[at]&wasRead == 0 {
			s.losses.Add(1)
			s.remove(at, p.size)
			continue
		}
		s.slots[at] = moved
		to += copy(s.memory[to:], s.memory[p.offset:p.offset+p.size])
	}
	s.count(number, segment{deadBytes: -s.segments[number].deadBytes})
	s.head = number
}

// drop removes the keys with a prefix. If they are much of the shard, it is quicker to free all of it.
func (s *cacheShard) drop(prefix []byte) (freed bool) {
	matches := func(yield func(pair) bool) {
		for number := range s.segments {
			for p := range s.pairsIn(number) {
				if bytes.HasPrefix(p.key, prefix) && !yield(p) {
					return
				}
			}
		}
	}
	count := 0
	for range matches {
		if count++; count > s.pairs/4 {
			s.free()
			return true
		}
	}
	if count == 0 {
		return false
	}
	for p := range matches {
		if at, live := s.slots.pointingAt(tagOf(p.key), p.offset); live {
			s.remove(at, p.size)
		}
	}
	return false
}

// The slots grow by a third, or by a twelfth where the allowance has no more.
const slotGrowth, minSlotGrowth = 3, 12

func (s *cacheShard) growSlots() bool {
	for _, part := range [...]int{slotGrowth, minSlotGrowth} {
		count := max(len(s.slots)+len(s.slots)/part, minSlots)
		if s.allowance.has(s.held, (count-len(s.slots))*slotBytes) {
			return s.rehash(count)
		}
	}
	return false
}

// rehash moves to a table of count slots, and leaves out those that point past the segments.
func (s *cacheShard) rehash(count int) bool {
	old, slots := s.slots, mapSlots(count)
	if slots == nil {
		return false
	}
	end := uint(len(s.segments) * s.segmentBytes)
	for _, each := range old {
		if uint(each.offset()) < end {
			slots.insert(each)
		}
	}
	s.slots = slots
	s.table.Store(&slots)
	old.unmap()
	s.updateHeld()
	return true
}

// shrink gives up the last segments and their slots, to hold about this many bytes, which is less than now.
func (s *cacheShard) shrink(bytes int) {
	s.losses.Add(1)
	keep := len(s.segments) * bytes / s.held
	releasePages(s.memory, keep*s.segmentBytes)
	for number, g := range s.segments[keep:] {
		s.count(keep+number, segment{-g.pairs, -g.liveBytes, -g.deadBytes})
	}
	s.segments, s.head, s.hand = s.segments[:keep], max(keep-1, 0), 0
	if s.pairs == 0 || !s.rehash(max(min(s.pairs*4/3, len(s.slots)), minSlots)) {
		s.free()
	}
}

func (s *cacheShard) free() {
	s.losses.Add(1)
	s.table.Store(nil)
	s.slots.unmap()
	unmapMemory(s.memory)
	s.slots, s.memory, s.segments = nil, nil, nil
	s.head, s.hand, s.pairs, s.liveBytes, s.deadBytes = 0, 0, 0, 0, 0
	s.updateHeld()
}

func (s *cacheShard) updateHeld() {
	held := len(s.segments)*s.segmentBytes + len(s.slots)*slotBytes
	s.allowance.held.Add(int64(held - s.held))
	s.held = held
}
