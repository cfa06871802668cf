// Package parquet reads a Parquet file as Arrow record batches. DuckDB's reader cannot do this for it,
// since that refuses decimals in BYTE_STREAM_SPLIT, rounds those of over 38 digits and drops a duration's unit.
package parquet

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"tarn/internal/base/fault"
	"tarn/internal/base/parquetmeta"
	batches "tarn/internal/ingest/arrow"
	"tarn/internal/ingest/infer"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

// MediaTypes names the format in a Content-Type.
var MediaTypes = []string{"application/vnd.apache.parquet"}

// HasSignature looks past the signature, since a CSV header can start with the same letters.
func HasSignature(head []byte) bool {
	if rest, ok := bytes.CutPrefix(head, []byte(parquetmeta.EncryptedMagic)); ok {
		// A plain column starts with a page's header, and an encrypted one with that header's length.
		const pageHeader = 0x15
		return len(rest) >= 4 && (rest[0] == pageHeader || rest[2] == 0 && rest[3] == 0)
	}
	rest, ok := bytes.CutPrefix(head, []byte(parquetmeta.Magic))
	return ok && (len(rest) == 0 || rest[0] < ' ' && !parse.IsSpace(rest[0]) || bytes.IndexByte(rest, 0) >= 0)
}

// Read gives the rows of a file to an assembler.
func Read(f *load.File, rows *load.Assembler) error { return Batches(f, batches.ToRows(f, rows)) }

// Infer adds the columns of a file to a new table.
func Infer(f *load.File, table *infer.Table) error { return Batches(f, batches.ToColumns(table)) }

const (
	// A batch has at most maxBatchRows, and fewer if they would take more than maxBatchBytes.
	maxBatchRows, maxBatchBytes = 1024, 4 << 20
	// maxMemory bounds the pages of all columns and the batch. DuckDB writes pages of 100 MB.
	maxMemory = 1 << 30
	// maxFooterBytes is enough for thousands of row groups of hundreds of columns.
	maxFooterBytes = 64 << 20
)

var errTooLarge = fault.New(fault.TooLarge, fault.StateLimit,
	"the Parquet file needs more than the limit of %d MiB of memory at once; write smaller pages and row groups",
	maxMemory>>20)

var errPageTooLarge = fault.New(fault.TooLarge, fault.StateLimit,
	"a Parquet page is larger than the limit of %d MiB; write smaller pages",
	parquet.DefaultMaxUncompressedPageSize>>20)

// guard runs a call to arrow-go, which may panic on a damaged file, and classifies its error.
func guard(call func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case error:
			err = cause
		default:
			err = parquetmeta.Malformed(cause)
		}
		switch {
		case err == nil, errors.As(err, new(*fault.Error)), errors.As(err, new(*fs.PathError)):
		case strings.Contains(err.Error(), "exceeds configured limit"):
			// arrow-go has no error value for this.
			err = errPageTooLarge
		default:
			err = parquetmeta.Malformed(err)
		}
	}()
	return call()
}

// Batches reads a file as Arrow batches, holding one page of each column at a time.
func Batches(f *load.File, sink batches.Sink) error {
	return f.ReadStored(func(stored *io.SectionReader) error { return readFile(stored, sink) })
}

func readFile(stored *io.SectionReader, sink batches.Sink) error {
	footer, err := parquetmeta.ReadFooter(stored, maxFooterBytes)
	if err != nil {
		return err
	}
	var reader *pqarrow.FileReader
	var source *arrow.Schema
	err = guard(func() (err error) {
		reader, source, err = open(stored, footer)
		return err
	})
	if err != nil {
		return err
	}
	if more, err := sink.Open(source); !more {
		return err
	}
	groups := groupReader{file: reader, batchRows: 1}
	for group := range reader.ParquetReader().NumRowGroups() {
		if err := groups.read(group, sink); err != nil {
			return err
		}
	}
	return nil
}

func open(stored *io.SectionReader, footer *parquetmeta.Footer) (*pqarrow.FileReader, *arrow.Schema, error) {
	memory := &batches.Allocator{Limit: maxMemory, Refusal: errTooLarge, Metered: true}
	properties := parquet.NewReaderProperties(memory)
	properties.BufferedStreamEnabled = true
	properties.MaxCompressedPageSize = parquet.DefaultMaxUncompressedPageSize
	described, err := metadata.NewFileMetaData(footer.Thrift, nil)
	if err != nil {
		return nil, nil, err
	}
	described.SetSourceFileSize(stored.Size())
	original := described.Schema
	if err := simplifyMetadata(described); err != nil {
		return nil, nil, err
	}
	opened, err := pqfile.NewParquetReader(stored, pqfile.WithReadProps(properties), pqfile.WithMetadata(described))
	if err != nil {
		return nil, nil, err
	}
	reader, err := pqarrow.NewFileReader(opened, pqarrow.ArrowReadProperties{}, memory)
	if err != nil {
		return nil, nil, err
	}
	fields := make([]arrow.Field, len(reader.Manifest.Fields))
	for i := range fields {
		column := &reader.Manifest.Fields[i]
		markDurations(column, footer.Durations[column.Field.Name])
		fields[i] = annotate(column, original)
	}
	return reader, arrow.NewSchema(fields, nil), nil
}

