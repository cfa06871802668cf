package natslog

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"tarn/internal/version"
)

// A holder counts holdFor from before it sends a renewal, and a rival counts waitFor from after it
// has seen that renewal, each on its own monotonic clock (N4).
const (
	holdFor    = 2500 * time.Millisecond
	waitFor    = 3 * time.Second
	headStart  = time.Second
	renewEvery = 500 * time.Millisecond
	watchEvery = 200 * time.Millisecond
	leaseKey   = "leader"
)

// Lease is one node's claim to lead. It is not safe for concurrent use.
type Lease struct {
	log  *Log
	name []byte
	// holder is the value of the newest revision that has been seen. It is empty if nobody leads.
	holder   []byte
	revision uint64
	seen     time.Time
	until    version.Instant
}

// NewLease returns a lease that is not held yet. Operators see url in the bucket.
func (l *Log) NewLease(url string) *Lease {
	return &Lease{log: l, name: []byte(url + " " + rand.Text())}
}

// Acquire waits for the lease, and reports false if ctx ends first. A node that is behind leaves the
// others a head start.
func (l *Lease) Acquire(ctx context.Context, behind func() bool) bool {
	for {
		if l.look(ctx) == nil && (l.mine() || time.Since(l.seen) >= l.wait(behind())) && l.put(ctx, l.name) == nil {
			return true
		}
		if !pause(ctx, watchEvery) {
			return false
		}
	}
}

func (l *Lease) wait(behind bool) (wait time.Duration) {
	if len(l.holder) > 0 {
		wait = waitFor
	}
	if behind {
		wait += headStart
	}
	return wait
}

// Keep renews the lease, and says each time until when it holds. It returns when ctx ends or another
// node has had the lease. One that has only lapsed can be renewed, since nobody has led meanwhile.
func (l *Lease) Keep(ctx context.Context, holds func(until version.Instant)) {
	for {
		if holds(l.until); !pause(ctx, renewEvery) {
			return
		}
		for l.put(ctx, l.name) != nil {
			if l.look(ctx) == nil && !l.mine() || !pause(ctx, retryPause) {
				return
			}
		}
	}
}

// Resign spares the others their wait. The node must have stopped relying on the lease.
func (l *Lease) Resign() {
	ctx, cancel := context.WithTimeout(context.Background(), attemptLimit)
	defer cancel()
	for l.mine() && l.put(ctx, nil) != nil {
		// A renewal that was cut short may have been stored.
		if !pause(ctx, retryPause) || l.look(ctx) != nil {
			return
		}
	}
}

func (l *Lease) mine() bool { return bytes.Equal(l.holder, l.name) }

// look may be told of an old revision, on which no put succeeds.
func (l *Lease) look(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, attemptLimit)
	defer cancel()
	entry, err := l.log.bucket.Get(ctx, leaseKey)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil
	}
	if err == nil && entry.Revision() > l.revision {
		l.holder, l.revision, l.seen = entry.Value(), entry.Revision(), time.Now()
	}
	return err
}

func (l *Lease) put(ctx context.Context, holder []byte) error {
	ctx, cancel := context.WithTimeout(ctx, attemptLimit)
	defer cancel()
	sent := version.Now()
	revision, err := l.log.bucket.Update(ctx, leaseKey, holder, l.revision)
	if err == nil {
		l.holder, l.revision, l.until = holder, revision, sent+version.Instant(holdFor)
	}
	return err
}
