package loadgen

import (
	"context"
	"fmt"
)

// appendMaintained compares writes to a table that has maintained queries with writes to its twin,
// which has none. A twin lets the two alternate, where one table could not forget its queries.
func (b *bench) appendMaintained(ctx context.Context, w workload) (Result, error) {
	const batchesPerSecond, readsPerSecond, readerClients, target = 100, 200, 4, 1.3
	watched := &orders{name: ordersTable, loaded: int64(b.config.Keys)}
	twin := &orders{name: ordersTable + "_twin", loaded: watched.loaded}
	dashboards, writes := watched.dashboards(), watched.feed(customerCount, 1, writerBatchRows, batchesPerSecond)
	return b.onStage(ctx, []table{watched.table(), twin.table()}, func(ctx context.Context, s *stage) (Result, error) {
		unprimed, err := s.prime(ctx, dashboards, writes)
		if err != nil {
			return Result{}, err
		}
		var sides [][]*crowd
		for _, f := range []feed{twin.feed(customerCount, 1, writerBatchRows, batchesPerSecond), writes} {
			readers, err := s.dial(ctx, readerClients, s.newReader(anyOf(dashboards)), readsPerSecond)
			if err != nil {
				return Result{}, err
			}
			writer, err := s.dialFeed(ctx, f)
			if err != nil {
				return Result{}, err
			}
			if err := s.warm(ctx, b.config.Warmup/2, readers, writer); err != nil {
				return Result{}, err
			}
			sides = append(sides, []*crowd{readers, writer})
		}
		rounds, err := s.alternate(ctx, sides...)
		if err != nil {
			return Result{}, err
		}
		twinWriter, readers, writer := sides[0][1], sides[1][0], sides[1][1]
		r := Result{Name: w.name, Clients: w.clients, Figures: writer.figures(), Cache: readers.cacheShares()}
		r.NotCounted = append(shortcomings(readers.figures(), readsPerSecond, nil), unprimed...)
		if r.Cache["patched"] == 0 {
			r.NotCounted = append(r.NotCounted, "no answer was patched, so no query was maintained")
		}
		r.noteWriters(rounds, writer, twinWriter)
		none := twinWriter.figures().P50Micros
		r.compare(Comparison{What: "the median acknowledgement over that with no maintained query", Target: target, AtMost: true}, r.P50Micros, none)
		r.Notes = []string{fmt.Sprintf("%d batches of %d rows a second go in turn to a table with %d maintained queries (median %s) "+
			"and to a twin with none (median %s); in both halves readers ask those queries %d times a second, to leave the cores free",
			batchesPerSecond, writerBatchRows, customerCount, FormatLatency(r.P50Micros), FormatLatency(none), readsPerSecond)}
		return r, nil
	})
}
