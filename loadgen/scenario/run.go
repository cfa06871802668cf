package scenario

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"time"

	"tarn/internal/base/wait"
	"tarn/loadgen/drive"
	"tarn/loadgen/drive/process"
	"tarn/loadgen/kv"
	"tarn/loadgen/peer"
	"tarn/loadgen/report"
)

// Run loads the table and measures the workloads, or runs the soak. A wrong answer or a failed
// request is an error, and the report then has the figures of the other workloads. A missed target
// is no error: the report shows it.
func Run(ctx context.Context, config Config) (r *report.Report, err error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	config.chosen = config.chosenWorkloads()
	if err := peer.Find(config.Peers, config.needs(needsPgbench)); err != nil {
		return nil, err
	}
	config.progress("loading", 0)
	b := &bench{config: config}
	if config.Server != "" {
		b.server = drive.NewServer(config.Server, config.Token, config.TLS)
	} else if b, err = startBench(ctx, config); err != nil {
		return nil, err
	}
	defer func() { err = b.server.Close(err) }()
	err = b.server.Profile(ctx, config.ProfileDir, "load", func() (err error) {
		r, err = startReport(ctx, b)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("load the table: %w", err)
	}
	if config.Soak == 0 {
		return r, runWorkloads(ctx, b, r)
	}
	if r.Soak, err = soak(ctx, b); err != nil {
		return nil, fmt.Errorf("soak: %w", err)
	}
	return r, nil
}

// startReport loads the table and writes the head of the report.
func startReport(ctx context.Context, b *bench) (*report.Report, error) {
	page, err := b.server.Scrape(ctx)
	if err != nil {
		return nil, err
	}
	budget, _ := page.Value(memoryBudgetMetric) // only reported
	keys, folder := b.config.Keys, ""
	if b.config.Suite == nil {
		err = b.prepare(ctx)
	} else {
		keys, folder = 0, filepath.Base(b.config.Suite.Dir)
	}
	label, peak := page.BuildLabel, b.server.Child.TakePeakMemory()
	return &report.Report{
		Versions: report.Versions{Tarn: label("version"), Go: label("go"), DuckDB: label("duckdb")},
		Hardware: report.Hardware{
			Platform: runtime.GOOS + "/" + runtime.GOARCH, Processor: process.ProcField("/proc/cpuinfo", "model name"),
			Cores: runtime.NumCPU(), MemoryBytes: process.ProcBytes("/proc/meminfo", "MemTotal"),
		},
		Keys: keys, Suite: folder, BudgetBytes: int64(budget), FixedRate: b.config.Rate,
		LoadSeconds: b.loadSeconds, LoadPeakBytes: peak.Resident, LoadOwnPeakBytes: peak.Own,
	}, err
}

func runWorkloads(ctx context.Context, b *bench, r *report.Report) (failures error) {
	peers := &peer.Set{Dir: b.config.Dir, DuckDBCommand: b.config.DuckDB, Keys: b.config.Keys, Report: r}
	defer func() { failures = errors.Join(failures, peers.Stop()) }()
	chosen := b.config.chosen
	for i, w := range chosen {
		t := &trial{bench: b, workload: w, peers: peers, soFar: r}
		t.Name, t.Group, t.Clients = w.name, w.group, w.clients
		t.progress = func(done float64) { b.config.progress(w.name, (float64(i)+done)/float64(len(chosen))) }
		err := t.run(ctx)
		if err != nil {
			t.Result = report.Result{Name: w.name, Group: w.group, Clients: w.clients, Error: err.Error()}
		}
		if failure := cmp.Or(err, t.Failure()); failure != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", w.name, failure))
		}
		r.Workloads = append(r.Workloads, t.Result)
		if ctx.Err() != nil {
			return errors.Join(failures, context.Cause(ctx))
		}
		if err != nil && w.has(writes|besideWriter) && i < len(chosen)-1 {
			// Nobody knows what became of the writes in flight, so the models are of no use.
			failures = errors.Join(failures, peers.Stop())
			if err := b.load(ctx, true); err != nil {
				return errors.Join(failures, fmt.Errorf("load the table again: %w", err))
			}
		}
	}
	return failures
}

// soak runs the writer, lookups and the stale dashboard without a break, and watches the server's memory.
func soak(ctx context.Context, b *bench) (*report.SoakResult, error) {
	const lookupClients, dashboardClients = 32, 8
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	budget, err := b.server.Metric(ctx, memoryBudgetMetric)
	if err != nil {
		return nil, err
	}
	tiered := b.server.Counter(ctx, tieringRoundsMetric)
	readers := b.server.Crowd(append(drive.Probes(lookupClients, kv.Lookup, b.model),
		drive.Probes(dashboardClients, kv.StaleDashboard, b.model)...), b.config.Rate)
	w, result := newWriter(b, readers), &report.SoakResult{BudgetBytes: int64(budget)}
	hold := func(ctx context.Context) error { return watchMemory(ctx, b, result) }
	if err := drive.RunSlice(ctx, hold, w.Crowd, readers); err != nil {
		return nil, err
	}
	rounds, err := tiered()
	w.tieringRounds = int(rounds)
	result.Seconds, result.Readers = readers.Elapsed().Seconds(), readers.Figures()
	result.Writer, result.NotCounted = w.outcome()
	result.NotCounted = append(behindPlan(result.Readers, b.config.Rate), result.NotCounted...)
	return result, err
}

// watchMemory samples the server's resident memory into result for the length of the soak.
func watchMemory(ctx context.Context, b *bench, result *report.SoakResult) error {
	for start := time.Now(); ; {
		page, err := b.server.Scrape(ctx)
		if err != nil {
			return err
		}
		resident, err := page.Value(residentMemoryMetric)
		if err != nil {
			return err
		}
		// Older servers lack it.
		if own, err := page.Value("tarn_memory_bytes"); err == nil {
			result.OwnPeakBytes = max(result.OwnPeakBytes, int64(own))
		}
		result.FinalBytes = int64(resident)
		result.PeakBytes = max(result.PeakBytes, result.FinalBytes)
		elapsed := time.Since(start)
		if elapsed >= b.config.Soak {
			return nil
		}
		b.config.progress("soak", elapsed.Seconds()/b.config.Soak.Seconds())
		if err := wait.For(ctx, min(scrapeInterval, b.config.Soak-elapsed)); err != nil {
			return err
		}
	}
}
