package loadgen

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"
)

// quietAfterLoad is the longest wait for the background work that follows a large load or a restart.
const quietAfterLoad = time.Minute

// expectTotals checks the dashboard on the executor's copy of kv, which must catch up for that.
func (b *bench) expectTotals(ctx context.Context) error {
	want := b.model.history.latest().totals
	return b.server.expect(ctx, fmt.Sprintf("SELECT count(*) AS n, sum(amount) AS total FROM kv WHERE amount > %d", dashboardThreshold),
		fmt.Sprintf(`[{"n":%d,"total":%d}]`, want.count, want.sum))
}

// finishLoad waits for everything that the server derives from kv, and measures the disk.
func (b *bench) finishLoad(ctx context.Context) (err error) {
	if err := b.expectTotals(ctx); err != nil {
		return err
	}
	if err := b.server.awaitQuiet(ctx, quietAfterLoad); err != nil || b.server.child == nil {
		return err
	}
	b.diskBytes, err = directoryBytes(b.server.dataDir)
	return err
}

// largeQueries asks for a scan, and for two answers that need memory in step with the table.
func (b *bench) largeQueries(ctx context.Context, _ workload) (r Result, err error) {
	everyRow := func(query string) func() error {
		return func() error { return b.server.expect(ctx, query, fmt.Sprintf(`[{"n":%d}]`, b.config.Keys)) }
	}
	for _, q := range []struct {
		what string
		ask  func() error
	}{
		{"a scan, with the executor's catching up", func() error { return b.expectTotals(ctx) }},
		{"a second scan", func() error { return b.expectTotals(ctx) }},
		{"a count of distinct names", everyRow("SELECT count(DISTINCT name) AS n FROM kv")},
		{"a join of kv to itself", everyRow("SELECT count(*) AS n FROM kv a JOIN kv b ON a.id = b.id AND a.amount = b.amount")},
	} {
		var seconds series
		if err := seconds.time(q.ask); err != nil {
			return r, err
		}
		r.record(q.what, Seconds, seconds...)
	}
	return r, nil
}

// peakMemory judges the load and the workloads of the group that came before it.
func (b *bench) peakMemory(context.Context, workload) (r Result, err error) {
	const target = 1.25
	peak := b.report.LoadPeakBytes
	r.record("budget", Bytes, float64(b.report.BudgetBytes))
	r.record("peak during the load", Bytes, float64(peak))
	for _, earlier := range b.report.Workloads {
		switch {
		case earlier.Group != scaleGroup:
		case earlier.Error != "":
			r.NotCounted = append(r.NotCounted, earlier.Name+" failed")
		default:
			r.record("peak during "+earlier.Name, Bytes, float64(earlier.PeakBytes))
			peak = max(peak, earlier.PeakBytes)
		}
	}
	if peak == 0 {
		return Result{NotCounted: []string{"this system does not tell a process's peak memory"}}, nil
	}
	r.compare(Comparison{What: "peak resident memory over the budget", Target: target, AtMost: true}, float64(peak), float64(b.report.BudgetBytes))
	return r, nil
}

// upkeep is what it costs to keep a table of some size.
type upkeep struct {
	load, disk, tiering, restart, rebuild, rebuildAll series
}

// growth compares the costs of this server with those of one that has a tenth of the keys.
func (b *bench) growth(ctx context.Context, _ workload) (Result, error) {
	const inStep, level = 12, 1.5
	return b.withBench(ctx, b.config.Keys/10, func(small *bench) (r Result, err error) {
		var tenth, full upkeep
		if err := small.measureUpkeep(ctx, &tenth); err != nil {
			return r, err
		}
		if err := b.measureUpkeep(ctx, &full); err != nil {
			return r, err
		}
		for _, cost := range []struct {
			what        string
			unit        Unit
			target      float64
			tenth, full series
		}{
			{"load time", Seconds, inStep, tenth.load, full.load},
			{"disk use", Bytes, inStep, tenth.disk, full.disk},
			{"index rebuild", Seconds, inStep, tenth.rebuild, full.rebuild},
			{"rebuild up to SQL", Seconds, 0, tenth.rebuildAll, full.rebuildAll},
			{"a small tiering round", Seconds, level, tenth.tiering, full.tiering},
			{"a clean restart", Seconds, level, tenth.restart, full.restart},
		} {
			r.record(fmt.Sprintf("%s, %d keys", cost.what, small.config.Keys), cost.unit, cost.tenth...)
			r.record(fmt.Sprintf("%s, %d keys", cost.what, b.config.Keys), cost.unit, cost.full...)
			r.compareRepeats(Comparison{What: cost.what + " over that at a tenth of the size", Target: cost.target, AtMost: true}, cost.full, cost.tenth)
		}
		if small.config.Keys != b.config.Keys/10 {
			r.NotCounted = append(r.NotCounted, fmt.Sprintf("a tenth of the keys is under %d", minKeys))
		}
		return r, nil
	})
}

func (b *bench) measureUpkeep(ctx context.Context, u *upkeep) error {
	u.load, u.disk = series{b.report.LoadSeconds}, series{float64(b.diskBytes)}
	// More repeats than usual, since the server's own round may now and then come first.
	for range repeats + 2 {
		if err := b.server.settle(ctx, quietBeforeWorkload); err != nil {
			return err
		}
		if err := askEach(ctx, b.server.endpoint, newUpsertProbe(b.model, writerBatchRows)); err != nil {
			return err
		}
		if err := errors.Join(b.model.history.order(), u.tiering.time(func() error { return b.server.checkpoint(ctx) })); err != nil {
			return err
		}
	}
	for range repeats {
		if err := b.timeRestart(ctx, &u.restart); err != nil {
			return err
		}
	}
	if err := b.timeRestart(ctx, &u.rebuild, filepath.Join(b.server.dataDir, "derived")); err != nil {
		return err
	}
	if err := b.expectTotals(ctx); err != nil {
		return err
	}
	u.rebuildAll = series{time.Since(b.server.child.StartedAt).Seconds()}
	return b.server.awaitQuiet(ctx, quietAfterLoad)
}

// timeRestart counts from the start of the new process to its first lookup.
func (b *bench) timeRestart(ctx context.Context, times *series, remove ...string) error {
	if err := b.server.restart(ctx, remove...); err != nil {
		return err
	}
	err := askEach(ctx, b.server.endpoint, newLookupProbe(b.model))
	*times = append(*times, time.Since(b.server.child.StartedAt).Seconds())
	return err
}
