package shred

import (
	"bytes"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/snappy"

	"tarn/internal/base/row"
)

// Either of these ends a row group, which is held in memory until it is whole.
const (
	GroupRows  = 128 << 10
	GroupBytes = 16 << 20
)

const (
	pageBytes = 64 << 10
	// Rows are handed to the Parquet writer in batches, column by column.
	batchRows  = 512
	batchBytes = 256 << 10
)

// Writer writes one Parquet file. Bytes reach its output at the end of each row group.
type Writer struct {
	// GroupRows ends a row group, at the end of a batch.
	GroupRows int
	// Dense, if it is set before any row, stores integers as their differences, and texts that repeat in
	// dictionaries. That is smaller and quicker both ways, but older readers lack the first.
	Dense bool

	layout  *Layout
	out     io.Writer
	options []parquet.WriterOption
	// parquet is nil until the first rows have chosen the encodings.
	parquet *parquet.GenericWriter[any]
	// sizes is the value of sizesKey.
	sizes []byte
	// floats has the kind of each leaf that holds floats, for as long as none of them is NaN.
	floats []floatKind
	// shredder holds the batch, and helpers take columns.
	shredder
	helpers      []shredder
	batch, group amount
}

// shredder gathers the values of each leaf.
type shredder struct {
	leaves [][]cell
	arena  []byte
	// run is space for the values of one leaf.
	run []cell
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
	page := max(1<<10, min(pageBytes, GroupBytes/4/layout.leaves))
	options = append(options, parquet.Compression(&quickSnappy{}), parquet.PageBufferSize(page),
		parquet.DefaultEncodingFor(parquet.ByteArray, &parquet.Plain),
		// A page's header would hold its least and greatest value twice each, whatever their size.
		parquet.DataPageStatistics(false))
	w := &Writer{GroupRows: GroupRows, layout: layout, out: out, options: options}
	w.leaves, w.floats = make([][]cell, layout.leaves), layout.floatKinds()
	return w
}

// start fixes the encodings, unless that is done.
func (w *Writer) start(wantsDictionary func(column int, n *node) bool) {
	if w.parquet != nil {
		return
	}
	stored := w.layout.schema
	if w.Dense {
		stored, w.options = w.layout.withDictionaries(wantsDictionary), append(w.options, denseOptions...)
	}
	w.parquet = parquet.NewGenericWriter[any](w.out, append(w.options, stored)...)
}

// AddID gives the next row its value of Mapping.ID.
func (w *Writer) AddID(id int64) {
	w.leaves[0] = append(w.leaves[0], idCell(id))
}

func idCell(id int64) cell { return cell{bits: uint64(id), tag: tagOf(parquet.Int64, 0, 0, 0)} }

// Write adds a row.
func (w *Writer) Write(fields []byte) error {
	w.addFields(w.layout.columns, fields, 0)
	if w.batch = (amount{w.batch.rows + 1, w.batch.bytes + len(fields)}); w.batch.rows < batchRows && w.batch.bytes < batchBytes {
		return nil
	}
	if err := w.writeBatch(); err != nil {
		return err
	}
	return w.endFullGroup()
}

func (w *Writer) endFullGroup() error {
	if w.group.rows < w.GroupRows && w.group.bytes < GroupBytes {
		return nil
	}
	w.endGroup()
	if err := w.parquet.Flush(); err != nil {
		return err
	}
	// The library cuts each page's bounds short without copying them, and would hold them whole until the file ends.
	for _, index := range w.parquet.File().ColumnIndexes() {
		for page := range index.MinValues {
			index.MinValues[page] = bytes.Clone(index.MinValues[page])
			index.MaxValues[page] = bytes.Clone(index.MaxValues[page])
		}
	}
	return nil
}

// endGroup notes the size of a row group that is about to be flushed.
func (w *Writer) endGroup() {
	if w.group.rows > 0 {
		w.sizes = fmt.Appendf(w.sizes, " %d", w.group.bytes)
	}
	w.group = amount{}
}

// WriteGroup copies the pages of a row group with the same Layout. The file must have only groups that it CanJoin.
func (w *Writer) WriteGroup(group Group) error {
	w.start(func(_ int, n *node) bool { return group.coded[n.firstLeaf] })
	w.group = amount{int(group.NumRows()), int(group.Bytes)}
	w.endGroup()
	for leaf := range w.floats {
		if !slices.Contains(group.withoutNaN, leaf) {
			w.floats[leaf] = noFloat
		}
	}
	_, err := w.parquet.WriteRowGroup(group.RowGroup)
	return err
}

// Close ends the file, and leaves its output open.
func (w *Writer) Close() error {
	if err := w.writeBatch(); err != nil {
		return err
	}
	w.start(func(int, *node) bool { return false })
	if w.endGroup(); w.Dense {
		w.parquet.SetKeyValueMetadata(sizesKey, string(bytes.TrimSpace(w.sizes)))
		w.parquet.SetKeyValueMetadata(withoutNaNKey, w.listWithoutNaN())
	}
	return w.parquet.Close()
}

func (w *Writer) writeBatch() error {
	if w.batch.rows == 0 {
		return nil
	}
	w.start(bySample(w.batch.rows, func(_ int, n *node, slot int) []byte {
		if value := valuesOf(w.leaves[n.firstLeaf])[slot]; !value.IsNull() {
			return value.AppendBytes([]byte{})
		}
		return nil
	}))
	for leaf := range w.leaves {
		if err := w.writeLeaf(leaf, w.leaves[leaf]); err != nil {
			return err
		}
		w.leaves[leaf] = w.leaves[leaf][:0]
	}
	w.group = amount{w.group.rows + w.batch.rows, w.group.bytes + w.batch.bytes}
	w.arena, w.batch = w.arena[:0], amount{}
	return nil
}

func (s *shredder) addFields(nodes []*node, fields []byte, repetition int) (rest []byte) {
	for _, n := range nodes {
		var value []byte
		value, fields = row.Next(fields)
		s.add(n, value, repetition)
	}
	return fields
}

func (s *shredder) add(n *node, value []byte, repetition int) {
	switch {
	case value == nil:
		s.addNulls(n, repetition, n.defined-1)
	case n.children == nil:
		var stored cell
		stored, s.arena = n.toParquet(s.arena, value, repetition)
		s.leaves[n.firstLeaf] = append(s.leaves[n.firstLeaf], stored)
	case len(value) == 0:
		s.addNulls(n, repetition, n.defined)
	default:
		for ; len(value) > 0; repetition = n.repeated {
			value = s.addFields(n.children, value, repetition)
		}
	}
}

func (s *shredder) addNulls(n *node, repetition, definition int) {
	for leaf := n.firstLeaf; leaf < n.endLeaf; leaf++ {
		s.leaves[leaf] = append(s.leaves[leaf], cell{tag: tagOf(nullKind, repetition, definition, leaf)})
	}
}
