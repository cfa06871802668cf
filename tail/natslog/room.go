package natslog

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"tarn/internal/base/wait"
	"tarn/tail"
)

// The log can be trimmed only after a tiering round, which needs a lease, a fence and notes. And a NATS
// server that has passed max_file_store neither stores nor purges anything, nor elects a leader. So
// commits must not take the last room (N5), and two things see to that.
//
// Commits stop short of the account's limit, and of the servers' where they report it. For other limits,
// and for servers that do not report, a stream of padding is kept as a reserve. A stream can be deleted even on
// a server that is full, so whoever is refused does that, and commits wait until it is back.
const (
	// spareBytes is room for thousands of notes.
	spareBytes = 256 << 10
	// reserveBytes also covers the two pieces by which a server can pass its limit.
	reserveBytes = spareBytes + 2*maxPieceBytes
	// measureEvery is how often the leader asks for the room, and reserveEvery how often it looks after
	// the reserve, unless it has just trimmed the log.
	measureEvery = time.Second
	reserveEvery = 30 * time.Second
	// fullKeep takes the place of Config.Keep after a refusal. Followers that keep up need no more.
	fullKeep  = time.Second
	tendEvery = 250 * time.Millisecond
)

var errFull = fmt.Errorf("%w: NATS has no room until tiering has trimmed the log; retry shortly, "+
	"and if this recurs give JetStream more storage or lower --retain", tail.ErrFull)

// room is what a Log knows of the space in NATS.
type room struct {
	// written counts the bytes that this node has stored, and limit is how far commits may take that.
	written, limit atomic.Int64
	// drops grows before and after each deletion of the reserve. restored is its value when the reserve
	// was last seen to be whole.
	drops, restored atomic.Uint64
	// refused is set from a refusal until the next purge.
	refused atomic.Bool
	// term is the last that this node has begun.
	term atomic.Pointer[Term]

	mu sync.Mutex
	// trims is in the order of time.
	trims []trim

	gauge gauge
}

// trim is a part of the log that the lake has held since a moment.
type trim struct {
	through tail.Position
	since   time.Time
}

func (r *room) lacksReserve() bool { return r.drops.Load() != r.restored.Load() }

func (r *room) fits(bytes int) bool { return r.written.Load()+int64(bytes) <= r.limit.Load() }

func (r *room) trimLater(through tail.Position) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trims = append(r.trims, trim{through, time.Now()})
}

// refusedAsFull reports whether a limit of the server, the account or the stream has refused a message.
// These are checked before a message is proposed to the replicas, so it is not stored.
func refusedAsFull(err error) bool {
	const accountLimit, serverLimit, notStored = 10002, 10023, 10077
	var refusal *jetstream.APIError
	return errors.As(err, &refusal) && (refusal.ErrorCode == accountLimit || refusal.ErrorCode == serverLimit ||
		refusal.ErrorCode == notStored && strings.HasPrefix(refusal.Description, "maximum"))
}

func (l *Log) noteFull(cause error) {
	l.room.refused.Store(true)
	l.complain("NATS is full, so writes are refused until the log has been trimmed", cause)
}

func (l *Log) reserveName() string { return l.streamName() + "-reserve" }

// dropReserve makes room after a refusal. It asks again, since a server that refuses also steps down.
func (l *Log) dropReserve(ctx context.Context, refusal error) {
	l.noteFull(refusal)
	l.room.drops.Add(1)
	defer l.room.drops.Add(1)
	for began := time.Now(); time.Since(began) < retryLimit; {
		attempt, cancel := context.WithTimeout(ctx, attemptLimit)
		err := l.js.DeleteStream(attempt, l.reserveName())
		if cancel(); err == nil || errors.Is(err, jetstream.ErrStreamNotFound) || wait.For(ctx, retryPause) != nil {
			return
		}
	}
}

