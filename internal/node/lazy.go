package node

import (
	"context"
	"time"
)

// lazyContext is a caller's context, with the time limit of a query, that is made only once the work waits
// or has taken some time. Making it costs as much as a small scan. Until then it is for one goroutine.
type lazyContext struct {
	caller  *Caller
	limit   timeLimit
	started time.Time

	made context.Context
	done func()
}

// lazyFor is less than the shortest time limit.
const lazyFor = 900 * time.Microsecond

func (c *lazyContext) context() context.Context {
	if c.made == nil {
		ctx, done := c.caller.context()
		limited, cancel := c.limit.apply(ctx)
		c.made, c.done = limited, func() {
			cancel()
			done()
		}
	}
	return c.made
}

func (c *lazyContext) Deadline() (time.Time, bool) { return c.context().Deadline() }
func (c *lazyContext) Done() <-chan struct{}       { return c.context().Done() }
func (c *lazyContext) Value(key any) any           { return c.context().Value(key) }

func (c *lazyContext) Err() error {
	if c.made == nil && time.Since(c.started) < lazyFor {
		return nil
	}
	return c.context().Err()
}

func (c *lazyContext) release() {
	if c.made != nil {
		c.done()
	}
}
