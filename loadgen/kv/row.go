package kv

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"strconv"

	"github.com/parquet-go/parquet-go"
)

// The table's columns, and the bounds of their values.
const (
	Columns    = "id BIGINT PRIMARY KEY, name VARCHAR, amount BIGINT, ts TIMESTAMP"
	Amounts    = 1000
	DateMicros = 1_767_312_000_000_000 // rowDate
)

const (
	// The steps are coprime to Amounts, so that keys, and the generations of one key, take every amount.
	amountKeyStep        = 7919
	amountGenerationStep = 337

	rowDate       = "2026-01-02"
	secondsPerDay = 24 * 60 * 60
)

// ValuesSQL is generation 0 of the key i.
var ValuesSQL = fmt.Sprintf("i, 'n' || i, i * %d %% %d, TIMESTAMP '%s' + to_seconds(i %% %d)",
	amountKeyStep, Amounts, rowDate, secondsPerDay)

// A Row is one generation of a key's row (L1).
type Row struct {
	Key, Generation int64
}

// Amount is the column amount.
func (r Row) Amount() int64 {
	return (r.Key*amountKeyStep + r.Generation*amountGenerationStep) % Amounts
}

// AppendJSON appends the row exactly as the server writes it.
func (r Row) AppendJSON(dst []byte) []byte {
	dst = append(dst, `{"id":`...)
	dst = strconv.AppendInt(dst, r.Key, 10)
	dst = r.AppendName(append(dst, `,"name":"`...))
	dst = append(dst, `","amount":`...)
	dst = strconv.AppendInt(dst, r.Amount(), 10)
	return append(r.appendTime(append(dst, `,"ts":"`...)), `"}`...)
}

func (r Row) second() int64 { return (r.Key + r.Generation) % secondsPerDay }

// UnixMicros is the column ts.
func (r Row) UnixMicros() int64 { return DateMicros + r.second()*1e6 }

func (r Row) appendTime(dst []byte) []byte {
	second := r.second()
	dst = appendTimePart(append(dst, rowDate...), 'T', second/3600)
	dst = appendTimePart(dst, ':', second/60%60)
	return appendTimePart(dst, ':', second%60)
}

// AppendName appends the column name.
func (r Row) AppendName(dst []byte) []byte { return strconv.AppendInt(append(dst, 'n'), r.Key, 10) }

// AppendAnswer appends the body of a lookup that finds the row.
func (r Row) AppendAnswer(dst []byte) []byte {
	return append(r.AppendJSON(append(dst, '[')), ']')
}

func appendTimePart(dst []byte, separator byte, value int64) []byte {
	return append(dst, separator, '0'+byte(value/10), '0'+byte(value%10))
}

// parquetGroupRows is DuckDB's size of a row group.
const parquetGroupRows = 122_880

type parquetRow struct {
	ID     int64  `parquet:"id"`
	Name   string `parquet:"name"`
	Amount int64  `parquet:"amount"`
	TS     int64  `parquet:"ts,timestamp(microsecond:local)"`
}

// KeyRange gives the keys from one up to another.
func KeyRange(from, to int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for key := from; key < to; key++ {
			if !yield(key) {
				return
			}
		}
	}
}

// WriteParquet writes generation 0 of the keys.
func WriteParquet(path string, keys iter.Seq[int64]) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := parquet.NewGenericWriter[parquetRow](file,
		parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(parquetGroupRows))
	rows := make([]parquetRow, 0, 1024)
	for key := range keys {
		r := Row{Key: key}
		rows = append(rows, parquetRow{key, string(r.AppendName(nil)), r.Amount(), r.UnixMicros()})
		if len(rows) < cap(rows) {
			continue
		}
		if _, err := w.Write(rows); err != nil {
			return errors.Join(err, file.Close())
		}
		rows = rows[:0]
	}
	_, err = w.Write(rows)
	return errors.Join(err, w.Close(), file.Close())
}
