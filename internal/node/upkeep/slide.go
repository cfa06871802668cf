package upkeep

import (
	"context"
	"crypto/sha256"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"tarn/internal/base/memory"
	"tarn/sqlexec/patch"
)

// sharedCells holds the cells of all the ranges of one query that lie near one another.
type sharedCells struct {
	state memory.Holding[patch.Query]
	turn  *semaphore.Weighted
	// The range that made the entry, and when.
	firstRange [2]int64
	made       time.Time
}

// cellIndex finds cells by their name. Most entries only remember that a range was asked for once.
type cellIndex struct {
	mu     sync.Mutex
	byName *memory.Cache[*sharedCells]
}

const (
	maxCellNames  = 4096
	cellNameBytes = 256
)

// find returns nil until two different ranges have asked under a name.
func (c *cellIndex) find(cells *patch.Cells) *sharedCells {
	name := sha256.Sum256([]byte(cells.Name))
	c.mu.Lock()
	defer c.mu.Unlock()
	found := c.byName.Get(name[:])
	if found == nil {
		first := &sharedCells{turn: semaphore.NewWeighted(1), firstRange: cells.Range(), made: time.Now()}
		c.byName.Put(name[:], first, cellNameBytes-len(name))
	} else if found.firstRange == cells.Range() && found.state.Value() == nil {
		return nil
	}
	return found
}

func (c *cellIndex) dropUnused(length time.Duration) {
	c.byName.DeleteFunc(func(s *sharedCells) bool { return s.state.Value() == nil && time.Since(s.made) > length })
}

// trySliding serves a query that is new, but may differ from earlier ones only in its range of
// time. It returns nil if the query is to be run.
func (k *Keeper) trySliding(ctx context.Context, q *Query) (*Answer, error) {
	program, err := k.builder.Compile(ctx, q.Plan, q.Statement, q.Settings)
	if err != nil {
		return nil, err
	}
	if !program.Slides() {
		q.fixed.Store(true)
		return nil, nil
	}
	state, whole, err := k.slide(ctx, program)
	if state == nil {
		return nil, unlessOfTheRewrite(err)
	}
	return k.answerFrom(q, state, !whole)
}

// slide answers a program that Slides from its cells. It returns nil for the first range of its
// kind, which is not worth keeping cells for. whole reports that DuckDB had to read the whole range.
func (k *Keeper) slide(ctx context.Context, p *patch.Program) (state *patch.Query, whole bool, err error) {
	cells, err := p.Cells()
	if cells == nil {
		return nil, false, err
	}
	shared := k.cells.find(cells)
	if shared == nil {
		return nil, false, nil
	}
	if shared.turn.Acquire(ctx, 1) != nil {
		return nil, false, context.Cause(ctx)
	}
	defer shared.turn.Release(1)
	for !whole {
		kept := shared.state.Value()
		if whole = kept == nil; whole {
			k.builder.Watch(p)
			if kept, err = k.builder.Build(ctx, cells.Program); err != nil {
				return nil, true, err
			}
		}
		if state, err = k.builder.FromCells(ctx, p, cells, kept); err != nil {
			return nil, whole, err
		}
		if state != nil {
			k.states.Hold(&shared.state, kept, kept.Bytes())
			return state, whole, nil
		}
		k.states.Drop(&shared.state)
	}
	return nil, true, patch.ErrUnsure
}
