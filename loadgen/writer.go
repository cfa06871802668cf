package loadgen

import "context"

const (
	writerBatchRows        = 200
	writerBatchesPerSecond = 200 // one every 5 ms

	// writerConnections keeps the schedule through acknowledgements of up to 40 ms.
	writerConnections = 8

	// minKeys leaves free keys to claim when every connection has a batch in flight (L2).
	minKeys = (writerConnections + 2) * writerBatchRows
)

// dialWriter connects the crowd that upserts random keys at a fixed rate beside a workload.
func dialWriter(ctx context.Context, to endpoint, m *model) (*crowd, error) {
	newProbe := func(m *model) probe { return newUpsertProbe(m, writerBatchRows) }
	writer, err := dialCrowd(ctx, to, makeProbes(writerConnections, newProbe, m), writerBatchesPerSecond)
	if err != nil {
		return nil, err
	}
	// A batch sent after the readers have stopped was not written beside them.
	writer.overtime = 0
	return writer, nil
}

func writerFigures(writer *crowd, tieringRounds int) *WriterFigures {
	figures := writer.figures()
	return &WriterFigures{
		Figures:       figures,
		RateHeld:      figures.PerSecond / writerBatchesPerSecond,
		TieringRounds: tieringRounds,
	}
}
