package scenario

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

const scale = "scale"

// uniformLookups has a lower target once the budget has too few bytes a key for any cache of all the rows.
func uniformLookups(ctx context.Context, t *trial) error {
	const leastBytesPerKey, targetPastMemory = 32, 0.5
	if budget := t.soFar.BudgetBytes; budget > 0 && budget < leastBytesPerKey*int64(t.config.Keys) {
		t.workload.target = targetPastMemory
		if t.server.Child != nil {
			t.note("the rows outgrow the budget, and the index was read into the page cache")
			if err := readFiles(filepath.Join(t.server.DataDir, "derived", "index")); err != nil {
				return err
			}
		}
	}
	return onKV(kv.Lookup)(ctx, t)
}

func readFiles(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		file, readErr := os.Open(filepath.Join(dir, entry.Name()))
		if readErr == nil {
			_, readErr = io.Copy(io.Discard, file)
			readErr = errors.Join(readErr, file.Close())
		}
		// The server may just have removed it.
		if !errors.Is(readErr, fs.ErrNotExist) {
			err = errors.Join(err, readErr)
		}
	}
	return err
}

// largeQueries asks for a scan, and for two answers that need memory in step with the table.
func largeQueries(ctx context.Context, t *trial) error {
	scan := func() error { return t.expectTotals(ctx) }
	everyRow := func(query string) func() error {
		return func() error { return t.server.ExpectRow(ctx, query, `{"n":%d}`, t.config.Keys) }
	}
	for _, q := range []struct {
		what string
		ask  func() error
	}{
		{"a first scan", scan},
		{"a second scan", scan},
		{"a count of distinct names", everyRow("SELECT count(DISTINCT name) AS n FROM kv")},
		{"a join of kv to itself", everyRow("SELECT count(*) AS n FROM kv a JOIN kv b ON a.id = b.id AND a.amount = b.amount")},
	} {
		var seconds report.Series
		if err := seconds.Time(q.ask); err != nil {
			return err
		}
		t.Record(q.what, report.Seconds, seconds...)
	}
	return nil
}

// peakMemory judges the load and the workloads of the group that came before it.
func peakMemory(_ context.Context, t *trial) error {
	peak, resident := t.soFar.LoadOwnPeakBytes, t.soFar.LoadPeakBytes
	t.Record("budget", report.Bytes, float64(t.soFar.BudgetBytes))
	t.Record("peak during the load", report.Bytes, float64(peak))
	for _, earlier := range t.soFar.Workloads {
		switch {
		case earlier.Group != scale:
		case earlier.Error != "":
			t.discount(earlier.Name + " failed")
		default:
			t.Record("peak during "+earlier.Name, report.Bytes, float64(earlier.OwnPeakBytes))
			peak, resident = max(peak, earlier.OwnPeakBytes), max(resident, earlier.PeakBytes)
		}
	}
	if peak == 0 {
		t.Measurements, t.NotCounted = nil, []string{"this system does not tell a process's peak memory"}
		return nil
	}
	t.Record("peak with mapped files", report.Bytes, float64(resident))
	t.Compare(report.AtMost(1, "peak memory without mapped files over the budget"),
		float64(peak), float64(t.soFar.BudgetBytes))
	return nil
}

// upkeep is what it costs to keep a table of some size.
type upkeep struct {
	load, disk, tiering, restart, rebuild, rebuildAll report.Series
}

// growth compares the costs of this server with those of one that has a tenth of the keys.
func growth(ctx context.Context, t *trial) error {
	const inStep, level = 12, 1.5
	small, err := t.addBench(ctx, t.config.Keys/10)
	if err != nil {
		return err
	}
	var tenth, full upkeep
	if err := tenth.measure(ctx, small); err != nil {
		return err
	}
	if err := full.measure(ctx, t.bench); err != nil {
		return err
	}
	for _, cost := range []struct {
		what        string
		unit        report.Unit
		target      float64
		tenth, full report.Series
	}{
		{"load time", report.Seconds, inStep, tenth.load, full.load},
		{"disk use", report.Bytes, inStep, tenth.disk, full.disk},
		{"index rebuild", report.Seconds, inStep, tenth.rebuild, full.rebuild},
		{"rebuild up to SQL", report.Seconds, 0, tenth.rebuildAll, full.rebuildAll},
		{"a small tiering round", report.Seconds, level, tenth.tiering, full.tiering},
		{"a clean restart", report.Seconds, level, tenth.restart, full.restart},
	} {
		t.Record(fmt.Sprintf("%s, %d keys", cost.what, small.config.Keys), cost.unit, cost.tenth...)
		t.Record(fmt.Sprintf("%s, %d keys", cost.what, t.config.Keys), cost.unit, cost.full...)
		t.CompareRepeats(report.AtMost(cost.target, cost.what+" over that at a tenth of the size"),
			cost.full, cost.tenth)
	}
	if small.config.Keys != t.config.Keys/10 {
		t.discount(fmt.Sprintf("a tenth of the keys is under %d", minKeys))
	}
	return nil
}

