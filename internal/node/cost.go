package node

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"tarn/internal/base/fault"
	"tarn/resultcache"
	"tarn/sqlexec"
)

// Cost is what the queries of one shape have had the executor do since the start.
type Cost struct {
	// SQL is the first such query.
	SQL     string  `json:"sql"`
	Runs    int64   `json:"runs"`
	TotalMs float64 `json:"total_ms"`
	MaxMs   float64 `json:"max_ms"`
	// Why starts with the commonest reason.
	Why []Reason `json:"why"`
}

// Reason says why some runs were needed.
type Reason struct {
	Text string `json:"reason"`
	Runs int64  `json:"runs"`
}

// Together with maxTextBytes, these bound the costs to about a megabyte.
const (
	maxCosts   = 256
	maxReasons = 6
)

// costs is touched only by a request that has gone to the executor.
type costs struct {
	mu      sync.Mutex
	byShape map[uint64]*rankedCost
}

// rankedCost starts at the rank of the record that it displaced, so that a query which is cheap
// but frequent gets the time to show its total.
type rankedCost struct {
	Cost
	rank float64
}

// Costs returns the costliest shapes of query, the highest total first.
func (e *Engine) Costs() []Cost {
	e.costs.mu.Lock()
	list := make([]Cost, 0, len(e.costs.byShape))
	for _, record := range e.costs.byShape {
		cost := record.Cost
		cost.Why = slices.Clone(cost.Why)
		list = append(list, cost)
	}
	e.costs.mu.Unlock()
	slices.SortFunc(list, func(a, b Cost) int { return cmp.Compare(b.TotalMs, a.TotalMs) })
	return list
}

// claim needs c.mu.
func (c *costs) claim(j *job) *rankedCost {
	if record := c.byShape[j.shape.id]; record != nil {
		return record
	}
	record := &rankedCost{Cost: Cost{SQL: textOf(j.statement)}}
	if len(c.byShape) == maxCosts {
		var lowest *rankedCost
		var victim uint64
		for id, other := range c.byShape {
			if lowest == nil || other.rank < lowest.rank {
				lowest, victim = other, id
			}
		}
		record.rank = lowest.rank
		delete(c.byShape, victim)
	}
	c.byShape[j.shape.id] = record
	return record
}

// charge records a run, unless it is about to start over.
func (j *job) charge(started time.Time, reason string, err error) {
	if errors.Is(err, sqlexec.ErrRetry) || errors.Is(err, sqlexec.ErrReopened) {
		return
	}
	if err != nil {
		_, state := fault.Classify(err)
		reason = "it failed or was stopped (SQLSTATE " + state + "), and an error is never cached"
	}
	took, c := float64(time.Since(started))/float64(time.Millisecond), &j.engine.costs
	c.mu.Lock()
	defer c.mu.Unlock()
	record := c.claim(j)
	record.Runs++
	record.TotalMs, record.MaxMs, record.rank = record.TotalMs+took, max(record.MaxMs, took), record.rank+took
	at := slices.IndexFunc(record.Why, func(known Reason) bool { return known.Text == reason })
	if at < 0 {
		at = min(len(record.Why), maxReasons-1)
		record.Why = append(record.Why[:at], Reason{Text: reason})
	}
	record.Why[at].Runs++
	slices.SortStableFunc(record.Why, func(a, b Reason) int { return cmp.Compare(b.Runs, a.Runs) })
}

// whyBypassed is for a run that does not go through the cache.
func (j *job) whyBypassed() string {
	if volatile := j.shape.plan.Volatile; volatile != "" {
		return "it is never cached, because " + volatile
	}
	return "the request had cache=off"
}

// whyMissed says why previous, which may be nil, did not do. answer is nil if the run failed.
func (j *job) whyMissed(previous, answer *resultcache.Answer) string {
	plan := j.shape.plan
	switch {
	case answer == nil:
		return ""
	case !answer.Body.InMemory():
		return "its answer is too large to cache"
	case answer.Patched:
		return "its range of time moved, so the ends of the range were read"
	case previous == nil:
		return "it was the first run with these literals and parameters, or the cache had no room for its answer"
	case previous.Catalog != plan.Catalog.Version:
		return "the schema changed"
	case plan.ExactClock:
		return "it reads the clock; round the clock with date_trunc, or send stale_ms"
	case !previous.Until.Equal(answer.Until):
		return "its rounded clock moved on"
	}
	var written []string
	for i, read := range previous.Versions {
		if by, _ := read.Ended(); by != 0 {
			position, _ := plan.Catalog.Position(plan.Tables[i])
			written = append(written, plan.Catalog.Tables[position].Name)
		}
	}
	if len(written) == 0 {
		return "it was refreshed ahead of its stale_ms"
	}
	return "a write to " + strings.Join(written, " and ") + " outdated it, and " + whyNotPatched(answer)
}

func whyNotPatched(answer *resultcache.Answer) string {
	up, _ := answer.State.(*upkeep)
	if up == nil {
		return "patching is off"
	}
	up.mu.Lock()
	defer up.mu.Unlock()
	switch {
	case up.refusal != "":
		return "it cannot be patched, because " + up.refusal
	case up.builds <= 1:
		return "it had not yet been asked often enough to be patched"
	}
	return "its state could not follow the change, or did not fit in memory"
}
