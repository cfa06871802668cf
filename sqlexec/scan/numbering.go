package scan

import (
	"math/bits"
	"slices"
	"sync"
)

// numbering gives distinct values the numbers from 0 up, in the order of their coming.
type numbering struct {
	// values is by number.
	values []int64
	// direct is by value, for those that are small, and slots is an open-addressed table for the others.
	// Both hold a number plus one.
	direct, slots []int32
	hashed        int
}

// maxDirect keeps direct to four megabytes.
const maxDirect = 1 << 20

// assign returns the numbers of values, in dst.
func (n *numbering) assign(dst, values []int64) []int64 {
	dst = dst[:len(values)]
	direct, last, lastNumber := n.direct, int64(0), int32(-1)
	for i, v := range values {
		if uint64(v) < uint64(len(direct)) && direct[v] != 0 {
			dst[i] = int64(direct[v] - 1)
			continue
		}
		// Times come in runs.
		if v != last || lastNumber < 0 {
			last, lastNumber = v, n.number(v)
			direct = n.direct
		}
		dst[i] = int64(lastNumber)
	}
	return dst
}

// assignCodes is assign for values from 0 up to a limit of at most maxDirect, of which many are new. It has no
// branch to mispredict, so its reads miss the cache together.
func (n *numbering) assignCodes(dst, values []int64, limit int64) []int64 {
	n.place(limit - 1)
	count := len(n.values)
	dst, direct := dst[:len(values)], n.direct
	known := slices.Grow(n.values, len(values))[:count+len(values)]
	for i, v := range values {
		number := direct[v]
		isNew := truth(number == 0)
		known[count] = v
		count += int(isNew)
		number |= int32(count) & int32(-isNew)
		direct[v], dst[i] = number, int64(number-1)
	}
	n.values = known[:count]
	return dst
}

func (n *numbering) number(v int64) int32 {
	place := n.place(v)
	if *place == 0 {
		if n.values = append(n.values, v); uint64(v) >= maxDirect {
			n.hashed++
		}
		*place = int32(len(n.values))
	}
	return *place - 1
}

// has reports whether a value has a number.
func (n *numbering) has(v int64) bool {
	if uint64(v) < maxDirect {
		return v < int64(len(n.direct)) && n.direct[v] != 0
	}
	return n.hashed > 0 && *n.slot(v) != 0
}

// place returns where a value's number is or belongs.
func (n *numbering) place(v int64) *int32 {
	if uint64(v) < maxDirect {
		if v >= int64(len(n.direct)) {
			n.direct = append(n.direct, make([]int32, 1<<bits.Len64(uint64(v))-len(n.direct))...)
		}
		return &n.direct[v]
	}
	if 2*n.hashed >= len(n.slots) {
		n.slots = make([]int32, max(64, 4*len(n.slots)))
		for number, held := range n.values {
			if uint64(held) >= maxDirect {
				*n.slot(held) = int32(number) + 1
			}
		}
	}
	return n.slot(v)
}

func (n *numbering) slot(v int64) *int32 {
	high, low := bits.Mul64(uint64(v), 0x9e3779b97f4a7c15)
	for at := high ^ low ^ low>>32; ; at++ {
		if slot := &n.slots[at&uint64(len(n.slots)-1)]; *slot == 0 || n.values[*slot-1] == v {
			return slot
		}
	}
}

func (n *numbering) reset() {
	for _, v := range n.values {
		if uint64(v) < maxDirect {
			n.direct[v] = 0
		}
	}
	if len(n.slots) > 1024+64*n.hashed {
		n.slots = nil
	} else if n.hashed > 0 {
		clear(n.slots)
	}
	n.values, n.hashed = n.values[:0], 0
}

func (n *numbering) bytes() int { return 8*cap(n.values) + 4*(len(n.direct)+len(n.slots)) }

// numberings are shared by all programs, since their tables are large and mostly idle.
var numberings = sync.Pool{New: func() any { return new(numbering) }}
