package extsort

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math/bits"
	"slices"

	"tarn/internal/base/row"
)

// buffer holds pairs in memory. They lie in blocks, so that more room never means a copy.
type buffer struct {
	blocks, spare [][]byte
	places        []place
	bytes         int
}

// place locates a pair. Most comparisons are settled by the key's first bytes.
type place struct {
	prefix        uint64
	block, offset uint32
}

const placeBytes, minBlockBytes, maxBlockBytes = 16, 512, 1 << 20

func (b *buffer) add(key, value []byte) {
	last := len(b.blocks) - 1
	if size := len(key) + len(value) + 2*binary.MaxVarintLen32; last < 0 || cap(b.blocks[last])-len(b.blocks[last]) < size {
		b.addBlock(size)
		last++
	}
	if len(b.places) == cap(b.places) {
		// append grows a large slice by a quarter, which would copy each place five times.
		b.places = slices.Grow(b.places, len(b.places))
	}
	var prefix [8]byte
	copy(prefix[:], key)
	offset := len(b.blocks[last])
	b.places = append(b.places, place{binary.BigEndian.Uint64(prefix[:]), uint32(last), uint32(offset)})
	b.blocks[last] = appendPair(b.blocks[last], key, value)
	b.bytes += placeBytes + len(b.blocks[last]) - offset
}

func (b *buffer) addBlock(least int) {
	if last := len(b.blocks) - 1; last >= 0 {
		b.bytes += cap(b.blocks[last]) - len(b.blocks[last])
	}
	if last := len(b.spare) - 1; last >= 0 && least <= maxBlockBytes {
		b.blocks, b.spare = append(b.blocks, b.spare[last][:0]), b.spare[:last]
		return
	}
	b.blocks = append(b.blocks, make([]byte, 0, max(least, minBlockBytes, min(b.bytes/2, maxBlockBytes))))
}

// reset keeps the blocks of the full size for the next pairs.
func (b *buffer) reset() {
	b.spare = append(b.spare, slices.DeleteFunc(b.blocks, func(block []byte) bool { return cap(block) != maxBlockBytes })...)
	b.blocks, b.places, b.bytes = nil, b.places[:0], 0
}

func (b *buffer) at(p place) []byte { return b.blocks[p.block][p.offset:] }

func (b *buffer) each(visit visitor) error {
	b.sort()
	for _, p := range b.places {
		if err := visit(splitPair(b.at(p))); err != nil {
			return err
		}
	}
	return nil
}

func (b *buffer) compare(x, y place) int {
	if x.prefix != y.prefix {
		return cmp.Compare(x.prefix, y.prefix)
	}
	keyX, _ := row.Next(b.at(x))
	keyY, _ := row.Next(b.at(y))
	return cmp.Or(bytes.Compare(keyX, keyY), cmp.Compare(x.block, y.block), cmp.Compare(x.offset, y.offset))
}

func (b *buffer) sort() {
	if !slices.IsSortedFunc(b.places, b.compare) {
		b.sortByRadix(b.places)
	}
}

// sortByRadix deals the places out by the first eight bits in which their prefixes differ, and sorts each pile.
func (b *buffer) sortByRadix(places []place) {
	const fewPlaces = 32
	var differing uint64
	for _, p := range places {
		differing |= p.prefix ^ places[0].prefix
	}
	if differing == 0 || len(places) <= fewPlaces {
		slices.SortFunc(places, b.compare)
		return
	}
	shift := max(0, bits.Len64(differing)-8)
	var next, ends [256]int
	for _, p := range places {
		ends[uint8(p.prefix>>shift)]++
	}
	for pile := 1; pile < len(ends); pile++ {
		next[pile], ends[pile] = ends[pile-1], ends[pile-1]+ends[pile]
	}
	start := 0
	for pile, end := range ends {
		for next[pile] < end {
			at, home := next[pile], uint8(places[next[pile]].prefix>>shift)
			places[at], places[next[home]] = places[next[home]], places[at]
			next[home]++
		}
		if end-start > 1 {
			b.sortByRadix(places[start:end])
		}
		start = end
	}
}
