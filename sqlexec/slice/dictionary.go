package slice

import (
	"bytes"
	"hash/maphash"
	"math"
	"sync"
	"sync/atomic"

	"tarn/internal/base/row"
)

// Dictionary gives each distinct value a code, from 1 up in the order of their coming. Code 0 is NULL.
// A value is as package row has it. A Dictionary is safe for concurrent use.
type Dictionary struct {
	// maxBytes keeps one column of long or unique values from taking the room of all slices.
	maxBytes int
	full     atomic.Bool
	bytes    atomic.Int64

	mu      sync.RWMutex
	entries Entries
	// slots is an open-addressed table that is at most half full. A slot has a hash above a code.
	slots []uint64
	// small remembers the codes of small integers, which is several times quicker.
	small []uint32
}

// Entries is the values of a dictionary at one moment.
type Entries struct {
	data []byte
	// ends has the end of each code's value in data.
	ends []uint32
}

// Len is one more than the greatest code.
func (e *Entries) Len() int { return len(e.ends) }

// Value returns a code's value, which must not be changed.
func (e *Entries) Value(code int64) []byte {
	if code == 0 {
		return nil
	}
	return e.data[e.ends[code-1]:e.ends[code]:e.ends[code]]
}

var seed = maphash.MakeSeed()

func newDictionary(maxBytes int64) *Dictionary {
	entries := Entries{data: []byte{}, ends: []uint32{0}}
	return &Dictionary{maxBytes: int(min(maxBytes, math.MaxInt32)), entries: entries, slots: make([]uint64, 16)}
}

// Entries returns the values so far.
func (d *Dictionary) Entries() Entries {
	d.mu.RLock()
	defer d.mu.RUnlock()
	return d.entries
}

// Full reports that a value has been turned away, and got the code of NULL.
func (d *Dictionary) Full() bool { return d.full.Load() }

// Find returns a value's code, or 0 if it has none.
func (d *Dictionary) Find(value []byte) int64 {
	d.mu.RLock()
	defer d.mu.RUnlock()
	_, code := d.find(value, uint32(maphash.Bytes(seed, value)))
	return code
}

// Add returns a value's code, which is new if need be.
func (d *Dictionary) Add(value []byte) int64 {
	if value == nil {
		return 0
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.add(value)
}

func (d *Dictionary) find(value []byte, hash uint32) (slot uint32, code int64) {
	mask := uint32(len(d.slots) - 1)
	for slot = hash & mask; d.slots[slot] != 0; slot = (slot + 1) & mask {
		code := int64(uint32(d.slots[slot]))
		if uint32(d.slots[slot]>>32) == hash && bytes.Equal(d.entries.Value(code), value) {
			return slot, code
		}
	}
	return slot, 0
}

// add needs d.mu, and a value that is not NULL.
func (d *Dictionary) add(value []byte) int64 {
	hash, e := uint32(maphash.Bytes(seed, value)), &d.entries
	slot, code := d.find(value, hash)
	if code != 0 {
		return code
	}
	if len(e.data)+len(value)+4*len(e.ends)+8*len(d.slots) > d.maxBytes {
		d.full.Store(true)
		return 0
	}
	code, e.data = int64(len(e.ends)), append(e.data, value...)
	d.slots[slot], e.ends = uint64(hash)<<32|uint64(code), append(e.ends, uint32(len(e.data)))
	if 2*len(e.ends) > len(d.slots) {
		d.grow()
	}
	d.bytes.Store(int64(cap(e.data) + 4*cap(e.ends) + 8*len(d.slots) + 4*len(d.small)))
	return code
}

func (d *Dictionary) grow() {
	grown := make([]uint64, 2*len(d.slots))
	mask := uint32(len(grown) - 1)
	for _, held := range d.slots {
		if held == 0 {
			continue
		}
		slot := uint32(held>>32) & mask
		for grown[slot] != 0 {
			slot = (slot + 1) & mask
		}
		grown[slot] = held
	}
	d.slots = grown
}

// addIntegers replaces numbers by their codes. It needs d.mu.
func (d *Dictionary) addIntegers(values []int64) {
	var buffer [16]byte
	for i, v := range values {
		if uint64(v) < uint64(len(d.small)) && d.small[v] != 0 {
			values[i] = int64(d.small[v])
			continue
		}
		if values[i] = 0; v == Null {
			continue
		}
		values[i] = d.add(row.At(row.AppendInt(buffer[:0], v), 0))
		// Up to here the table takes no more than the slots do.
		if limit := 2 * len(d.slots); uint64(v) < uint64(limit) {
			d.small = append(d.small, make([]uint32, limit-len(d.small))...)
			d.small[v] = uint32(values[i])
		}
	}
}
