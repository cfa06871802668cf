package loadgen

import (
	"context"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// A replica is a read-only node, and the leader of its cluster.
type replica struct {
	leader *bench
	reader *server
}

// replicated measures a read-only node against this run's single node, each beside the same writer.
// The cluster's stream stays in NATS, and its lake in the bucket.
func (b *bench) replicated(ctx context.Context, w workload) (r Result, err error) {
	config, lake := b.config, filepath.Join(b.config.Dir, "lake")
	if w.needsBucket {
		lake = strings.TrimSuffix(config.Lake, "/") + "/" + rand.Text()
	}
	config.ProfileDir, config.flags = "", []string{"--log", config.Log, "--lake", lake}
	var c replica
	if c.leader, err = newBench(ctx, config); err != nil {
		return r, err
	}
	defer func() { err = c.leader.server.close(err) }()
	config.flags = append(config.flags, "--read-only")
	if c.reader, err = startTarn(ctx, config); err != nil {
		return r, err
	}
	defer func() { err = c.reader.close(err) }()
	if err := c.timeJoining(ctx, &r); err != nil {
		return r, err
	}
	for _, each := range []*bench{b, c.leader, {server: c.reader, model: c.leader.model}} {
		if err := each.expectTotals(ctx); err != nil {
			return r, err
		}
		if err := each.server.awaitQuiet(ctx, quietAfterLoad); err != nil {
			return r, err
		}
	}
	for _, reads := range []replicaReads{
		{"stale lookups", 64, 0.9, newStaleLookupProbe},
		{"stale dashboards", 32, 0.9, func(m *model, _ *acknowledgements) probe { return newStaleDashboardProbe(m) }},
		{"exact lookups", 64, 0, func(m *model, _ *acknowledgements) probe { return newLookupProbe(m) }},
		{"exact dashboards", 32, 0, func(m *model, _ *acknowledgements) probe { return newExactDashboardProbe(m) }},
	} {
		if err := c.compareWith(ctx, b, reads, &r); err != nil {
			return r, fmt.Errorf("%s: %w", reads.what, err)
		}
	}
	err = c.measureLag(ctx, &r)
	return r, err
}

func (c replica) timeJoining(ctx context.Context, r *Result) error {
	reader, times := &bench{server: c.reader, model: c.leader.model}, series{time.Since(c.reader.child.StartedAt).Seconds()}
	for len(times) < repeats {
		if err := reader.timeRestart(ctx, &times, c.reader.dataDir); err != nil {
			return err
		}
	}
	r.record("a new node's time to ready", Seconds, times...)
	return nil
}

type replicaReads struct {
	what     string
	clients  int
	target   float64
	newProbe func(*model, *acknowledgements) probe
}

// A replicaTrial also counts the processor time of the server that is read. On one machine a
// read-only node shares the cores with its leader and NATS, which its rate alone does not show.
type replicaTrial struct {
	*trial
	processorSeconds float64
}

func (t *replicaTrial) perProcessorSecond() float64 {
	return float64(t.readers.total().requests) / max(t.processorSeconds, processorTick.Seconds())
}

const processorTick = 10 * time.Millisecond

// dial connects readers to one server, and the writer to the bench's.
func (reads replicaReads) dial(ctx context.Context, b *bench, to *server) (t *replicaTrial, err error) {
	t, acknowledged := &replicaTrial{trial: &trial{bench: b}}, &acknowledgements{}
	t.readers, err = dialSide(ctx, to.endpoint, b.model, reads.clients, func(m *model) probe { return reads.newProbe(m, acknowledged) }, 0)
	if err != nil {
		return nil, err
	}
	t.readers.slice = func(ctx context.Context, length time.Duration) error {
		before, err := to.metric(ctx, processorTimeMetric)
		if err != nil {
			return err
		}
		if err := t.runBesideWriter(ctx, length); err != nil {
			return err
		}
		if err := to.awaitQuiet(ctx, quietBetweenSlices); err != nil {
			return err
		}
		after, err := to.metric(ctx, processorTimeMetric)
		t.processorSeconds += after - before
		return err
	}
	if t.writer, err = dialWriter(ctx, b.server.endpoint, b.model); err != nil {
		return nil, err
	}
	for _, writing := range t.writer.clients {
		writing.probe = &notingProbe{writing.probe.(*upsertProbe), acknowledged}
	}
	// No write of an earlier workload is within the bound once the warm-up starts.
	if err := pause(ctx, staleBound); err != nil {
		return nil, err
	}
	return t, t.readers.warmUp(ctx, b.config.Warmup)
}

func (c replica) compareWith(ctx context.Context, single *bench, reads replicaReads, r *Result) error {
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	following, err := reads.dial(ctx, c.leader, c.reader)
	if err != nil {
		return err
	}
	alone, err := reads.dial(ctx, single, single.server)
	if err != nil {
		return err
	}
	err = takeTurns(ctx, []*side{following.readers, alone.readers}, min(writerSlice, single.config.Duration), func() bool { return !following.finished() || !alone.finished() })
	if err != nil {
		return err
	}
	for i, t := range []*replicaTrial{following, alone} {
		name := reads.what + []string{", read-only node", ", single node"}[i]
		r.addRival(name, t.readers.crowd)
		for _, reason := range shortcomings(t.readers.figures(), 0, writerFigures(t.writer, t.tieringRounds)) {
			r.NotCounted = append(r.NotCounted, name+": "+reason)
		}
	}
	r.compareCrowds(Comparison{What: reads.what + ", over a single node's", Target: reads.target}, following.readers.crowd, alone.readers.crowd)
	r.compare(Comparison{What: reads.what + " per second of the node's own processor time, over a single node's"}, following.perProcessorSecond(), alone.perProcessorSecond())
	return nil
}

// measureLag times, beside the writer, a lookup on the follower of a row that has just been acknowledged.
func (c replica) measureLag(ctx context.Context, r *Result) error {
	var lags series
	probe := func(ctx context.Context) error {
		for began := now(); now().sub(began) < c.leader.config.Duration; {
			written := fmt.Sprintf(`{"id":%d}`, len(lags))
			o, err := c.leader.server.post(ctx, "/append/bench_lag", strings.NewReader(written))
			if err != nil {
				return err
			}
			target := fmt.Sprintf("/lookup/bench_lag/%d?after=%d", len(lags), o.Commit)
			err = lags.time(func() error {
				found, err := c.reader.call(ctx, target, "")
				if err == nil && string(found) != "["+written+"]" {
					err = fmt.Errorf("%s answered %s", target, excerpt(found))
				}
				return err
			})
			if err != nil {
				return err
			}
		}
		return nil
	}
	_, err := c.leader.withTables(ctx, []table{{name: "bench_lag", columns: "id BIGINT PRIMARY KEY"}}, func() (Result, error) {
		writer, err := dialWriter(ctx, c.leader.server.endpoint, c.leader.model)
		if err != nil {
			return Result{}, err
		}
		return Result{}, runSlice(ctx, c.leader.model, probe, writer)
	})
	if err != nil {
		return err
	}
	slices.Sort(lags)
	r.record("median lag from an acknowledgement to the follower's answer", Seconds, lags.median())
	r.record("its 99th percentile", Seconds, lags[len(lags)*99/100])
	return nil
}
