package loadgen

import (
	"context"
	"time"
)

const (
	// restSlice is short, so that a burst of noise falls on the floor and the workload alike.
	restSlice = 250 * time.Millisecond
	// writerSlice is the least length of a slice beside the writer: one whole staleness bound.
	writerSlice = time.Second

	// The longest waits for the server to go quiet, before a workload and after a slice of writes.
	quietBeforeWorkload = 10 * time.Second
	quietBetweenSlices  = 2 * time.Second
)

// A trial is the measurement of one workload against the floor.
type trial struct {
	*bench
	readers, floor *crowd
	writer         *crowd // nil at rest
	tieringRounds  int    // those that ended while the readers and the writer ran
}

func (b *bench) measure(ctx context.Context, w workload, progress func(done float64)) (Result, error) {
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	progress(0)
	// No workload inherits the tail or the background work of the one before.
	if err := b.server.checkpoint(ctx); err != nil {
		return Result{}, err
	}
	if err := b.server.awaitQuiet(ctx, quietBeforeWorkload); err != nil {
		return Result{}, err
	}
	if w.scenario != nil {
		return w.scenario(b, ctx, w)
	}
	if w.besideWriter {
		var release func()
		ctx, release = b.limitTime(ctx)
		defer release()
	}
	t, err := b.dialTrial(ctx, w)
	if err != nil {
		return Result{}, err
	}
	if err := t.warmUp(ctx); err != nil {
		return Result{}, err
	}
	for !t.finished() {
		if err := t.runRound(ctx); err != nil {
			return Result{}, err
		}
		progress(min(1, t.readers.elapsed.Seconds()/b.config.Duration.Seconds()))
	}
	return t.result(w), nil
}

func (b *bench) dialTrial(ctx context.Context, w workload) (t *trial, err error) {
	t = &trial{bench: b}
	probes := makeProbes(w.clients, w.newProbe, b.model)
	if t.readers, err = dialCrowd(ctx, b.config.Server, probes, b.config.Rate); err != nil {
		return nil, err
	}
	probes = makeProbes(w.clients, func(m *model) probe { return newFloorProbe(w.newProbe(m)) }, b.model)
	if t.floor, err = dialCrowd(ctx, b.config.Floor, probes, b.config.Rate); err != nil {
		return nil, err
	}
	if w.besideWriter {
		t.writer, err = dialWriter(ctx, b.config.Server, b.model)
	}
	return t, err
}

// warmUp checks answers without counting them.
func (t *trial) warmUp(ctx context.Context) error {
	defer t.readers.forget()
	defer t.floor.forget()
	if err := runSlice(ctx, t.model, holdFor(t.config.Warmup), t.readers); err != nil {
		return err
	}
	return runSlice(ctx, t.model, holdFor(min(t.config.Warmup, restSlice)), t.floor)
}

func (t *trial) finished() bool {
	if t.writer != nil && t.tieringRounds < minTieringRounds {
		return t.timeLeft() <= 0
	}
	return t.readers.elapsed >= t.config.Duration
}

// timeLeft is how much longer the readers may run when the trial is extended in full.
func (t *trial) timeLeft() time.Duration {
	return t.config.Duration + t.config.MaxExtension - t.readers.elapsed
}

// runRound runs one slice of the floor and one of the workload.
func (t *trial) runRound(ctx context.Context) error {
	length := min(restSlice, t.config.Duration)
	if t.writer != nil {
		length = min(writerSlice, t.config.Duration)
	}
	if err := runSlice(ctx, t.model, holdFor(length), t.floor); err != nil {
		return err
	}
	if t.writer == nil {
		return runSlice(ctx, t.model, holdFor(length), t.readers)
	}
	hold := func(ctx context.Context) error { return t.holdUntilTiered(ctx, length) }
	if err := runSlice(ctx, t.model, hold, t.writer, t.readers); err != nil {
		return err
	}
	return t.server.awaitQuiet(ctx, quietBetweenSlices)
}

// holdUntilTiered ends a slice beside the writer just after a round of tiering. The workload
// has then paid for its writes, and leaves little for the server to do in the floor's slice.
func (t *trial) holdUntilTiered(ctx context.Context, atLeast time.Duration) error {
	start := now()
	seen, err := t.server.metric(ctx, tieringRoundsMetric)
	if err != nil {
		return err
	}
	for {
		if err := pause(ctx, min(scrapeInterval, atLeast)); err != nil {
			return err
		}
		total, err := t.server.metric(ctx, tieringRoundsMetric)
		if err != nil {
			return err
		}
		rounds := int(total - seen)
		seen = total
		t.tieringRounds += rounds
		if held := now().sub(start); (rounds > 0 && held >= atLeast) || held >= t.timeLeft() {
			return nil
		}
	}
}

func (t *trial) result(w workload) Result {
	r := t.againstFloor(w, t.readers, t.floor)
	if t.writer != nil {
		r.Writer = writerFigures(t.writer, t.tieringRounds)
	}
	r.NotCounted = shortcomings(r.Figures, t.config.Rate, r.Writer)
	return r
}

func (b *bench) againstFloor(w workload, readers, floor *crowd) Result {
	r := Result{Name: w.name, Clients: w.clients, Figures: readers.figures(), Floor: floor.figures(), Cache: readers.cacheShares()}
	// At a fixed rate both sides send alike, and only their latencies differ.
	if b.config.Rate == 0 && r.Floor.PerSecond > 0 {
		r.Ratio, r.Target = r.PerSecond/r.Floor.PerSecond, w.target
	}
	return r
}
