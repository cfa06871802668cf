package drive

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"tarn/internal/base/wait"
)

// ProcessorSeconds is the metric of the time that a server has run.
const ProcessorSeconds = "process_cpu_seconds_total"

// Metrics is one page from /metrics.
type Metrics []byte

// Scrape fetches the page.
func (s *Server) Scrape(ctx context.Context) (Metrics, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	a, err := s.Call(ctx, "/metrics", "")
	if err != nil {
		return nil, err
	}
	return a.Body, nil
}

// Metric scrapes the value of one metric.
func (s *Server) Metric(ctx context.Context, name string) (float64, error) {
	page, err := s.Scrape(ctx)
	if err != nil {
		return 0, err
	}
	return page.Value(name)
}

// Counter reads a metric, and returns a function that gives its rise since the last reading,
// or the error of either reading.
func (s *Server) Counter(ctx context.Context, name string) (rise func() (float64, error)) {
	last, err := s.Metric(ctx, name)
	return func() (float64, error) {
		before := last
		if err == nil {
			last, err = s.Metric(ctx, name)
		}
		return last - before, err
	}
}

// Value returns the value of a metric that has no labels.
func (m Metrics) Value(name string) (float64, error) {
	for line := range strings.Lines(string(m)) {
		if value, ok := strings.CutPrefix(line, name+" "); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("/metrics has no %s", name)
}

// BuildLabel returns a label of tarn_build_info.
func (m Metrics) BuildLabel(label string) string {
	match := regexp.MustCompile(`(?m)^tarn_build_info\{(?:.*,)?` + label + `="([^"]*)"`).FindSubmatch(m)
	if match == nil {
		return "unknown"
	}
	return string(match[1])
}

// AwaitQuiet waits, up to limit, for the server's background work to end. That work would
// otherwise slow the floor and flatter the ratio.
func (s *Server) AwaitQuiet(ctx context.Context, limit time.Duration) error {
	const (
		window   = 100 * time.Millisecond
		idleCost = 15 * time.Millisecond // processor time is counted in ticks of 10 ms
	)
	used := s.Counter(ctx, ProcessorSeconds)
	for deadline := Now().Add(limit); Now() < deadline; {
		if err := wait.For(ctx, window); err != nil {
			return err
		}
		seconds, err := used()
		if err != nil || seconds < idleCost.Seconds() {
			return err
		}
	}
	return nil
}

// profileTarget asks for a short piece, because a profile's length is fixed when it starts.
const profileTarget = "/debug/pprof/profile?seconds=2"

// Profile runs work, and meanwhile saves the processor profile in dir, if that is set, as NAME.01.pprof and so on.
func (s *Server) Profile(ctx context.Context, dir, name string, work func() error) error {
	if dir == "" {
		return work()
	}
	var finished atomic.Bool
	saved := make(chan error, 1)
	go func() { saved <- s.savePieces(ctx, dir, name, &finished) }()
	err := work()
	finished.Store(true)
	return errors.Join(err, <-saved)
}

func (s *Server) savePieces(ctx context.Context, dir, name string, finished *atomic.Bool) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	path := func(piece int) string { return filepath.Join(dir, fmt.Sprintf("%s.%02d.pprof", name, piece)) }
	// The pieces of an earlier run would be read as part of this one.
	for piece := 1; os.Remove(path(piece)) == nil; {
		piece++
	}
	for piece := 1; !finished.Load(); {
		profile, err := s.Call(ctx, profileTarget, "")
		var unreachable *url.Error
		switch {
		case err == nil:
			err = os.WriteFile(path(piece), profile.Body, 0o644)
			piece++
		case errors.As(err, &unreachable) || piece > 1: // the workload may be restarting the server
			err = wait.For(ctx, 100*time.Millisecond)
		}
		if err != nil {
			return fmt.Errorf("save a profile: %w", err)
		}
	}
	return nil
}
