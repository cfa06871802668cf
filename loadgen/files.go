package loadgen

import (
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/parquet-go/parquet-go"

	"tarn/loadgen/peer"
)

// parquetGroupRows is DuckDB's size of a row group.
const parquetGroupRows = 122_880

type parquetRow struct {
	ID     int64  `parquet:"id"`
	Name   string `parquet:"name"`
	Amount int64  `parquet:"amount"`
	TS     int64  `parquet:"ts,timestamp(microsecond:local)"`
}

func writeFile(path string, fill func(io.Writer) error) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	buffered := bufio.NewWriter(file)
	return errors.Join(fill(buffered), buffered.Flush(), file.Close())
}

// writeParquet writes generation 0 of the keys from one up to another.
func writeParquet(path string, from, to int64) error {
	return writeFile(path, func(file io.Writer) error {
		w := parquet.NewGenericWriter[parquetRow](file, parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(parquetGroupRows))
		rows := make([]parquetRow, 0, min(to-from, 4096))
		for key := from; key < to; key++ {
			r := row{key: key}
			rows = append(rows, parquetRow{key, string(r.appendName(nil)), r.amount(), r.unixMicros()})
			if len(rows) == cap(rows) || key == to-1 {
				if _, err := w.Write(rows); err != nil {
					return err
				}
				rows = rows[:0]
			}
		}
		return w.Close()
	})
}

// writeCopy writes generation 0 of the first keys for a binary COPY.
func writeCopy(path string, keys int64) error {
	return writeFile(path, func(file io.Writer) error {
		pending := []byte(peer.CopyHeader)
		for key := range keys {
			if _, err := file.Write(pending); err != nil {
				return err
			}
			pending = row{key: key}.appendTuple(pending[:0])
		}
		_, err := file.Write(append(pending, peer.CopyTrailer...))
		return err
	})
}

func directoryBytes(dir string) (total int64, err error) {
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				total += info.Size()
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil // the server has just removed it
		}
		return err
	})
	return total, err
}
