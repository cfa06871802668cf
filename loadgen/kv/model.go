// Package kv is the table that most workloads use: a model of what it must hold, and probes that
// read and write it and hold each answer to that model.
package kv

import (
	"math"
	"math/rand/v2"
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
