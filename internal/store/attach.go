package store

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/keyindex"
	"tarn/lake"
)

// Attached returns the files of an attached table, or nil.
func (t *Table) Attached() *lake.Attachment { return t.lake.Attached }

// attachRecord is the body of an attachSection. It leaves out the files that are kept as they were.
type attachRecord struct {
	lake.Attachment
	// Keeps counts the first files of the attachment before, which Files follows. Edited replaces some of them, by rank.
	Keeps  int                        `json:"keeps,omitempty"`
	Edited map[int]*lake.AttachedFile `json:"edited,omitempty"`
}

func decodeAttachRecord(body []byte) (*attachRecord, error) {
	record := new(attachRecord)
	err := json.Unmarshal(body, record)
	// Most files have one shape, and need not each hold its text.
	for i := 1; i < len(record.Files) && err == nil; i++ {
		if file, last := record.Files[i], record.Files[i-1]; file != nil && last != nil && file.Shape == last.Shape {
			file.Shape = last.Shape
		}
	}
	for rank, file := range record.Edited {
		if rank < 0 || rank >= record.Keeps || file == nil {
			return nil, errors.New("it edits a file that it does not keep")
		}
	}
	return record, err
}

func (t *Table) attach(commit schema.Commit, record *attachRecord) {
	files := record.Attachment
	if record.Keeps > 0 {
		files.Files = slices.Concat(t.Attached().Files, record.Files)
		for rank, file := range record.Edited {
			files.Files[rank] = file
		}
	}
	t.lake = &lake.Table{Through: commit, Attached: &files}
	for _, file := range record.Files {
		t.shared.noteRow(file.First + schema.RowID(idsOf(file)) - 1)
	}
}

// idsOf gives an empty file an ID too, so that no two files start alike.
func idsOf(file *lake.AttachedFile) uint64 { return uint64(max(file.Rows, 1)) }

// Attach makes next the files of a table. It takes no turn, so its caller must not attach to one table
// twice at once. For a keyed table it returns a KeyChange, which must be finished before the commit.
//
// The files of next are the caller's own copies, which Attach completes, but for those that are Kept. One that stays has its
// First row ID, and a new one has 0. If none stays, the index is built anew.
func (tx *Tx) Attach(ctx context.Context, table *schema.Table, next *lake.Attachment) (*KeyChange, error) {
	b, err := tx.newBatch(table, Replace)
	if err != nil {
		return nil, err
	}
	b.current, b.attached = true, &attachRecord{*next, next.Kept, map[int]*lake.AttachedFile{}}
	if b.attached.Files = next.Files[next.Kept:]; next.Kept > 0 {
		b.mode = Upsert
	}
	for _, file := range b.attached.Files {
		if file.First != 0 {
			b.mode = Upsert
			continue
		}
		count := idsOf(file)
		file.First = schema.RowID(b.shared.lastRow.Add(count) - count + 1)
	}
	if !table.Keyed() {
		return nil, nil
	}
	b.pinned = tx.store.Acquire()
	change := &KeyChange{batch: b, files: next.Files, ended: roaring64.New(), Needed: roaring64.New(), edits: map[int]*leftOut{}}
	var previous []*lake.AttachedFile
	if current := b.pinned.Table(table.ID); b.mode == Upsert && current != nil {
		if err := current.checkIndexed(); err != nil {
			return nil, err
		}
		previous, change.index = current.Attached().Files, b.pinned.base.index
	}
	b.files, b.sorter = newBulkFiles(tx.store.env, table), tx.store.indexer.newSorter()
	change.compare(previous)
	return change, Retryable(change.sortEnded(ctx))
}

// KeyChange works out what the index must be told when an attached table's files change. Its user
// reads the rows that are Needed, passes them to Add in any order, and then calls Finish.
type KeyChange struct {
	// Needed holds the rows that may enter the index.
	Needed *roaring64.Bitmap

	batch *Batch
	files []*lake.AttachedFile
	// index is nil if it has nothing that stays.
	index *keyindex.View
	// ended holds the rows that leave the index.
	ended *roaring64.Bitmap
	// byID holds the files' ranks, in the order of their row IDs.
	byID []int32
	// edits holds, by rank, the files in which other rows may be left out than before.
	edits map[int]*leftOut
}

type leftOut struct{ shadowed, keyless *roaring64.Bitmap }

func (c *KeyChange) edit(rank int) *leftOut {
	if c.edits[rank] == nil {
		file := c.files[rank]
		c.edits[rank] = &leftOut{file.Shadowed.Bitmap(), file.Keyless.Bitmap()}
	}
	return c.edits[rank]
}

