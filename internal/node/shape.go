package node

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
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

// holds reports whether the analysis is done, and is true under a catalog.
func (s *shape) holds(catalog *schema.Catalog) bool {
	return s.isKnown() && s.plan != nil && catalog.Includes(s.plan.Catalog)
}

func (s *shape) isKnown() bool {
	select {
	case <-s.known:
		return true
	default:
		return false
	}
}

// shapeOverhead is about what a shape takes besides its key.
const shapeOverhead = 1024

// shapes remembers analyses. Each lasts until a table or a view that it names is changed.
type shapes struct {
	mu              sync.RWMutex
	byKey           map[string]*shape
	bytes, maxBytes int64
	// swept is the version of the last catalog that all shapes were held to.
	swept schema.Commit
}

// find returns nil unless the key's shape holds under the catalog.
func (s *shapes) find(key []byte, catalog *schema.Catalog) *shape {
	s.mu.RLock()
	found := s.byKey[string(key)]
	s.mu.RUnlock()
	if found == nil || !found.holds(catalog) {
		return nil
	}
	return found
}

// shapeOf remembers no failure: its message may quote the literals.
func (e *Engine) shapeOf(ctx context.Context, catalog *schema.Catalog, key []byte, statement sqltext.Statement) (*shape, error) {
	if e.shapes.sweep(catalog) {
		e.spellings.sweep(catalog)
	}
	found, isNew := e.shapes.claim(key, catalog)
	if !isNew {
		select {
		case <-found.known:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if found.holds(catalog) {
			return found, nil
		}
		found = &shape{known: make(chan struct{})}
	}
	defer func() {
		if found.plan == nil && isNew {
			e.shapes.forget(key, found)
		}
		close(found.known)
	}()
	plan, err := e.Executor.Analyze(ctx, catalog, statement)
	if err != nil {
		return nil, err
	}
	if point := plan.Point; point != nil {
		found.selection = newSelection(point.Table, point.Columns, point.Positions)
	}
	found.plan, found.id = plan.Narrowed(), xxhash.Sum64(key)
	return found, nil
}

// sweep drops the shapes that a newer catalog has outdated, and reports whether it was newer. One
// that reads the catalog holds all of it, which maxBytes does not count.
func (s *shapes) sweep(catalog *schema.Catalog) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if catalog.Version <= s.swept {
		return false
	}
	s.swept = catalog.Version
	for key, known := range s.byKey {
		if known.isKnown() && !known.holds(catalog) {
			s.remove(key)
		}
	}
	return true
}

// claim returns the key's shape if that holds or is being analysed, or else a new one in its place.
// It makes room by dropping shapes at random, which costs a busy one a single analysis.
func (s *shapes) claim(key []byte, catalog *schema.Catalog) (found *shape, isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if found = s.byKey[string(key)]; found != nil && (!found.isKnown() || found.holds(catalog)) {
		return found, false
	}
	s.remove(string(key))
	s.bytes += int64(len(key) + shapeOverhead)
	for victim := range s.byKey {
		if s.bytes <= s.maxBytes {
			break
		}
		s.remove(victim)
	}
	found = &shape{known: make(chan struct{})}
	s.byKey[string(key)] = found
	return found, true
}

func (s *shapes) forget(key []byte, failed *shape) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byKey[string(key)] == failed {
		s.remove(string(key))
	}
}

// remove needs s.mu.
func (s *shapes) remove(key string) {
	if s.byKey[key] != nil {
		s.bytes -= int64(len(key) + shapeOverhead)
		delete(s.byKey, key)
	}
}
