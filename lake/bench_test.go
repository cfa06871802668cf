package lake

import (
	"fmt"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/testkit/rowtest"
)

// writeEvents writes one file of 300,000 rows, which have a few of the most common types.
func writeEvents(b *testing.B) (*Lake, *schema.Table, *File) {
	lake, _ := openLake(b, vfs.NewMem(), root)
	table := rowtest.Table(1, rowtest.Of(schema.BigInt), rowtest.Of(schema.Timestamp), rowtest.Of(schema.Integer),
		rowtest.Of(schema.Double), rowtest.Of(schema.Varchar), schema.ListOf(rowtest.Of(schema.SmallInt)))
	source, rows := rowtest.New(1), rowSet{}
	for i := range int64(300_000) {
		fields := row.AppendInt(row.AppendInt(row.AppendInt(nil, i), 1.7e15+1000*i), source.Int64N(1000))
		fields = row.AppendBytes(row.AppendDouble(fields, source.Float64()), fmt.Sprint("/page/", source.IntN(5000)))
		rows[schema.RowID(i+1)] = append(fields, source.Row(table.Fields()[5:])...)
	}
	return lake, table, writeRows(b, lake, table, rows)[0]
}

func BenchmarkScan(b *testing.B) {
	lake, table, file := writeEvents(b)
	for name, wanted := range map[string]*roaring64.Bitmap{
		"whole": nil, "first": roaring64.BitmapOf(1), "few": roaring64.BitmapOf(5000, 70_000, 70_001, 200_000),
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				check(b, lake.Scan(table, file, wanted, func(schema.RowID, []byte) error { return nil }))
			}
		})
	}
}
