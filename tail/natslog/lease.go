package natslog

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"tarn/internal/base/version"
	"tarn/internal/base/wait"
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
	// stamp is the latest time that NATS has given a revision. It orders those of a bucket that was made anew.
	stamp time.Time
	seen  time.Time
	// until is 0 unless the lease has been relied on since it was acquired.
	until version.Instant
	// missing is set from when the key is found deleted until it has a holder again. Whoever held it may
	// rely on it for a while yet, so a new holder does not before safeFrom.
	missing  bool
	safeFrom version.Instant
}

// NewLease returns a lease that is not held yet. Operators see url in the bucket.
func (l *Log) NewLease(url string) *Lease {
	// The lake has this part, which may be the only room that a node without a lease can make.
	if l.config.Reached > 1 {
		l.room.trimLater(l.config.Reached - 1)
	}
	return &Lease{log: l, name: []byte(url + " " + rand.Text())}
}

// Acquire waits for the lease, and reports false if ctx ends first. A node that is behind leaves the
// others a head start.
func (l *Lease) Acquire(ctx context.Context, behind func() bool) bool {
	for l.until = 0; ; {
		due := l.look(ctx) == nil && (l.mine() || time.Since(l.seen) >= l.wait(behind()))
		if due && l.put(ctx, l.name) == nil && l.until != 0 {
			return true
		}
		if wait.For(ctx, watchEvery) != nil {
			return false
		}
	}
}

func (l *Lease) wait(behind bool) (wait time.Duration) {
	if len(l.holder) > 0 {
		wait = waitFor
	} else if l.missing {
		// A holder that is well puts the key back first.
		wait = headStart
	}
	if behind {
		wait += headStart
	}
	return wait
}

// Keep renews the lease, and says each time until when it holds. It returns when ctx ends or another
// node may have had the lease. One that has only lapsed can be renewed, since nobody has led meanwhile.
func (l *Lease) Keep(ctx context.Context, holds func(until version.Instant)) {
	for {
		if holds(l.until); wait.For(ctx, renewEvery) != nil {
			return
		}
		// In a bucket that was made anew meanwhile, another's revision may have the number of this one.
		if version.Now() >= l.until && l.lost(ctx) {
			return
		}
		for l.put(ctx, l.name) != nil {
			if l.lost(ctx) || wait.For(ctx, retryPause) != nil {
				return
			}
		}
		if l.until == 0 {
			return
		}
	}
}

func (l *Lease) lost(ctx context.Context) bool { return l.look(ctx) == nil && !l.mine() && !l.missing }

// Resign spares the others their wait. The node must have stopped relying on the lease.
func (l *Lease) Resign() {
	ctx, cancel := context.WithTimeout(context.Background(), attemptLimit)
	defer cancel()
	for l.mine() && !l.missing && version.Now() >= l.safeFrom && l.put(ctx, nil) != nil {
		// A renewal that was cut short may have been stored.
		if wait.For(ctx, retryPause) != nil || l.look(ctx) != nil {
			return
		}
	}
}

func (l *Lease) mine() bool { return bytes.Equal(l.holder, l.name) }

// look may be told of an old revision, on which no put succeeds.
func (l *Lease) look(ctx context.Context) error {
	attempt, cancel := context.WithTimeout(ctx, attemptLimit)
	defer cancel()
	stored, err := l.log.keys.GetLastMsgForSubject(attempt, "$KV."+l.log.streamName()+"."+leaseKey)
	switch {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		l.noteMissing(attempt, 0)
		return nil
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, jetstream.ErrStreamNotFound):
		// The handles that the Log has go by name, so they fit a new bucket.
		_, createErr := l.log.findOrCreateBucket(attempt)
		err = errors.Join(err, createErr)
	case err == nil && (stored.Sequence > l.revision || stored.Time.After(l.stamp)):
		if l.stamp = stored.Time; isMarker(stored) {
			l.noteMissing(attempt, stored.Sequence)
			break
		}
		l.holder, l.revision, l.seen = stored.Data, stored.Sequence, time.Now()
		// A put whose reply was lost has yet to be judged.
		l.missing = l.missing && l.mine()
	}
	if err != nil && ctx.Err() == nil {
		l.log.complain("the lease cannot be read, so this node cannot lead", err)
	}
	return err
}

// isMarker reports whether a revision stands for the deletion, purge or expiry of its key.
func isMarker(stored *jetstream.RawStreamMsg) bool {
	return stored.Header.Get("KV-Operation") != "" || stored.Header.Get(jetstream.MarkerReasonHeader) != ""
}

func (l *Lease) noteMissing(ctx context.Context, revision uint64) {
	if l.holder, l.revision = nil, revision; l.missing {
		return
	}
	// Nobody has led a log that has no fence.
	if stream, err := l.log.js.Stream(ctx, l.log.streamName()); err == nil && stream.CachedInfo().State.LastSeq == 0 {
		return
	}
	l.missing, l.seen = true, time.Now()
	l.log.config.Logger.Warn("the lease's key has been deleted, and will be written anew", "bucket", l.log.streamName())
}

func (l *Lease) put(ctx context.Context, holder []byte) error {
	attempt, cancel := context.WithTimeout(ctx, attemptLimit)
	defer cancel()
	sent := version.Now()
	revision, err := l.log.bucket.Update(attempt, leaseKey, holder, l.revision)
	switch {
	case refusedAsFull(err):
		l.log.dropReserve(ctx, err)
	case err != nil && ctx.Err() == nil && !errors.Is(err, jetstream.ErrKeyRevisionMismatch):
		l.log.complain("the lease cannot be written, so this node cannot lead", err)
	}
	if err != nil {
		return err
	}
	// Only a holder whose lease has not run out knows that nobody else has one.
	if now := version.Now(); l.missing && now >= l.until {
		l.safeFrom = now + version.Instant(waitFor)
	}
	l.holder, l.revision, l.missing, l.until = holder, revision, false, 0
	if sent >= l.safeFrom {
		l.until = sent + version.Instant(holdFor)
	}
	return nil
}
