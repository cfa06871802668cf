package format

import (
	"io"

	"github.com/parquet-go/parquet-go"

	"tarn/internal/base/schema"
	"tarn/internal/base/shred"
)

type parquetWriter struct {
	check rangeCheck
	file  *shred.Writer
}

func openParquet(w io.Writer, columns []schema.Field) (Writer, error) {
	columns = renamed(columns)
	layout, err := shred.NewLayout(columns, shred.Mapping{
		Leaf:  parquetLeaf,
		Label: func(_, _ int, name string) (string, int) { return name, 0 },
	})
	if err != nil {
		return nil, err
	}
	return &parquetWriter{rangeCheck{format: "Parquet", columns: columns}, shred.NewWriter(w, layout)}, nil
}

// parquetLeaf leaves an INTERVAL as text, because Parquet's own has no sign and counts milliseconds.
func parquetLeaf(t *schema.Type) (shred.Form, parquet.Node) {
	switch t.Kind {
	case schema.UTinyInt, schema.USmallInt, schema.UInteger:
		return shred.AsInt32, parquet.Uint(t.Kind.Bits())
	case schema.UBigInt:
		return shred.AsInt64, parquet.Uint(64)
	case schema.HugeInt, schema.UHugeInt:
		return shred.DecimalLeaf(hugeDigits, 0)
	case schema.Time:
		return shred.AsInt64, parquet.TimeAdjusted(parquet.Microsecond, false)
	case schema.TimestampNS:
		return shred.AsInt64, parquet.TimestampAdjusted(parquet.Nanosecond, false)
	case schema.UUID:
		return shred.AsFixedBytes, parquet.UUID()
	case schema.JSON:
		return shred.AsBytes, parquet.JSON()
	}
	return shred.Leaf(t)
}

func (w *parquetWriter) Write(fields []byte) error {
	if err := w.check.row(fields); err != nil {
		return err
	}
	return w.file.Add(fields)
}

func (w *parquetWriter) Close() error { return w.file.Close() }
