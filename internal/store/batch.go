package store

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/column"
	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/tail"
)

// Mode says how a batch's rows meet the table's.
type Mode int

// The modes. Merge and Update need a keyed table.
const (
	// Upsert adds each row, in place of the one with its key.
	Upsert Mode = iota
	// Merge keeps the values of the columns that a row leaves out.
	Merge
	// Update is Merge that skips a row whose key is absent.
	Update
	// Replace makes the batch the whole table.
	Replace
)

// entryWeight makes a write of very many tiny rows a bulk write too.
const entryWeight = 48

// Batch holds a commit's changes to one table, in order. A small one becomes entries of the log.
// A bulk one becomes files in the lake, by way of a sorter if the table is keyed and the keys are out of order.
type Batch struct {
	store  *Store
	table  *schema.Table
	shared *tableState
	mode   Mode
	// current is set if the table cannot have been altered since the batch began.
	current    bool
	refuseLate bool
	// keepsIDs is set if its rows come with their IDs, and staysSmall if it must not become bulk.
	keepsIDs, staysSmall bool
	// keepsTombstones is set for a Replace that ends rows one by one.
	keepsTombstones bool

	entries  []byte
	weight   int
	bulk     bool
	isStaged bool
	sorter   *keySorter
	order    keyOrder
	files    *bulkFiles
	// The batch of an attached table has these two, and its files hold only the index's.
	attached   *attachRecord
	pinned     *Snapshot
	skipped    int64
	key, value []byte
	// pairs has the key and the fields of each of some rows.
	pairs []byte
	// sortedKeys counts the keys that the sorter's changes were applied to. logged holds the entries of
	// a small batch, as the tail has them.
	sortedKeys int64
	logged     []tail.Entry
}

// Write starts the Tx's batch for a table, whose rows are in this definition's layout. A Tx that holds the Catalog's
// turn must give the definition that it leaves.
func (tx *Tx) Write(table *schema.Table, mode Mode) (*Batch, error) {
	if err := table.CheckWritable(); err != nil && !tx.isForViews && !tx.isForMirrorOf(table) {
		return nil, err
	}
	if current := tx.store.Head().Table(table.ID); current != nil && mode != Replace && current.IndexFailed() {
		return nil, fmt.Errorf("nothing was written: %w", current.checkIndexed())
	}
	b, err := tx.newBatch(table, mode)
	if err != nil {
		return nil, err
	}
	if (mode == Merge || mode == Update) && !table.Keyed() {
		return nil, fault.Bad(fault.StateBadParameter, "table %q has no primary key, so rows cannot be merged into it", table.Name)
	}
	if b.dependent() {
		b.sorter = b.store.indexer.newSorter()
	}
	if mode == Replace {
		return b, Retryable(b.becomeBulk())
	}
	return b, nil
}

func (tx *Tx) newBatch(table *schema.Table, mode Mode) (*Batch, error) {
	b := &Batch{store: tx.store, table: table, shared: tx.created[table.ID], mode: mode, staysSmall: tx.staysSmall}
	_, holdsCatalog := tx.held[Catalog]
	b.current = b.shared != nil || holdsCatalog
	if current := tx.store.Head().Table(table.ID); current != nil {
		b.shared = current.shared
	} else if b.shared == nil {
		return nil, errDropped(table)
	}
	tx.batches = append(tx.batches, b)
	return b, nil
}

func dependsOnRows(table *schema.Table, mode Mode) bool {
	return mode == Merge || mode == Update || table.Options.VersionColumn != 0
}

// dependent reports whether what the batch writes depends on the rows that its keys hold.
func (b *Batch) dependent() bool { return dependsOnRows(b.table, b.mode) }

// RefuseLate makes a change with an old version fail the commit, where it would be skipped.
func (b *Batch) RefuseLate() { b.refuseLate = true }

// Skipped counts, after the commit, the changes that came late or whose key was absent.
func (b *Batch) Skipped() int64 { return b.skipped }

