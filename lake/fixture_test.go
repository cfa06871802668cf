package lake

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/schema"
	"tarn/internal/testkit/rowtest"
)

const root = "/data/lake"

var pairs = rowtest.Table(1, rowtest.Of(schema.BigInt), rowtest.Of(schema.Varchar))

// rowSet is the model of a table.
type rowSet map[schema.RowID][]byte

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openLake(t testing.TB, fs vfs.FS, dir string) (*Lake, *Manifest) {
	t.Helper()
	lake, manifest, err := tryOpen(fs, dir)
	check(t, err)
	return lake, manifest
}

func tryOpen(fs vfs.FS, dir string) (*Lake, *Manifest, error) {
	storage, err := Directory(fs, dir)
	if err != nil {
		return nil, nil, err
	}
	return Open(storage)
}

// randomRows numbers its rows first, first + step and so on.
func randomRows(table *schema.Table, first, step schema.RowID, count int) rowSet {
	rows := rowSet{}
	for i, fields := range rowtest.New(uint64(first)).Rows(table.Fields(), count) {
		rows[first+schema.RowID(i)*step] = fields
	}
	return rows
}

func (r rowSet) ids() []schema.RowID { return slices.Sorted(maps.Keys(r)) }

// remove deletes the rows that chosen picks, and returns their IDs.
func (r rowSet) remove(chosen func(schema.RowID) bool) *roaring64.Bitmap {
	removed := roaring64.New()
	for _, id := range r.ids() {
		if chosen(id) {
			removed.Add(uint64(id))
			delete(r, id)
		}
	}
	return removed
}

func (r rowSet) writeTo(writer *Writer) ([]*File, error) {
	for _, id := range r.ids() {
		if err := writer.Add(id, r[id]); err != nil {
			return nil, err
		}
	}
	return writer.Finish()
}

func writeRows(t testing.TB, lake *Lake, table *schema.Table, rows rowSet) []*File {
	t.Helper()
	writer := lake.NewWriter(table, 0)
	defer writer.Release()
	files, err := rows.writeTo(writer)
	check(t, err)
	return files
}

func scanRows(lake *Lake, table *schema.Table, files []*File, wanted *roaring64.Bitmap) (rowSet, int, error) {
	rows, visits := rowSet{}, 0
	for _, file := range files {
		err := lake.Scan(table, file, wanted, func(id schema.RowID, fields []byte) error {
			rows[id] = slices.Clone(fields)
			visits++
			return nil
		})
		if err != nil {
			return nil, 0, err
		}
	}
	return rows, visits, nil
}

func expectRows(t testing.TB, lake *Lake, table *schema.Table, files []*File, wanted *roaring64.Bitmap, want rowSet) {
	t.Helper()
	got, visits, err := scanRows(lake, table, files, wanted)
	check(t, err)
	if visits != len(want) {
		t.Fatalf("read %d rows with %d IDs, want %d (L3)", visits, len(got), len(want))
	}
	for _, id := range want.ids() {
		if !bytes.Equal(got[id], want[id]) {
			t.Fatalf("row %d:\n got %.200x\nwant %.200x", id, got[id], want[id])
		}
	}
}

func manifestOf(table *schema.Table, rows *Table) *Manifest {
	return &Manifest{Commit: rows.Through, Parts: []Part{{Definition: table, Rows: rows}}}
}

func listObjects(t testing.TB, lake *Lake) []string {
	t.Helper()
	names, err := lake.storage.List("")
	check(t, err)
	slices.Sort(names)
	return slices.DeleteFunc(names, isInDeltaLog)
}

// collect ends a round as the store does, with no time of retention.
func collect(lake *Lake, inUse ...*Table) (spared bool, err error) {
	var manifest Manifest
	for _, part := range lake.parts {
		manifest.Parts = append(manifest.Parts, part.Part)
	}
	published := lake.Publish(&manifest, 0)
	spared, err = lake.Collect(inUse)
	return spared, errors.Join(published, err, lake.Expire(0))
}

func readFile(t testing.TB, fs vfs.FS, path string) []byte {
	t.Helper()
	file, err := fs.Open(path)
	check(t, err)
	data, err := io.ReadAll(file)
	check(t, err)
	check(t, file.Close())
	return data
}

func overwrite(t testing.TB, fs vfs.FS, path string, data []byte) {
	t.Helper()
	file, err := fs.Create(path, vfs.WriteCategoryUnspecified)
	check(t, err)
	_, err = file.Write(slices.Clone(data))
	check(t, err)
	check(t, file.Close())
}
