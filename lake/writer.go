package lake

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/parquet-go/parquet-go"

	"tarn/internal/base/column"
	"tarn/internal/base/durable"
	"tarn/internal/base/schema"
	"tarn/internal/base/shred"
	"tarn/lake/delta"
)

// targetFileBytes bounds what one compaction of a heavily deleted file rewrites.
const targetFileBytes = 128 << 20

// Writer writes rows of one table into new files. It is not safe for concurrent use.
type Writer struct {
	lake       *Lake
	table      *schema.Table
	tombstones int64
	// fileBytes ends a file, and groupRows a row group unless it is 0.
	fileBytes int64
	groupRows int
	last      schema.RowID
	open      *openFile
	files     []*File
	objects   []string
}

type openFile struct {
	*content
	object  ObjectWriter
	parquet *shred.Writer
}

// Write receives the file's bytes on their way to the storage.
func (f *openFile) Write(data []byte) (int, error) {
	f.Checksum = crc32.Update(f.Checksum, durable.Castagnoli, data)
	f.Bytes += int64(len(data))
	return f.object.Write(data)
}

// NewWriter starts files of rows, or of tombstones if FileInfo.Tombstones is given.
// End with Release or Discard.
func (l *Lake) NewWriter(table *schema.Table, tombstones int64) *Writer {
	return &Writer{lake: l, table: table, tombstones: tombstones, fileBytes: targetFileBytes, groupRows: l.GroupRows}
}

// Add writes a row in the table's current layout. IDs must ascend (L2).
func (w *Writer) Add(id schema.RowID, fields []byte) error {
	if err := w.prepareFor(id); err != nil {
		return err
	}
	w.open.ids.Add(uint64(id))
	w.open.parquet.AddID(int64(id))
	return w.conclude(1, id, w.open.parquet.Write(fields))
}

// AddColumns is Add for the rows of a batch, whose IDs are consecutive.
func (w *Writer) AddColumns(first schema.RowID, batch column.Batch) error {
	for from := 0; from < batch.Len(); {
		id := first + schema.RowID(from)
		if err := w.prepareFor(id); err != nil {
			return err
		}
		rows, err := w.open.parquet.WriteColumns(int64(id), batch, from)
		w.open.ids.AddRange(uint64(id), uint64(id)+uint64(rows))
		if err := w.conclude(int64(rows), id+schema.RowID(rows)-1, err); err != nil {
			return err
		}
		from += rows
	}
	return nil
}

// prepareFor leaves a file open for rows from this one on.
func (w *Writer) prepareFor(id schema.RowID) error {
	if id <= w.last {
		return fmt.Errorf("write table %q: row %d follows row %d", w.table.Name, id, w.last)
	}
	if w.open != nil {
		return nil
	}
	return w.startFile()
}

// conclude follows the writing of some rows, and ends a file that is full.
func (w *Writer) conclude(rows int64, last schema.RowID, err error) error {
	if w.open.Rows, w.last = w.open.Rows+rows, last; err != nil || w.open.Bytes < w.fileBytes {
		return w.failed(err)
	}
	return w.endFile()
}

func (w *Writer) startFile() error {
	layout, err := newLayout(w.table.Columns)
	if err != nil {
		return err
	}
	info := FileInfo{Name: tableObject(w.table.ID, rand.Text()), Layout: w.table.Layout, Tombstones: w.tombstones}
	file := &openFile{content: &content{FileInfo: info, ids: roaring64.New()}}
	w.objects = append(w.objects, file.objects()...)
	if file.object, err = w.lake.create(info.Name + ".parquet"); err != nil {
		return err
	}
	file.parquet = shred.NewWriter(file, layout, parquet.KeyValueMetadata("tarn.format", strconv.Itoa(formatVersion)))
	file.parquet.GroupRows, file.parquet.Dense = cmp.Or(w.groupRows, file.parquet.GroupRows), true
	w.open = file
	return nil
}

func (w *Writer) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("write %s: %w", w.lake.storage.Locate(w.open.Name+".parquet"), err)
}

func (w *Writer) endFile() error {
	file := w.open
	if err := file.parquet.Close(); err != nil {
		return w.failed(err)
	}
	if err := file.object.Commit(); err != nil {
		return w.failed(err)
	}
	w.lake.noteWritten(file.content)
	file.ids.RunOptimize()
	file.stats = delta.StatsOf(file.parquet.Statistics(delta.IndexedColumns), file.Rows)
	ids, err := file.encodeIDs()
	if err != nil {
		return err
	}
	if err := w.lake.put(file.Name+".ids", ids); err != nil {
		return err
	}
	w.files, w.open = append(w.files, &File{content: file.content, live: file.ids}), nil
	return nil
}

// Finish returns the files, which are durable.
func (w *Writer) Finish() ([]*File, error) {
	if w.open != nil {
		if err := w.endFile(); err != nil {
			return nil, err
		}
	}
	return w.files, nil
}

// Release leaves the files to Collect. Call it once a Table names them, or a commit might.
func (w *Writer) Release() {
	w.lake.release(w.objects...)
	w.objects = nil
}

// Discard removes the files, unless they were released. What it cannot remove is left to Collect.
func (w *Writer) Discard() {
	if w.open != nil {
		w.open.object.Abort()
	}
	w.lake.release(w.objects...)
	for _, name := range w.objects {
		_ = w.lake.remove(name)
	}
	w.objects = nil
}