// Keys counts, after the commit, the distinct keys that the changes to a keyed table were applied to.
func (b *Batch) Keys() int64 {
	if b.sorter != nil || b.order.isStreaming {
		return b.sortedKeys
	}
	var keys int64
	for i := range b.logged {
		if previous := b.logged[i].Previous(); previous == nil || previous.Commit != b.logged[i].Commit {
			keys++
		}
	}
	return keys
}

// Put adds a row. In Merge and Update mode, given marks the columns that it sets.
func (b *Batch) Put(fields []byte, given []bool) (err error) {
	if b.key, err = AppendKeyOfPut(b.key[:0], b.table, fields, given); err != nil {
		return err
	}
	return b.add(putEntry, 0, b.key, fields, given)
}

// TakesColumns reports whether PutColumns may take rows.
func (b *Batch) TakesColumns() bool { return !b.dependent() }

// PutColumns adds rows to a bulk write, none of which may be too large. It takes none if the write is still
// small, or if Put would refuse one.
func (b *Batch) PutColumns(rows column.Batch) (taken bool, err error) {
	weight := b.weight + rows.Size() + entryWeight*rows.Len()
	if !b.TakesColumns() || rows.Len() == 0 || !b.bulk && weight <= b.store.config.BulkBytes {
		return false, nil
	}
	for i := range rows {
		if rows[i].Nulls > 0 && b.table.Columns[i].NotNull {
			return false, nil
		}
	}
	if b.table.Keyed() {
		taken, err := b.putKeyedColumns(rows, weight)
		return taken, Retryable(err)
	}
	if !b.bulk {
		if err := b.becomeBulk(); err != nil {
			return false, Retryable(err)
		}
	}
	b.weight = weight
	return true, Retryable(b.files.addColumns(b.shared.nextRows(rows.Len()), rows))
}

// Delete deletes the row of a keyed table that has the key in fields.
func (b *Batch) Delete(fields []byte) (err error) {
	if b.key, err = AppendKeyOf(b.key[:0], b.table, fields); err != nil {
		return err
	}
	return b.add(deleteEntry, 0, b.key, fields, nil)
}

// DeleteRows deletes rows by ID. The Tx must have named the table.
func (b *Batch) DeleteRows(ids *roaring64.Bitmap) error {
	if !b.table.Keyed() {
		for each := ids.Iterator(); each.HasNext(); {
			if err := b.add(deleteEntry, schema.RowID(each.Next()), nil, nil, nil); err != nil {
				return err
			}
		}
		return nil
	}
	snapshot := b.store.Acquire()
	defer snapshot.Release()
	stored := snapshot.Table(b.table.ID)
	rows, err := snapshot.Rows(stored)
	if err != nil {
		return err
	}
	rows.Added.And(ids)
	return rows.Each(func(_ schema.RowID, fields []byte) error {
		return b.Delete(row.InLayoutOf(b.table, stored.Layout, fields))
	})
}

func (b *Batch) add(kind entryKind, id schema.RowID, key, fields []byte, given []bool) error {
	if b.weight += len(key) + len(fields) + entryWeight; !b.bulk && !b.staysSmall && b.weight > b.store.config.BulkBytes {
		if err := b.becomeBulk(); err != nil {
			return Retryable(err)
		}
	}
	switch {
	case b.dependent():
		return Retryable(b.sort(kind, key, fields, given))
	case b.bulk && b.table.Keyed():
		return Retryable(b.addByKey(kind, key, fields))
	}
	return Retryable(b.emit(kind, id, key, fields))
}

func (b *Batch) sort(kind entryKind, key, fields []byte, given []bool) error {
	b.value = appendChange(b.value[:0], kind, fields, given)
	return b.sorter.Add(key, b.value)
}

// emit writes a change whose outcome is known.
func (b *Batch) emit(kind entryKind, id schema.RowID, key, fields []byte) error {
	if kind != deleteEntry && !b.keepsIDs {
		id = b.shared.nextRow()
	}
	if b.files != nil {
		return b.files.add(kind, id, key, fields)
	}
	b.entries = appendEntry(b.entries, kind, id, key, b.table.Layout, fields)
	return nil
}

