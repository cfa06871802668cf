package natslog

import (
	"context"
	"math"
	"sync"
	"time"
)

// usageLag covers the 1.5 s after which NATS servers tell one another what an account has stored. They
// enforce its limit by that figure, so a fast writer could pass it by far more than the reserve.
const usageLag = 2 * time.Second

// gauge turns what NATS reports into limits on room.written. A limit stays while its report fails.
type gauge struct {
	mu sync.Mutex
	// Either is nil until it has been reported.
	servers, account *int64
	// samples is in the order of time.
	samples []sample
}

type sample struct {
	written int64
	at      time.Time
}

// counted returns how much of what has been written an account's usage is sure to include.
func (g *gauge) counted(written int64) int64 {
	g.samples = append(g.samples, sample{written, time.Now()})
	for len(g.samples) > 1 && time.Since(g.samples[1].at) >= usageLag {
		g.samples = g.samples[1:]
	}
	return g.samples[0].written
}

func (l *Log) measure() {
	g := &l.room.gauge
	g.mu.Lock()
	defer g.mu.Unlock()
	written, free := l.room.written.Load(), int64(math.MaxInt64)
	counted := g.counted(written)
	reports, _, _ := l.askServers(tendEvery)
	for _, report := range reports {
		if report.Data.Config.MaxStorage > 0 {
			free = min(free, report.Data.Config.MaxStorage-report.Data.Storage)
		}
	}
	if free != math.MaxInt64 {
		g.servers = new(written + free - spareBytes)
	}
	ctx, cancel := context.WithTimeout(context.Background(), tendEvery)
	defer cancel()
	if account, err := l.js.AccountInfo(ctx); err == nil {
		if g.account = nil; account.Limits.MaxStore > 0 {
			g.account = new(counted + (account.Limits.MaxStore-int64(account.Store))/replicas - spareBytes)
		}
	}
	limit := int64(math.MaxInt64)
	for _, known := range []*int64{g.servers, g.account} {
		if known != nil {
			limit = min(limit, *known)
		}
	}
	l.room.limit.Store(limit)
}
