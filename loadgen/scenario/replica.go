package scenario

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"tarn/internal/base/wait"
	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

// replicated measures a read-only node against this run's single node, each beside the same writer.
// The cluster's stream stays in NATS, and its lake in the bucket.
func replicated(ctx context.Context, t *trial) error {
	lake := filepath.Join(t.config.Dir, "lake")
	if t.workload.has(needsBucket) {
		lake = strings.TrimSuffix(t.config.Lake, "/") + "/" + rand.Text()
	}
	leader, err := t.addBench(ctx, t.config.Keys, "--log", t.config.Log, "--lake", lake)
	if err != nil {
		return err
	}
	follower, err := startBench(ctx, t.config, "--log", t.config.Log, "--lake", lake, "--read-only")
	if err != nil {
		return err
	}
	follower.model, t.cleanups = leader.model, append(t.cleanups, follower.server.Close)
	joins := report.Series{follower.secondsUp()}
	for len(joins) < repeats {
		if err := follower.timeRestart(ctx, &joins, follower.server.DataDir); err != nil {
			return err
		}
	}
	t.Record("a new node's time to ready", report.Seconds, joins...)
	for _, b := range []*bench{t.bench, leader, follower} {
		if err := b.catchUp(ctx); err != nil {
			return err
		}
	}
	for _, reads := range []replicaReads{
		{"stale lookups", 64, 0.9, kv.StaleLookup},
		{"stale dashboards", 32, 0.9, kv.StaleDashboard},
		{"exact lookups", 64, 0, kv.Lookup},
		{"exact dashboards", 32, 0, kv.ExactDashboard},
	} {
		if err := reads.compare(ctx, t, leader, follower); err != nil {
			return fmt.Errorf("%s: %w", reads.what, err)
		}
	}
	return measureLag(ctx, t, leader, follower)
}

type replicaReads struct {
	what     string
	clients  int
	target   float64
	newProbe kv.NewProbe
}

// A nodeSide also counts the processor time of the server that is read. On one machine a
// read-only node shares the cores with its leader and NATS, which its rate alone does not show.
type nodeSide struct {
	*drive.Side
	name             string
	writer           *writer
	processorSeconds float64
}

func (s *nodeSide) perProcessorSecond() float64 {
	const tick = 0.01
	return float64(s.Figures().Requests) / max(s.processorSeconds, tick)
}

func (r replicaReads) side(name string, read, written *bench) *nodeSide {
	s := &nodeSide{Side: read.side(r.clients, r.newProbe, 0), name: r.what + ", " + name}
	s.writer = newWriter(written, s.Crowd)
	s.Slice = func(ctx context.Context, length time.Duration) error {
		used := read.server.Counter(ctx, drive.ProcessorSeconds)
		if err := s.writer.runSlice(ctx, length); err != nil {
			return err
		}
		if err := read.quiet(ctx); err != nil {
			return err
		}
		seconds, err := used()
		s.processorSeconds += seconds
		return err
	}
	return s
}

func (r replicaReads) compare(ctx context.Context, t *trial, leader, follower *bench) error {
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	defer leader.model.NoteWrites()()
	defer t.model.NoteWrites()()
	following, alone := r.side("read-only node", follower, leader), r.side("single node", t.bench, t.bench)
	// No write of an earlier workload is within the bound once the warm-up starts.
	if err := wait.For(ctx, kv.StaleBound); err != nil {
		return err
	}
	if err := drive.WarmUp(ctx, t.config.Warmup, following.Side, alone.Side); err != nil {
		return err
	}
	more := func() bool { return !following.writer.finished() || !alone.writer.finished() }
	if err := drive.TakeTurns(ctx, min(writerSlice, t.config.Duration), more, following.Side, alone.Side); err != nil {
		return err
	}
	for _, s := range []*nodeSide{following, alone} {
		t.addRival(s.name, s.Side)
		_, reasons := s.writer.outcome()
		for _, reason := range reasons {
			t.discount(s.name + ": " + reason)
		}
	}
	drive.Compare(&t.Result, report.AtLeast(r.target, r.what+", over a single node's"), following.Crowd, alone.Crowd)
	t.Compare(report.AtLeast(0, r.what+" per second of the node's own processor time, over a single node's"),
		following.perProcessorSecond(), alone.perProcessorSecond())
	return nil
}

// measureLag times, beside the writer, a lookup on the follower of a row that has just been acknowledged.
func measureLag(ctx context.Context, t *trial, leader, follower *bench) error {
	if err := t.loadTables(ctx, leader, table{name: "bench_lag", columns: "id BIGINT PRIMARY KEY"}); err != nil {
		return err
	}
	var lags report.Series
	writeAndRead := func(ctx context.Context) error {
		for began := time.Now(); time.Since(began) < t.config.Duration; {
			written := fmt.Sprintf(`{"id":%d}`, len(lags))
			o, err := leader.server.Post(ctx, "/append/bench_lag", strings.NewReader(written))
			if err != nil {
				return err
			}
			target := fmt.Sprintf("/lookup/bench_lag/%d?after=%d", len(lags), o.Commit)
			err = lags.Time(func() error { return follower.server.Expect(ctx, target, "", "["+written+"]") })
			if err != nil {
				return err
			}
		}
		return nil
	}
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	if err := drive.RunSlice(ctx, writeAndRead, newWriter(leader, nil).Crowd); err != nil {
		return err
	}
	slices.Sort(lags)
	t.Record("median lag from an acknowledgement to the follower's answer", report.Seconds, lags.Median())
	t.Record("its 99th percentile", report.Seconds, lags[len(lags)*99/100])
	return nil
}
