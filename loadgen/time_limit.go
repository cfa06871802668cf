package loadgen

import (
	"context"
	"fmt"
	"time"
)

// limitTime returns a context that ends, closing its connections, when a run beside a writer
// overstays. Without it, each wait for a slow server's last answers could add a minute.
func (b *bench) limitTime(ctx context.Context) (context.Context, func()) {
	const grace = 15 * time.Second
	// Each second of the workload comes with one of the floor, one at rest and a wait for quiet.
	rounds := b.config.Duration/writerSlice + 1
	limit := 2*b.config.Warmup + 3*b.config.Duration + rounds*quietBetweenSlices + b.config.MaxExtension + grace
	return context.WithTimeoutCause(ctx, limit, fmt.Errorf("the server is too slow: answers were still due after %s", limit))
}
