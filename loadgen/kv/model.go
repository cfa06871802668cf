// Package kv is the table that most workloads use: a model of what it must hold, and probes that
// read and write it and hold each answer to that model.
package kv

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"sync"
	"sync/atomic"

	"tarn/loadgen/drive"
)

// NewProbe makes the probe of one client.
type NewProbe = func(*Model) drive.Probe

// A Model is what the table kv must hold, given the writes that were sent and acknowledged.
type Model struct {
	// steps counts, for each key, its writes sent plus its writes acknowledged.
	// An odd count means that one is in flight (L2).
	steps   []atomic.Uint32
	history history
	// excluded is the last key that a new aggregate left out, so that no workload repeats another's.
	excluded atomic.Int64
	noted    *acknowledgements // nil but for stale lookups
}

// NewModel describes a table that was loaded in the given commit.
func NewModel(keys int, commit int64) *Model {
	loaded := state{commit: commit, totals: Loaded(int64(keys))}
	return &Model{steps: make([]atomic.Uint32, keys), history: history{states: []state{loaded}}}
}

// Totals is the dashboard after the last slice.
func (m *Model) Totals() Totals { return m.history.latest().totals }

func (m *Model) keys() int64 { return int64(len(m.steps)) }

// RandomKey chooses evenly.
func (m *Model) RandomKey() int64 { return rand.Int64N(m.keys()) }

// zipfKey chooses the key of rank r about 1/r as often as the first. The ranks are scattered,
// so that the hot keys are not neighbours.
func (m *Model) zipfKey() int64 {
	const prime = 2_654_435_761
	rank := int64(math.Exp(rand.Float64() * math.Log(float64(m.keys()+1))))
	return rank * prime % m.keys()
}

// LastAcknowledged is the oldest row that an exact read may give.
func (m *Model) LastAcknowledged(key int64) Row {
	return Row{key, int64(m.steps[key].Load() / 2)}
}

func (m *Model) lastSent(key int64) Row {
	return Row{key, int64((m.steps[key].Load() + 1) / 2)}
}

// BeginWrite claims a random key that has no write in flight, and returns its next row.
func (m *Model) BeginWrite() Row {
	for {
		key := m.RandomKey()
		if steps := m.steps[key].Load(); steps%2 == 0 && m.steps[key].CompareAndSwap(steps, steps+1) {
			return Row{key, int64(steps/2) + 1}
		}
	}
}

// Acknowledge ends a write that has no commit number, as a peer's has none.
func (m *Model) Acknowledge(r Row) { m.steps[r.Key].Add(1) }

// endWrite records that rows from BeginWrite were acknowledged.
func (m *Model) endWrite(rows []Row, commit int64, acknowledgedAt drive.Instant) {
	var change Totals
	for _, r := range rows {
		m.Acknowledge(r)
		change = change.Plus(r.Change())
	}
	if m.noted != nil {
		m.noted.add(rows, acknowledgedAt)
	}
	m.history.record(write{commit: commit, change: change, acknowledgedAt: acknowledgedAt})
}

// A write is one acknowledged commit and what it did to the dashboard.
type write struct {
	commit         int64
	change         Totals
	acknowledgedAt drive.Instant
}

// A state is the dashboard from one commit until the next write's.
type state struct {
	commit int64
	totals Totals
	// knownAt is when this commit or a later one was first acknowledged,
	// which is when every earlier state became out of date.
	knownAt drive.Instant
}

// A history gives the dashboard at any commit. Acknowledgements arrive out of order on several
// connections, so writes are only collected during a slice, and put in order after it (L4).
type history struct {
	mu        sync.Mutex
	unordered []write

	states []state // by commit; changes only between slices
}

func (h *history) record(w write) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.unordered = append(h.unordered, w)
}

// order turns the recorded writes into states.
func (h *history) order() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	slices.SortFunc(h.unordered, func(a, b write) int { return cmp.Compare(a.commit, b.commit) })
	for _, w := range h.unordered {
		last := h.latest()
		if w.commit <= last.commit {
			return fmt.Errorf("a write was given commit %d, but another already had commit %d", w.commit, last.commit)
		}
		h.states = append(h.states, state{w.commit, last.totals.Plus(w.change), w.acknowledgedAt})
		for i := len(h.states) - 2; i >= 0 && h.states[i].knownAt > w.acknowledgedAt; i-- {
			h.states[i].knownAt = w.acknowledgedAt
		}
	}
	h.unordered = h.unordered[:0]
	return nil
}

func (h *history) latest() state { return h.states[len(h.states)-1] }

// verify checks that got is the dashboard at commit, and that this commit includes every write
// acknowledged before cutoff.
func (h *history) verify(got Totals, commit int64, cutoff drive.Instant) error {
	next := sort.Search(len(h.states), func(i int) bool { return h.states[i].commit > commit })
	if next == 0 {
		return fmt.Errorf("stale answer: the table was loaded in commit %d", h.states[0].commit)
	}
	if want := h.states[next-1].totals; got != want {
		return fmt.Errorf("wrong dashboard: commit %d has %s", commit, want)
	}
	if next < len(h.states) && h.states[next].knownAt < cutoff {
		return fmt.Errorf("stale answer: it lacks commit %d, and was out of date for %s longer than the request allows",
			h.states[next].commit, cutoff.Sub(h.states[next].knownAt))
	}
	return nil
}
