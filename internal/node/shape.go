package node

import (
	"bytes"
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"tarn/internal/base/memory"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/node/upkeep"
	"tarn/sqlexec"
)

// shape is the analysis of all queries that differ only in their literals.
type shape struct {
	// known is closed once the rest is set. Concurrent requests share one analysis.
	known chan struct{}
	upkeep.Shape
	// id is the same under every catalog.
	id uint64
	// selection is set for a point query.
	selection *selection
}

// holds reports whether the analysis is done, and is true under a catalog.
func (s *shape) holds(catalog *schema.Catalog) bool {
	return s.isKnown() && s.Plan != nil && catalog.Includes(s.Plan.Catalog)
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

// shapes remembers analyses. Each lasts until a table or a view that it names is changed, or its room
// is needed, which costs a busy one a single analysis.
type shapes struct {
	executor  *sqlexec.Executor
	byKey     *memory.Cache[*shape]
	spellings spellings

	// mu is held to change byKey. swept is the version of the last catalog that all shapes were held to.
	mu    sync.Mutex
	swept schema.Commit
}

// find returns nil unless the key's shape holds under the catalog.
func (s *shapes) find(key []byte, catalog *schema.Catalog) *shape {
	found := s.byKey.Get(key)
	if found == nil || !found.holds(catalog) {
		return nil
	}
	return found
}

// analyze returns a statement's shape, whose key this is. It remembers no failure, whose
// message may quote the literals.
func (s *shapes) analyze(ctx context.Context, catalog *schema.Catalog, key []byte, statement sqltext.Statement) (*shape, error) {
	found, isNew := s.claim(key, catalog)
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
		if found.Plan == nil {
			s.forget(key, found)
		}
		close(found.known)
	}()
	plan, err := s.executor.Analyzer.Query(ctx, catalog, statement)
	if err != nil {
		return nil, err
	}
	if point := plan.Point; point != nil {
		found.selection = newSelection(point.Table, point.Columns, point.Positions)
	}
	found.Plan, found.id = plan.Narrowed(), xxhash.Sum64(key)
	return found, nil
}

// claim returns the key's shape if that holds or is being analysed, or else a new one in its place.
func (s *shapes) claim(key []byte, catalog *schema.Catalog) (found *shape, isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if catalog.Version > s.swept {
		// A shape that reads the catalog holds all of it, which is not counted, so it must not linger.
		s.swept = catalog.Version
		s.byKey.DeleteFunc(func(each *shape) bool { return each.isKnown() && !each.holds(catalog) })
		s.spellings.sweep(catalog)
	}
	if found = s.byKey.Get(key); found != nil && (!found.isKnown() || found.holds(catalog)) {
		return found, false
	}
	found = &shape{known: make(chan struct{})}
	s.byKey.Put(key, found, shapeOverhead)
	return found, true
}

func (s *shapes) forget(key []byte, failed *shape) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byKey.Get(key) == failed {
		s.byKey.Delete(key)
	}
}

// spelling is a text that has been answered before, byte for byte. It saves lexing, which would be
// half the work of a hit.
type spelling struct {
	statement sqltext.Statement
	key       []byte
	shape     *shape
}

// Together these bound the spellings to 16 MiB.
const (
	spellingSlots    = 4096
	maxSpellingBytes = 4096
)

type spellings [spellingSlots]atomic.Pointer[spelling]

// find returns a text's slot, and its spelling if the slot has one that is true under the catalog.
func (s *spellings) find(text []byte, catalog *schema.Catalog) (*atomic.Pointer[spelling], *spelling) {
	slot := &s[xxhash.Sum64(text)%spellingSlots]
	switch held := slot.Load(); {
	case held == nil:
	case !catalog.Includes(held.shape.Plan.Catalog):
		slot.CompareAndSwap(held, nil)
	case bytes.Equal(held.statement.Source, text):
		return slot, held
	}
	return slot, nil
}

func (s *spellings) sweep(catalog *schema.Catalog) {
	for i := range s {
		if held := s[i].Load(); held != nil && !held.shape.holds(catalog) {
			s[i].CompareAndSwap(held, nil)
		}
	}
}

// remember takes a slot from another text only now and then, so that two do not keep swapping.
func remember(slot *atomic.Pointer[spelling], statement sqltext.Statement, key []byte, known *shape) {
	if len(statement.Source)+len(key)+16*statement.Len() <= maxSpellingBytes && (slot.Load() == nil || rand.IntN(64) == 0) {
		slot.Store(&spelling{statement.Clone(), bytes.Clone(key), known})
	}
}
