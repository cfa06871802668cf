package kv

import (
	"errors"
	"os"

	"github.com/parquet-go/parquet-go"
)

// parquetGroupRows is DuckDB's size of a row group.
const parquetGroupRows = 122_880

type parquetRow struct {
	ID     int64  `parquet:"id"`
	Name   string `parquet:"name"`
	Amount int64  `parquet:"amount"`
	TS     int64  `parquet:"ts,timestamp(microsecond:local)"`
}

// WriteParquet writes generation 0 of the keys from one up to another.
func WriteParquet(path string, from, to int64) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := parquet.NewGenericWriter[parquetRow](file,
		parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(parquetGroupRows))
	rows := make([]parquetRow, 0, min(to-from, 4096))
	for key := from; key < to && err == nil; key++ {
		r := Row{Key: key}
		rows = append(rows, parquetRow{key, string(r.AppendName(nil)), r.Amount(), r.UnixMicros()})
		if len(rows) == cap(rows) || key == to-1 {
			_, err = w.Write(rows)
			rows = rows[:0]
		}
	}
	return errors.Join(err, w.Close(), file.Close())
}
