package store

import (
	"bytes"
	"cmp"
	"context"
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

func (t *Table) attach(commit schema.Commit, files *lake.Attachment) {
	t.lake = &lake.Table{Through: commit, Attached: files}
	for _, file := range files.Files {
		t.shared.noteRow(file.First + schema.RowID(idsOf(file)) - 1)
	}
}

// idsOf gives an empty file an ID too, so that no two files start alike.
func idsOf(file *lake.AttachedFile) uint64 { return uint64(max(file.Rows, 1)) }

// Attach makes next the files of a table. It takes no turn, so its caller must not attach to one table
// twice at once. For a keyed table it returns a KeyChange, which must be finished before the commit.
//
// The files of next are the caller's own copies, which Attach completes. One that stays has its
// First row ID, and a new one has 0. If none stays, the index is built anew.
func (tx *Tx) Attach(ctx context.Context, table *schema.Table, next *lake.Attachment) (*KeyChange, error) {
	b, err := tx.newBatch(table, Replace)
	if err != nil {
		return nil, err
	}
	b.current, b.attached = true, next
	for _, file := range next.Files {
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
	change := &KeyChange{batch: b, ended: roaring64.New(), Needed: roaring64.New()}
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
	// index is nil if it has nothing that stays.
	index *keyindex.View
	// ended holds the rows that leave the index.
	ended *roaring64.Bitmap
	// byID is ordered by the files' row IDs.
	byID []*rankedFile
}

type rankedFile struct {
	*lake.AttachedFile
	rank              int
	shadowed, keyless *roaring64.Bitmap
}

func (c *KeyChange) compare(previous []*lake.AttachedFile) {
	before := map[schema.RowID]*lake.AttachedFile{}
	for _, file := range previous {
		before[file.First] = file
	}
	for rank, file := range c.batch.attached.Files {
		ranked := &rankedFile{file, rank, roaring64.New(), roaring64.New()}
		c.byID = append(c.byID, ranked)
		old := before[file.First]
		delete(before, file.First)
		if old == nil {
			c.Needed.Or(file.IDs(file.Deleted))
			continue
		}
		ranked.shadowed, ranked.keyless = old.Shadowed.Bitmap(), old.Keyless.Bitmap()
		if old.Vector != file.Vector {
			deleted := file.Deleted.Bitmap()
			c.ended.Or(roaring64.And(old.IDs(old.Deleted, old.Shadowed, old.Keyless), file.IDsOf(file.Deleted)))
			c.Needed.Or(roaring64.AndNot(old.IDsOf(old.Deleted), file.IDsOf(file.Deleted)))
			ranked.shadowed.AndNot(deleted)
			ranked.keyless.AndNot(deleted)
		}
	}
	for _, removed := range before {
		c.ended.Or(removed.IDs(removed.Deleted, removed.Shadowed, removed.Keyless))
	}
	// A row that has lost to one that now ends gets another chance.
	for _, file := range c.byID {
		if !c.ended.IsEmpty() && !file.shadowed.IsEmpty() {
			c.Needed.Or(file.IDsOf(lake.NewPositions(file.shadowed)))
			file.shadowed = roaring64.New()
		}
	}
	slices.SortFunc(c.byID, func(a, b *rankedFile) int { return cmp.Compare(a.First, b.First) })
}

func (c *KeyChange) fileOf(id schema.RowID) (file *rankedFile, position uint64) {
	index, found := slices.BinarySearchFunc(c.byID, id, func(file *rankedFile, id schema.RowID) int {
		return cmp.Compare(file.First, id)
	})
	if !found {
		index--
	}
	return c.byID[index], uint64(id - c.byID[index].First)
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
	file, position := c.fileOf(id)
	if _, state := fault.Classify(err); state == fault.StateNotNull {
		file.keyless.Add(position)
		return nil
	}
	return fmt.Errorf("%s, row %d: %w", file.Path, position+1, cmp.Or(err, errRowTooLarge))
}

// Finish writes the index's update, and notes in each file the rows that are left out.
func (c *KeyChange) Finish(ctx context.Context) error {
	if err := c.resolveKeys(ctx); err != nil {
		return Retryable(err)
	}
	for _, file := range c.byID {
		file.Shadowed, file.Keyless = lake.NewPositions(file.shadowed), lake.NewPositions(file.keyless)
	}
	return Retryable(c.batch.files.finish())
}

// resolveKeys gives each key to the row with the highest rank.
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
					best.ID = held
				}
			}
		}
		if value != nil {
			if challenger := keyindex.DecodeRow(value); c.contest(challenger.ID, best.ID) {
				best.ID, best.Stored = challenger.ID, append(best.Stored[:0], challenger.Stored...)
			}
		}
		return nil
	})
	return cmp.Or(err, flush())
}

// contest reports whether challenger wins, and notes the loser.
func (c *KeyChange) contest(challenger, holder schema.RowID) (wins bool) {
	if holder == 0 {
		return true
	}
	loser, position := c.fileOf(challenger)
	other, otherPosition := c.fileOf(holder)
	if wins = cmp.Or(cmp.Compare(loser.rank, other.rank), cmp.Compare(position, otherPosition)) > 0; wins {
		loser, position = other, otherPosition
	}
	loser.shadowed.Add(position)
	return wins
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
