package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// A second in which less than quietBytes are allocated is a pause in the work.
	quietBytes = 1 << 20
	// garbageBytes is how much must have been allocated for a collection to be worth its time.
	garbageBytes = 64 << 20
)

// releaseGarbage gives the heap of a load back to the system once the load is over. Lookups and hits
// allocate nothing, so no collection would come for minutes.
func releaseGarbage(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	allocated := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	var atLastTick, atLastRelease uint64
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		metrics.Read(allocated)
		total := allocated[0].Value.Uint64()
		if total-atLastTick < quietBytes && total-atLastRelease > garbageBytes {
			debug.FreeOSMemory()
			atLastRelease = total
		}
		atLastTick = total
	}
}
