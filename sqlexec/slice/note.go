package slice

import "slices"

// note is something that scans have worked out from a chunk. It goes when the chunk does.
type note struct {
	key   Derived
	value any
	bytes int
}

// maxNotes bounds the search for one, and their memory.
const maxNotes = 24

func (b *Body) allNotes() []note {
	if notes := b.notes.Load(); notes != nil {
		return *notes
	}
	return nil
}

// Note returns what was last noted under a key, or nil.
func (b *Body) Note(key Derived) any {
	for _, each := range b.allNotes() {
		if each.key == key {
			return each.value
		}
	}
	return nil
}

// SetNote notes a value of some size, in the place of the oldest if need be. Of two at once, one may be lost.
func (b *Body) SetNote(key Derived, value any, bytes int) {
	notes := slices.DeleteFunc(slices.Clone(b.allNotes()), func(each note) bool { return each.key == key })
	notes = append(notes[max(0, len(notes)+1-maxNotes):], note{key, value, bytes})
	b.notes.Store(&notes)
}

func (b *Body) noteBytes() (total int) {
	for _, each := range b.allNotes() {
		total += each.bytes
	}
	return total
}

// Excerpt returns a body of some fields of some rows, of which there is at least one, and its size.
func (b *Body) Excerpt(fields Fields, rows Rows) (excerpt *Body, bytes int) {
	excerpt, values := &Body{Len: len(rows), Fields: make([]Packed, len(b.Fields))}, make([]int64, len(rows))
	for id := range excerpt.Fields {
		if fields.has(id) {
			excerpt.Fields[id] = pack(b.Fields[id].Gather(values, rows))
		}
		bytes += excerpt.Fields[id].bytes()
	}
	return excerpt, chunkOverhead + bytes
}
