package loadgen

import "context"

const (
	soakLookupClients    = 32
	soakDashboardClients = 8
)

// soak runs the writer, lookups and the stale dashboard without a break, and watches the server's memory.
func (b *bench) soak(ctx context.Context) (*SoakResult, error) {
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	budget, err := b.server.metric(ctx, memoryBudgetMetric)
	if err != nil {
		return nil, err
	}
	roundsBefore, err := b.server.metric(ctx, tieringRoundsMetric)
	if err != nil {
		return nil, err
	}
	probes := append(
		makeProbes(soakLookupClients, newLookupProbe, b.model),
		makeProbes(soakDashboardClients, newStaleDashboardProbe, b.model)...)
	readers, err := dialCrowd(ctx, b.server.endpoint, probes, b.config.Rate)
	if err != nil {
		return nil, err
	}
	writer, err := dialWriter(ctx, b.server.endpoint, b.model)
	if err != nil {
		return nil, err
	}

	result := &SoakResult{BudgetBytes: int64(budget)}
	hold := func(ctx context.Context) error { return b.watchMemory(ctx, result) }
	if err := runSlice(ctx, b.model, hold, writer, readers); err != nil {
		return nil, err
	}
	roundsAfter, err := b.server.metric(ctx, tieringRoundsMetric)
	if err != nil {
		return nil, err
	}
	result.Seconds = readers.elapsed.Seconds()
	result.Readers = readers.figures()
	result.Writer = writerFigures(writer, int(roundsAfter-roundsBefore))
	result.NotCounted = shortcomings(result.Readers, b.config.Rate, result.Writer)
	return result, nil
}

// watchMemory samples the server's resident memory into result for the length of the soak.
func (b *bench) watchMemory(ctx context.Context, result *SoakResult) error {
	for start := now(); ; {
		resident, err := b.server.metric(ctx, residentMemoryMetric)
		if err != nil {
			return err
		}
		result.FinalBytes = int64(resident)
		result.PeakBytes = max(result.PeakBytes, result.FinalBytes)
		elapsed := now().sub(start)
		if elapsed >= b.config.Soak {
			return nil
		}
		b.config.progress("soak", elapsed.Seconds()/b.config.Soak.Seconds())
		if err := pause(ctx, min(scrapeInterval, b.config.Soak-elapsed)); err != nil {
			return err
		}
	}
}
