package loadgen

import (
	"context"
	"time"
)

// An instant is a reading of the monotonic clock. It costs half as much to take as a time.Time
// and fits in an atomic.
type instant time.Duration

var epoch = time.Now()

func now() instant { return instant(time.Since(epoch)) }

func (t instant) add(d time.Duration) instant { return t + instant(d) }

func (t instant) sub(earlier instant) time.Duration { return time.Duration(t - earlier) }

// pause waits for d, or until ctx ends.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
