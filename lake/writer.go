package lake

import (
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"strconv"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/parquet-go/parquet-go"

	"tarn/internal/durable"
	"tarn/internal/schema"
)

const (
	// targetFileBytes bounds what one compaction of a heavily deleted file rewrites.
	targetFileBytes = 128 << 20
	// A row group is held in memory until it is whole.
	rowGroupRows  = 128 << 10
	rowGroupBytes = 16 << 20
	pageBytes     = 64 << 10
	// Rows are handed to the Parquet writer in batches, column by column.
	batchRows  = 512
	batchBytes = 256 << 10
)

// Writer writes rows of one table into new files. It is not safe for concurrent use.
type Writer struct {
	lake       *Lake
	table      *schema.Table
	tombstones int64
	// fileBytes and groupRows are where a file and a row group end.
	fileBytes  int64
	groupRows  int
	layout     *layout
	batch      shredder
	batchBytes int
	last       schema.RowID
	open       *openFile
	files      []*File
	objects    []string
}

type openFile struct {
	*content
	object                ObjectWriter
	parquet               *parquet.Writer
	groupRows, groupBytes int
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
	return &Writer{lake: l, table: table, tombstones: tombstones, fileBytes: targetFileBytes, groupRows: rowGroupRows}
}

// Add writes a row in the table's current layout. IDs must ascend (L2).
func (w *Writer) Add(id schema.RowID, fields []byte) error {
	if id <= w.last {
		return fmt.Errorf("write table %q: row %d follows row %d", w.table.Name, id, w.last)
	}
	w.last = id
	if w.open == nil {
		if err := w.startFile(); err != nil {
			return err
		}
	}
	w.batch.addRow(w.layout, id, fields)
	w.open.ids.Add(uint64(id))
	if w.batchBytes += len(fields); len(w.batch.leaves[0]) < batchRows && w.batchBytes < batchBytes {
		return nil
	}
	if err := w.writeBatch(); err != nil || w.open.Bytes < w.fileBytes {
		return err
	}
	return w.endFile()
}

func (w *Writer) startFile() error {
	if w.layout == nil {
		if err := CheckColumns(w.table.Columns); err != nil {
			return err
		}
		w.layout = newLayout(w.table.Columns)
		w.batch.leaves = make([][]parquet.Value, w.layout.leaves)
	}
	info := FileInfo{Name: tableObject(w.table.ID, rand.Text()), Layout: w.table.Layout, Tombstones: w.tombstones}
	file := &openFile{content: &content{FileInfo: info, ids: roaring64.New()}}
	w.objects = append(w.objects, file.objects()...)
	var err error
	if file.object, err = w.lake.create(info.Name + ".parquet"); err != nil {
		return err
	}
	// Each leaf has a page buffer, so a wide table gets smaller pages.
	page := max(1<<10, min(pageBytes, rowGroupBytes/4/w.layout.leaves))
	file.parquet = parquet.NewWriter(file, w.layout.schema, parquet.Compression(&parquet.Snappy),
		parquet.PageBufferSize(page), parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain),
		// A page's header would hold its least and greatest value twice each, whatever their size.
		parquet.DataPageStatistics(false),
		parquet.KeyValueMetadata("tarn.format", strconv.Itoa(formatVersion)))
	w.open = file
	return nil
}

func (w *Writer) writeBatch() error {
	file, rows := w.open, len(w.batch.leaves[0])
	if rows == 0 {
		return nil
	}
	for leaf, column := range file.parquet.ColumnWriters() {
		if _, err := column.WriteRowValues(w.batch.leaves[leaf]); err != nil {
			return w.failed(err)
		}
		w.batch.leaves[leaf] = w.batch.leaves[leaf][:0]
	}
	file.Rows += int64(rows)
	file.groupRows += rows
	file.groupBytes += w.batchBytes
	w.batch.arena, w.batchBytes = w.batch.arena[:0], 0
	if file.groupRows < w.groupRows && file.groupBytes < rowGroupBytes {
		return nil
	}
	file.groupRows, file.groupBytes = 0, 0
	return w.failed(file.parquet.Flush())
}

func (w *Writer) failed(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("write %s: %w", w.lake.storage.Locate(w.open.Name+".parquet"), err)
}

func (w *Writer) endFile() error {
	file := w.open
	if err := w.writeBatch(); err != nil {
		return err
	}
	if err := file.parquet.Close(); err != nil {
		return w.failed(err)
	}
	if err := file.object.Commit(); err != nil {
		return w.failed(err)
	}
	file.ids.RunOptimize()
	ids, err := AppendBitmap([]byte{bitmapFileVersion}, file.ids)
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
