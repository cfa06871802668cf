package sqlexec

import (
	"context"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"tarn/internal/fault"
)

// maxWaiting bounds the statements that wait for a slot. Past it, callers are told to come back.
const maxWaiting = 256

// slots limits how many statements run at once.
type slots struct {
	free   *semaphore.Weighted
	size   int64
	wanted atomic.Int64
}

func (s *slots) init(size int) { s.size, s.free = int64(size), semaphore.NewWeighted(int64(size)) }

func (e *Executor) admit(ctx context.Context, s *slots) (release func(), err error) {
	if s.wanted.Add(1) > s.size+maxWaiting {
		s.wanted.Add(-1)
		e.Refusals.Add(1)
		return nil, fault.New(fault.Overloaded, fault.StateOverloaded, "%d statements are already waiting for the executor; retry shortly", maxWaiting)
	}
	return e.acquire(ctx, s)
}

// AwaitTurn lets in as many callers at a time as there are slots for queries, and refuses none.
// Work that comes in crowds and can wait calls it first, and so leaves the queue to other requests.
func (e *Executor) AwaitTurn(ctx context.Context) (release func(), err error) {
	e.turns.wanted.Add(1)
	return e.acquire(ctx, &e.turns)
}

// acquire is for a caller that has been counted in s.wanted.
func (e *Executor) acquire(ctx context.Context, s *slots) (release func(), err error) {
	if s.wanted.Load() > s.size {
		e.Waits.Add(1)
	}
	if s.free.Acquire(ctx, 1) != nil {
		s.wanted.Add(-1)
		return nil, context.Cause(ctx)
	}
	return sync.OnceFunc(func() {
		s.free.Release(1)
		s.wanted.Add(-1)
	}), nil
}