func (b *Batch) becomeBulk() error {
	b.bulk, b.files = true, newBulkFiles(b.store.env, b.table)
	if b.table.Keyed() && b.sorter == nil {
		b.sorter = b.store.indexer.newSorter()
	}
	entries := b.entries
	for b.entries = nil; len(entries) > 0; {
		kind, id, key, stored, rest := nextEntry(entries)
		var fields []byte
		if stored != nil {
			_, fields = row.Stored(stored)
		}
		if err := b.add(kind, id, key, fields, nil); err != nil {
			return err
		}
		entries = rest
	}
	return nil
}

// Stage moves a batch that has all its rows to files, however small it is, so that a commit to many tables holds the
// memory of only one. It leaves one alone that depends on the table's rows.
func (b *Batch) Stage(ctx context.Context) error {
	if b.dependent() {
		return nil
	}
	if !b.bulk {
		if err := b.becomeBulk(); err != nil {
			return Retryable(err)
		}
	}
	err := b.writeFiles(ctx)
	if err == nil {
		b.files.update.DropJournal()
	}
	if b.isStaged = true; b.sorter != nil {
		b.sorter.discard()
	}
	return Retryable(err)
}

// writeFiles writes those of a bulk batch, if they do not depend on the table's rows.
func (b *Batch) writeFiles(ctx context.Context) error {
	if !b.bulk || b.dependent() || b.isStaged {
		return nil
	}
	if b.sorter != nil {
		b.files.update.Expect(b.weight)
		if err := b.emitSorted(ctx); err != nil {
			return err
		}
	}
	return b.files.finish()
}

func (b *Batch) emitSorted(ctx context.Context) error {
	return b.sorter.EachLast(func(key, value []byte) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		b.sortedKeys++
		change := decodeChange(value)
		return b.emit(change.kind, 0, key, change.fields)
	})
}

// finish does the work that needs the table's turn.
func (b *Batch) finish(ctx context.Context) error {
	if !b.bulk && !b.dependent() {
		return nil
	}
	if b.bulk && (b.mode != Replace || b.dependent()) {
		// A Replace can do without.
		if err := b.store.Tiering.drain(b.table.ID); err != nil && b.mode != Replace {
			return err
		}
	}
	snapshot := b.store.Acquire()
	defer snapshot.Release()
	current := snapshot.Table(b.table.ID)
	if b.mode == Replace && current != nil {
		if b.dependent() {
			if err := b.sortFormer(ctx, snapshot, current); err != nil {
				return err
			}
		}
		current = nil
	}
	if b.dependent() {
		switch err := b.resolve(ctx, snapshot, current); {
		case errors.Is(err, errOutgrown):
			b.entries, b.skipped, b.sortedKeys = nil, 0, 0
			if err := b.becomeBulk(); err != nil {
				return err
			}
			return b.finish(ctx)
		case err != nil || !b.bulk:
			return err
		}
		return b.files.finish()
	}
	if !b.table.Keyed() || current == nil || len(current.lake.Files) == 0 {
		return nil
	}
	if err := current.checkIndexed(); err != nil {
		return err
	}
	return b.findReplaced(ctx, snapshot)
}

// isTiered reports whether the lake and the index have all of the table, or it is gone.
func (t *Table) isTiered() bool {
	return t == nil || t.active.Len() == 0 && len(t.sealed) == 0 && !t.unindexed
}

func (b *Batch) appendSection(record []byte) ([]byte, error) {
	if b.attached != nil {
		body, err := json.Marshal(b.attached)
		return appendSection(record, attachSection, b.table.ID, body), err
	}
	if b.files == nil {
		if len(b.entries) == 0 {
			return record, nil
		}
		return appendSection(record, rowsSection, b.table.ID, b.entries), nil
	}
	b.files.Reset, b.files.LastRow = b.resets(), schema.RowID(b.shared.lastRow.Load())
	body, err := b.files.encode()
	return appendSection(record, filesSection, b.table.ID, body), err
}

func (b *Batch) discard() {
	if b.files != nil {
		b.files.discard()
	}
	if b.sorter != nil {
		b.sorter.discard()
	}
	if b.pinned != nil {
		b.pinned.Release()
	}
}
