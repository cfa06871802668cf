package slice

import (
	"context"
	"math/bits"
	"slices"
)

// lacking returns the fields that some of the target's slices lack, if that is all that is wrong with them and
// there is room. It needs the table's lock. A row of an attached table may be gone for the scan and then come back.
func (j *load) lacking() (fields Fields, only bool) {
	if j.target.slices == nil || j.table.Definition.External != nil {
		return 0, false
	}
	for s, number := range j.known {
		// The load does not follow an unfit field, so it could not add rows to a slice that has one.
		hasUnfit := s.fields&^j.own.fields != 0
		isOnDisk := slices.ContainsFunc(s.Chunks, func(c Chunk) bool { return c.file != nil })
		if j.state[number].from != Null || hasUnfit || isOnDisk {
			return 0, false
		}
		fields |= j.own.fields &^ s.fields
	}
	_, held := j.set.Held()
	return fields, held+8*j.table.lastRow()*int64(fields.width()) <= j.set.config.Bytes
}

// borrow starts the load's own layout with the rows of the target. It needs the table's lock.
func (j *load) borrow() {
	t := j.table
	j.version, j.commit, j.ids = t.version, t.commit, t.ids.Clone()
	for s, number := range j.known {
		s.flush(&t.builder, j.own.Order)
		rows := Contents{Chunks: s.Chunks, Version: s.Version}
		j.own.slices[number] = &slice{fields: s.fields, from: Null, Contents: rows, unsorted: s.unsorted}
	}
}

// widen adds fields to the borrowed chunks, which is several times quicker than filling them anew. A row that
// has been deleted since gets a zero, and is gone again before the slices are handed over.
func (j *load) widen(ctx context.Context, rows source) error {
	_, held := j.set.Held()
	j.room, j.shared = j.set.config.Bytes-held, j.table.sharedBytes()
	var byID []int64
	for _, f := range j.table.fieldsIn(j.added) {
		if byID == nil && !j.ids.IsEmpty() {
			byID = make([]int64, j.ids.Maximum()+1)
		} else {
			clear(byID)
		}
		parts := rows.split(j.workers())
		err := inParallel(ctx, len(parts), func(ctx context.Context, part int) error {
			return j.readField(ctx, parts[part], f, byID)
		})
		if err != nil {
			return err
		}
		err = j.eachSlice(ctx, func(b *builder, s *slice) {
			if !s.fields.has(f.ID) {
				s.addField(b, f, byID)
			}
		})
		if err != nil {
			return err
		}
	}
	for _, s := range j.own.slices {
		if s != nil {
			s.setChunks(s.Chunks)
		}
	}
	return nil
}

func (j *load) readField(ctx context.Context, rows source, f *Field, byID []int64) error {
	fields := []*Field{f}
	return eachBlock(ctx, rows, fields, func(b *block) error {
		if j.sharedGrowth() > j.room {
			return ErrNoRoom
		}
		j.table.noteFarTimes(b, fields)
		for i, id := range b.ids {
			if id < int64(len(byID)) {
				byID[id] = b.values[f.ID][i]
			}
		}
		return nil
	})
}

func (s *slice) addField(b *builder, f *Field, byID []int64) {
	s.fields, s.Chunks = s.fields|f.Bit(), slices.Clone(s.Chunks)
	for i, c := range s.Chunks {
		b.values = c.ids.Gather(slices.Grow(b.values[:0], c.Len), Span(0, c.Len))
		for row, id := range b.values {
			// The greatest IDs may be those of deleted rows.
			if b.values[row] = 0; id < int64(len(byID)) {
				b.values[row] = byID[id]
			}
		}
		body := &Body{Len: c.Len, Fields: make([]Packed, bits.Len64(uint64(s.fields))), ids: c.ids}
		copy(body.Fields, c.Fields)
		body.Fields[f.ID] = pack(b.values)
		body.bytes = c.bytes + body.Fields[f.ID].bytes()
		body.notes.Store(c.notes.Load())
		s.Chunks[i].Body = body
	}
}
