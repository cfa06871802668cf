package store

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"
)

// retryPause keeps a failing round from running back to back.
const retryPause = time.Second

// background runs tiering on one goroutine and compaction on another, so that a long rewrite
// never holds up the tail.
type background struct {
	cancel context.CancelFunc
	done   sync.WaitGroup
	wake   chan struct{}
	// bulkWrites counts those since compaction last looked, and compacted is when it last ran.
	bulkWrites atomic.Int64
	compacted  time.Time
	// failure is why the last round left the backlog as it was, or nil.
	failure atomic.Pointer[error]
}

func (b *background) nudge() { signal(b.wake) }

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

func (b *background) stop() {
	b.cancel()
	b.done.Wait()
}

// tieringDue starts a round early enough that writers do not meet the bound while it runs.
func (s *Store) tieringDue(head *Snapshot) bool {
	return head.TailRows > 0 && (head.TailRows >= s.config.BacklogRows/4 || head.TailBytes >= s.config.TailBytes/4)
}

func (s *Store) startBackground() {
	b := &s.background
	var ctx context.Context
	ctx, b.cancel = context.WithCancel(context.Background())
	if s.member != nil {
		b.done.Go(func() { s.adoptUntil(ctx) })
	}
	if s.config.TierEvery == 0 {
		return
	}
	b.done.Go(func() { s.tierUntil(ctx) })
	b.done.Go(func() { s.compactUntil(ctx) })
	b.done.Go(func() { s.warmUntil(ctx) })
}

func (s *Store) tierUntil(ctx context.Context) {
	timer := time.NewTimer(s.config.TierEvery)
	defer timer.Stop()
	if s.lake.NeedsRepair() {
		timer.Reset(0)
	}
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-s.background.wake:
			// Sealed rows count towards the backlog, so a nudge may be from before the last round's end.
			if !s.tieringDue(s.Head()) && !s.Head().hasUnindexed() && !s.index.Damaged() {
				continue
			}
		}
		wait := s.config.TierEvery
		switch err := s.round(); {
		case errors.Is(err, errTailStays):
			s.background.failure.Store(&err)
			s.config.Logger.Error("tiering failed and will be tried again; acknowledged writes are safe in the log", "cause", err)
			pause(ctx, retryPause)
			timer.Reset(0)
			continue
		case err != nil:
			// The backlog has moved, so writers need not know (S7).
			s.config.Logger.Error("a part of tiering failed and will be tried again; writes go on", "cause", err)
			if s.Head().hasUnindexed() {
				wait = min(wait, retryPause)
			}
		}
		s.background.failure.Store(nil)
		timer.Reset(wait)
	}
}

func (s *Snapshot) hasUnindexed() bool {
	for _, table := range s.Tables {
		if table.awaitsMending() {
			return true
		}
	}
	return false
}

// maxCompactionDelay bounds the files that a stream of bulk writes leaves unmerged.
const maxCompactionDelay = 2 * time.Minute

// loading reports whether compaction is to leave the cores to bulk writes, which make large files anyway.
func (s *Store) loading() bool {
	b := &s.background
	if b.bulkWrites.Swap(0) < 2 || time.Since(b.compacted) > maxCompactionDelay {
		b.compacted = time.Now()
		return false
	}
	return true
}

func (s *Store) compactUntil(ctx context.Context) {
	for wait := retryPause; pause(ctx, min(wait, s.config.TierEvery)); {
		if wait = retryPause; s.loading() {
			continue
		}
		if err := errors.Join(s.Compact(ctx), s.ExpireTombstones(ctx, time.Now().Add(-TombstoneLife))); err != nil && ctx.Err() == nil {
			s.config.Logger.Error("compaction failed and will be tried again", "cause", err)
			wait = s.config.TierEvery
		}
	}
}

// warmEvery is how soon a table that has been loaded or looked up starts to fill the row cache.
const warmEvery = 100 * time.Millisecond

func (s *Store) warmUntil(ctx context.Context) {
	for pause(ctx, warmEvery) {
		for more := true; more && ctx.Err() == nil; {
			snapshot := s.Acquire()
			err := s.contain(func() error {
				more = snapshot.base.index.Warm()
				return nil
			})
			// Lookups do without.
			if snapshot.Release(); err != nil {
				return
			}
		}
	}
}

func pause(ctx context.Context, length time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(length):
		return true
	}
}
