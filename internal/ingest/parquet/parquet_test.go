package parquet

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"tarn/internal/ingest/load"
)

func TestParquetBatchesShrinkForLongValues(t *testing.T) {
	const rows, valueBytes = 100, 1 << 20
	values := array.NewDictionaryBuilder(memory.DefaultAllocator, &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: arrow.BinaryTypes.String})
	for range rows {
		must(0, values.(*array.BinaryDictionaryBuilder).AppendString(strings.Repeat("x", valueBytes)))
	}
	column := values.NewArray()
	batch := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{{Name: "x", Type: column.DataType()}}, nil), []arrow.Array{column}, rows)
	var out bytes.Buffer
	properties := parquet.NewWriterProperties(parquet.WithDictionaryPageSizeLimit(2 * valueBytes))
	w := must(pqarrow.NewFileWriter(batch.Schema(), &out, properties, pqarrow.DefaultWriterProps()))
	must(0, errors.Join(w.Write(batch), w.Close()))
	body := out.Bytes()
	var sizes batchSizes
	if err := Batches(&load.File{Stored: io.NewSectionReader(bytes.NewReader(body), 0, int64(len(body)))}, &sizes); err != nil {
		t.Fatal(err)
	}
	if sizes.total != rows || sizes.largest*valueBytes > maxBatchBytes {
		t.Errorf("got %+v", sizes)
	}
}

type batchSizes struct{ total, largest int64 }

func (*batchSizes) Open(*arrow.Schema) (bool, error) { return true, nil }

func (s *batchSizes) Read(batch arrow.RecordBatch) error {
	s.total, s.largest = s.total+batch.NumRows(), max(s.largest, batch.NumRows())
	return nil
}
