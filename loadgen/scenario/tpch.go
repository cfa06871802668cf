package scenario

import (
	"context"
	"errors"
	"fmt"
	"os"

	"tarn/internal/base/sqltext"
	"tarn/loadgen/drive"
	"tarn/loadgen/report"
	"tarn/loadgen/suite"
)

var tpchTables = []string{"customer", "lineitem", "nation", "orders", "part", "partsupp", "region", "supplier"}

// tpch runs the 22 queries on tarn and on DuckDB, which also makes the data and the right answers.
func tpch(ctx context.Context, t *trial) error {
	const target = 1.05
	factor := min(1, float64(t.config.Keys)/usualKeys)
	m, err := newMatch(ctx, t)
	if err != nil {
		return err
	}
	if err := m.duck.Execute(ctx, fmt.Sprintf("CALL dbgen(sf = %g); CHECKPOINT", factor)); err != nil {
		return err
	}
	var texts []struct{ Query string }
	if err := m.duck.CallJSON(ctx, "/sql", "SELECT query FROM tpch_queries() ORDER BY query_nr", &texts); err != nil {
		return err
	}
	for _, name := range tpchTables {
		if err := copyAsParquet(ctx, m, name); err != nil {
			return err
		}
	}
	if err := m.coolDown(ctx); err != nil {
		return err
	}
	queries := make([]timedQuery, len(texts))
	for i, text := range texts {
		queries[i].Statement = suite.Query(fmt.Sprint("Q", i+1), text.Query)
	}
	for pass := range 1 + repeats {
		for i := range queries {
			m.ask(ctx, &queries[i], pass+i)
		}
	}
	for i := range queries {
		// Each of these queries can be checked in full.
		if m.judge(ctx, &queries[i]) == report.NotComparable {
			m.Queries[i].Verdict = report.Failed
		}
	}
	m.score(target)
	t.note("scale factor %g", factor)
	return ctx.Err()
}

func copyAsParquet(ctx context.Context, m *match, name string) error {
	path := m.tempPath(name + ".parquet")
	if err := m.duck.Execute(ctx, "COPY "+name+" TO "+sqltext.Quote(path)); err != nil {
		return err
	}
	load := func() (drive.Outcome, error) { return m.server.AppendFile(ctx, name, path) }
	_, err := m.copyTable(ctx, name, new(report.Series), load)
	return errors.Join(err, os.Remove(path))
}
