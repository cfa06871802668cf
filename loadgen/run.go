package loadgen

import (
	"context"
	"fmt"
	"time"
)

// A bench is a server with its table loaded.
type bench struct {
	config Config
	server *server
	model  *model
}

// Run loads the table and measures the workloads, or runs the soak. A wrong answer or a failed
// request is an error. A missed target is not: the report shows it.
func Run(ctx context.Context, config Config) (*Report, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	b := &bench{config: config, server: newServer(config.Server)}
	defer b.server.close()
	report, err := b.prepare(ctx)
	if err != nil {
		return nil, fmt.Errorf("load the table: %w", err)
	}
	if config.Soak > 0 {
		if report.Soak, err = b.soak(ctx); err != nil {
			return nil, fmt.Errorf("soak: %w", err)
		}
		return report, nil
	}
	chosen := config.chosenWorkloads()
	for i, w := range chosen {
		progress := func(done float64) { config.progress(w.name, (float64(i)+done)/float64(len(chosen))) }
		result, err := b.measure(ctx, w, progress)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", w.name, err)
		}
		compareWithStale(&result, report.Workloads)
		report.Workloads = append(report.Workloads, result)
	}
	return report, nil
}

// prepare loads the table and returns the head of the report.
func (b *bench) prepare(ctx context.Context) (*Report, error) {
	b.config.progress("loading", 0)
	page, err := b.server.scrape(ctx)
	if err != nil {
		return nil, err
	}
	if err := b.server.makeRoom(ctx, b.config.ReplaceTable); err != nil {
		return nil, err
	}
	start := time.Now()
	commit, err := b.server.load(ctx, b.config.Keys)
	if err != nil {
		return nil, err
	}
	loadTime := time.Since(start)
	b.model = newModel(b.config.Keys, commit)
	return &Report{
		Versions:    Versions{Tarn: page.buildLabel("version"), Go: page.buildLabel("go"), DuckDB: page.buildLabel("duckdb")},
		Hardware:    describeHardware(),
		Keys:        b.config.Keys,
		LoadSeconds: loadTime.Seconds(),
		FixedRate:   b.config.Rate,
	}, nil
}