func liveIDs(file *lake.AttachedFile) *roaring64.Bitmap {
	return file.IDs(file.Deleted, file.Excluded, file.Shadowed, file.Keyless)
}

func (c *KeyChange) compare(previous []*lake.AttachedFile) {
	files, kept := c.files, c.batch.attached.Keeps
	before := map[schema.RowID]*lake.AttachedFile{}
	for _, file := range previous[min(kept, len(previous)):] {
		before[file.First] = file
	}
	for rank := kept; rank < len(files); rank++ {
		file := files[rank]
		old := before[file.First]
		delete(before, file.First)
		if old == nil {
			c.Needed.Or(file.IDs(file.Deleted, file.Excluded))
			continue
		}
		file.Shadowed, file.Keyless = old.Shadowed, old.Keyless
		if old.Vector != file.Vector {
			c.ended.Or(roaring64.And(liveIDs(old), file.IDsOf(file.Deleted)))
			c.Needed.Or(roaring64.And(old.IDsOf(old.Deleted), file.IDs(file.Deleted, file.Excluded)))
			deleted, edit := file.Deleted.Bitmap(), c.edit(rank)
			edit.shadowed.AndNot(deleted)
			edit.keyless.AndNot(deleted)
		}
	}
	for _, removed := range before {
		c.ended.Or(liveIDs(removed))
	}
	c.byID = make([]int32, len(files))
	someEnd := !c.ended.IsEmpty()
	for rank, file := range files {
		c.byID[rank] = int32(rank)
		// A row that has lost to one that now ends gets another chance.
		if someEnd && file.Shadowed.Count() > 0 {
			edit := c.edit(rank)
			c.Needed.Or(file.IDsOf(lake.NewPositions(edit.shadowed)))
			edit.shadowed = roaring64.New()
		}
	}
	slices.SortFunc(c.byID, func(a, b int32) int { return cmp.Compare(files[a].First, files[b].First) })
}

// placeOf returns the rank of a row's file, and its position there.
func (c *KeyChange) placeOf(id schema.RowID) (rank int, position uint64) {
	files := c.files
	index, found := slices.BinarySearchFunc(c.byID, id, func(rank int32, id schema.RowID) int {
		return cmp.Compare(files[rank].First, id)
	})
	if !found {
		index--
	}
	rank = int(c.byID[index])
	return rank, uint64(id - files[rank].First)
}

// sortEnded searches the index for the keys of the rows that end, since their files may be gone.
func (c *KeyChange) sortEnded(ctx context.Context) error {
	if c.ended.IsEmpty() {
		return nil
	}
	cursor, err := c.index.Cursor(c.batch.table.ID, nil, nil)
	if err != nil {
		return err
	}
	for left := c.ended.GetCardinality(); left > 0 && err == nil; {
		var key []byte
		var found keyindex.Row
		if key, found, err = cursor.Next(false); key == nil {
			break
		}
		if c.ended.Contains(uint64(found.ID)) {
			left, err = left-1, errors.Join(err, c.batch.sorter.Add(key, nil), ctx.Err())
		}
	}
	return errors.Join(err, cursor.Close())
}

// Add takes one of the rows that are needed.
func (c *KeyChange) Add(id schema.RowID, fields []byte) (err error) {
	b := c.batch
	b.key, err = row.AppendKey(b.key[:0], b.table, fields)
	if err == nil && len(fields) <= schema.MaxRowBytes {
		b.value = row.AppendStored(b.value[:0], b.table.Layout, fields)
		return b.sorter.put(b.key, keyindex.Row{ID: id, Stored: b.value})
	}
	rank, position := c.placeOf(id)
	if _, state := fault.Classify(err); state == fault.StateNotNull {
		c.edit(rank).keyless.Add(position)
		return nil
	}
	return fmt.Errorf("%s, row %d: %w", c.files[rank].Path, position+1, cmp.Or(err, errRowTooLarge))
}

// Finish writes the index's update, and notes in each file the rows that are left out.
func (c *KeyChange) Finish(ctx context.Context) error {
	if err := c.resolveKeys(ctx); err != nil {
		return Retryable(err)
	}
	for rank, edit := range c.edits {
		file := *c.files[rank]
		file.Shadowed, file.Keyless = lake.NewPositions(edit.shadowed), lake.NewPositions(edit.keyless)
		if c.files[rank] = &file; rank < c.batch.attached.Keeps {
			c.batch.attached.Edited[rank] = &file
		}
	}
	c.edits = nil
	return Retryable(c.batch.files.finish())
}