func (u *upkeep) measure(ctx context.Context, b *bench) error {
	u.load, u.disk = report.Series{b.loadSeconds}, report.Series{float64(b.diskBytes)}
	// More repeats than usual, since the server's own round may now and then come first.
	for range repeats + 2 {
		if err := b.server.Settle(ctx, quietBeforeWorkload); err != nil {
			return err
		}
		if err := b.server.AskEach(ctx, kv.Upsert(writerBatchRows)(b.model)); err != nil {
			return err
		}
		if err := u.tiering.Time(func() error { return b.server.Execute(ctx, "CHECKPOINT") }); err != nil {
			return err
		}
	}
	for range repeats {
		if err := b.timeRestart(ctx, &u.restart); err != nil {
			return err
		}
	}
	if err := b.timeRestart(ctx, &u.rebuild, filepath.Join(b.server.DataDir, "derived")); err != nil {
		return err
	}
	if err := b.expectTotals(ctx); err != nil {
		return err
	}
	u.rebuildAll = report.Series{b.secondsUp()}
	return b.server.AwaitQuiet(ctx, quietAfterLoad)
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

// clutterKeys is the most rows in kv beside the clutter, which is what is being measured.
const clutterKeys = 200_000

// clutterCount is full from the usual size on, and smaller in a small trial.
func clutterCount(t *trial, full int) int {
	return max(2, full*min(t.config.Keys, usualKeys)/usualKeys)
}

func manyTables(ctx context.Context, t *trial) error {
	tables := clutterCount(t, 1000)
	return besideClutter(ctx, t, fmt.Sprintf("%d tables", tables), func(b *bench) error {
		for i := range tables - 1 {
			name := fmt.Sprint("bench_table_", i)
			if err := likeKV(name, 0).create(ctx, b.server); err != nil {
				return err
			}
			if _, err := b.server.Call(ctx, "/append/"+name, string(kv.Row{}.AppendJSON(nil))); err != nil {
				return err
			}
		}
		return nil
	})
}

func manyFiles(ctx context.Context, t *trial) error {
	const rowsEach = 10
	files := clutterCount(t, 10_000)
	return besideClutter(ctx, t, fmt.Sprintf("%d attached files", files), func(b *bench) error {
		d, err := newParquetDir(t.config, files, rowsEach)
		if err != nil {
			return err
		}
		return d.attach(ctx, b)
	})
}

// besideClutter compares lookups and commits on two new servers, of which one has only kv.
func besideClutter(ctx context.Context, t *trial, clutter string, add func(*bench) error) error {
	const lookupClients, target = 8, 0.9 // not slower, within the noise
	bare, err := t.addBench(ctx, min(t.config.Keys, clutterKeys))
	if err != nil {
		return err
	}
	cluttered, err := t.addBench(ctx, bare.config.Keys)
	if err != nil {
		return err
	}
	var setUp report.Series
	if err := setUp.Time(func() error { return add(cluttered) }); err != nil {
		return err
	}
	t.note("%d clients look up, and one commits", lookupClients)
	t.Record("making "+clutter, report.Seconds, setUp...)
	if err := cluttered.server.Settle(ctx, quietAfterLoad); err != nil {
		return err
	}
	compare := func(work string, clients int, newProbe kv.NewProbe) error {
		with, without := cluttered.side(clients, newProbe, 0), bare.side(clients, newProbe, 0)
		with.After, without.After = cluttered.settle, bare.settle
		err := t.contest(ctx, report.AtLeast(target, work+" with "+clutter+" over those without"), with, without)
		t.addRival(work+" with "+clutter, with)
		t.addRival(work+" without", without)
		return err
	}
	if err := compare("lookups", lookupClients, kv.Lookup); err != nil {
		return err
	}
	return compare("commits", 1, kv.Upsert(1))
}
