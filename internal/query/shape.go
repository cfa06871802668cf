package query

import (
	"context"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"tarn/internal/sqltext"
	"tarn/sqlexec"
)

// shape is the analysis of all queries that differ only in their literals.
type shape struct {
	// known is closed once the rest is set. Concurrent requests share one analysis.
	known chan struct{}
	plan  *sqlexec.Plan
	// id is the same under every catalog.
	id uint64
	// selection is set for a point query.
	selection *selection
	// firstRuns counts the queries of the shape that were new to the cache. fixed is set once one
	// has turned out to have no range of time that could slide.
	firstRuns atomic.Int64
	fixed     atomic.Bool
}

// shapeOverhead is about what a shape takes besides its key.
const shapeOverhead = 512

func (m *memo) knownShape(key []byte) *shape {
	m.mu.RLock()
	found := m.shapes[string(key)]
	m.mu.RUnlock()
	if found == nil {
		return nil
	}
	select {
	case <-found.known:
		return found
	default:
		return nil
	}
}

// shapeOf remembers no failure: its message may quote the literals.
func (e *Engine) shapeOf(ctx context.Context, m *memo, key []byte, statement sqltext.Statement) (*shape, error) {
	found, isNew := m.claim(key, e.config.CacheBytes/8)
	if !isNew {
		select {
		case <-found.known:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if found.plan != nil {
			return found, nil
		}
		found = &shape{known: make(chan struct{})}
	}
	defer func() {
		if found.plan == nil && isNew {
			m.forget(key, found)
		}
		close(found.known)
	}()
	plan, err := e.Executor.Analyze(ctx, m.catalog, statement)
	if err != nil {
		return nil, err
	}
	if point := plan.Point; point != nil {
		found.selection = newSelection(point.Table, point.Columns, point.Positions)
	}
	found.plan, found.id = plan, xxhash.Sum64(key)
	return found, nil
}

// claim makes room by dropping shapes at random, which costs a busy one a single analysis.
func (m *memo) claim(key []byte, maxBytes int64) (found *shape, isNew bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if found = m.shapes[string(key)]; found != nil {
		return found, false
	}
	m.shapeBytes += int64(len(key) + shapeOverhead)
	for victim := range m.shapes {
		if m.shapeBytes <= maxBytes {
			break
		}
		m.shapeBytes -= int64(len(victim) + shapeOverhead)
		delete(m.shapes, victim)
	}
	found = &shape{known: make(chan struct{})}
	m.shapes[string(key)] = found
	return found, true
}

func (m *memo) forget(key []byte, failed *shape) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.shapes[string(key)] == failed {
		m.shapeBytes -= int64(len(key) + shapeOverhead)
		delete(m.shapes, string(key))
	}
}
