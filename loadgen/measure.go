package loadgen

import (
	"context"
	"slices"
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

// A trial is the measurement of one workload on kv against the floor and its rivals.
type trial struct {
	*bench
	workload
	readers, floor *side
	contenders     []contender
	writer         *crowd // nil at rest
	tieringRounds  int    // those that ended while the readers and the writer ran
}

// A contender is a rival that takes part in this run.
type contender struct {
	rival
	*side
}

// measure runs a trial, at a fixed rate unless that is 0.
func (b *bench) measure(ctx context.Context, w workload, rate float64, progress func(done float64)) (Result, error) {
	t := &trial{bench: b, workload: w}
	if w.besideWriter {
		var release func()
		ctx, release = b.limitTime(ctx)
		defer release()
	}
	if err := t.dial(ctx, rate); err != nil {
		return Result{}, err
	}
	sides := []*side{t.floor}
	if err := t.floor.warmUp(ctx, min(b.config.Warmup, restSlice)); err != nil {
		return Result{}, err
	}
	for _, c := range append(t.contenders, contender{side: t.readers}) {
		if err := c.warmUp(ctx, b.config.Warmup); err != nil {
			return Result{}, err
		}
		sides = append(sides, c.side)
	}
	before, err := b.server.scrape(ctx)
	if err != nil {
		return Result{}, err
	}
	length := restSlice
	if w.besideWriter || w.writes {
		length = writerSlice
	}
	err = takeTurns(ctx, sides, min(length, b.config.Duration), func() bool {
		progress(min(1, t.readers.elapsed.Seconds()/b.config.Duration.Seconds()))
		return !t.finished()
	})
	if err != nil {
		return Result{}, err
	}
	return t.result(ctx, before)
}

func (t *trial) dial(ctx context.Context, rate float64) (err error) {
	for _, r := range t.rivals {
		to, m := t.server.endpoint, t.model
		if r.Peer != "" {
			if !t.config.hasPeer(r.Peer) {
				continue
			}
			if to, m, err = t.loadedPeer(ctx, r.Peer); err != nil {
				return err
			}
		}
		s, err := dialSide(ctx, to, m, t.clients, r.newProbe, rate)
		if err != nil {
			return err
		}
		t.contenders = append(t.contenders, contender{r, s})
	}
	if t.readers, err = dialSide(ctx, t.server.endpoint, t.model, t.clients, t.newProbe, rate); err != nil {
		return err
	}
	if t.floor, err = t.dialFloor(ctx, t.workload, rate); err != nil {
		return err
	}
	if t.target == 0 && rate == 0 {
		// Nothing is judged by the floor, so a glance at it is enough.
		t.floor.slice = func(ctx context.Context, length time.Duration) error { return t.floor.run(ctx, length/5) }
	}
	if t.writes {
		t.readers.after = func(ctx context.Context) error { return t.server.settle(ctx, quietBetweenSlices) }
	}
	if t.besideWriter {
		t.readers.slice = t.runBesideWriter
		t.writer, err = dialWriter(ctx, t.server.endpoint, t.model)
	}
	return err
}

func (b *bench) dialFloor(ctx context.Context, w workload, rate float64) (*side, error) {
	return dialSide(ctx, b.floorEndpoint(), b.model, w.clients, func(m *model) probe { return newFloorProbe(w.newProbe(m)) }, rate)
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

func (t *trial) runBesideWriter(ctx context.Context, length time.Duration) error {
	hold := func(ctx context.Context) error { return t.holdUntilTiered(ctx, length) }
	if err := runSlice(ctx, t.model, hold, t.writer, t.readers.crowd); err != nil {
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

func (t *trial) result(ctx context.Context, before metrics) (Result, error) {
	r := againstFloor(t.workload, t.readers.crowd, t.floor.crowd)
	if t.writer != nil {
		r.Writer = writerFigures(t.writer, t.tieringRounds)
	}
	r.NotCounted = shortcomings(r.Figures, t.readers.rate, r.Writer)
	for _, c := range t.contenders {
		r.addRival(c.name, c.crowd)
		if t.readers.rate == 0 {
			r.compareCrowds(c.Comparison, t.readers.crowd, c.crowd)
		}
	}
	after, err := t.server.scrape(ctx)
	if err != nil {
		return Result{}, err
	}
	if share, ok := hitRate(before, after); ok {
		r.record("hit rate of the row cache", Share, share)
	}
	if t.weighed && t.peers.valkey != nil {
		err = t.weighAgainstValkey(ctx, &r, after)
	}
	return r, err
}

func againstFloor(w workload, readers, floor *crowd) Result {
	r := Result{Name: w.name, Clients: w.clients, Figures: readers.figures(), Floor: floor.figures(), Cache: readers.cacheShares()}
	// At a fixed rate both sides send alike, and only their latencies differ.
	if readers.rate == 0 && r.Floor.PerSecond > 0 {
		r.Ratio, r.Target = r.PerSecond/r.Floor.PerSecond, w.target
		r.RatioSpread = readers.bySlice(tally.perSecond).over(floor.bySlice(tally.perSecond)).spread()
	}
	return r
}

// atHalfRate finds the floor's best rate, and compares latencies when both sides get half of it.
func (b *bench) atHalfRate(ctx context.Context, w workload) (Result, error) {
	const target = 1.5
	floor, err := b.dialFloor(ctx, w, 0)
	if err != nil {
		return Result{}, err
	}
	if err := floor.run(ctx, min(time.Second, b.config.Duration)); err != nil {
		return Result{}, err
	}
	rate := max(1, floor.total().perSecond()/2)
	r, err := b.measure(ctx, w, rate, func(float64) {})
	r.NotCounted = append(r.NotCounted, shortcomings(r.Floor, rate, nil)...)
	r.NotCounted = slices.Compact(r.NotCounted)
	r.record("fixed rate", PerSecond, rate)
	r.compare(Comparison{What: "p99 over the floor's, at half its rate", Peer: Floor, Target: target, AtMost: true}, r.P99Micros, r.Floor.P99Micros)
	return r, err
}
