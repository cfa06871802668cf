package scenario

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"tarn/loadgen/drive"
	"tarn/loadgen/report"
)

var tpchTables = []string{"customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"}

// A suiteTimes has the seconds of each query, first cold and then hot.
type suiteTimes []report.Series

// tpch runs the 22 queries on tarn and on DuckDB, which also makes the data and the right answers.
func tpch(ctx context.Context, t *trial) error {
	factor := min(1, float64(t.config.Keys)/usualKeys)
	duck, err := t.peers.DuckDB(ctx)
	if err != nil {
		return err
	}
	if err := duck.Execute(ctx, fmt.Sprintf("CALL dbgen(sf = %g); CHECKPOINT", factor)); err != nil {
		return err
	}
	var queries []struct{ Query string }
	if err := duck.CallJSON(ctx, "/sql", "SELECT query FROM tpch_queries() ORDER BY query_nr", &queries); err != nil {
		return err
	}
	for _, name := range tpchTables {
		// The names are common ones, so a table that is there is never dropped or added to.
		if err := t.server.Execute(ctx, "CREATE TABLE "+name+" (placeholder INTEGER)"); err != nil {
			return err
		}
		t.dropAfter(t.bench, name)
		if err := copyFromDuckDB(ctx, t, duck, name); err != nil {
			return err
		}
	}
	if err := coolDown(ctx, t, duck); err != nil {
		return err
	}
	own, theirs := make(suiteTimes, len(queries)), make(suiteTimes, len(queries))
	for pass := range 1 + repeats {
		for i, q := range queries {
			if err := askBoth(ctx, t.server, duck, pass+i, q.Query, &own[i], &theirs[i]); err != nil {
				return fmt.Errorf("query %d: %w", i+1, err)
			}
		}
	}
	scoreSuite(t, own, theirs)
	t.note("scale factor %g", factor)
	return nil
}

// copyFromDuckDB replaces tarn's table by one with DuckDB's columns, and loads it as Parquet.
func copyFromDuckDB(ctx context.Context, t *trial, duck *drive.Server, name string) (err error) {
	var columns []struct {
		Name string `json:"column_name"`
		Type string `json:"column_type"`
		Null string
	}
	if err := duck.CallJSON(ctx, "/sql", "DESCRIBE "+name, &columns); err != nil {
		return err
	}
	definitions := make([]string, len(columns))
	for i, c := range columns {
		definitions[i] = c.Name + " " + c.Type
		if c.Null == "NO" {
			definitions[i] += " NOT NULL"
		}
	}
	replace := "CREATE OR REPLACE TABLE " + name + " (" + strings.Join(definitions, ", ") + ")"
	if err := t.server.Execute(ctx, replace); err != nil {
		return err
	}
	path := filepath.Join(t.config.Dir, name+".parquet")
	defer func() { err = errors.Join(err, os.RemoveAll(path)) }()
	if err := duck.Execute(ctx, fmt.Sprintf("COPY %s TO '%s'", name, strings.ReplaceAll(path, "'", "''"))); err != nil {
		return err
	}
	loaded, err := t.server.AppendFile(ctx, name, path)
	if err != nil {
		return err
	}
	count, want := "SELECT count(*) AS n FROM "+name, `{"n":%d}`
	return errors.Join(duck.ExpectRow(ctx, count, want, loaded.Rows), t.server.ExpectRow(ctx, count, want, loaded.Rows))
}

// coolDown restarts both sides, so that the first pass is cold. A server from --url cannot be
// restarted, and then neither is DuckDB.
func coolDown(ctx context.Context, t *trial, duck *drive.Server) error {
	if err := t.server.Execute(ctx, "CHECKPOINT"); err != nil {
		return err
	}
	if t.server.Child != nil {
		if err := errors.Join(t.server.Restart(ctx), duck.Restart(ctx)); err != nil {
			return err
		}
	}
	return t.server.AwaitQuiet(ctx, quietAfterLoad)
}

func askBoth(ctx context.Context, tarn, duck *drive.Server, round int, query string, own, theirs *report.Series) error {
	var got, want *drive.Answer
	for _, s := range drive.InTurn(round, tarn, duck) {
		var err error
		if s == duck {
			want, err = duck.Call(ctx, "/sql", query)
		} else {
			start := time.Now()
			got, err = tarn.Call(ctx, drive.Uncached, query)
			*own = append(*own, time.Since(start).Seconds())
		}
		if err != nil {
			return err
		}
	}
	*theirs = append(*theirs, time.Duration(want.Elapsed).Seconds())
	if !sameRows(got.Body, want.Body) {
		return fmt.Errorf("wrong answer\n  tarn:   %s\n  DuckDB: %s", drive.Excerpt(got.Body), drive.Excerpt(want.Body))
	}
	return nil
}

// totals gives the time of each pass.
func (s suiteTimes) totals() report.Series {
	totals := make(report.Series, len(s[0]))
	for _, query := range s {
		for pass, seconds := range query {
			totals[pass] += seconds
		}
	}
	return totals
}

// score is the geometric mean of each query's time over the better side's, both plus 10 ms,
// which keeps the quickest queries from deciding it.
func (s suiteTimes) score(other suiteTimes, pick func(report.Series) float64) float64 {
	const allowance = 0.01
	var logs float64
	for i := range s {
		t := pick(s[i])
		logs += math.Log((allowance + t) / (allowance + min(t, pick(other[i]))))
	}
	return math.Exp(logs / float64(len(s)))
}

func scoreSuite(t *trial, own, theirs suiteTimes) {
	const target = 1.05
	cold, hot := func(s report.Series) float64 { return s[0] }, func(s report.Series) float64 { return s[1:].Median() }
	ownTotals, theirTotals := own.totals(), theirs.totals()
	t.CompareRepeats(report.AtMost(target, "the hot total time over DuckDB's").With(report.DuckDB),
		ownTotals[1:], theirTotals[1:])
	t.Compare(report.AtMost(0, "the cold total time over DuckDB's").With(report.DuckDB),
		ownTotals[0], theirTotals[0])
	t.Record("tarn's hot total", report.Seconds, ownTotals[1:]...)
	t.Record("DuckDB's hot total", report.Seconds, theirTotals[1:]...)
	t.Record("tarn's cold total", report.Seconds, ownTotals[0])
	t.Record("DuckDB's cold total", report.Seconds, theirTotals[0])
	t.Record("tarn's hot score", report.Times, own.score(theirs, hot))
	t.Record("DuckDB's hot score", report.Times, theirs.score(own, hot))
	t.Record("tarn's cold score", report.Times, own.score(theirs, cold))
	t.Record("DuckDB's cold score", report.Times, theirs.score(own, cold))
	times := make([]string, len(own))
	for i := range own {
		times[i] = fmt.Sprintf("Q%d %.0f/%.0f", i+1, 1e3*hot(own[i]), 1e3*hot(theirs[i]))
	}
	t.note("hot ms, tarn/DuckDB: %s", strings.Join(times, ", "))
}
