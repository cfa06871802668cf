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

// Indexed reports whether lookups can be answered. If an attached table is not, only an Attach of
// all its files anew mends that.
func (t *Table) Indexed() bool { return !t.unindexed }

// IndexFailed reports whether the table lacks its index, and the last try to rebuild that has failed.
func (t *Table) IndexFailed() bool { return t.unindexed && t.shared.rebuildFailure.Load() != nil }

func (t *Table) attach(commit schema.Commit, files *lake.Attachment) {
	t.lake = &lake.Table{Through: commit, Attached: files}
	for _, file := range files.Files {
		t.shared.noteRow(file.First + schema.RowID(idsOf(file)) - 1)
	}
}

// idsOf gives an empty file an ID too, so that no two files start alike.
func idsOf(file *lake.AttachedFile) uint64 { return uint64(max(file.Rows, 1)) }

// RowReader visits the rows of an attached table's files that have these IDs, in any order.
type RowReader func(ids *roaring64.Bitmap, visit lake.Visitor) error

// Attach makes next the files of a table, and indexes the rows that this changes. It takes no turn,
// so its caller must not attach to one table twice at once.
//
// The files of next are the caller's own copies, which Attach completes. One that stays has its
// First row ID, and a new one has 0. If none stays, the index is built anew.
func (tx *Tx) Attach(ctx context.Context, table *schema.Table, next *lake.Attachment, read RowReader) error {
	b, err := tx.newBatch(table, Replace)
	if err != nil {
		return err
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
		return nil
	}
	snapshot := tx.store.Acquire()
	defer snapshot.Release()
	change := keyChange{batch: b, ended: roaring64.New(), candidates: roaring64.New()}
	var previous []*lake.AttachedFile
	if current := snapshot.Table(table.ID); b.mode == Upsert && current != nil {
		if err := current.checkIndexed(); err != nil {
			return err
		}
		previous, change.index = current.Attached().Files, snapshot.base.index
	}
	b.files = tx.store.newBulkFiles(table)
	b.startSorter()
	change.compare(previous)
	return ioFault(change.run(ctx, read))
}

// keyChange works out what the index must be told when an attached table's files change.
type keyChange struct {
	batch *Batch
	// index is nil if it has nothing that stays.
	index *keyindex.View
	// ended holds the rows that leave the index, and candidates those that may enter it.
	ended, candidates *roaring64.Bitmap
	// byID is ordered by the files' row IDs.
	byID []*rankedFile
}

type rankedFile struct {
	*lake.AttachedFile
	rank              int
	shadowed, keyless *roaring64.Bitmap
}

func (c *keyChange) compare(previous []*lake.AttachedFile) {
	before := map[schema.RowID]*lake.AttachedFile{}
	for _, file := range previous {
		before[file.First] = file
	}
	for rank, file := range c.batch.attached.Files {
		ranked := &rankedFile{file, rank, roaring64.New(), roaring64.New()}
		c.byID = append(c.byID, ranked)
		old := before[file.First]
		if delete(before, file.First); old == nil {
			c.candidates.Or(file.IDs(file.Deleted))
			continue
		}
		ranked.shadowed, ranked.keyless = old.Shadowed.Bitmap(), old.Keyless.Bitmap()
		if old.Vector != file.Vector {
			deleted := file.Deleted.Bitmap()
			c.ended.Or(roaring64.And(old.IDs(old.Deleted, old.Shadowed, old.Keyless), file.IDsOf(file.Deleted)))
			c.candidates.Or(roaring64.AndNot(old.IDsOf(old.Deleted), file.IDsOf(file.Deleted)))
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
			c.candidates.Or(file.IDsOf(lake.NewPositions(file.shadowed)))
			file.shadowed = roaring64.New()
		}
	}
	slices.SortFunc(c.byID, func(a, b *rankedFile) int { return cmp.Compare(a.First, b.First) })
}

func (c *keyChange) fileOf(id schema.RowID) (file *rankedFile, position uint64) {
	index, found := slices.BinarySearchFunc(c.byID, id, func(file *rankedFile, id schema.RowID) int { return cmp.Compare(file.First, id) })
	if !found {
		index--
	}
	return c.byID[index], uint64(id - c.byID[index].First)
}

func (c *keyChange) run(ctx context.Context, read RowReader) error {
	if err := c.sortEnded(ctx); err != nil {
		return err
	}
	if err := read(c.candidates, c.sortCandidate); err != nil {
		return err
	}
	if err := c.settleKeys(ctx); err != nil {
		return err
	}
	for _, file := range c.byID {
		file.Shadowed, file.Keyless = lake.NewPositions(file.shadowed), lake.NewPositions(file.keyless)
	}
	return c.batch.files.finish()
}

// sortEnded searches the index for the keys of the rows that end, since their files may be gone.
func (c *keyChange) sortEnded(ctx context.Context) error {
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

func (c *keyChange) sortCandidate(id schema.RowID, fields []byte) (err error) {
	b := c.batch
	if b.key, err = row.AppendKey(b.key[:0], b.table, fields); err == nil && len(fields) <= schema.MaxRowBytes {
		return b.sortRow(id, fields)
	}
	file, position := c.fileOf(id)
	if _, state := fault.Classify(err); state == fault.StateNotNull {
		file.keyless.Add(position)
		return nil
	}
	return fmt.Errorf("%s, row %d: %w", file.Path, position+1, cmp.Or(err, errRowTooLarge))
}

// settleKeys gives each key to the row with the highest rank.
func (c *keyChange) settleKeys(ctx context.Context) (err error) {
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
	settle := func() error {
		if best.ID == held {
			return ctx.Err()
		}
		return c.batch.files.update.Put(current, best)
	}
	err = c.batch.sorter.Each(func(key, value []byte) error {
		if !bytes.Equal(key, current) {
			if err := cmp.Or(settle(), ctx.Err()); err != nil {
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
	return cmp.Or(err, settle())
}

// contest reports whether challenger wins, and notes the loser.
func (c *keyChange) contest(challenger, holder schema.RowID) (wins bool) {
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