// groupReader reads row groups in batches of about maxBatchBytes. Only the batches themselves
// tell how large rows are, since a dictionary holds a long value once however often it is used.
type groupReader struct {
	file      *pqarrow.FileReader
	columns   []*pqarrow.ColumnReader
	schema    *arrow.Schema
	batchRows int64
}

func (r *groupReader) read(group int, sink batches.Sink) error {
	left := r.file.ParquetReader().MetaData().RowGroups[group].GetNumRows()
	if left == 0 {
		return nil
	}
	var batch, ahead arrow.RecordBatch
	decode := func() (err error) {
		ahead, err = r.next(min(left, r.batchRows))
		return err
	}
	err := guard(func() error { return r.open(group) })
	var decoding sync.WaitGroup
	decodeAhead := func() { err = guard(decode) }
	if err == nil {
		decodeAhead()
	}
	for err == nil && left != 0 {
		// The next batch is decoded while the sink takes this one.
		batch, left = ahead, left-ahead.NumRows()
		if left != 0 {
			decoding.Go(decodeAhead)
		}
		refusal := sink.Read(batch)
		batch.Release()
		decoding.Wait()
		if refusal != nil {
			return refusal
		}
	}
	if err == nil {
		err = guard(r.close)
	}
	if err != nil {
		return fmt.Errorf("row group %d: %w", group+1, err)
	}
	return nil
}

func (r *groupReader) open(group int) (err error) {
	footer := r.file.ParquetReader().MetaData()
	if err := checkEncodings(footer.RowGroup(group)); err != nil {
		return err
	}
	leaves := make([]int, footer.Schema.NumColumns())
	for i := range leaves {
		leaves[i] = i
	}
	r.columns, r.schema, err = r.file.GetFieldReaders(context.Background(), leaves, []int{group})
	return err
}

var errRowCount = parquetmeta.Malformed("the pages do not hold the rows that the footer counts")

func (r *groupReader) next(rows int64) (arrow.RecordBatch, error) {
	if rows < 0 {
		return nil, errRowCount
	}
	columns := make([]arrow.Array, len(r.columns))
	var size uint64
	for i, column := range r.columns {
		values, err := column.NextBatch(rows)
		if err != nil {
			return nil, err
		}
		defer values.Release()
		// A batch is far too small to need several chunks.
		if int64(values.Len()) != rows || len(values.Chunks()) != 1 {
			return nil, errRowCount
		}
		columns[i] = values.Chunk(0)
		size += columns[i].Data().SizeInBytes()
	}
	r.batchRows = min(max(rows*maxBatchBytes/int64(size+1), 1), 2*r.batchRows, maxBatchRows)
	return array.NewRecordBatch(r.schema, columns, rows), nil
}

func (r *groupReader) close() error {
	for _, column := range r.columns {
		defer column.Release()
	}
	if len(r.columns) > 0 {
		more, err := r.columns[0].NextBatch(1)
		if err != nil {
			return err
		}
		if more.Len() > 0 {
			return errRowCount
		}
		more.Release()
	}
	return nil
}

// checkEncodings names the codecs and encodings that arrow-go lacks, lest the file be called malformed.
func checkEncodings(group *metadata.RowGroupMetaData) error {
	for i := range group.NumColumns() {
		chunk, err := group.ColumnChunk(i)
		if err != nil {
			return err
		}
		name := fault.Excerpt(chunk.PathInSchema().String())
		if _, err := compress.GetCodec(chunk.Compression()); err != nil {
			return fault.Unsupported(
				"column %q is compressed with %s, which is not supported; write it with Snappy or zstd",
				name, chunk.Compression())
		}
		if chunk.Type() == parquet.Types.FixedLenByteArray &&
			slices.Contains(chunk.Encodings(), parquet.Encodings.DeltaByteArray) {
			return fault.Unsupported("column %q has values of a fixed length in the encoding DELTA_BYTE_ARRAY, "+
				"which is not supported; write it with version 1 of the format", name)
		}
	}
	return nil
}
