package store

import (
	"maps"
	"sync"

	"tarn/lake"
)

// marks holds the newest mark of each producer of a table. A mark only grows.
type marks struct {
	mu sync.Mutex
	// tiered is from a manifest, and recent has what the log has changed since.
	tiered lake.Marks
	recent map[string]uint64
}

// Producers returns the newest mark of each producer.
func (t *Table) Producers() map[string]uint64 { return t.shared.marks.current().All() }

// Mark returns a producer's newest mark.
func (t *Table) Mark(producer string) uint64 {
	m := &t.shared.marks
	m.mu.Lock()
	defer m.mu.Unlock()
	if mark, found := m.recent[producer]; found {
		return mark
	}
	return m.tiered.Of(producer)
}

func (m *marks) set(producer string, mark uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.recent == nil {
		m.recent = map[string]uint64{}
	}
	m.recent[producer] = mark
}

func (m *marks) current() lake.Marks {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.tiered.With(maps.Clone(m.recent))
}

// adopt takes the marks of a newer manifest, and forgets the recent ones that it covers.
func (m *marks) adopt(tiered lake.Marks) {
	m.mu.Lock()
	defer m.mu.Unlock()
	// A map keeps its size when its keys are deleted, and so would its clones.
	later := map[string]uint64{}
	for producer, mark := range m.recent {
		if mark > tiered.Of(producer) {
			later[producer] = mark
		}
	}
	m.tiered, m.recent = tiered, later
}
