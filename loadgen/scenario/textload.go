package scenario

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"tarn/internal/base/sqltext"
	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

var textTable = table{
	name:    "bench_text",
	columns: "id BIGINT, ts TIMESTAMP, user_id BIGINT, country VARCHAR, page VARCHAR, price DOUBLE, amount BIGINT",
}

// textStart is the time of the first row, in seconds. Each row is a second later.
const textStart int64 = kv.DateMicros / 1e6

// textChecksum adds up something of every column of textTable.
var textChecksum = fmt.Sprintf(`SELECT sum(id + epoch(ts)::BIGINT - %d + user_id + length(country) + length(page) +
	round(price * 100)::BIGINT + amount) AS total FROM %s`, textStart, textTable.name)

var textUser, textPage, textCents = spread{7919, 100_000}, spread{613, 5000}, spread{104_729, 50_000}

// A textFormat is a way to write the rows of textTable.
type textFormat struct {
	header, row string
	copyOptions string // DuckDB's
}

var (
	csvFormat = textFormat{
		header: "id,ts,user_id,country,page,price,amount\n", row: "%d,%s,%d,%s,%s,%.2f,%d\n",
		copyOptions: "FORMAT csv, HEADER, AUTO_DETECT false",
	}
	ndjsonFormat = textFormat{
		row:         `{"id":%d,"ts":"%s","user_id":%d,"country":"%s","page":"%s","price":%.2f,"amount":%d}` + "\n",
		copyOptions: "FORMAT json",
	}
)

// A textFile knows what SQL must say of its rows.
type textFile struct {
	path                   string
	rows, amount, checksum int64
}

func (f textFormat) write(path string, rows int64) (*textFile, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	written := &textFile{path: path, rows: rows}
	w := bufio.NewWriter(file) // it keeps its first error for Flush
	fmt.Fprint(w, f.header)
	for i := range rows {
		user, cents, amount := textUser.of(i), textCents.of(i), eventAmount.of(i)
		country, page := fmt.Sprint("c", eventCountry.of(i)), fmt.Sprint("/products/", textPage.of(i))
		ts := time.Unix(textStart+i, 0).UTC().Format(time.DateTime)
		fmt.Fprintf(w, f.row, i, ts, user, country, page, float64(cents)/100, amount)
		written.amount += amount
		written.checksum += 2*i + user + int64(len(country)+len(page)) + cents + amount
	}
	return written, errors.Join(w.Flush(), file.Close())
}

// measure compares the loading of one file, which tarn is sent and DuckDB reads from the disk.
func (f textFormat) measure(ctx context.Context, t *trial) error {
	const target = 0.6
	file, err := f.write(t.tempPath(t.Name), int64(t.config.Keys))
	if err := errors.Join(err, t.vacate(ctx, textTable.name)); err != nil {
		return err
	}
	var own, theirs report.Series
	loads := []func() error{func() error {
		err := file.timeLoad(ctx, t.server, &own, func() error {
			_, err := t.server.AppendFile(ctx, textTable.name, file.path)
			return err
		})
		return errors.Join(err, t.server.Settle(ctx, quietBeforeWorkload))
	}}
	if t.config.hasPeer(report.DuckDB) {
		duck, err := t.peers.DuckDB(ctx)
		if err != nil {
			return err
		}
		statement := fmt.Sprintf("COPY %s FROM %s (%s)", textTable.name, sqltext.Quote(file.path), f.copyOptions)
		loads = append(loads, func() error {
			err := file.timeLoad(ctx, duck, &theirs, func() error { return duck.Execute(ctx, statement) })
			return errors.Join(err, duck.Execute(ctx, "CHECKPOINT"))
		})
	}
	if err := repeatInTurn(loads); err != nil {
		return err
	}
	t.Record("rows into tarn", report.PerSecond, own...)
	if theirs != nil {
		t.Record("rows into DuckDB", report.PerSecond, theirs...)
		t.CompareRepeats(report.AtLeast(target, "rows a second over DuckDB's").With(report.DuckDB), own, theirs)
	}
	return nil
}

// timeLoad adds the rows a second from the table's creation to an exact count and sum. It then checks
// the other columns, and drops the table.
func (f *textFile) timeLoad(ctx context.Context, s *drive.Server, rates *report.Series, load func() error) (err error) {
	start := time.Now()
	if err := textTable.create(ctx, s); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, undo(s, "DROP TABLE "+textTable.name)) }()
	if err := load(); err != nil {
		return err
	}
	count := "SELECT count(*) AS n, sum(amount) AS total FROM " + textTable.name
	if err := s.ExpectRow(ctx, count, totalsRow, f.rows, f.amount); err != nil {
		return err
	}
	*rates = append(*rates, float64(f.rows)/time.Since(start).Seconds())
	return s.ExpectRow(ctx, textChecksum, `{"total":%d}`, f.checksum)
}
