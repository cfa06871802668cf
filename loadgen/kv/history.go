package kv

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"sync"

	"tarn/loadgen/drive"
)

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
