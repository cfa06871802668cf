package ingest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	pqfile "github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"tarn/internal/base/fault"
	"tarn/internal/base/parquetmeta"
)

const (
	// A batch has at most parquetBatchRows, and fewer if they would take more than parquetBatchBytes.
	parquetBatchRows, parquetBatchBytes = 1024, 4 << 20
	// maxParquetBytes bounds the pages of all columns and the batch. DuckDB writes pages of 100 MB.
	maxParquetBytes = 1 << 30
	// maxFooterBytes is enough for thousands of row groups of hundreds of columns.
	maxFooterBytes = 64 << 20
)

var errParquetTooLarge = fault.New(fault.TooLarge, fault.StateLimit,
	"the Parquet file needs more than the limit of %d MiB of memory at once; write smaller pages and row groups", maxParquetBytes>>20)

var errPageTooLarge = fault.New(fault.TooLarge, fault.StateLimit,
	"a Parquet page is larger than the limit of %d MiB; write smaller pages", parquet.DefaultMaxUncompressedPageSize>>20)

// guardParquet runs a call to arrow-go, which may panic on a damaged file, and classifies its error.
func guardParquet(call func() error) (err error) {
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

// readParquet reads a file as Arrow batches, holding one page of each column at a time.
func readParquet(stored *io.SectionReader, sink batchSink) error {
	footer, err := parquetmeta.ReadFooter(stored, maxFooterBytes)
	if err != nil {
		return err
	}
	var reader *pqarrow.FileReader
	var source *arrow.Schema
	err = guardParquet(func() (err error) {
		reader, source, err = openParquet(stored, footer)
		return err
	})
	if err != nil {
		return err
	}
	if more, err := sink.open(source); !more {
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

func openParquet(stored *io.SectionReader, footer *parquetmeta.Footer) (*pqarrow.FileReader, *arrow.Schema, error) {
	memory := new(meteredAllocator)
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

// groupReader reads row groups in batches of about parquetBatchBytes. Only the batches themselves
// tell how large rows are, since a dictionary holds a long value once however often it is used.
type groupReader struct {
	file      *pqarrow.FileReader
	columns   []*pqarrow.ColumnReader
	schema    *arrow.Schema
	batchRows int64
}

func (r *groupReader) read(group int, sink batchSink) error {
	left := r.file.ParquetReader().MetaData().RowGroups[group].GetNumRows()
	if left == 0 {
		return nil
	}
	err := guardParquet(func() error { return r.open(group) })
	// The next batch is decoded while the sink takes this one.
	type decoded struct {
		batch arrow.RecordBatch
		err   error
	}
	ahead := make(chan decoded, 1)
	decode := func(rows int64) {
		var next decoded
		next.err = guardParquet(func() (err error) {
			next.batch, err = r.next(min(rows, r.batchRows))
			return err
		})
		ahead <- next
	}
	if err == nil {
		decode(left)
	}
	for err == nil && left != 0 {
		current := <-ahead
		if err = current.err; err != nil {
			break
		}
		if left -= current.batch.NumRows(); left != 0 {
			go decode(left)
		}
		if err := sink.read(current.batch); err != nil {
			if left != 0 {
				<-ahead
			}
			return err
		}
		current.batch.Release()
	}
	if err == nil {
		err = guardParquet(r.close)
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
	r.batchRows = min(max(rows*parquetBatchBytes/int64(size+1), 1), 2*r.batchRows, parquetBatchRows)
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
			return fault.Unsupported("column %q is compressed with %s, which is not supported; write it with Snappy or zstd",
				name, chunk.Compression())
		}
		if chunk.Type() == parquet.Types.FixedLenByteArray && slices.Contains(chunk.Encodings(), parquet.Encodings.DeltaByteArray) {
			return fault.Unsupported("column %q has values of a fixed length in the encoding DELTA_BYTE_ARRAY, "+
				"which is not supported; write it with version 1 of the format", name)
		}
	}
	return nil
}

// meteredAllocator bounds the memory in use. An allocator can only refuse by a panic.
type meteredAllocator struct {
	// used is atomic because arrow-go frees some buffers from finalizers.
	used atomic.Int64
}

func (a *meteredAllocator) Allocate(size int) []byte { return a.Reallocate(size, nil) }

func (a *meteredAllocator) Reallocate(size int, old []byte) []byte {
	if size > maxParquetBytes || a.used.Add(int64(size-len(old))) > maxParquetBytes {
		panic(errParquetTooLarge)
	}
	data := make([]byte, size)
	copy(data, old)
	return data
}

func (a *meteredAllocator) Free(data []byte) { a.used.Add(-int64(len(data))) }
