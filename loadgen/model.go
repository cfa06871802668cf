package loadgen

import (
	"math"
	"math/rand/v2"
	"sync/atomic"
)

// A model is what the table kv must hold, given the writes that were sent and acknowledged.
type model struct {
	// steps counts, for each key, its writes sent plus its writes acknowledged.
	// An odd count means that one is in flight (L2).
	steps   []atomic.Uint32
	history history
	// excluded is the last key that a new aggregate left out, so that no workload repeats another's.
	excluded atomic.Int64
}

// newModel describes a table that was loaded in the given commit.
func newModel(keys int, commit int64) *model {
	var loaded totals
	for key := range int64(keys) {
		loaded = loaded.plus(shareOf(row{key: key}))
	}
	return &model{
		steps:   make([]atomic.Uint32, keys),
		history: history{states: []state{{commit: commit, totals: loaded}}},
	}
}

func (m *model) keys() int64 { return int64(len(m.steps)) }

func (m *model) randomKey() int64 { return rand.Int64N(m.keys()) }

// zipfKey chooses the key of rank r about 1/r as often as the first. The ranks are scattered,
// so that the hot keys are not neighbours.
func (m *model) zipfKey() int64 {
	const prime = 2_654_435_761
	rank := int64(math.Exp(rand.Float64() * math.Log(float64(m.keys()+1))))
	return rank * prime % m.keys()
}

func (m *model) lastAcknowledged(key int64) row {
	return row{key, int64(m.steps[key].Load() / 2)}
}

func (m *model) lastSent(key int64) row {
	return row{key, int64((m.steps[key].Load() + 1) / 2)}
}

// beginWrite claims a random key that has no write in flight, and returns its next row.
func (m *model) beginWrite() row {
	for {
		key := m.randomKey()
		if steps := m.steps[key].Load(); steps%2 == 0 && m.steps[key].CompareAndSwap(steps, steps+1) {
			return row{key, int64(steps/2) + 1}
		}
	}
}

// acknowledge ends a write that has no commit number, as a peer's has none.
func (m *model) acknowledge(r row) { m.steps[r.key].Add(1) }

// endWrite records that rows from beginWrite were acknowledged.
func (m *model) endWrite(rows []row, commit int64, acknowledgedAt instant) {
	var change totals
	for _, r := range rows {
		m.acknowledge(r)
		change = change.plus(shareOf(r)).minus(shareOf(row{r.key, r.generation - 1}))
	}
	m.history.record(write{commit: commit, change: change, acknowledgedAt: acknowledgedAt})
}
