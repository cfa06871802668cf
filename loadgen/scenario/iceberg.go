package scenario

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

// icebergReads compares lookups and a cached answer on an Iceberg table with those on kv.
func icebergReads(ctx context.Context, t *trial) error {
	const files, target = 8, 0.95
	table, err := newIcebergTable(t, "bench_iceberg")
	for err == nil && table.files < files {
		err = table.append(int64(t.config.Keys/files), 0)
	}
	if err != nil {
		return err
	}
	if err := errors.Join(table.attach(ctx, t), t.server.AwaitQuiet(ctx, quietAfterLoad)); err != nil {
		return err
	}
	model := kv.NewModel(int(table.keys), 0)
	lookups, own := t.server.Side(drive.Probes(t.Clients, kv.LookupIn(table.name), model), 0), t.side(t.Clients, kv.Lookup, 0)
	if err := t.contest(ctx, report.AtLeast(target, "lookups over those in tarn's own table"), lookups, own); err != nil {
		return err
	}
	t.Figures = lookups.Figures()
	t.addRival("tarn's own table", own)
	var answers [2]*drive.Side
	for i, name := range []string{table.name, "kv"} {
		query := strings.Replace(kv.DashboardSQL, "FROM kv", "FROM "+name, 1)
		first, err := t.server.Call(ctx, "/sql?cache=off", query)
		if err != nil {
			return err
		}
		answers[i] = t.side(t.Clients, func(*kv.Model) drive.Probe { return sameAnswer{query, string(first.Body)} }, 0)
	}
	return t.contest(ctx, report.AtLeast(target, "cached answers over those on tarn's own table"), answers[0], answers[1])
}

// sameAnswer repeats a query on a table that does not change.
type sameAnswer struct{ query, want string }

func (s sameAnswer) Next(req *drive.Request) {
	req.Target, req.Body = append(req.Target, "/sql"...), append(req.Body, s.query...)
}

func (s sameAnswer) Check(answer *drive.Answer) error {
	if string(answer.Body) != s.want {
		return fmt.Errorf("wrong answer: want %s", s.want)
	}
	return nil
}

// icebergRefresh compares a refresh after one new file in a large table with that in a small one.
func icebergRefresh(ctx context.Context, t *trial) error {
	const refreshes, rows, target = 9, 1000, 2
	var times [2]report.Series
	for i, files := range []int{100, clutterCount(t, 100_000)} {
		table, err := attachMany(ctx, t, fmt.Sprint("bench_iceberg_", i), files)
		if err != nil {
			return err
		}
		if err := t.server.Execute(ctx, "CHECKPOINT"); err != nil {
			return err
		}
		for range refreshes {
			if err := errors.Join(table.append(rows, 0), t.quiet(ctx)); err != nil {
				return err
			}
			if err := times[i].Time(func() error {
				_, err := t.server.Post(ctx, "/refresh/"+table.name, http.NoBody)
				return errors.Join(err, t.expectLoaded(ctx, table.name, table.keys-1))
			}); err != nil {
				return err
			}
		}
		t.Record(fmt.Sprintf("refresh at %d files", files), report.Seconds, times[i]...)
	}
	t.Compare(report.AtMost(target, "a refresh of many files over one of 100"), times[1].Median(), times[0].Median())
	return nil
}

// icebergFiles reports the time to attach. Its memory is in the JSON. Most of its files repeat keys, so the query reads few.
func icebergFiles(ctx context.Context, t *trial) error {
	table, err := attachMany(ctx, t, "bench_iceberg_many", clutterCount(t, 1_000_000))
	if err != nil {
		return err
	}
	err = t.server.Expect(ctx, "/sql", "SELECT count(*) AS n FROM "+table.name, fmt.Sprintf(`[{"n":%d}]`, table.keys))
	return errors.Join(err, t.server.Execute(ctx, "CHECKPOINT"))
}

func attachMany(ctx context.Context, t *trial, name string, files int) (*icebergTable, error) {
	table, err := newIcebergTable(t, name)
	if err == nil {
		err = table.grow(files)
	}
	if err != nil {
		return nil, err
	}
	var attaching report.Series
	err = attaching.Time(func() error { return table.attach(ctx, t) })
	t.Record(fmt.Sprintf("attaching %d files", files), report.Seconds, attaching...)
	return table, err
}
