package loadgen

import (
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	tieringRoundsMetric  = "tarn_tiering_rounds_total"
	memoryBudgetMetric   = "tarn_memory_budget_bytes"
	residentMemoryMetric = "process_resident_memory_bytes"
	rowCacheHitsMetric   = "tarn_row_cache_hits_total"
	rowCacheMissesMetric = "tarn_row_cache_misses_total"
	processorTimeMetric  = "process_cpu_seconds_total"

	// scrapeInterval is long enough that watching the server costs it next to nothing.
	scrapeInterval = 200 * time.Millisecond
)

// metrics is one page from /metrics.
type metrics []byte

func (s *server) scrape(ctx context.Context) (metrics, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	return s.call(ctx, "/metrics", "")
}

// metric scrapes the value of one metric.
func (s *server) metric(ctx context.Context, name string) (float64, error) {
	page, err := s.scrape(ctx)
	if err != nil {
		return 0, err
	}
	return page.value(name)
}

// value returns the value of a metric that has no labels.
func (m metrics) value(name string) (float64, error) {
	for line := range strings.Lines(string(m)) {
		if value, ok := strings.CutPrefix(line, name+" "); ok {
			return strconv.ParseFloat(strings.TrimSpace(value), 64)
		}
	}
	return 0, fmt.Errorf("/metrics has no %s", name)
}

// hitRate is the row cache's share of the reads between two pages, if the server counted any.
func hitRate(before, after metrics) (share float64, ok bool) {
	rise := func(name string) float64 {
		from, _ := before.value(name) // a server need not have these
		to, _ := after.value(name)
		return to - from
	}
	hits, misses := rise(rowCacheHitsMetric), rise(rowCacheMissesMetric)
	return quotient(hits, hits+misses), hits+misses > 0
}

// buildLabel returns a label of tarn_build_info.
func (m metrics) buildLabel(label string) string {
	match := regexp.MustCompile(`(?m)^tarn_build_info\{(?:.*,)?` + label + `="([^"]*)"`).FindSubmatch(m)
	if match == nil {
		return "unknown"
	}
	return string(match[1])
}

// awaitQuiet waits, up to limit, for the server's background work to end. That work would
// otherwise slow the floor and flatter the ratio.
func (s *server) awaitQuiet(ctx context.Context, limit time.Duration) error {
	const (
		window   = 100 * time.Millisecond
		idleCost = 15 * time.Millisecond // processor time is counted in ticks of 10 ms
	)
	before, err := s.metric(ctx, processorTimeMetric)
	if err != nil {
		return err
	}
	for deadline := now().add(limit); now() < deadline; {
		if err := pause(ctx, window); err != nil {
			return err
		}
		after, err := s.metric(ctx, processorTimeMetric)
		if err != nil || after-before < idleCost.Seconds() {
			return err
		}
		before = after
	}
	return nil
}
