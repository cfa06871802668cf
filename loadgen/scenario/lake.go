package scenario

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

const (
	loadedTable = "bench_loaded"
	// loadedRowsPerKey makes the usual size 20 million rows.
	loadedRowsPerKey = 10
	loadedTotals     = "SELECT count(*) AS n, sum(amount) AS total FROM "
)

// A loadedServer is a new one with a plain table, which one statement has filled and no query has read.
type loadedServer struct {
	*drive.Server
	want kv.Totals
}

func withLoadedServer(ctx context.Context, t *trial, use func(loadedServer) error) error {
	rows := &ingestBatch{to: int64(min(t.config.Keys, usualKeys)) * loadedRowsPerKey}
	server, err := startTarn(ctx, t.config, "")
	if err != nil {
		return err
	}
	s := loadedServer{Server: server}
	for i := range rows.to {
		s.want.Add(eventAmount.of(i))
	}
	const load = "CREATE TABLE %s (%s); INSERT INTO %[1]s %[3]s; CHECKPOINT"
	if err = server.Execute(ctx, fmt.Sprintf(load, loadedTable, ingestColumns, rows.sql())); err == nil {
		err = use(s)
	}
	return server.Close(err)
}

func (s loadedServer) aggregate(ctx context.Context) error {
	return s.ExpectRow(ctx, loadedTotals+loadedTable, totalsRow, s.want.Count, s.want.Sum)
}

func (s loadedServer) parquetPattern() string {
	return filepath.Join(s.DataDir, "lake", "tables", "*", "*.parquet")
}

// firstAggregate compares the first query after a load with DuckDB's on the files that the load has made.
func firstAggregate(ctx context.Context, t *trial) error {
	var own, theirs report.Series
	for round := range repeats {
		err := withLoadedServer(ctx, t, func(s loadedServer) error {
			asks := []func() error{func() error { return own.Time(func() error { return s.aggregate(ctx) }) }}
			if t.config.hasPeer(report.DuckDB) {
				duck, err := t.peers.DuckDB(ctx)
				if err != nil {
					return err
				}
				const form = "read_parquet('%s') AS f(row_id, id, ts, user_id, country, amount)"
				query := loadedTotals + fmt.Sprintf(form, strings.ReplaceAll(s.parquetPattern(), "'", "''"))
				ask := func() error { return duck.ExpectRow(ctx, query, totalsRow, s.want.Count, s.want.Sum) }
				asks = append(asks, func() error { return theirs.Time(ask) })
			}
			for _, ask := range drive.InTurn(round, asks...) {
				if err := ask(); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	t.Record("tarn", report.Seconds, own...)
	if theirs != nil {
		t.Record("DuckDB, on the same Parquet", report.Seconds, theirs...)
		t.CompareRepeats(report.AtMost(2, "the time over DuckDB's").With(report.DuckDB), own, theirs)
	}
	return nil
}

// stopWhileCopying times a stop just after enough queries to have the table copied.
func stopWhileCopying(ctx context.Context, t *trial) error {
	const queries, limitSeconds = 8, 5
	var stops report.Series
	err := withLoadedServer(ctx, t, func(s loadedServer) error {
		for range repeats {
			for range queries {
				if err := s.aggregate(ctx); err != nil {
					return err
				}
			}
			asked := drive.Now()
			if err := s.Restart(ctx); err != nil {
				return err
			}
			stops = append(stops, drive.Now().Sub(asked).Seconds())
		}
		return s.aggregate(ctx)
	})
	if err != nil {
		return err
	}
	t.Record("a stop, and the start after it", report.Seconds, stops...)
	t.Compare(report.AtMost(1, fmt.Sprintf("the longest over %d s", limitSeconds)), slices.Max(stops), limitSeconds)
	return nil
}

// diskOverParquet weighs the data directory of a table that has been queried once.
func diskOverParquet(ctx context.Context, t *trial) error {
	return withLoadedServer(ctx, t, func(s loadedServer) error {
		if err := errors.Join(s.aggregate(ctx), s.AwaitQuiet(ctx, quietAfterLoad)); err != nil {
			return err
		}
		all, err := directoryBytes(s.DataDir)
		if err != nil {
			return err
		}
		files, err := filepath.Glob(s.parquetPattern())
		var parquet int64
		for _, file := range files {
			bytes, failure := directoryBytes(file)
			parquet, err = parquet+bytes, errors.Join(err, failure)
		}
		t.Record("the data directory", report.Bytes, float64(all))
		t.Record("its Parquet", report.Bytes, float64(parquet))
		t.Compare(report.AtMost(1.2, "the disk over the Parquet"), float64(all), float64(parquet))
		return err
	})
}
