package store

import (
	"context"
	"errors"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"golang.org/x/sync/errgroup"

	"tarn/internal/base/column"
	"tarn/internal/base/fault"
	"tarn/internal/base/relay"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/keyindex"
	"tarn/lake"
)

// bulkFiles writes one table's changes as files of the lake and of the index.
type bulkFiles struct {
	bulkWrite
	table            *schema.Table
	rows, tombstones *lake.Writer
	// toRows lets the Parquet be written while the next rows are read and indexed.
	toRows *relay.Relay
	update *keyindex.Update
	stored []byte
	// indexing puts the rows in indexed into update, while the next ones are read. Whoever uses either waits for it.
	indexing errgroup.Group
	indexed  []byte
}

func newBulkFiles(e *env, table *schema.Table) *bulkFiles {
	f := &bulkFiles{
		bulkWrite: bulkWrite{ended: roaring64.New()},
		table:     table, update: e.index.NewUpdate(table.ID),
		rows: e.lake.NewWriter(table, 0), tombstones: e.lake.NewWriter(table, time.Now().Unix()),
	}
	f.toRows = relay.New(f.rows.Add)
	return f
}

// add takes changes in the order of their keys and of their IDs.
func (f *bulkFiles) add(kind entryKind, id schema.RowID, key, fields []byte) error {
	switch err := f.indexing.Wait(); {
	case err != nil:
		return err
	case kind == deleteEntry && key == nil:
		f.ended.Add(uint64(id))
		return nil
	case kind == deleteEntry:
		return f.update.Put(key, keyindex.Row{})
	case key != nil:
		if err := f.addToIndex(kind == tombstoneEntry, id, key, fields); err != nil {
			return err
		}
	}
	return f.addToLake(kind == tombstoneEntry, id, fields)
}

func (f *bulkFiles) addToIndex(tombstone bool, id schema.RowID, key, fields []byte) error {
	f.stored = row.AppendStored(f.stored[:0], f.table.Layout, fields)
	return f.update.Put(key, keyindex.Row{ID: id, Tombstone: tombstone, Stored: f.stored})
}

func (f *bulkFiles) addToLake(tombstone bool, id schema.RowID, fields []byte) error {
	if tombstone {
		return f.tombstones.Add(id, fields)
	}
	return f.toRows.Add(id, fields)
}

// addColumns leaves the index alone.
func (f *bulkFiles) addColumns(first schema.RowID, rows column.Batch) error {
	if err := f.toRows.Flush(); err != nil {
		return err
	}
	return f.rows.AddColumns(first, rows)
}

// addKeyedColumns is given the rows once more, as pairs. It keeps those, and returns other memory for the next.
func (f *bulkFiles) addKeyedColumns(first schema.RowID, rows column.Batch, pairs []byte) (spare []byte, err error) {
	if err := f.indexing.Wait(); err != nil {
		return nil, err
	}
	spare, f.indexed = f.indexed, pairs
	f.indexing.Go(func() (err error) {
		defer fault.Recover(&err)
		id := first - 1
		return eachPair(pairs, func(key, fields []byte) error {
			id++
			return f.addToIndex(false, id, key, fields)
		})
	})
	return spare, f.addColumns(first, rows)
}

func (f *bulkFiles) finish() error {
	if err := f.toRows.Flush(); err != nil {
		return err
	}
	for _, writer := range []*lake.Writer{f.rows, f.tombstones} {
		files, err := writer.Finish()
		if err != nil {
			return err
		}
		f.files = append(f.files, files...)
	}
	if err := f.indexing.Wait(); err != nil {
		return err
	}
	return f.update.Finish()
}

func (f *bulkFiles) release() {
	f.rows.Release()
	f.tombstones.Release()
}

func (f *bulkFiles) discard() {
	_, _ = f.toRows.Wait(), f.indexing.Wait()
	f.rows.Discard()
	f.tombstones.Discard()
	f.update.Discard()
}

// findReplaced notes the rows that have the batch's keys. The table's tail is empty.
func (b *Batch) findReplaced(ctx context.Context, snapshot *Snapshot) error {
	each := b.eachStreamed
	if b.isStaged {
		each = func(visit func(key, _ []byte) error) error {
			return b.files.update.Each(func(key []byte, _ keyindex.Row) error { return visit(key, nil) })
		}
	} else if !b.order.isStreaming {
		each = b.sorter.Each
	} else if meets, err := b.order.meets(snapshot.base.index, b.table.ID); !meets || err != nil {
		return err
	}
	cursor, err := snapshot.base.index.Cursor(b.table.ID, nil, nil)
	if err != nil {
		return err
	}
	err = each(func(key, _ []byte) error {
		found, err := cursor.Find(key)
		if found.ID != 0 {
			b.files.ended.Add(uint64(found.ID))
		}
		return errors.Join(err, ctx.Err())
	})
	return errors.Join(err, cursor.Close())
}
