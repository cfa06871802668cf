package natslog

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"tarn/tail"
)

const (
	batchMessages = 256
	batchBytes    = 4 << 20
	// maxPushed bounds the releases that wait to be read to 16 MiB.
	maxPushed = 256
	// replicaLag is about how long a replica takes to learn that a message is stored.
	replicaLag = 2 * time.Millisecond
)

// ErrTrimmed means that the log no longer has what its reader needs next.
var ErrTrimmed = errors.New("the log has been trimmed past this node's place in it")

// ErrUnreachable marks a read that NATS did not answer.
var ErrUnreachable = errors.New("the log cannot be reached")

type stored struct {
	position tail.Position
	data     []byte
}

// Reader reads entries in order. It needs no JetStream consumer, which would have to be made anew
// after a server's failure. Only Release may be called from another goroutine.
type Reader struct {
	log          *Log
	subscription *nats.Subscription
	pushed       chan stored
	released     atomic.Uint64
	wake         chan struct{}

	position tail.Position
	fetched  []stored
	// ahead is a pushed message that came before its turn.
	ahead stored
	// pieces is the start of an entry.
	pieces []byte
}

// NewReader returns a reader at the start of the log.
func (l *Log) NewReader() (r *Reader, err error) {
	r = &Reader{log: l, pushed: make(chan stored, maxPushed), wake: make(chan struct{}, 1)}
	r.subscription, err = l.conn.Subscribe(l.subject("released"), func(release *nats.Msg) {
		if len(release.Data) < 8 {
			return
		}
		at := tail.Position(binary.BigEndian.Uint64(release.Data))
		if len(release.Data) > 8 {
			select {
			case r.pushed <- stored{at, release.Data[8:]}:
			default:
			}
		}
		r.Release(at)
	})
	return r, err
}

// Close ends the reader's subscription.
func (r *Reader) Close() { unsubscribe(r.subscription) }

// Seek goes on after an entry that ends at position.
func (r *Reader) Seek(position tail.Position) { r.position, r.fetched, r.pieces = position, nil, nil }

// Position is the last message that has been read, which may be a piece of an entry.
func (r *Reader) Position() tail.Position { return r.position }

// Release lets Next read up to position.
func (r *Reader) Release(position tail.Position) {
	for known := r.released.Load(); known < uint64(position) && !r.released.CompareAndSwap(known, uint64(position)); {
		known = r.released.Load()
	}
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// Next waits for the next entry that a leader has released.
func (r *Reader) Next(ctx context.Context) (tail.SharedEntry, error) {
	for wait := replicaLag; ; {
		released := tail.Position(r.released.Load())
		if entry, found, err := r.read(ctx, released); found || err != nil {
			return entry, err
		}
		var again <-chan time.Time
		if r.position < released {
			again, wait = time.After(wait), min(2*wait, retryPause)
		}
		select {
		case <-r.wake:
		case <-again:
		case <-ctx.Done():
			return tail.SharedEntry{}, ctx.Err()
		}
	}
}

// NextStored returns the next entry, released or not. That it finds none proves nothing (N3).
func (r *Reader) NextStored(ctx context.Context) (entry tail.SharedEntry, found bool, err error) {
	return r.read(ctx, ^tail.Position(0))
}

func (r *Reader) read(ctx context.Context, through tail.Position) (entry tail.SharedEntry, found bool, err error) {
	for r.position < through {
		data, err := r.nextMessage(ctx, through)
		if data == nil {
			return entry, false, err
		}
		m, err := decodeMessage(r.position+1, data)
		if err != nil {
			return entry, false, err
		}
		if r.position++; m.flags&firstPiece != 0 {
			r.pieces = m.piece
		} else {
			r.pieces = append(r.pieces, m.piece...)
		}
		if m.flags&lastPiece != 0 && m.kind != fenceKind {
			entry, err = decodeEntry(r.position, m.kind, r.pieces)
			r.pieces = nil
			return entry, err == nil, err
		}
	}
	return entry, false, nil
}

func (r *Reader) nextMessage(ctx context.Context, through tail.Position) (data []byte, err error) {
	for r.ahead.position <= r.position && len(r.pushed) > 0 {
		r.ahead = <-r.pushed
	}
	if len(r.fetched) == 0 && r.ahead.position == r.position+1 {
		data, r.ahead = r.ahead.data, stored{}
		return data, nil
	}
	if len(r.fetched) == 0 {
		if r.fetched, err = r.log.fetch(ctx, r.position+1, int(min(batchMessages, through-r.position))); len(r.fetched) == 0 {
			return nil, err
		}
		if r.fetched[0].position != r.position+1 {
			r.fetched = nil
			return nil, ErrTrimmed
		}
	}
	data, r.fetched = r.fetched[0].data, r.fetched[1:]
	return data, nil
}

// fetch returns consecutive messages, from the first that is kept at or after from.
func (l *Log) fetch(ctx context.Context, from tail.Position, count int) (found []stored, err error) {
	replies, err := l.requestMany("$JS.API.DIRECT.GET."+l.streamName(), fmt.Appendf(nil, `{"seq":%d,"batch":%d,"max_bytes":%d}`, from, count, batchBytes))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnreachable, err)
	}
	defer unsubscribe(replies)
	for len(found) < count {
		attempt, cancel := context.WithTimeout(ctx, attemptLimit)
		reply, err := replies.NextMsgWithContext(attempt)
		if cancel(); err != nil {
			return found, fmt.Errorf("%w: %w", ErrUnreachable, err)
		}
		if status := reply.Header.Get("Status"); status == "204" || status == "404" {
			break
		}
		sequence, err := strconv.ParseUint(reply.Header.Get(nats.JSSequence), 10, 64)
		if err != nil {
			return found, fmt.Errorf("read the log: NATS, which must be 2.11 or later, answers %q", reply.Header.Get("Description"))
		}
		if len(found) > 0 && tail.Position(sequence) != found[len(found)-1].position+1 {
			break
		}
		found = append(found, stored{tail.Position(sequence), reply.Data})
	}
	return found, nil
}

// requestMany returns the subscription that the replies come to.
func (l *Log) requestMany(subject string, request []byte) (*nats.Subscription, error) {
	replies, err := l.conn.SubscribeSync(l.conn.NewInbox())
	if err != nil {
		return nil, err
	}
	if err := l.conn.PublishRequest(subject, replies.Subject, request); err != nil {
		unsubscribe(replies)
		return nil, err
	}
	return replies, nil
}

// unsubscribe fails only if the subscription has ended anyway.
func unsubscribe(subscription *nats.Subscription) { _ = subscription.Unsubscribe() }
