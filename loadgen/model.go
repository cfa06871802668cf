package loadgen

import (
	"math/rand/v2"
	"sync/atomic"
)

// A model is what the table kv must hold, given the writes that were sent and acknowledged.
type model struct {
	// steps counts, for each key, its writes sent plus its writes acknowledged.
	// An odd count means that one is in flight (L2).
	steps   []atomic.Uint32
	history history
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

// endWrite records that rows from beginWrite were acknowledged.
func (m *model) endWrite(rows []row, commit int64, acknowledgedAt instant) {
	var change totals
	for _, r := range rows {
		m.steps[r.key].Add(1)
		change = change.plus(shareOf(r)).minus(shareOf(row{r.key, r.generation - 1}))
	}
	m.history.record(write{commit: commit, change: change, acknowledgedAt: acknowledgedAt})
}
