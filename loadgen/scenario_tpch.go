package loadgen

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// usualKeys is the size of kv at which the other tables have their full size.
const usualKeys = 2_000_000

var tpchTables = []string{"customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"}

// A suiteTimes has the seconds of each query, first cold and then hot.
type suiteTimes []series

// tpch runs the 22 queries on tarn and on DuckDB, which also makes the data and the right answers.
func (b *bench) tpch(ctx context.Context, _ workload) (r Result, err error) {
	scale := min(1, float64(b.config.Keys)/usualKeys)
	duck, err := b.duckDB(ctx)
	if err != nil {
		return r, err
	}
	if _, err := duck.call(ctx, "/sql", fmt.Sprintf("CALL dbgen(sf = %g); CHECKPOINT", scale)); err != nil {
		return r, err
	}
	var queries []struct{ Query string }
	if err := duck.callJSON(ctx, "/sql", "SELECT query FROM tpch_queries() ORDER BY query_nr", &queries); err != nil {
		return r, err
	}
	for _, name := range tpchTables {
		// The names are common ones, so a table that is there is never dropped or added to.
		if _, err := b.server.execute(ctx, "CREATE TABLE "+name+" (placeholder INTEGER)"); err != nil {
			return r, err
		}
		defer func() { err = errors.Join(err, b.server.drop(ctx, name)) }()
		if err := b.copyFromDuckDB(ctx, duck, name); err != nil {
			return r, err
		}
	}
	if err := b.coolDown(ctx, duck); err != nil {
		return r, err
	}
	own, theirs := make(suiteTimes, len(queries)), make(suiteTimes, len(queries))
	for pass := range 1 + repeats {
		for i, q := range queries {
			if err := b.askBoth(ctx, duck, pass+i, q.Query, &own[i], &theirs[i]); err != nil {
				return r, fmt.Errorf("query %d: %w", i+1, err)
			}
		}
	}
	r.scoreSuite(own, theirs)
	r.Notes = append(r.Notes, fmt.Sprintf("scale factor %g", scale))
	return r, nil
}

// copyFromDuckDB replaces tarn's table by one with DuckDB's columns, and loads it as Parquet.
func (b *bench) copyFromDuckDB(ctx context.Context, duck *server, name string) (err error) {
	var columns []struct {
		Name string `json:"column_name"`
		Type string `json:"column_type"`
		Null string
	}
	if err := duck.callJSON(ctx, "/sql", "DESCRIBE "+name, &columns); err != nil {
		return err
	}
	definitions := make([]string, len(columns))
	for i, c := range columns {
		if definitions[i] = c.Name + " " + c.Type; c.Null == "NO" {
			definitions[i] += " NOT NULL"
		}
	}
	if _, err := b.server.execute(ctx, "CREATE OR REPLACE TABLE "+name+" ("+strings.Join(definitions, ", ")+")"); err != nil {
		return err
	}
	path := filepath.Join(b.config.Dir, name+".parquet")
	defer func() { err = errors.Join(err, os.RemoveAll(path)) }()
	if _, err := duck.call(ctx, "/sql", fmt.Sprintf("COPY %s TO '%s'", name, strings.ReplaceAll(path, "'", "''"))); err != nil {
		return err
	}
	loaded, err := b.server.postFile(ctx, "/append/"+name, path)
	if err != nil {
		return err
	}
	count, want := "SELECT count(*) AS n FROM "+name, fmt.Sprintf(`[{"n":%d}]`, loaded.Rows)
	return errors.Join(duck.expect(ctx, count, want), b.server.expect(ctx, count, want))
}

// coolDown restarts both sides, so that the first pass is cold. A server from --url cannot be
// restarted, and then neither is DuckDB.
func (b *bench) coolDown(ctx context.Context, duck *server) error {
	if err := b.server.checkpoint(ctx); err != nil {
		return err
	}
	if b.server.child != nil {
		if err := errors.Join(b.server.restart(ctx), duck.restart(ctx)); err != nil {
			return err
		}
	}
	return b.server.awaitQuiet(ctx, quietAfterLoad)
}

func (b *bench) askBoth(ctx context.Context, duck *server, round int, query string, own, theirs *series) error {
	var got, want *answer
	for _, ask := range inTurn(round, []func() error{
		func() error {
			return own.time(func() (err error) {
				got, err = b.server.ask(ctx, uncachedTarget, query, 0)
				return err
			})
		},
		func() (err error) {
			want, err = duck.ask(ctx, "/sql", query, 0)
			return err
		},
	}) {
		if err := ask(); err != nil {
			return err
		}
	}
	*theirs = append(*theirs, time.Duration(want.elapsed).Seconds())
	if !sameRows(got.body, want.body) {
		return fmt.Errorf("wrong answer\n  tarn:   %s\n  DuckDB: %s", excerpt(got.body), excerpt(want.body))
	}
	return nil
}

// totals gives the time of each pass.
func (s suiteTimes) totals() series {
	totals := make(series, len(s[0]))
	for _, query := range s {
		for pass, seconds := range query {
			totals[pass] += seconds
		}
	}
	return totals
}

// score is the geometric mean of each query's time over the better side's, both plus 10 ms,
// which keeps the quickest queries from deciding it.
func (s suiteTimes) score(other suiteTimes, pick func(series) float64) float64 {
	const allowance = 0.01
	var logs float64
	for i := range s {
		t := pick(s[i])
		logs += math.Log((allowance + t) / (allowance + min(t, pick(other[i]))))
	}
	return math.Exp(logs / float64(len(s)))
}

func (r *Result) scoreSuite(own, theirs suiteTimes) {
	const target = 1.05
	cold, hot := func(s series) float64 { return s[0] }, func(s series) float64 { return s[1:].median() }
	ownTotals, theirTotals := own.totals(), theirs.totals()
	r.compareRepeats(Comparison{What: "the hot total time over DuckDB's", Peer: DuckDB, Target: target, AtMost: true}, ownTotals[1:], theirTotals[1:])
	r.compare(Comparison{What: "the cold total time over DuckDB's", Peer: DuckDB, AtMost: true}, ownTotals[0], theirTotals[0])
	r.record("tarn's hot total", Seconds, ownTotals[1:]...)
	r.record("DuckDB's hot total", Seconds, theirTotals[1:]...)
	r.record("tarn's cold total", Seconds, ownTotals[0])
	r.record("DuckDB's cold total", Seconds, theirTotals[0])
	r.record("tarn's hot score", Times, own.score(theirs, hot))
	r.record("DuckDB's hot score", Times, theirs.score(own, hot))
	r.record("tarn's cold score", Times, own.score(theirs, cold))
	r.record("DuckDB's cold score", Times, theirs.score(own, cold))
	times := make([]string, len(own))
	for i := range own {
		times[i] = fmt.Sprintf("Q%d %.0f/%.0f", i+1, 1e3*hot(own[i]), 1e3*hot(theirs[i]))
	}
	r.Notes = append(r.Notes, "hot ms, tarn/DuckDB: "+strings.Join(times, ", "))
}
