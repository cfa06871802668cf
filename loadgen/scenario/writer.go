package scenario

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"tarn/internal/base/wait"
	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

const (
	writerBatchRows        = 200
	writerBatchesPerSecond = 200 // one every 5 ms

	// writerConnections keeps the schedule through acknowledgements of up to 40 ms.
	writerConnections = 8

	// minKeys leaves free keys to claim when every connection has a batch in flight (L2).
	minKeys = (writerConnections + 2) * writerBatchRows

	// Figures count only if a fixed rate was held this closely, and, beside the writer,
	// only if they include the cost of this many rounds of tiering.
	minRateHeld      = 0.95
	minTieringRounds = 3
)

// A writer upserts random keys of kv at a fixed rate beside some readers.
type writer struct {
	*drive.Crowd
	bench         *bench
	readers       *drive.Crowd
	tieringRounds int // those that ended while both ran
}

func newWriter(b *bench, readers *drive.Crowd) *writer {
	probes := drive.Probes(writerConnections, kv.Upsert(writerBatchRows), b.model)
	rate := cmp.Or(b.config.writerRate, writerBatchesPerSecond)
	return &writer{Crowd: b.server.Writer(probes, rate), bench: b, readers: readers}
}

func (w *writer) finished() bool {
	if w.tieringRounds < minTieringRounds {
		return w.timeLeft() <= 0
	}
	return w.readers.Elapsed() >= w.bench.config.Duration
}

// timeLeft is how much longer the readers may run when the trial is extended in full.
func (w *writer) timeLeft() time.Duration {
	return w.bench.config.Duration + w.bench.config.MaxExtension - w.readers.Elapsed()
}

// runSlice ends just after a round of tiering. The workload has then paid for its writes,
// and leaves little for the server to do in the floor's slice.
func (w *writer) runSlice(ctx context.Context, atLeast time.Duration) error {
	hold := func(ctx context.Context) error { return w.holdUntilTiered(ctx, atLeast) }
	if err := drive.RunSlice(ctx, hold, w.Crowd, w.readers); err != nil {
		return err
	}
	return w.bench.quiet(ctx)
}

func (w *writer) holdUntilTiered(ctx context.Context, atLeast time.Duration) error {
	start := time.Now()
	tiered := w.bench.server.Counter(ctx, tieringRoundsMetric)
	for {
		if err := wait.For(ctx, min(scrapeInterval, atLeast)); err != nil {
			return err
		}
		rounds, err := tiered()
		w.tieringRounds += int(rounds)
		held := time.Since(start)
		if err != nil || (rounds > 0 && held >= atLeast) || held >= w.timeLeft() {
			return err
		}
	}
}

// outcome gives the figures, and the reasons, if any, why those of the readers do not count.
func (w *writer) outcome() (*report.WriterFigures, []string) {
	figures := writerFigures(w.Crowd, w.tieringRounds)
	reasons := writerBehindPlan(figures)
	if seen := w.tieringRounds; seen < minTieringRounds {
		reasons = append(reasons, fmt.Sprintf("only %d of %d tiering rounds went by", seen, minTieringRounds))
	}
	return figures, reasons
}

func writerFigures(c *drive.Crowd, tieringRounds int) *report.WriterFigures {
	figures := c.Figures()
	return &report.WriterFigures{Figures: figures, RateHeld: figures.PerSecond / c.Rate, TieringRounds: tieringRounds}
}

func writerBehindPlan(w *report.WriterFigures) []string {
	if w.RateHeld >= minRateHeld {
		return nil
	}
	return []string{fmt.Sprintf("the writer held %.3f of its rate, under %.2f", w.RateHeld, minRateHeld)}
}

// behindPlan says so if clients did not hold the fixed rate, which may be 0.
func behindPlan(f report.Figures, rate float64) []string {
	if f.PerSecond >= minRateHeld*rate {
		return nil
	}
	return []string{fmt.Sprintf("the clients held %.2f of the fixed rate, under %.2f", f.PerSecond/rate, minRateHeld)}
}
