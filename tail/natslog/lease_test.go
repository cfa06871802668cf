package natslog

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/uuid"

	"tarn/internal/base/version"
	"tarn/internal/testkit/natstest"
)

// holding acquires a lease and keeps it until the test ends or it is lost.
type holding struct {
	until   atomic.Int64
	renewed chan struct{}
	lost    chan struct{}
}

func hold(t *testing.T, log *Log) *holding {
	h, lease := &holding{renewed: make(chan struct{}), lost: make(chan struct{})}, log.NewLease("holder")
	lease.Acquire(t.Context(), upToDate)
	h.until.Store(int64(lease.until))
	go func() {
		defer close(h.lost)
		lease.Keep(t.Context(), func(until version.Instant) {
			h.until.Store(int64(until))
			select {
			case h.renewed <- struct{}{}:
			default:
			}
		})
	}()
	t.Cleanup(func() { <-h.lost })
	return h
}

// expectRenewal waits for one that was sent after the call.
func (h *holding) expectRenewal(t *testing.T) {
	t.Helper()
	for from := version.Now() + version.Instant(holdFor); version.Instant(h.until.Load()) < from; {
		select {
		case <-h.renewed:
		case <-h.lost:
			t.Fatal("the lease is lost")
		}
	}
}

var removals = map[string]func(context.Context, *Log) error{
	"a deleted key":    func(ctx context.Context, l *Log) error { return l.bucket.Delete(ctx, leaseKey) },
	"a purged key":     func(ctx context.Context, l *Log) error { return l.bucket.Purge(ctx, leaseKey) },
	"a purged bucket":  func(ctx context.Context, l *Log) error { return l.keys.Purge(ctx) },
	"a deleted bucket": func(ctx context.Context, l *Log) error { return l.js.DeleteKeyValue(ctx, l.streamName()) },
}

func TestTheLeaseOutlastsItsKey(t *testing.T) {
	t.Parallel()
	cluster := natstest.Start(t, "always")
	// They mostly wait, so they all run at once whatever the number of cores.
	var cases sync.WaitGroup
	defer cases.Wait()
	for name, remove := range removals {
		cases.Go(func() {
			t.Run(name, func(t *testing.T) {
				link, database := cluster.Link(t), uuid.New()
				first, second := connect(t, link.URLs(), database), connect(t, cluster.URLs(), database)
				holder := hold(t, first)
				takeOver(t, first, mark{})
				// A new bucket's group of replicas can take longer to form than a lease lasts.
				if name != "a deleted bucket" {
					check(t, remove(t.Context(), second))
					holder.expectRenewal(t)
				}

				// A node that starts now finds no key, while the holder still relies on its lease.
				link.Cut.Store(true)
				check(t, remove(t.Context(), second))
				successor := hold(t, second)
				if version.Instant(holder.until.Load()) >= version.Now() {
					t.Error("two nodes hold the lease")
				}
				link.Cut.Store(false)
				<-holder.lost
				successor.expectRenewal(t)
			})
		})
	}
}
