package scenario

import (
	"context"
	"errors"
	"slices"
	"time"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

// A rival does a workload's work on a peer, or on tarn at rest.
type rival struct {
	name       string
	comparison report.Comparison
	newProbe   kv.NewProbe
}

func byRate(name, peer string, target float64, newProbe kv.NewProbe) rival {
	return rival{name, report.AtLeast(target, "the rate over "+name).With(peer), newProbe}
}

// onKV measures a probe against the floor and its rivals.
func onKV(newProbe kv.NewProbe, rivals ...rival) measure {
	return func(ctx context.Context, t *trial) error { return measureKV(ctx, t, t.config.Rate, newProbe, rivals) }
}

// measureKV sends at a fixed rate unless that is 0.
func measureKV(ctx context.Context, t *trial, rate float64, newProbe kv.NewProbe, rivals []rival) (err error) {
	own, floor := t.side(t.Clients, newProbe, rate), t.floor(drive.Probes(t.Clients, newProbe, t.model), rate)
	length, finished := restSlice, func() bool { return own.Elapsed() >= t.config.Duration }
	var w *writer
	switch {
	case t.workload.has(writes):
		length, own.After = writerSlice, t.settle
	case t.workload.has(besideWriter):
		ctx, w = t.limitTime(ctx), newWriter(t.bench, own.Crowd)
		length, own.Slice, finished = writerSlice, w.runSlice, w.finished
	}
	if t.workload.target == 0 && rate == 0 {
		// Nothing is judged by the floor, so a glance at it is enough.
		floor.Slice = func(ctx context.Context, length time.Duration) error { return floor.Run(ctx, length/5) }
	}
	rivals = slices.DeleteFunc(slices.Clone(rivals), func(r rival) bool {
		return r.comparison.Peer != "" && !t.config.hasPeer(r.comparison.Peer)
	})
	sides := make([]*drive.Side, len(rivals))
	for i, r := range rivals {
		if sides[i], err = r.side(ctx, t, rate); err != nil {
			return err
		}
	}
	sides = append(sides, own)
	if err := drive.WarmUp(ctx, min(t.config.Warmup, restSlice), floor); err != nil {
		return err
	}
	if err := drive.WarmUp(ctx, t.config.Warmup, sides...); err != nil {
		return err
	}
	before, err := t.server.Scrape(ctx)
	if err != nil {
		return err
	}
	more := func() bool {
		t.progress(min(1, own.Elapsed().Seconds()/t.config.Duration.Seconds()))
		return !finished()
	}
	err = drive.TakeTurns(ctx, min(length, t.config.Duration), more, append([]*drive.Side{floor}, sides...)...)
	if err != nil {
		return err
	}
	t.setFigures(own, floor)
	if w != nil {
		figures, reasons := w.outcome()
		t.Writer = figures
		t.discount(reasons...)
	}
	for i, r := range rivals {
		t.addRival(r.name, sides[i])
		if rate == 0 {
			drive.Compare(&t.Result, r.comparison, own.Crowd, sides[i].Crowd)
		}
	}
	return recordHitRate(ctx, t, before)
}

func (r rival) side(ctx context.Context, t *trial, rate float64) (*drive.Side, error) {
	if r.comparison.Peer == "" {
		return t.side(t.Clients, r.newProbe, rate), nil
	}
	on, err := t.peers.Table(ctx, r.comparison.Peer)
	if err != nil {
		return nil, err
	}
	return on.Side(drive.Probes(t.Clients, r.newProbe, on.Model), rate), nil
}

// recordHitRate gives the row cache's share of the reads since a page, if the server counted any.
func recordHitRate(ctx context.Context, t *trial, before drive.Metrics) error {
	after, err := t.server.Scrape(ctx)
	rise := func(name string) float64 {
		from, _ := before.Value(name) // a server need not have these
		to, _ := after.Value(name)
		return to - from
	}
	hits, misses := rise("tarn_row_cache_hits_total"), rise("tarn_row_cache_misses_total")
	if hits+misses > 0 {
		t.Record("hit rate of the row cache", report.Share, hits/(hits+misses))
	}
	return err
}

// weighedLookups also compares tarn's memory with Valkey's.
func weighedLookups(ctx context.Context, t *trial) error {
	if err := lookups(0.9)(ctx, t); err != nil || !t.config.hasPeer(report.Valkey) {
		return err
	}
	valkey, err := t.peers.Valkey(ctx)
	if err != nil {
		return err
	}
	own, ownErr := t.server.Metric(ctx, residentMemoryMetric)
	theirs, err := valkey.ResidentBytes(ctx)
	t.Record("resident memory of tarn", report.Bytes, own)
	t.Record("resident memory of Valkey", report.Bytes, theirs)
	t.Compare(report.AtMost(1, "resident memory over Valkey's").With(report.Valkey), own, theirs)
	return errors.Join(ownErr, err)
}

// lookupsAtHalfRate finds the floor's best rate, and compares latencies when both sides get half of it.
func lookupsAtHalfRate(target float64) measure {
	return func(ctx context.Context, t *trial) error { return measureAtHalfRate(ctx, t, target) }
}

func measureAtHalfRate(ctx context.Context, t *trial, target float64) error {
	floor := t.floor(drive.Probes(t.Clients, kv.Lookup, t.model), 0)
	if err := floor.Run(ctx, min(time.Second, t.config.Duration)); err != nil {
		return err
	}
	rate := max(1, floor.Figures().PerSecond/2)
	err := measureKV(ctx, t, rate, kv.Lookup, nil)
	t.discount(behindPlan(t.Floor, rate)...)
	t.NotCounted = slices.Compact(t.NotCounted)
	t.Record("fixed rate", report.PerSecond, rate)
	c := report.AtMost(target, "p99 over the floor's, at half its rate").With(report.Floor)
	t.Compare(c, t.P99Micros, t.Floor.P99Micros)
	return err
}

// exactAgainstStale also judges the exact dashboard against the stale one, if that ran.
func exactAgainstStale(ctx context.Context, t *trial) error {
	err := onKV(kv.ExactDashboard)(ctx, t)
	for _, stale := range t.soFar.Workloads {
		if stale.Name != staleDashboard || t.Ratio == 0 {
			continue
		}
		what := "the rate over that of " + staleDashboard
		if len(stale.NotCounted) > 0 {
			what += " (which does not count)"
		}
		t.Compare(report.AtLeast(0.8, what), t.PerSecond, stale.PerSecond)
	}
	return err
}
