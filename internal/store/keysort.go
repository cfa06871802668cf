package store

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/extsort"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/keyindex"
	"tarn/lake"
)

// keySorter sorts what is written to a table by key.
type keySorter struct {
	extsort.Sorter
	// lent is set back when the sorter is discarded, if it has the memory for sorting.
	lent  *atomic.Bool
	value []byte
}

// newSorter gives the memory for sorting to one write at a time. Others spill sooner.
func (x *indexer) newSorter() *keySorter {
	sorter, memory := &keySorter{}, x.config.BulkBytes
	if x.sortMemoryLent.CompareAndSwap(false, true) {
		sorter.lent, memory = &x.sortMemoryLent, max(memory, x.config.SortBytes)
	}
	sorter.Sorter = *extsort.New(x.config.FS, x.dir.Temp(), memory)
	return sorter
}

func (k *keySorter) discard() {
	// What it cannot remove goes at the next start.
	_ = k.Close()
	if k.lent != nil {
		k.lent.Store(false)
	}
}

// put adds the index's entry for a row.
func (k *keySorter) put(key []byte, held keyindex.Row) error {
	k.value = held.AppendTo(k.value[:0])
	return k.Add(key, k.value)
}

// addFiles adds the entries for the rows of files. With ended, it adds only the removal of those rows.
func (k *keySorter) addFiles(ctx context.Context, in *lake.Lake, table *schema.Table, files []*lake.File,
	ended *roaring64.Bitmap) error {
	add := func(key []byte, held keyindex.Row) error {
		if ended != nil {
			return cmp.Or(ctx.Err(), k.Add(key, nil))
		}
		return cmp.Or(ctx.Err(), k.put(key, held))
	}
	for _, file := range files {
		if err := in.Scan(table, file, ended, withKeys(table, file.Tombstones != 0, add)); err != nil {
			return err
		}
	}
	return nil
}

// writeTo writes the last entry of each key. An empty one removes the key.
func (k *keySorter) writeTo(update *keyindex.Update) error {
	err := k.EachLast(func(key, value []byte) error {
		if len(value) == 0 {
			return update.Put(key, keyindex.Row{})
		}
		return update.Put(key, keyindex.DecodeRow(value))
	})
	if err != nil {
		return err
	}
	return update.Finish()
}

// keyVisitor receives what a key holds, which is valid during the call.
type keyVisitor func(key []byte, held keyindex.Row) error

// withKeys passes rows on as the index holds them.
func withKeys(table *schema.Table, tombstones bool, visit keyVisitor) lake.Visitor {
	var key, stored []byte
	return func(id schema.RowID, fields []byte) (err error) {
		if key, err = row.AppendKey(key[:0], table, fields); err != nil {
			return err
		}
		stored = row.AppendStored(stored[:0], table.Layout, fields)
		return visit(key, keyindex.Row{ID: id, Tombstone: tombstones, Stored: stored})
	}
}

// eachIndexed visits a table's rows and tombstones in the index.
func (s *Snapshot) eachIndexed(table *Table, visit keyVisitor) error {
	cursor, err := s.base.index.Cursor(table.ID, nil, nil)
	if err != nil {
		return err
	}
	for {
		key, held, err := cursor.Next(false)
		if key != nil && err == nil {
			err = visit(key, held)
		}
		if key == nil || err != nil {
			return errors.Join(err, cursor.Close())
		}
	}
}
