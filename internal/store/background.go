package store

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"tarn/internal/base/wait"
)

// retryPause keeps a failing round from running back to back.
const retryPause = time.Second

// wakeup wakes a loop. Signals that come while it is busy count as one.
type wakeup chan struct{}

func newWakeup() wakeup { return make(wakeup, 1) }

func (w wakeup) signal() {
	select {
	case w <- struct{}{}:
	default:
	}
}

// startBackground gives each job its own goroutine, so that a long rewrite never holds up the tail.
func (s *Store) startBackground() {
	var ctx context.Context
	ctx, s.stopWorkers = context.WithCancel(context.Background())
	if s.Follower != nil {
		s.workers.Go(func() { s.Follower.run(ctx) })
	}
	if s.config.TierEvery == 0 {
		return
	}
	s.workers.Go(func() { s.Tiering.run(ctx) })
	s.workers.Go(func() { s.compactUntil(ctx) })
	s.workers.Go(func() { s.indexer.warmUntil(ctx) })
}

func (s *Store) stopBackground() {
	s.stopWorkers()
	s.workers.Wait()
}

func (s *Store) compactUntil(ctx context.Context) {
	for delay := retryPause; wait.For(ctx, min(delay, s.config.TierEvery)) == nil; {
		delay = retryPause
		if s.Compactor.yields() {
			continue
		}
		err := errors.Join(s.Compactor.Compact(ctx), s.expireTombstones(ctx, time.Now().Add(-tombstoneLife)))
		if err != nil && ctx.Err() == nil {
			s.config.Logger.Error("compaction failed and will be tried again", "cause", err)
			delay = s.config.TierEvery
		}
	}
}

// contain turns a panic into an error. It is for work that only reads the store and writes new files,
// so that nothing is left half changed.
func (e *env) contain(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			e.config.Logger.Error("work on the store's files panicked", "cause", cause, "stack", string(debug.Stack()))
			err = fmt.Errorf("a fault in tarn, of which the server's log has the details: %v", cause)
		}
	}()
	return work()
}
