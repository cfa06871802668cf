package store

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/column"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/lake"
	"tarn/tail"
)

// tailChanges is the net effect of a run of a table's entries.
type tailChanges struct {
	// ended holds the IDs of the earlier rows that the entries replace or delete.
	ended *roaring64.Bitmap
	// added holds the entries whose rows or tombstones outlast the run, in commit order.
	added []*tail.Entry
}

// changesAfter sums up the entries after commit in the first generations of a table.
func (s *Snapshot) changesAfter(t *Table, generations []tail.View, commit schema.Commit) (tailChanges, error) {
	var entries, unresolved []*tail.Entry
	for i, generation := range generations {
		after := generation.After(commit)
		entries = append(entries, after...)
		for _, entry := range after {
			if _, known := entry.Replaced(); known {
				continue
			}
			if earlier := newest(generations[:i], entry.Key); earlier != nil {
				entry.SetReplaced(earlier.ID)
			} else {
				unresolved = append(unresolved, entry)
			}
		}
	}
	if err := s.resolveInIndex(t, unresolved); err != nil {
		return tailChanges{}, err
	}
	ids := make([]uint64, 0, len(entries))
	for _, entry := range entries {
		if id, _ := entry.Replaced(); id != 0 {
			ids = append(ids, uint64(id))
		}
	}
	slices.Sort(ids)
	changes := tailChanges{ended: roaring64.BitmapOf(ids...), added: entries[:0]}
	for _, entry := range entries {
		if entry.ID != 0 && !changes.ended.CheckedRemove(uint64(entry.ID)) {
			changes.added = append(changes.added, entry)
		}
	}
	return changes, nil
}

// resolveInIndex finds the rows of the lake that entries replace. Writers leave this to readers,
// so that an acknowledgement never waits for the index.
func (s *Snapshot) resolveInIndex(t *Table, entries []*tail.Entry) error {
	if len(entries) == 0 {
		return nil
	}
	if err := t.checkIndexed(); err != nil {
		return err
	}
	cursor, err := s.base.index.Cursor(t.ID, nil, nil)
	if err != nil {
		return err
	}
	sortByKey(entries)
	for i, entry := range entries {
		s.prefetchAhead(t, i, len(entries), func(i int) []byte { return entries[i].Key })
		found, err := cursor.Find(entry.Key)
		if err != nil {
			return errors.Join(err, cursor.Close())
		}
		entry.SetReplaced(found.ID)
	}
	return cursor.Close()
}

// sortByKey keeps each key's first bytes beside it, which spares most comparisons two cache misses.
func sortByKey(entries []*tail.Entry) {
	type keyed struct {
		prefix uint64
		entry  *tail.Entry
	}
	sorted := make([]keyed, len(entries))
	for i, entry := range entries {
		var prefix [8]byte
		copy(prefix[:], entry.Key)
		sorted[i] = keyed{binary.BigEndian.Uint64(prefix[:]), entry}
	}
	slices.SortFunc(sorted, func(a, b keyed) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		return bytes.Compare(a.entry.Key, b.entry.Key)
	})
	for i := range sorted {
		entries[i] = sorted[i].entry
	}
}

// Diff leads from an earlier set of a table's rows to the snapshot's.
type Diff struct {
	Removed, Added *roaring64.Bitmap

	snapshot *Snapshot
	table    *Table
	entries  []*tail.Entry
	// inTail is set if the lake has none of Added.
	inTail bool
}

// Diff compares a table with the rows held, which were its rows at commit. With commit 0 they may be any.
func (s *Snapshot) Diff(t *Table, commit schema.Commit, held *roaring64.Bitmap) (*Diff, error) {
	inTail := commit >= t.lake.Through
	changes, err := s.changesAfter(t, t.generations(), commit)
	if err != nil {
		return nil, err
	}
	diff := &Diff{Added: roaring64.New(), snapshot: s, table: t, entries: changes.added, inTail: inTail}
	for _, entry := range changes.added {
		if !entry.Tombstone {
			diff.Added.Add(uint64(entry.ID))
		}
	}
	if inTail {
		diff.Removed = roaring64.And(held, changes.ended)
		return diff, nil
	}
	live := t.lake.Live()
	live.AndNot(changes.ended)
	live.Or(diff.Added)
	diff.Added, diff.Removed = roaring64.AndNot(live, held), roaring64.AndNot(held, live)
	return diff, nil
}

