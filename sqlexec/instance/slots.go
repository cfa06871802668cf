package instance

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"tarn/internal/base/fault"
)

// maxWaiting bounds the statements that wait for a slot. Past it, callers are told to come back.
const maxWaiting = 256

// Slots limits how many statements run at once.
type Slots struct {
	free     *semaphore.Weighted
	size     int64
	wanted   atomic.Int64
	refusals *atomic.Int64
}

// NewSlots returns slots that count the statements which they turn away in refusals.
func NewSlots(size int64, refusals *atomic.Int64) *Slots {
	return &Slots{free: semaphore.NewWeighted(size), size: size, refusals: refusals}
}

// Wanted counts the statements that hold a slot or wait for one.
func (s *Slots) Wanted() int { return int(s.wanted.Load()) }

// Do runs work in a slot.
func (s *Slots) Do(ctx context.Context, work func() error) error {
	defer s.wanted.Add(-1)
	if s.wanted.Add(1) > s.size+maxWaiting {
		s.refusals.Add(1)
		return fault.New(fault.Overloaded, fault.StateOverloaded, "%d statements are already waiting for the executor; retry shortly", maxWaiting)
	}
	if s.free.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer s.free.Release(1)
	if limit, ok := ctx.Value(runLimitKey{}).(runLimit); ok {
		defer time.AfterFunc(limit.length, limit.expire).Stop()
	}
	return work()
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

// LowPriority is a pool of threads of low priority, on which heavy queries slow lookups and cache hits
// less. DuckDB works on its caller's thread as well as on its own.
type LowPriority struct {
	tasks chan func()
	done  <-chan struct{}
}

// NewLowPriority returns a pool whose threads end with life.
func NewLowPriority(life context.Context) LowPriority {
	return LowPriority{make(chan func()), life.Done()}
}

// Do runs work on one of the threads, and waits for it.
func (p LowPriority) Do(work func() error) (err error) {
	panicked := make(chan any, 1)
	task := func() {
		defer func() {
			cause := recover()
			if cause != nil {
				cause = fmt.Sprintf("%v\n%s", cause, debug.Stack())
			}
			panicked <- cause
		}()
		err = work()
	}
	select {
	case p.tasks <- task:
	default:
		go p.serve(task)
	}
	if cause := <-panicked; cause != nil {
		panic(cause)
	}
	return err
}

// serve never unlocks its thread, which therefore ends with it.
func (p LowPriority) serve(task func()) {
	runtime.LockOSThread()
	lowerPriority()
	for {
		task()
		select {
		case task = <-p.tasks:
		case <-p.done:
			return
		}
	}
}
