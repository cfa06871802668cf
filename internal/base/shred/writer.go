package shred

import (
	"io"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/snappy"

	"tarn/internal/base/row"
)

const (
	// A row group is held in memory until it is whole.
	rowGroupRows  = 128 << 10
	rowGroupBytes = 16 << 20
	pageBytes     = 64 << 10
	// Rows are handed to the Parquet writer in batches, column by column.
	batchRows  = 512
	batchBytes = 256 << 10
)

// Writer writes one Parquet file. Bytes reach its output at the end of each row group.
type Writer struct {
	// GroupRows ends a row group, at the end of a batch.
	GroupRows int

	layout  *Layout
	parquet *parquet.GenericWriter[any]
	// leaves and arena hold the batch.
	leaves       [][]parquet.Value
	arena        []byte
	batch, group amount
}

type amount struct{ rows, bytes int }

// quickSnappy takes a third of the time of the library's encoder, for files that are a little larger.
type quickSnappy struct{ snappy.Codec }

func (*quickSnappy) Encode(dst, src []byte) ([]byte, error) {
	return s2.EncodeSnappy(dst[:cap(dst)], src), nil
}

// NewWriter starts a file.
func NewWriter(out io.Writer, layout *Layout, options ...parquet.WriterOption) *Writer {
	// Each leaf has a page buffer, so a wide table gets smaller pages.
	page := max(1<<10, min(pageBytes, rowGroupBytes/4/layout.leaves))
	options = append(options, layout.schema, parquet.Compression(&quickSnappy{}), parquet.PageBufferSize(page),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain),
		// A page's header would hold its least and greatest value twice each, whatever their size.
		parquet.DataPageStatistics(false))
	return &Writer{
		GroupRows: rowGroupRows,
		layout:    layout,
		parquet:   parquet.NewGenericWriter[any](out, options...),
		leaves:    make([][]parquet.Value, layout.leaves),
	}
}

// AddID gives the next row its value of Mapping.ID.
func (w *Writer) AddID(id int64) {
	w.leaves[0] = append(w.leaves[0], parquet.Int64Value(id).Level(0, 0, 0))
}

// Write adds a row.
func (w *Writer) Write(fields []byte) error {
	w.addFields(w.layout.columns, fields, 0)
	if w.batch = (amount{w.batch.rows + 1, w.batch.bytes + len(fields)}); w.batch.rows < batchRows && w.batch.bytes < batchBytes {
		return nil
	}
	if err := w.writeBatch(); err != nil || w.group.rows < w.GroupRows && w.group.bytes < rowGroupBytes {
		return err
	}
	w.group = amount{}
	return w.parquet.Flush()
}

// Close ends the file, and leaves its output open.
func (w *Writer) Close() error {
	if w.batch.rows > 0 {
		if err := w.writeBatch(); err != nil {
			return err
		}
	}
	return w.parquet.Close()
}

func (w *Writer) writeBatch() error {
	for leaf, column := range w.parquet.ColumnWriters() {
		if _, err := column.WriteRowValues(w.leaves[leaf]); err != nil {
			return err
		}
		w.leaves[leaf] = w.leaves[leaf][:0]
	}
	w.group = amount{w.group.rows + w.batch.rows, w.group.bytes + w.batch.bytes}
	w.arena, w.batch = w.arena[:0], amount{}
	return nil
}

func (w *Writer) addFields(nodes []*node, fields []byte, repetition int) (rest []byte) {
	for _, n := range nodes {
		var value []byte
		value, fields = row.Next(fields)
		w.add(n, value, repetition)
	}
	return fields
}

func (w *Writer) add(n *node, value []byte, repetition int) {
	switch {
	case value == nil:
		w.addNulls(n, repetition, n.defined-1)
	case n.children == nil:
		var stored parquet.Value
		stored, w.arena = n.toParquet(w.arena, value)
		w.leaves[n.firstLeaf] = append(w.leaves[n.firstLeaf], stored.Level(repetition, n.defined, n.firstLeaf))
	case len(value) == 0:
		w.addNulls(n, repetition, n.defined)
	default:
		for ; len(value) > 0; repetition = n.repeated {
			value = w.addFields(n.children, value, repetition)
		}
	}
}

func (w *Writer) addNulls(n *node, repetition, definition int) {
	for leaf := n.firstLeaf; leaf < n.endLeaf; leaf++ {
		w.leaves[leaf] = append(w.leaves[leaf], parquet.NullValue().Level(repetition, definition, leaf))
	}
}
