package ingest

import (
	"bytes"
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"tarn/internal/base/column"
	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/testkit/rowtest"
)

// expectSameByColumns reads a body with and without Options.Columns, and returns how many rows came as columns.
func expectSameByColumns(t *testing.T, name string, body []byte, table *schema.Table, options Options) (inColumns int) {
	t.Helper()
	var fields []byte
	read := func() string {
		fields = nil
		result, err := Read(bytes.NewReader(body), table, options, func(r Row) error {
			fields = append(fields, r.Fields...)
			return nil
		})
		if err != nil {
			return err.Error()
		}
		return fmt.Sprintf("%+v %x", result, fields)
	}
	want := read()
	options.Columns = func(batch column.Batch) (bool, error) {
		if batch.Size() > schema.MaxRowBytes {
			t.Errorf("%s: a batch has %d bytes", name, batch.Size())
		}
		for slot := range batch.Len() {
			fields = batch.AppendRow(fields, slot)
		}
		inColumns += batch.Len()
		return true, nil
	}
	if got := read(); got != want {
		t.Errorf("%s:\nby columns %.300s\nby rows    %.300s", name, got, want)
	}
	return inColumns
}

func TestColumnsAreTheRowsForEveryPairOfTypes(t *testing.T) {
	const count = 70
	source, taken := rowtest.New(1), 0
	for _, from := range rowtest.Scalars() {
		if from.Kind == schema.Interval {
			continue // Arrow cannot hold the longest.
		}
		fields := rowtest.Fields(from)
		batch := column.NewBatch(fields)
		for _, each := range source.Rows(fields, count) {
			batch.AddRow(each)
		}
		body := arrowStream(t, batch.Arrow(arrow.NewSchema(column.ArrowFields(fields), nil)))
		for _, to := range rowtest.Scalars() {
			table, name := tableOf(rowtest.Fields(to)), fmt.Sprint(from, " as ", to)
			rows := expectSameByColumns(t, name, body, table, Options{SkipBad: true})
			if taken += rows; from.Equal(to) && from.Kind.Traits().Width < 16 && rows != count {
				t.Errorf("%s: %d rows came as columns", name, rows)
			}
		}
	}
	if taken < 2*count*len(rowtest.Scalars()) {
		t.Errorf("only %d rows came as columns", taken)
	}
}

func TestColumnsOfEveryArrowType(t *testing.T) {
	for _, sample := range arrowSamples {
		rows := "[" + strings.Repeat(`{"x":`+sample.value+`},{"x":null},`, 200) + `{"x":null}]`
		batch := typedBatch(t, rows, arrow.Field{Name: "x", Type: sample.source, Nullable: true})
		bodies := [][]byte{arrowStream(t, batch)}
		if !sample.notInParquet {
			bodies = append(bodies, parquetOf(t, batch))
		}
		for _, body := range bodies {
			inferred := must(Infer(bytes.NewReader(body), Options{}))
			table := tableOf(append(inferred.Columns, rowtest.Fields(rowtest.Of(schema.Date), rowtest.Of(schema.Varchar))...))
			table.Columns[2].Default, table.Columns[2].DefaultField = "'none'", row.AppendBytes(nil, "none")
			rows := expectSameByColumns(t, sample.source.Name(), body, table, Options{})
			if nested := table.Columns[0].Type.Kind.IsNested(); nested != (rows == 0) {
				t.Errorf("%s: %d rows came as columns", sample.source, rows)
			}
			must(0, inferred.Close())
		}
	}
}

// rawBatch has one column without NULLs, of which no library has checked the values.
func rawBatch(t arrow.DataType, count int, buffers ...[]byte) arrow.RecordBatch {
	held := []*memory.Buffer{nil}
	for _, buffer := range buffers {
		held = append(held, memory.NewBufferBytes(buffer))
	}
	values := array.MakeFromData(array.NewData(t, count, held, nil, 0, 0))
	described := arrow.NewSchema([]arrow.Field{{Name: "x", Type: t}}, nil)
	return array.NewRecordBatch(described, []arrow.Array{values}, int64(count))
}

