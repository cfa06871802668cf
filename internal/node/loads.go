package node

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"tarn/internal/base/fault"
	"tarn/internal/base/memory"
)

const (
	// A load of up to smallLoadBytes takes about the memory of its connection, and never waits.
	smallLoadBytes = 128 << 10
	// A load of up to mediumLoadBytes takes mediumLoadGrowth times its size, as rows and as a record of the log.
	mediumLoadBytes, mediumLoadGrowth = 2 << 20, 6
	// largeLoadMemory is what a bulk write takes to parse, sort and write its rows, however many they are.
	largeLoadMemory = 44 << 20

	// maxWaitingLoads bounds the loads of one size that wait, each with a file. Any more are refused.
	maxWaitingLoads = 256
)

// LoadMemory returns the most that loads reserve in the ledger, given Config.LoadBytes.
func LoadMemory(share int64) int64 {
	medium, large := laneSizes(share)
	return medium + large
}

// laneSizes leaves each lane room for two loads.
func laneSizes(share int64) (medium, large int64) {
	return max(share/5, 2*mediumLoadBytes*mediumLoadGrowth), max(share-share/5, 2*largeLoadMemory)
}

// loads admits loads by the memory that they will take. Medium ones never wait for large ones.
type loads struct{ medium, large *lane }

func newLoads(ledger *memory.Ledger, share int64) loads {
	medium, large := laneSizes(share)
	return loads{newLane(ledger, medium, mediumLoadBytes*mediumLoadGrowth), newLane(ledger, large, largeLoadMemory)}
}

// laneFor returns the lane for a load that is not small, and the memory that the load needs.
func (l loads) laneFor(size int64) (_ *lane, need int64) {
	if size <= mediumLoadBytes {
		return l.medium, size * mediumLoadGrowth
	}
	return l.large, largeLoadMemory
}

// await admits a load whose rows have all arrived.
func (l loads) await(ctx context.Context, size int64) (leave func(), err error) {
	if size <= smallLoadBytes {
		return func() {}, nil
	}
	lane, need := l.laneFor(size)
	return lane.await(ctx, need)
}

func (l loads) reserved() int64 { return l.medium.account.Held() + l.large.account.Held() }

func (l loads) waiting() int64 { return l.medium.waiting.Load() + l.large.waiting.Load() }

// lane is the memory for loads of one size, which they get in the order in which they ask.
type lane struct {
	account *memory.Account
	room    *semaphore.Weighted
	// arriving is for the loads that run while their bodies arrive, and so can stall. It is less
	// than room by one load, so a load that has arrived waits for no client.
	arriving *semaphore.Weighted
	waiting  atomic.Int64
}

func newLane(ledger *memory.Ledger, bytes, largestNeed int64) *lane {
	return &lane{
		account: ledger.ForWork(bytes),
		room:    semaphore.NewWeighted(bytes), arriving: semaphore.NewWeighted(bytes - largestNeed),
	}
}

var errTooManyLoads = fault.New(fault.Overloaded, fault.StateOverloaded,
	"too many loads are waiting for memory, and nothing was written; retry shortly, or send fewer at once")

// tryArriving admits a load whose body is still arriving. It returns nil if there is no room at once.
func (l *lane) tryArriving(need int64) (leave func()) {
	if !l.arriving.TryAcquire(need) {
		return nil
	}
	if !l.room.TryAcquire(need) || !l.reserve(need) {
		l.arriving.Release(need)
		return nil
	}
	return func() {
		l.release(need)
		l.arriving.Release(need)
	}
}

func (l *lane) await(ctx context.Context, need int64) (leave func(), err error) {
	defer l.waiting.Add(-1)
	if l.waiting.Add(1) > maxWaitingLoads {
		return nil, errTooManyLoads
	}
	if l.room.Acquire(ctx, need) != nil {
		return nil, context.Cause(ctx)
	}
	if !l.reserve(need) {
		return nil, errTooManyLoads
	}
	return func() { l.release(need) }, nil
}

// reserve has the caches give way for room that has been acquired. If it fails, it gives that back.
func (l *lane) reserve(need int64) bool {
	reserved := l.account.Reserve(need)
	if !reserved {
		l.room.Release(need)
	}
	return reserved
}

func (l *lane) release(need int64) {
	l.account.Release(need)
	l.room.Release(need)
}