// restoreReserve gives an error only if the reserve is known to be missing, and may yet fit.
func (l *Log) restoreReserve(ctx context.Context) error {
	drops := l.room.drops.Load()
	attempt, cancel := context.WithTimeout(ctx, attemptLimit)
	defer cancel()
	stream, err := l.js.Stream(attempt, l.reserveName())
	switch {
	case err == nil && stream.CachedInfo().State.Bytes >= reserveBytes:
		l.room.restored.Store(drops)
		return nil
	case err != nil && !errors.Is(err, jetstream.ErrStreamNotFound):
		// It is there, and is choosing a leader.
		return nil
	case !l.room.fits(reserveBytes):
		l.room.drops.Add(1)
		l.noteFull(errFull)
		return nil
	}
	const allPromised = 10047
	var refusal *jetstream.APIError
	switch err = l.writeReserve(ctx); {
	case refusedAsFull(err):
		l.dropReserve(ctx, err)
	case err == nil:
		l.room.restored.Store(drops)
	case errors.As(err, &refusal) && (refusal.Code == http.StatusBadRequest || refusal.ErrorCode == allPromised):
		// There are too many streams or too few servers, or other streams' max_bytes add up to the limit.
		// No trim mends that, so commits go on.
		l.complain("the reserve of room in NATS could not be stored", err)
		l.room.restored.Store(drops)
	default:
		return err
	}
	return nil
}

func (l *Log) writeReserve(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 5*attemptLimit)
	defer cancel()
	stream, err := l.js.CreateStream(ctx, jetstream.StreamConfig{
		Name: l.reserveName(), Subjects: []string{l.subject("reserve")}, Replicas: replicas, Storage: jetstream.FileStorage,
	})
	if err != nil {
		return err
	}
	padding := make([]byte, l.pieceLimit()/2)
	for stored := int(stream.CachedInfo().State.Bytes); stored < reserveBytes; stored += len(padding) {
		if _, err := l.js.Publish(ctx, l.subject("reserve"), padding); err != nil {
			return err
		}
		l.room.written.Add(int64(len(padding)))
	}
	return nil
}

// tendUntil trims the log and, while this node leads, keeps track of the room.
func (l *Log) tendUntil(ctx context.Context) {
	for measured, checked := time.Now(), time.Now(); wait.For(ctx, tendEvery) == nil; {
		trimmed, err := l.trimDue(ctx)
		if err != nil && ctx.Err() == nil {
			l.complain("the log could not be trimmed", err)
		}
		if term := l.room.term.Load(); term == nil || term.life.Err() != nil {
			continue
		}
		if trimmed || time.Since(measured) >= measureEvery {
			l.measure()
			measured = time.Now()
		}
		// Trying it on a full store is safe only where the room is known.
		safe := trimmed || l.room.limit.Load() != noLimit
		if due := time.Since(checked) >= reserveEvery || l.room.lacksReserve() && safe; !due {
			continue
		}
		if err := l.restoreReserve(ctx); err == nil {
			checked = time.Now()
		} else if checked = (time.Time{}); ctx.Err() == nil {
			l.complain("the reserve of room in NATS could not be stored", err)
		}
	}
}

// trimDue purges what has been kept long enough, and reports whether there was any.
func (l *Log) trimDue(ctx context.Context) (bool, error) {
	r, keep := &l.room, l.config.Keep
	if r.refused.Load() || r.lacksReserve() {
		keep = min(keep, fullKeep)
	}
	var through tail.Position
	r.mu.Lock()
	for _, each := range r.trims {
		if time.Since(each.since) >= keep {
			through = max(through, each.through)
		}
	}
	r.mu.Unlock()
	if through == 0 {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 3*attemptLimit)
	defer cancel()
	if err := l.stream.Purge(ctx, jetstream.WithPurgeSequence(uint64(through+1))); err != nil {
		return false, err
	}
	r.refused.Store(false)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trims = slices.DeleteFunc(r.trims, func(each trim) bool { return each.through <= through })
	return true, nil
}
