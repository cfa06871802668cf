package wait

import (
	"context"
	"sync/atomic"
)

// Lock is a mutex whose waiters can leave. Unlike a channel it goes to whoever is running, and not to the
// next in line, who may have to wait for a processor while all the others queue up behind it.
type Lock struct {
	held    atomic.Bool
	waiters atomic.Int32
	freed   chan struct{}
}

// NewLock returns a lock that is free.
func NewLock() *Lock { return &Lock{freed: make(chan struct{}, 1)} }

// spins takes a few microseconds, which is less than going to sleep and being woken.
const spins = 4000

// Acquire takes the lock, or fails with the cause of the context's end. It looks at that only if it must wait.
func (l *Lock) Acquire(ctx context.Context) error {
	for range spins {
		if !l.held.Load() && l.held.CompareAndSwap(false, true) {
			return nil
		}
	}
	l.waiters.Add(1)
	defer l.waiters.Add(-1)
	for !l.held.CompareAndSwap(false, true) {
		select {
		case <-l.freed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Release frees the lock. Any goroutine may call it.
func (l *Lock) Release() {
	if l.held.Store(false); l.waiters.Load() > 0 {
		select {
		case l.freed <- struct{}{}:
		default:
		}
	}
}
