// Package wait sleeps until a time has passed or a context has ended.
package wait

import (
	"context"
	"time"
)

// For returns nil after length, or the context's cause if that ends first.
func For(ctx context.Context, length time.Duration) error {
	select {
	case <-time.After(length):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