func TestABadValueAmongColumnsIsFoundAndNamed(t *testing.T) {
	const count, bad = 100, 41
	texts := func(change func(offsets []int32, data []byte)) arrow.RecordBatch {
		offsets, data := make([]int32, count+1), []byte(strings.Repeat("é", count))
		for i := range offsets {
			offsets[i] = int32(2 * i)
		}
		change(offsets, data)
		return rawBatch(arrowText, count, arrow.GetBytes(offsets), data)
	}
	dates, times := make([]int32, count), make([]int64, count)
	dates[bad], times[bad] = math.MinInt32, row.EarliestTimestamp-1
	for kind, batches := range map[string][]arrow.RecordBatch{
		"DATE":      {rawBatch(arrow.FixedWidthTypes.Date32, count, arrow.GetBytes(dates))},
		"TIMESTAMP": {rawBatch(arrow.FixedWidthTypes.Timestamp_us, count, arrow.GetBytes(times))},
		"VARCHAR": {
			texts(func(_ []int32, data []byte) { data[2*bad] = 0xff }),
			texts(func(offsets []int32, _ []byte) { offsets[bad+1]++ }),
			texts(func(offsets []int32, _ []byte) { offsets[bad+1] = 2 }),
		},
	} {
		for _, batch := range batches {
			body, table := arrowStream(t, batch), newTable("x "+kind)
			for _, options := range []Options{{}, {SkipBad: true}} {
				if rows := expectSameByColumns(t, kind, body, table, options); rows > 0 {
					t.Errorf("%s: %d rows came as columns", kind, rows)
				}
			}
			_, _, err := readRows(bytes.NewReader(body), table, Options{})
			wantFault(t, err, fault.Invalid)
		}
	}
}

func TestColumnsOfLargeValuesComeInPieces(t *testing.T) {
	const count, valueBytes = 300, 64 << 10
	offsets, validity := make([]int32, count+1), make([]byte, count/8+1)
	for i := range offsets {
		offsets[i] = int32(i * valueBytes)
	}
	for i := range validity {
		validity[i] = byte(37 * i)
	}
	batch := rawBatch(arrow.BinaryTypes.Binary, count, arrow.GetBytes(offsets), make([]byte, count*valueBytes))
	data := batch.Column(0).Data()
	buffers := append([]*memory.Buffer{memory.NewBufferBytes(validity)}, data.Buffers()[1:]...)
	values := array.MakeFromData(array.NewData(data.DataType(), count, buffers, nil, array.UnknownNullCount, 0))
	body := arrowStream(t, array.NewRecordBatch(batch.Schema(), []arrow.Array{values}, count))
	if rows := expectSameByColumns(t, "blobs", body, newTable("x BLOB"), Options{}); rows != count {
		t.Errorf("%d rows came as columns", rows)
	}
	_, err := Read(bytes.NewReader(body), newTable("x BLOB"), Options{MaxBytes: 1 << 20}, discard)
	wantFault(t, err, fault.TooLarge)
}

func TestWhatNeedsRowsGetsThem(t *testing.T) {
	rows := "[" + strings.Repeat(`{"id":1},`, 99) + `{"id":2}]`
	body, table := arrowStream(t, batchOf(t, rows, "id")), newTable("id BIGINT, n BIGINT")
	table.Columns[1].Default = "random()"
	next := func(int) ([]byte, error) { return row.AppendInt(nil, 7), nil }
	if expectSameByColumns(t, "a default", body, table, Options{Default: next}) > 0 ||
		expectSameByColumns(t, "epoch", body, newTable("id TIMESTAMP"), newOptions(t, "epoch=id:s")) > 0 {
		t.Error("rows came as columns")
	}
}

func TestColumnsThatABodyLacksCostLittle(t *testing.T) {
	const count = 10_000
	definition := "id BIGINT"
	for i := range 100 {
		definition += fmt.Sprintf(", d%d DECIMAL", i)
	}
	body := arrowStream(t, batchOf(t, "["+strings.Repeat(`{"id":1},`, count-1)+`{"id":2}]`, "id"))
	rows, options := 0, Options{MaxBytes: 200 << 10}
	options.Columns = func(batch column.Batch) (bool, error) {
		if rows += batch.Len(); batch.Len() > 1000 || batch.Size() != 8*batch.Len() {
			t.Errorf("a piece of %d rows has the size %d", batch.Len(), batch.Size())
		}
		return true, nil
	}
	if _, err := Read(bytes.NewReader(body), newTable(definition), options, discard); err != nil || rows < count-100 {
		t.Errorf("%d rows came as columns: %v", rows, err)
	}
}