// resolveKeys gives each key to the row with the highest version, and among those the highest rank.
func (c *KeyChange) resolveKeys(ctx context.Context) (err error) {
	var cursor *keyindex.Cursor
	if c.index != nil {
		if cursor, err = c.index.Cursor(c.batch.table.ID, nil, nil); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, cursor.Close()) }()
	}
	var current []byte
	var held schema.RowID
	var best keyindex.Row
	versions := newVersionOrder(c.batch.table)
	flush := func() error {
		if best.ID == held {
			return ctx.Err()
		}
		return c.batch.files.update.Put(current, best)
	}
	err = c.batch.sorter.Each(func(key, value []byte) error {
		if !bytes.Equal(key, current) {
			if err := cmp.Or(flush(), ctx.Err()); err != nil {
				return err
			}
			current, held, best = append(current[:0], key...), 0, keyindex.Row{Stored: best.Stored[:0]}
			if cursor != nil {
				found, err := cursor.Find(key)
				if err != nil {
					return err
				}
				if held = found.ID; !c.ended.Contains(uint64(held)) {
					best.ID, best.Stored = held, append(best.Stored, found.Stored...)
				}
			}
		}
		if value != nil {
			if challenger := keyindex.DecodeRow(value); c.contest(challenger, best, versions) {
				best.ID, best.Stored = challenger.ID, append(best.Stored[:0], challenger.Stored...)
			}
		}
		return nil
	})
	return cmp.Or(err, flush())
}

// contest reports whether challenger wins, and notes the loser.
func (c *KeyChange) contest(challenger, holder keyindex.Row, versions *versionOrder) (wins bool) {
	if holder.ID == 0 {
		return true
	}
	rank, position := c.placeOf(challenger.ID)
	otherRank, otherPosition := c.placeOf(holder.ID)
	order := cmp.Or(versions.compare(challenger.Stored, holder.Stored), cmp.Compare(rank, otherRank), cmp.Compare(position, otherPosition))
	if order > 0 {
		rank, position = otherRank, otherPosition
	}
	c.edit(rank).shadowed.Add(position)
	return order > 0
}

// versionOrder compares stored rows by a table's version column, with NULL lowest. A nil one finds all equal.
type versionOrder struct {
	table  *schema.Table
	column int
	a, b   []byte
}

func newVersionOrder(table *schema.Table) *versionOrder {
	if column, has := table.ColumnIndex([]byte(table.External.VersionColumn)); has {
		return &versionOrder{table: table, column: column}
	}
	return nil
}

func (v *versionOrder) compare(a, b []byte) int {
	if v == nil {
		return 0
	}
	v.a, v.b = v.appendVersion(v.a[:0], a), v.appendVersion(v.b[:0], b)
	return bytes.Compare(v.a, v.b)
}

func (v *versionOrder) appendVersion(dst, stored []byte) []byte {
	if value := row.At(row.Fields(v.table, stored), v.column); value != nil {
		return row.AppendKeyPart(dst, v.table.Columns[v.column].Type.Kind, value)
	}
	return dst
}

// AttachedIndex builds a follower's index of an attached table, whose winning rows the leader has chosen.
// It is used as a KeyChange is, and ends with Close.
type AttachedIndex struct {
	Needed *roaring64.Bitmap
	Add    lake.Visitor

	table    *Table
	sorter   *keySorter
	follower *Follower
}

// IndexAttached starts the index of an attached table as it is now.
func (f *Follower) IndexAttached(table *Table) *AttachedIndex {
	sorter := f.indexer.newSorter()
	return &AttachedIndex{table.lake.Live(), withKeys(table.Table, false, sorter.put), table, sorter, f}
}

// Finish puts the index in use, unless the table has changed meanwhile.
func (a *AttachedIndex) Finish() error {
	f := a.follower
	update := f.index.NewUpdate(a.table.ID)
	defer update.Discard()
	if err := a.sorter.writeTo(update); err != nil {
		return err
	}
	f.tiering.mu.Lock()
	defer f.tiering.mu.Unlock()
	current := f.timeline.Head().Table(a.table.ID)
	if current == nil || !current.unindexed || current.lake.Through != a.table.lake.Through {
		return nil
	}
	if err := f.indexer.replace(a.table, update); err != nil {
		return err
	}
	f.indexer.markIndexed(a.table.ID)
	return nil
}

// Close gives back the memory and the files of the sorting.
func (a *AttachedIndex) Close() { a.sorter.discard() }
