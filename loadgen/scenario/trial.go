package scenario

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"tarn/loadgen/drive"
	"tarn/loadgen/peer"
	"tarn/loadgen/report"
)

const (
	// restSlice is short, so that a burst of noise falls on the floor and the workload alike.
	restSlice = 250 * time.Millisecond
	// writerSlice is the least length of a slice beside the writer: one whole staleness bound.
	writerSlice = time.Second
	// repeats is how often a single long action is timed.
	repeats = 3
	// usualKeys is the size of kv at which the other tables have their full size.
	usualKeys = 2_000_000
)

// A trial is the measuring of one workload: what it may use, its result, and what to undo after it.
type trial struct {
	*bench
	report.Result
	workload workload
	peers    *peer.Set
	soFar    *report.Report
	progress func(done float64)
	// cleanups run last to first. Each is given the trial's error, and returns it with its own.
	cleanups []func(error) error
}

func (t *trial) run(ctx context.Context) error {
	if lack := t.config.lacks(t.workload); lack != "" {
		t.discount("it was not run, since it needs " + lack)
		return nil
	}
	t.progress(0)
	// No workload inherits the tail or the background work of the one before.
	if err := t.server.Settle(ctx, quietBeforeWorkload); err != nil {
		return err
	}
	if t.workload.has(hasTenants | needsPostgres) {
		return t.measure(ctx) // the memory and the profile that matter are those of its own server
	}
	defer func() { t.takePeak(t.server) }()
	return t.server.Profile(ctx, t.config.ProfileDir, t.Name, func() error { return t.measure(ctx) })
}

// takePeak counts a server's peak of memory since it was last taken.
func (t *trial) takePeak(server *drive.Server) {
	peak := server.Child.TakePeakMemory()
	t.PeakBytes, t.OwnPeakBytes = max(t.PeakBytes, peak.Resident), max(t.OwnPeakBytes, peak.Own)
}

func (t *trial) measure(ctx context.Context) error {
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	err := t.workload.measure(ctx, t)
	for _, cleanup := range slices.Backward(t.cleanups) {
		err = cleanup(err)
	}
	return err
}

func (t *trial) note(format string, values ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, values...))
}

// discount gives reasons why the figures do not count.
func (t *trial) discount(reasons ...string) { t.NotCounted = append(t.NotCounted, reasons...) }

func (t *trial) addRival(name string, s *drive.Side) {
	t.Rivals = append(t.Rivals, report.Rival{Name: name, Figures: s.Figures()})
}

// limitTime returns a context that ends, closing its connections, when a run beside a writer
// overstays. Without it, each wait for a slow server's last answers could add a minute.
func (t *trial) limitTime(ctx context.Context) context.Context {
	const grace = 15 * time.Second
	// Each second of the workload comes with one of the floor, one at rest and a wait for quiet.
	rounds := t.config.Duration/writerSlice + 1
	limit := 2*t.config.Warmup + 3*t.config.Duration + rounds*quietBetweenSlices + t.config.MaxExtension + grace
	tooSlow := fmt.Errorf("the server is too slow: answers were still due after %s", limit)
	ctx, release := context.WithTimeoutCause(ctx, limit, tooSlow)
	t.cleanups = append(t.cleanups, func(err error) error {
		defer release()
		if err != nil && ctx.Err() != nil {
			return context.Cause(ctx) // rather than the closed connection that it led to
		}
		return err
	})
	return ctx
}

func (t *trial) dropAfter(b *bench, name string) {
	t.cleanups = append(t.cleanups, func(err error) error { return errors.Join(err, b.drop(name)) })
}

// tempPath is the place for a file or a folder that is deleted when the trial ends.
func (t *trial) tempPath(name string) string {
	path := filepath.Join(t.config.Dir, name)
	t.cleanups = append(t.cleanups, func(err error) error { return errors.Join(err, os.RemoveAll(path)) })
	return path
}

// loadTables keeps tables on a bench until the trial ends.
func (t *trial) loadTables(ctx context.Context, b *bench, tables ...table) error {
	for _, each := range tables {
		if err := b.vacate(ctx, each.name); err != nil {
			return err
		}
		if err := each.create(ctx, b.server); err != nil {
			return err
		}
		t.dropAfter(b, each.name)
		if _, err := each.fill(ctx, b.server); err != nil {
			return err
		}
	}
	return b.server.Settle(ctx, quietBeforeWorkload)
}

// addBench starts another server, with a kv of the given size, until the trial ends.
func (t *trial) addBench(ctx context.Context, keys int, flags ...string) (*bench, error) {
	config := t.config
	config.Keys = max(minKeys, keys)
	b, err := startBench(ctx, config, flags...)
	if err != nil {
		return nil, err
	}
	t.cleanups = append(t.cleanups, b.server.Close)
	if err := b.prepare(ctx); err != nil {
		return nil, fmt.Errorf("load the table: %w", err)
	}
	return b, nil
}

// contest warms two sides up, has them take turns until the first has run for the duration, and compares them.
func (t *trial) contest(ctx context.Context, c report.Comparison, measured, base *drive.Side) error {
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	if err := drive.WarmUp(ctx, t.config.Warmup, measured, base); err != nil {
		return err
	}
	more := func() bool { return measured.Elapsed() < t.config.Duration }
	err := drive.TakeTurns(ctx, min(restSlice, t.config.Duration), more, measured, base)
	drive.Compare(&t.Result, c, measured.Crowd, base.Crowd)
	return err
}

// setFigures gives the result those of the measured clients, and of the floor unless that is nil.
func (t *trial) setFigures(measured, floor *drive.Side) {
	t.Figures, t.Cache = measured.Figures(), measured.CacheShares()
	t.discount(behindPlan(t.Figures, measured.Rate)...)
	if floor == nil {
		return
	}
	t.Floor = floor.Figures()
	// At a fixed rate both sides send alike, and only their latencies differ.
	if measured.Rate == 0 && t.Floor.PerSecond > 0 {
		t.Ratio, t.Target = t.PerSecond/t.Floor.PerSecond, t.workload.target
		t.RatioSpread = measured.Rates().Over(floor.Rates()).Spread()
	}
}
