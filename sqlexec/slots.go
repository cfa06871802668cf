package sqlexec

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"tarn/internal/base/fault"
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
	if s.free.Acquire(ctx, 1) != nil {
		s.wanted.Add(-1)
		return nil, context.Cause(ctx)
	}
	stop := func() bool { return false }
	if limit, ok := ctx.Value(runLimitKey{}).(runLimit); ok {
		stop = time.AfterFunc(limit.length, limit.expire).Stop
	}
	return sync.OnceFunc(func() {
		stop()
		s.free.Release(1)
		s.wanted.Add(-1)
	}), nil
}

// AwaitTurn lets in enough callers at a time for half the slots for queries, and refuses none. Work
// that comes in crowds and can wait calls it first, and so leaves room for other requests.
func (e *Executor) AwaitTurn(ctx context.Context) (release func(), err error) {
	if e.turns.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	return func() { e.turns.Release(1) }, nil
}

type runLimitKey struct{}

type runLimit struct {
	length time.Duration
	expire func()
}

// WithRunLimit returns a context that ends with cause once a statement under it has held a slot for
// this long. Unlike a deadline, it does not count the wait for the slot.
func WithRunLimit(ctx context.Context, length time.Duration, cause error) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	return context.WithValue(ctx, runLimitKey{}, runLimit{length, func() { cancel(cause) }}), func() { cancel(nil) }
}
