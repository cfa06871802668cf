package loadgen

import (
	"context"
	"slices"
	"time"
)

// runSlice drives the crowds together until hold returns or a request fails, then audits
// their answers. They stop last to first.
func runSlice(ctx context.Context, m *model, hold func(context.Context) error, crowds ...*crowd) error {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	stops := make([]func(), len(crowds))
	for i, c := range crowds {
		stops[i] = c.start(fail)
	}
	if err := hold(ctx); err != nil {
		fail(err)
	}
	for _, stop := range slices.Backward(stops) {
		stop()
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := m.history.order(); err != nil {
		return err
	}
	for _, c := range crowds {
		if err := c.audit(); err != nil {
			return err
		}
	}
	return nil
}

// holdFor makes a slice of a fixed length.
func holdFor(d time.Duration) func(context.Context) error {
	return func(ctx context.Context) error { return pause(ctx, d) }
}
