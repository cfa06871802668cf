package ingest

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"tarn/internal/base/arrowmeta"
	"tarn/internal/base/parquetmeta"
	batches "tarn/internal/ingest/arrow"
	"tarn/internal/ingest/load"
	"tarn/internal/testkit/parquettest"
)

// These targets frame their input, since most changes to a whole file break a length and get no further.

// readColumnar returns the number of rows, or -1 if the body is refused.
func readColumnar(t *testing.T, body []byte) int64 {
	result, err := Read(bytes.NewReader(body), newTable("x JSON"), Options{MaxBytes: 1 << 20, IgnoreUnknown: true}, discard)
	if wantSendersFault(t, err); err != nil {
		return -1
	}
	return result.Rows
}

// FuzzParquetFooter checks the count of rows against arrow-go's reading, and against the rows of a load.
func FuzzParquetFooter(f *testing.F) {
	files := [][]byte{[]byte(durationList.String())}
	for i, sample := range arrowSamples {
		if !sample.notInParquet {
			files = append(files, sampleFiles(f, i)["plain Parquet"])
		}
	}
	for i, file := range files {
		_, footer := parquettest.Split(file)
		f.Add(uint8(i), footer)
	}
	f.Fuzz(func(t *testing.T, sample uint8, thrift []byte) {
		pages, _ := parquettest.Split(files[int(sample)%len(files)])
		body := parquettest.Join(pages, thrift)
		footer, err := parquetmeta.ReadFooter(io.NewSectionReader(bytes.NewReader(body), 0, int64(len(body))), maxFooterBytes)
		if wantSendersFault(t, err); err != nil {
			return
		}
		counted, err := rowsByArrowGo(footer.Thrift)
		if rows := readColumnar(t, body); err == nil && counted != footer.Rows || rows >= 0 && rows != footer.Rows {
			t.Errorf("the footer counts %d rows, arrow-go %d, and a load %d", footer.Rows, counted, rows)
		}
	})
}

func rowsByArrowGo(thrift []byte) (rows int64, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	described, err := metadata.NewFileMetaData(thrift, nil)
	if err != nil {
		return 0, err
	}
	for _, group := range described.RowGroups {
		rows += group.NumRows
	}
	return rows, nil
}

func arrowMessage(metadata []byte) []byte {
	return append(binary.LittleEndian.AppendUint32([]byte("\xff\xff\xff\xff"), uint32(len(metadata))), metadata...)
}

func cutArrowMessage(stream []byte) (metadata, rest []byte) {
	end := 8 + binary.LittleEndian.Uint32(stream[4:])
	return stream[8:end], stream[end:]
}

// FuzzArrowMetadata also checks the durations in a schema against arrow-go's reading.
func FuzzArrowMetadata(f *testing.F) {
	for i := range arrowSamples {
		for _, form := range []string{"stream", "zstd stream"} {
			header, rest := cutArrowMessage(sampleFiles(f, i)[form])
			batch, rest := cutArrowMessage(rest)
			f.Add(header, batch, rest)
		}
	}
	f.Fuzz(func(t *testing.T, header, batch, rest []byte) {
		durations := arrowmeta.Durations(arrowMessage(header))
		body := slices.Concat(arrowMessage(header), arrowMessage(batch), rest)
		readColumnar(t, body)
		var sink schemaSink
		if batches.Batches(&load.File{Content: bytes.NewReader(body)}, &sink) != nil || sink.schema.NumFields() != 1 || durations == nil {
			return
		}
		field := sink.schema.Field(0)
		// arrow-go passes over the children that a damaged duration may have.
		if duration, ok := field.Type.(*arrow.DurationType); ok && len(durations[field.Name]) == 1 {
			if got := durations[field.Name][0]; string(got) != duration.Unit.String() {
				t.Errorf("%s has the unit %q", duration, got)
			}
		}
	})
}

type schemaSink struct{ schema *arrow.Schema }

func (s *schemaSink) Open(source *arrow.Schema) (bool, error) {
	s.schema = source
	return false, nil
}

func (*schemaSink) Read(arrow.RecordBatch) error { return nil }
