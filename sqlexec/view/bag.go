package view

import (
	"bytes"
	"encoding/binary"
	"iter"
	"slices"

	"tarn/internal/base/row"
)

// bag is a sorted multiset of byte strings in the state: a B-tree that counts. Most bags are one page.
type bag struct {
	*state
	root *page
}

// bag returns the one whose root is an entry of its own. It must be asked for again after a row has been given.
func (s *state) bag(prefix string, rest ...byte) bag {
	return bag{s, load(s, prefix, rest, decodePage)}
}

// page is a leaf, unless it has children. Then an item is a bound that none of its child's is below, and a count is
// the child's total.
type page struct {
	slot
	// owner is nil unless the page is stored as a part of that.
	owner    entry
	items    [][]byte
	counts   []int64
	children []int64
	bytes    int
}

const (
	// pageBytes is about what one change makes a commit write on each level.
	pageBytes = 1024
	// itemOverhead is an item's memory besides its bytes.
	itemOverhead = 40
)

func (p *page) appendTo(dst []byte) []byte {
	if len(p.items) == 0 {
		return dst
	}
	return p.appendItems(dst)
}

func (p *page) appendItems(dst []byte) []byte {
	dst = binary.AppendVarint(binary.AppendVarint(dst, int64(len(p.items))), int64(len(p.children)))
	for i, item := range p.items {
		dst = binary.AppendVarint(row.AppendBytes(dst, item), p.counts[i])
	}
	for _, child := range p.children {
		dst = binary.AppendVarint(dst, child)
	}
	return dst
}

func decodePage(data []byte) *page {
	p, in := &page{}, decoder(data)
	if data != nil {
		p.read(&in)
	}
	return p
}

func (p *page) read(in *decoder) {
	items, children := in.number(), in.number()
	p.items, p.counts = make([][]byte, items, items+1), make([]int64, items, items+1)
	for i := range p.items {
		p.items[i], p.counts[i] = in.field(), in.number()
		p.bytes += len(p.items[i]) + 2
	}
	for range children {
		p.children = append(p.children, in.number())
	}
}

// touch notes a change in whatever entry stores the page.
func (b bag) touch(p *page, growth int) {
	if p.owner != nil {
		b.state.touch(p.owner, growth)
	} else {
		b.state.touch(p, growth)
	}
}

func (p *page) isLeaf() bool { return len(p.children) == 0 }

func (p *page) total() (total int64) {
	for _, count := range p.counts {
		total += count
	}
	return total
}

// find returns where an item is or would be in a leaf, and else the child that would have it.
func (p *page) find(item []byte) (at int, found bool) {
	// Rows mostly come in the order of time.
	if at = len(p.items); at > 0 && bytes.Compare(item, p.items[at-1]) <= 0 {
		at, found = slices.BinarySearchFunc(p.items, item, bytes.Compare)
	}
	if p.isLeaf() || found {
		return at, found
	}
	return max(at-1, 0), false
}

func pageKey(id int64) (key [8]byte) {
	binary.BigEndian.PutUint64(key[:], uint64(id))
	return key
}

func (b bag) child(p *page, at int) *page {
	key := pageKey(p.children[at])
	return load(b.state, pagePrefix, key[:], decodePage)
}

func (b bag) total() int64 { return b.root.total() }

// add changes the count of an item, which it copies, and returns the new one.
func (b bag) add(item []byte, count int64) int64 {
	root := b.root
	after := b.addTo(root, item, count)
	if root.isFull() {
		// The root stays under its key, so all that it has moves down.
		id, only := b.newPage(root, 0)
		b.insert(root, 0, nil, only.total())
		root.children = []int64{id}
		b.split(root, 0, only, item)
	}
	return after
}

func (p *page) isFull() bool {
	return p.bytes > pageBytes && (p.isLeaf() && len(p.items) > 1 || len(p.items) > 7)
}

func (b bag) addTo(p *page, item []byte, count int64) (after int64) {
	at, found := p.find(item)
	if p.isLeaf() && !found {
		b.insert(p, at, bytes.Clone(item), 0)
	}
	if p.counts[at] += count; p.isLeaf() {
		after = p.counts[at]
	} else {
		child := b.child(p, at)
		if after = b.addTo(child, item, count); child.isFull() {
			b.split(p, at, child, item)
		} else if after == 0 && p.counts[at] != 0 && at > 0 && bytes.HasPrefix(item, p.items[at]) {
			b.renewBound(p, at)
		}
	}
	if b.touch(p, 0); after < 0 {
		b.fail(errAstray)
	}
	if p.counts[at] == 0 {
		b.remove(p, at)
	}
	return after
}

