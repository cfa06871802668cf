package scenario

import (
	"context"
	"time"

	"tarn/internal/base/wait"
	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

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
		resident, err := b.server.Metric(ctx, residentMemoryMetric)
		if err != nil {
			return err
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
