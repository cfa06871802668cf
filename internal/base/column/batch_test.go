package column_test

import (
	"bytes"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"tarn/internal/base/column"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/testkit/rowtest"
)

// eachBatch takes rows of every type through one batch, in sizes around the eight slots of a bitmap's byte.
func eachBatch(t *testing.T, ordinary bool, visit func(columns []schema.Field, batch column.Batch, rows [][]byte)) {
	columns := rowtest.Fields(append(rowtest.Types(), rowtest.Of(schema.TimestampNS))...)
	for seed := range uint64(8) {
		t.Logf("seed %d", seed)
		source, batch := rowtest.New(seed), column.NewBatch(columns)
		source.Ordinary = ordinary
		for rows := range slices.Chunk(source.Rows(columns, 60), 1+source.IntN(25)) {
			batch.Reset()
			for _, fields := range rows {
				batch.AddRow(fields)
			}
			if batch.Len() != len(rows) {
				t.Fatalf("%d rows make a batch of %d", len(rows), batch.Len())
			}
			visit(columns, batch, rows)
		}
	}
}

func TestRowsComeBackEqual(t *testing.T) {
	eachBatch(t, false, func(_ []schema.Field, batch column.Batch, rows [][]byte) {
		for slot, want := range rows {
			if got := batch.AppendRow(nil, slot); !bytes.Equal(got, want) {
				t.Fatalf("row %d:\n got %x\nwant %x", slot, got, want)
			}
		}
	})
}

func TestArrowTakesEveryBatch(t *testing.T) {
	eachBatch(t, true, func(columns []schema.Field, batch column.Batch, rows [][]byte) {
		record := batch.Arrow(arrow.NewSchema(column.ArrowFields(columns), nil))
		for i, values := range record.Columns() {
			if err := array.ValidateFull(values); err != nil {
				t.Fatalf("%s: %v", columns[i].Type, err)
			}
			for slot, fields := range rows {
				if values.IsNull(slot) != (row.At(fields, i) == nil) {
					t.Fatalf("%s: row %d has %s for %x", columns[i].Type, slot, values.ValueStr(slot), row.At(fields, i))
				}
			}
		}
	})
}

func TestArrowSharesAllButIntervals(t *testing.T) {
	columns := rowtest.Fields(rowtest.Of(schema.BigInt), rowtest.Of(schema.Interval))
	batch, fields := column.NewBatch(columns), row.AppendInterval(row.AppendInt(nil, -7), 1, 2, 3)
	batch.AddRow(fields)
	record := batch.Arrow(arrow.NewSchema(column.ArrowFields(columns), nil))

	numbers := arrow.GetData[int64](batch[0].Data)
	if shared := record.Column(0).(*array.Int64).Int64Values(); numbers[0] != -7 || &shared[0] != &numbers[0] {
		t.Errorf("the batch has %v, and Arrow %v at another place", numbers, shared)
	}
	want := arrow.MonthDayNanoInterval{Months: 1, Days: 2, Nanoseconds: 3000}
	if got := record.Column(1).(*array.MonthDayNanoInterval).Value(0); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
	if !bytes.Equal(batch.AppendRow(nil, 0), fields) {
		t.Error("the batch has changed")
	}
}

func TestValidityIsUnsetPastTheLastSlot(t *testing.T) {
	batch := column.NewBatch(rowtest.Fields(rowtest.Of(schema.BigInt)))
	for _, fields := range [][]byte{row.AppendInt(nil, 1), row.AppendNull(nil), row.AppendInt(nil, 3)} {
		batch.AddRow(fields)
	}
	if got := batch[0].Validity; !bytes.Equal(got, []byte{0b101}) {
		t.Errorf("got %08b, want 00000101", got)
	}
}

func TestFillEqualsAddingEachRow(t *testing.T) {
	var filled column.Batch
	eachBatch(t, false, func(columns []schema.Field, batch column.Batch, rows [][]byte) {
		if filled == nil {
			filled = column.NewBatch(columns)
		}
		filled.Fill(slices.Concat(rows...), len(rows))
		for i, want := range batch {
			got := filled[i]
			if got.Len != want.Len || got.Nulls != want.Nulls || !bytes.Equal(got.Validity, want.Validity) ||
				!bytes.Equal(got.Data, want.Data) || !slices.Equal(got.Offsets, want.Offsets) {
				t.Fatalf("%s:\n got %+v\nwant %+v", columns[i].Type, got, want)
			}
		}
	})
}