// renewBound keeps a bound the start of its child's first item, so that nothing stays of one that has been erased.
func (b bag) renewBound(p *page, at int) {
	first, old := bag{b.state, b.child(p, at)}.at(0), p.items[at]
	if b.err == nil && !bytes.HasPrefix(first, old) {
		p.items[at] = boundBetween(old, first)
		p.bytes += len(p.items[at]) - len(old)
	}
}

// boundBetween returns the shortest start of an item that is above an earlier one.
func boundBetween(below, item []byte) []byte {
	shared := 0
	for shared < len(below) && below[shared] == item[shared] {
		shared++
	}
	return bytes.Clone(item[:shared+1])
}

func (b bag) insert(p *page, at int, item []byte, count int64) {
	p.items, p.counts, p.bytes = slices.Insert(p.items, at, item), slices.Insert(p.counts, at, count), p.bytes+len(item)+2
	b.touch(p, len(item)+itemOverhead)
}

func (b bag) remove(p *page, at int) {
	b.touch(p, -len(p.items[at]))
	p.bytes -= len(p.items[at]) + 2
	if p.items, p.counts = slices.Delete(p.items, at, at+1), slices.Delete(p.counts, at, at+1); p.isLeaf() {
		return
	}
	// The first child takes all that is below the second, so its bound must be below everything.
	if p.children = slices.Delete(p.children, at, at+1); at == 0 && len(p.items) > 0 {
		p.bytes, p.items[0] = p.bytes-len(p.items[0]), nil
	}
}

// split moves the end of a full child to a new one. If the child has grown at its very end, it stays nearly full.
func (b bag) split(parent *page, at int, child *page, added []byte) {
	cut := len(child.items) / 2
	if last := len(child.items) - 1; bytes.Compare(added, child.items[last]) >= 0 {
		cut = last
	}
	bound := child.items[cut]
	if child.isLeaf() {
		bound = boundBetween(child.items[cut-1], bound)
	}
	id, sibling := b.newPage(child, cut)
	if !sibling.isLeaf() {
		sibling.bytes, sibling.items[0] = sibling.bytes-len(bound), nil
	}
	b.insert(parent, at+1, bound, sibling.total())
	parent.counts[at], parent.children = parent.counts[at]-parent.counts[at+1], slices.Insert(parent.children, at+1, id)
}

// newPage moves the items of a page, from one on, to a new page.
func (b bag) newPage(from *page, cut int) (id int64, p *page) {
	last := b.cell(lastPageKey)
	id, _ = binary.Varint(last.value)
	id++
	b.set(last, binary.AppendVarint(nil, id))
	p = &page{items: slices.Clone(from.items[cut:]), counts: slices.Clone(from.counts[cut:])}
	if !from.isLeaf() {
		p.children, from.children = slices.Clone(from.children[cut:]), from.children[:cut]
	}
	for _, item := range p.items {
		p.bytes += len(item) + 2
	}
	from.items, from.counts, from.bytes = slices.Delete(from.items, cut, len(from.items)), from.counts[:cut], from.bytes-p.bytes
	b.touch(from, -p.bytes)
	key := pageKey(id)
	b.admit(pagePrefix+string(key[:]), p, p.bytes)
	b.touch(p, 0)
	return id, p
}

// below counts the items that are less than one.
func (b bag) below(item []byte) (below int64) {
	for p := b.root; ; {
		at, _ := p.find(item)
		for _, passed := range p.counts[:at] {
			below += passed
		}
		if p.isLeaf() {
			return below
		}
		p = b.child(p, at)
	}
}

// at returns the item with a rank, from 0. It must not be changed.
func (b bag) at(rank int64) []byte {
	for p := b.root; ; {
		at := 0
		for ; at < len(p.counts) && rank >= p.counts[at]; at++ {
			rank -= p.counts[at]
		}
		if at == len(p.counts) {
			b.fail(errAstray)
			return appendPayload(nil, row.AppendNull(nil))
		} else if p.isLeaf() {
			return p.items[at]
		}
		p = b.child(p, at)
	}
}

// from yields the items from one on, in order, with their counts. The bag must not be changed meanwhile.
func (b bag) from(first []byte) iter.Seq2[[]byte, int64] {
	return func(yield func([]byte, int64) bool) { b.walk(b.root, first, yield) }
}

func (b bag) walk(p *page, first []byte, yield func([]byte, int64) bool) bool {
	for at, _ := p.find(first); at < len(p.items); at++ {
		if p.isLeaf() && !yield(p.items[at], p.counts[at]) || !p.isLeaf() && !b.walk(b.child(p, at), first, yield) {
			return false
		}
	}
	return true
}

// first returns the least item with a prefix, or nil.
func (b bag) first(prefix []byte) []byte {
	for item := range b.from(prefix) {
		if bytes.HasPrefix(item, prefix) {
			return item
		}
		break
	}
	return nil
}
