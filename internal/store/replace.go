package store

import (
	"cmp"
	"context"
	"errors"

	"tarn/internal/base/durable"
	"tarn/internal/base/row"
	"tarn/keyindex"
)

// A Replace of a table with a version column leaves a tombstone under every key that it does not put.
// The tombstones that are there stay in their files, so that they expire on time however often the
// table is replaced. Only a damaged table is reset, with new tombstones for all that can be read.

// formerEntry marks a value of a batch's sorter that holds what its key had before a Replace.
const formerEntry entryKind = 0

// resets reports whether the batch ends all earlier rows and tombstones.
func (b *Batch) resets() bool { return b.mode == Replace && !b.keepsTombstones }

// sortFormer gives the sorter the version of each of a table's keys. Of several, the last counts.
func (b *Batch) sortFormer(ctx context.Context, snapshot *Snapshot, table *Table) error {
	b.keepsTombstones = table.isTiered()
	for _, file := range table.lake.Files {
		if b.keepsTombstones && file.Tombstones != 0 {
			b.keepsTombstones = !table.findDamage(b.store.lake, file)
		}
	}
	var fields []byte
	add := func(key []byte, former keyindex.Row) error {
		if former.ID != 0 {
			fields = b.appendTombstone(fields[:0], row.Fields(table.Table, former.Stored))
			former.Stored = fields
		}
		b.value = former.AppendTo(append(b.value[:0], byte(formerEntry)))
		return cmp.Or(b.sorter.Add(key, b.value), ctx.Err())
	}
	each := snapshot.eachIndexed
	if table.unindexed {
		each = snapshot.eachReadable
	}
	if err := each(table, add); err != nil {
		return err
	}
	for _, generation := range table.generations() {
		for _, entry := range generation.After(0) {
			if err := add(entry.Key, entryRow(entry)); err != nil {
				return err
			}
		}
	}
	return nil
}

// eachReadable visits a table's rows and tombstones in the lake, but for those of damaged files.
func (s *Snapshot) eachReadable(table *Table, visit keyVisitor) error {
	for _, file := range table.lake.Files {
		err := s.base.timeline.lake.Scan(table.Table, file, nil, withKeys(table.Table, file.Tombstones != 0, visit))
		if errors.Is(err, durable.ErrDamaged) {
			s.base.timeline.config.Logger.Warn("a table is replaced without the versions of the keys in a damaged file",
				"table", table.Name, "cause", err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (s *keyState) noteFormer(value []byte) {
	former := keyindex.DecodeRow(value[1:])
	former.Stored = append(s.former.Stored[:0], former.Stored...)
	s.former = former
}

// keepVersion completes a key of a Replace. A row of the body stands whatever its version, since the
// body is the whole table. Any other key is left with the latest version that it has had.
func (b *Batch) keepVersion(state *keyState) {
	former := state.former
	if former.ID == 0 {
		return
	}
	if b.keepsTombstones {
		state.stored = former.ID
	}
	if state.kind == deleteEntry || state.kind == tombstoneEntry && b.isLate(state.fields, former.Stored) {
		state.kind, state.fields = tombstoneEntry, append(state.fields[:0], former.Stored...)
		state.changed = !former.Tombstone || !b.keepsTombstones
	}
}
