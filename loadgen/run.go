package loadgen

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A bench is a server with its table loaded, and the peers that have been needed so far.
type bench struct {
	config Config
	server *server
	model  *model
	report *Report
	peers  peers
	// diskBytes is the size of the data directory after the load, if a workload needs it.
	diskBytes int64
}

// Run loads the table and measures the workloads, or runs the soak. A wrong answer or a failed
// request is an error, and the report then has the figures of the other workloads. A missed target
// is no error: the report shows it.
func Run(ctx context.Context, config Config) (_ *Report, err error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	config.chosen = config.chosenWorkloads()
	if err := findPeers(config); err != nil {
		return nil, err
	}
	config.progress("loading", 0)
	b, err := newBench(ctx, config)
	if err != nil {
		return nil, err
	}
	defer func() { err = b.server.close(b.peers.stop(err)) }()
	if config.Soak > 0 {
		if b.report.Soak, err = b.soak(ctx); err != nil {
			return nil, fmt.Errorf("soak: %w", err)
		}
		return b.report, nil
	}
	return b.report, b.runWorkloads(ctx)
}

// newBench starts a server, unless the config names one, and loads it. The caller closes the server.
func newBench(ctx context.Context, config Config) (b *bench, err error) {
	b = &bench{config: config}
	if config.Server != "" {
		b.server = newServer(config.Server, config.Token, config.TLS)
	} else if b.server, err = startTarn(ctx, config); err != nil {
		return nil, err
	}
	if err := b.profiled(ctx, "load", b.prepare); err != nil {
		return nil, b.server.close(fmt.Errorf("load the table: %w", err))
	}
	return b, nil
}

// withBench uses a second server, on which kv has the given size.
func (b *bench) withBench(ctx context.Context, keys int, use func(*bench) (Result, error)) (Result, error) {
	config := b.config
	config.Keys, config.ProfileDir = max(minKeys, keys), ""
	other, err := newBench(ctx, config)
	if err != nil {
		return Result{}, err
	}
	r, err := use(other)
	return r, other.server.close(err)
}

func (b *bench) runWorkloads(ctx context.Context) (failures error) {
	chosen := b.config.chosen
	for i, w := range chosen {
		result, err := b.runWorkload(ctx, w, func(done float64) { b.config.progress(w.name, (float64(i)+done)/float64(len(chosen))) })
		if err != nil {
			result, failures = Result{Error: err.Error()}, errors.Join(failures, fmt.Errorf("%s: %w", w.name, err))
		}
		result.Name, result.Group, result.Clients = w.name, w.group, w.clients
		compareWithStale(&result, b.report.Workloads)
		b.report.Workloads = append(b.report.Workloads, result)
		if ctx.Err() != nil {
			return errors.Join(failures, context.Cause(ctx))
		}
		if err != nil && (w.writes || w.besideWriter) && i < len(chosen)-1 {
			// Nobody knows what became of the writes in flight, so the models are of no use.
			failures = b.peers.stop(failures)
			if err := b.load(ctx, true); err != nil {
				return errors.Join(failures, fmt.Errorf("load the table again: %w", err))
			}
		}
	}
	return failures
}

func (b *bench) runWorkload(ctx context.Context, w workload, progress func(done float64)) (r Result, err error) {
	if lack := b.config.lacks(w); lack != "" {
		return Result{NotCounted: []string{"it was not run, since it needs " + lack}}, nil
	}
	ctx, disconnect := context.WithCancel(ctx)
	defer disconnect()
	progress(0)
	// No workload inherits the tail or the background work of the one before.
	if err := b.server.settle(ctx, quietBeforeWorkload); err != nil {
		return r, err
	}
	err = b.profiled(ctx, w.name, func(ctx context.Context) (err error) {
		if w.scenario != nil {
			r, err = w.scenario(b, ctx, w)
		} else {
			r, err = b.measure(ctx, w, b.config.Rate, progress)
		}
		return err
	})
	r.PeakBytes = b.server.takePeakMemory()
	return r, err
}

// prepare loads the table and writes the head of the report.
func (b *bench) prepare(ctx context.Context) error {
	page, err := b.server.scrape(ctx)
	if err != nil {
		return err
	}
	budget, _ := page.value(memoryBudgetMetric) // only reported
	b.report = &Report{
		Versions:    Versions{Tarn: page.buildLabel("version"), Go: page.buildLabel("go"), DuckDB: page.buildLabel("duckdb")},
		Hardware:    describeHardware(),
		Keys:        b.config.Keys,
		BudgetBytes: int64(budget),
		FixedRate:   b.config.Rate,
	}
	if err := b.load(ctx, b.config.ReplaceTable); err != nil {
		return err
	}
	if slices.ContainsFunc(b.config.chosen, func(w workload) bool { return w.group == scaleGroup }) {
		if err := b.finishLoad(ctx); err != nil {
			return err
		}
	}
	b.report.LoadPeakBytes = b.server.takePeakMemory()
	return nil
}

func (b *bench) load(ctx context.Context, replace bool) error {
	if err := b.server.makeRoom(ctx, replace); err != nil {
		return err
	}
	start := time.Now()
	commit, err := b.server.load(ctx, b.config.Keys)
	if err != nil {
		return err
	}
	if b.model == nil {
		b.report.LoadSeconds = time.Since(start).Seconds()
	}
	b.model = newModel(b.config.Keys, commit)
	return nil
}

// floorEndpoint gets the token too, so that the floor reads the same requests.
func (b *bench) floorEndpoint() endpoint {
	return endpoint{addr: b.config.Floor, token: b.config.Token}
}