// Rows returns the Diff that adds every row of a table.
func (s *Snapshot) Rows(t *Table) (*Diff, error) { return s.Diff(t, 0, roaring64.New()) }

// Count returns the number of a table's rows.
func (s *Snapshot) Count(t *Table) (int64, error) {
	if attached := t.Attached(); attached != nil {
		return attached.Count().Live, nil
	}
	rows, err := s.Rows(t)
	if err != nil {
		return 0, err
	}
	return int64(rows.Added.GetCardinality()), nil
}

// Lake returns the table's files, which are there for as long as a snapshot that has them is pinned.
func (t *Table) Lake() *lake.Table { return t.lake }

// NewSpanReader returns a reader of the lake's files.
func (s *Store) NewSpanReader() (*lake.SpanReader, error) { return s.lake.NewSpanReader() }

// Spans returns the rows of d.Added that are in the lake.
func (d *Diff) Spans() []lake.Span {
	if d.inTail {
		return nil
	}
	return d.table.lake.Spans(d.Added)
}

// InTail returns the part of d that adds the rows of the tail.
func (d *Diff) InTail() *Diff {
	part := *d
	part.Added, part.inTail = roaring64.New(), true
	for _, entry := range d.entries {
		if d.Added.Contains(uint64(entry.ID)) {
			part.Added.Add(uint64(entry.ID))
		}
	}
	return &part
}

// Each visits the rows that are in d.Added.
func (d *Diff) Each(visit lake.Visitor) error {
	for _, span := range lake.InOrder(d.Spans()) {
		if err := d.snapshot.base.timeline.lake.Scan(d.table.Table, span.File, span.IDs, visit); err != nil {
			return err
		}
	}
	return d.eachInTail(visit)
}

// HasNested reports whether one of some columns is nested, which makes EachBatch as slow as Each.
func (t *Table) HasNested(positions []int) bool {
	return slices.ContainsFunc(positions, func(position int) bool { return t.Columns[position].Type.Kind.IsNested() })
}

// EachBatch is Each for some columns. A sample has all the rows of the tail.
func (d *Diff) EachBatch(wanted lake.Projection, visit column.Visitor) error {
	table := d.table.Table
	eachRow := d.Each
	if !d.table.HasNested(wanted.Positions) {
		eachRow = d.eachInTail
		for _, span := range lake.InOrder(d.Spans()) {
			if err := d.snapshot.base.timeline.lake.ScanColumns(table, span, wanted, visit); err != nil {
				return err
			}
		}
	}
	picker := column.NewPicker(table, wanted.Positions, visit)
	if err := eachRow(picker.Add); err != nil {
		return err
	}
	return picker.Flush()
}

func (d *Diff) eachInTail(visit lake.Visitor) error {
	for _, entry := range d.entries {
		if d.Added.Contains(uint64(entry.ID)) {
			if err := visit(entry.ID, row.Fields(d.table.Table, entry.Row)); err != nil {
				return err
			}
		}
	}
	return nil
}

// RowsAt returns the IDs of the rows that a table had at an earlier commit, or nil if the lake has moved past that.
func (s *Snapshot) RowsAt(t *Table, commit schema.Commit) (*roaring64.Bitmap, error) {
	if commit < t.lake.Through {
		return nil, nil
	}
	// This tells each entry which row it ends.
	if _, err := s.changesAfter(t, t.generations(), 0); err != nil {
		return nil, err
	}
	ids := t.lake.Live()
	for _, generation := range t.generations() {
		for _, entry := range generation.After(0) {
			if entry.Commit > commit {
				break
			}
			ended, _ := entry.Replaced()
			if ids.Remove(uint64(ended)); entry.ID != 0 && !entry.Tombstone {
				ids.Add(uint64(entry.ID))
			}
		}
	}
	return ids, nil
}

// EachOf visits those of some rows that are still stored, even if they have been replaced or deleted.
func (s *Snapshot) EachOf(t *Table, ids *roaring64.Bitmap, visit lake.Visitor) error {
	for _, file := range t.lake.Files {
		if err := s.base.timeline.lake.Scan(t.Table, file.WithDeleted(), ids, visit); err != nil {
			return err
		}
	}
	rest := Diff{Added: ids, table: t}
	for _, generation := range t.generations() {
		rest.entries = append(rest.entries, generation.After(0)...)
	}
	return rest.eachInTail(visit)
}
