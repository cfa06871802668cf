package store

import (
	"cmp"
	"context"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/extsort"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/keyindex"
	"tarn/lake"
)

// sortFiles gives a sorter the index's entries for the rows of files. With ended, it gives only the
// removal of those rows.
func (s *Store) sortFiles(ctx context.Context, sorter *extsort.Sorter, table *schema.Table, files []*lake.File, ended *roaring64.Bitmap) error {
	var value []byte
	for _, file := range files {
		err := s.scanKeys(table, file, ended, func(key []byte, held keyindex.Row) error {
			if ended == nil {
				value = held.AppendTo(value[:0])
			}
			return cmp.Or(ctx.Err(), sorter.Add(key, value))
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// scanKeys is lake.Scan with each row as the index holds it.
func (s *Store) scanKeys(table *schema.Table, file *lake.File, wanted *roaring64.Bitmap, visit keyVisitor) error {
	var key, stored []byte
	return s.lake.Scan(table, file, wanted, func(id schema.RowID, fields []byte) (err error) {
		if key, err = row.AppendKey(key[:0], table, fields); err != nil {
			return err
		}
		stored = row.AppendStored(stored[:0], table.Layout, fields)
		return visit(key, keyindex.Row{ID: id, Tombstone: file.Tombstones != 0, Stored: stored})
	})
}

// sortRow gives the batch's sorter the index's entry for a row, whose key is in b.key.
func (b *Batch) sortRow(id schema.RowID, fields []byte) error {
	b.files.stored = row.AppendStored(b.files.stored[:0], b.table.Layout, fields)
	b.value = keyindex.Row{ID: id, Stored: b.files.stored}.AppendTo(b.value[:0])
	return b.sorter.Add(b.key, b.value)
}

// putSorted writes the last entry of each key. An empty one removes the key.
func putSorted(update *keyindex.Update, sorter *extsort.Sorter) error {
	err := sorter.EachLast(func(key, value []byte) error {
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
