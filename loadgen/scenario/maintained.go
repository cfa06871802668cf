package scenario

import (
	"context"

	"tarn/loadgen/drive"
	"tarn/loadgen/report"
)

// appendMaintained compares writes to a table that has maintained queries with writes to its twin,
// which has none. A twin lets the two alternate, where one table could not forget its queries.
func appendMaintained(ctx context.Context, t *trial) error {
	const batchesPerSecond, readsPerSecond, readerClients = 100, 200, 4
	watched := &orders{name: ordersTable, loaded: int64(t.config.Keys)}
	twin := &orders{name: ordersTable + "_twin", loaded: watched.loaded}
	dashboards := watched.dashboards()
	feedOf := func(o *orders) feed { return o.feed(customerCount, 1, writerBatchRows, batchesPerSecond) }
	return onStage(ctx, t, []table{watched.table(), twin.table()}, func(ctx context.Context, s *stage) error {
		if err := s.prime(ctx, dashboards, feedOf(watched)); err != nil {
			return err
		}
		sideOf := func(o *orders) *drive.Side {
			readers := s.readers(readerClients, anyOf(dashboards), readsPerSecond)
			return &drive.Side{Crowd: s.writer(feedOf(o)), Beside: []*drive.Crowd{readers.Crowd}, After: t.quiet}
		}
		without, with := sideOf(twin), sideOf(watched)
		if err := drive.WarmUp(ctx, t.config.Warmup/2, without, with); err != nil {
			return err
		}
		err := s.alternate(ctx, without, with, with.Crowd, without.Crowd)
		readers, none := with.Beside[0], without.Figures().P50Micros
		t.Figures, t.Cache = with.Figures(), readers.CacheShares()
		t.discount(behindPlan(readers.Figures(), readsPerSecond)...)
		if t.Cache["patched"] == 0 {
			t.discount("no answer was patched, so no query was maintained")
		}
		t.Compare(report.AtMost(1.3, "the median acknowledgement over that with no maintained query"),
			t.P50Micros, none)
		t.note("%d batches of %d rows a second go in turn to a table with %d maintained queries (median %s) "+
			"and to a twin with none (median %s); in both halves readers ask those queries %d times a second, "+
			"to leave the cores free", batchesPerSecond, writerBatchRows, customerCount,
			report.FormatLatency(t.P50Micros), report.FormatLatency(none), readsPerSecond)
		return err
	})
}
