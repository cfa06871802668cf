package scenario

import (
	"context"

	"tarn/internal/base/wait"
	"tarn/loadgen/report"
)

// startEmpty times a server from its start on an empty directory, and weighs it when it is idle.
func startEmpty(ctx context.Context, t *trial) error {
	starts, idle := make(report.Series, repeats), make(report.Series, repeats)
	for i := range repeats {
		b, err := startBench(ctx, t.config)
		if err != nil {
			return err
		}
		err = b.server.ExpectRow(ctx, "SELECT 1 AS one", `{"one":1}`)
		starts[i] = b.secondsUp()
		if err == nil {
			err = wait.For(ctx, t.config.Warmup)
		}
		if err == nil {
			idle[i], err = b.server.Metric(ctx, residentMemoryMetric)
		}
		if err := b.server.Close(err); err != nil {
			return err
		}
	}
	t.Record("from the start to the first SQL answer", report.Seconds, starts...)
	t.Record("resident memory when idle", report.Bytes, idle...)
	return nil
}
