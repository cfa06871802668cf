package peer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"

	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

// WriteCopy writes generation 0 of the first keys for a binary COPY.
func WriteCopy(path string, keys int64) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(file) // it keeps its first error for Flush
	_, _ = w.WriteString(copyHeader)
	for key := range keys {
		_, _ = w.Write(appendRow(kv.Row{Key: key}, w.AvailableBuffer()))
	}
	_, _ = w.WriteString(copyTrailer)
	return errors.Join(w.Flush(), file.Close())
}

// TimeCopy loads that file into a new table, checks the table and drops it. It creates and fills it
// in one transaction, which spares Postgres its log.
func (p *Postgres) TimeCopy(ctx context.Context, table, path string, keys int64, times *report.Series) error {
	conn, err := p.connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	err = times.Time(func() error {
		if err := conn.Exec(ctx, "BEGIN; CREATE TABLE "+table+" ("+kv.Columns+")").Close(); err != nil {
			return err
		}
		if _, err := conn.CopyFrom(ctx, file, "COPY "+table+" FROM STDIN (FORMAT binary, FREEZE)"); err != nil {
			return err
		}
		return conn.Exec(ctx, "COMMIT").Close()
	})
	if err != nil {
		return err
	}
	const query = "SELECT (SELECT count(*) FROM %s) || ' ' || row_to_json(t) FROM %[1]s t WHERE id = %d"
	got, err := p.Value(ctx, fmt.Sprintf(query, table, keys-1))
	if want := fmt.Sprintf("%d %s", keys, kv.Row{Key: keys - 1}.AppendJSON(nil)); err == nil && got != want {
		err = fmt.Errorf("wrong count and last row in Postgres: got %s, want %s", got, want)
	}
	return errors.Join(err, p.exec(ctx, "DROP TABLE "+table))
}
