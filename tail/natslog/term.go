package natslog

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
	"tarn/tail"
)

const (
	// maxPieceBytes keeps a message well below the 1 MiB that servers take by default.
	maxPieceBytes = 512 << 10
	// envelopeBytes is room for a message's header, and for NATS's own.
	envelopeBytes = 512
	// retryLimit outlasts an election among the NATS servers, which takes up to 9 s.
	retryLimit = 12 * time.Second
	// noteRefusals is how often a note or a fence is tried on a full store.
	noteRefusals = 3
	// maxPushedBytes is the size up to which a release carries its message, which saves followers a read.
	maxPushedBytes = 64 << 10
)

// ErrFenced means that the log has gone on without its writer, and that the write was not stored.
var ErrFenced = errors.New("another node has taken over the log")

// Term is a tail.SharedLog. Its first failure ends it, unless that is tail.ErrFull.
type Term struct {
	log      *Log
	writer   uint64
	life     context.Context
	end      context.CancelCauseFunc
	next     schema.Commit
	position atomic.Uint64
	// unreleased is the message that is to tell the followers of the last entry.
	unreleased []byte

	mu   sync.Mutex
	cuts []cut
}

type cut struct {
	commit   schema.Commit
	position tail.Position
}

// Fence starts a term, which ends with ctx, if the log ends at position with this commit (N1).
func (l *Log) Fence(ctx context.Context, position tail.Position, commit schema.Commit) (*Term, error) {
	l.measure()
	if err := l.restoreReserve(ctx); err != nil {
		return nil, fmt.Errorf("store the reserve of room: %w", err)
	}
	t := &Term{log: l, writer: rand.Uint64(), next: commit + 1}
	t.life, t.end = context.WithCancelCause(ctx)
	t.position.Store(uint64(position))
	if err := t.write(fenceKind, nil); err != nil {
		t.end(err)
		return nil, err
	}
	l.room.term.Store(t)
	return t, nil
}

// Context ends with the term. Its cause says why.
func (t *Term) Context() context.Context { return t.life }

// Position is the end of the last whole entry, or of the pieces that a full log has taken of one.
func (t *Term) Position() tail.Position { return tail.Position(t.position.Load()) }

// Append stores all the records or none. If it cannot find out which, the error is tail.ErrInDoubt.
func (t *Term) Append(records [][]byte) error {
	body := encodeCommits(t.next, records)
	if t.life.Err() == nil && !t.log.room.fits(len(body)) {
		t.log.noteFull(errFull)
		return errFull
	}
	if err := t.write(commitsKind, body); err != nil {
		return err
	}
	t.next += schema.Commit(len(records))
	return nil
}

// Note stores a message to the followers.
func (t *Term) Note(note []byte) error { return t.write(noteKind, note) }

func (l *Log) pieceLimit() int { return min(maxPieceBytes, int(l.conn.MaxPayload())-envelopeBytes) }

func (t *Term) write(of kind, body []byte) error {
	at, limit := t.Position(), t.log.pieceLimit()
	var data []byte
	m := message{kind: of, flags: firstPiece, writer: t.writer}
	for ; ; m.flags = 0 {
		size := min(len(body), limit)
		if m.piece, body = body[:size], body[size:]; len(body) == 0 {
			m.flags |= lastPiece
		}
		data, at = m.encode(), at+1
		if inDoubt, err := t.publish(at, of, data); errors.Is(err, tail.ErrFull) {
			// The next entry voids the pieces so far (N2).
			t.position.Store(uint64(at - 1))
			return err
		} else if err != nil {
			if t.end(err); !errors.Is(err, ErrFenced) {
				// A context's error would pass for the statement's own, which says that nothing was written.
				err = errors.New(err.Error())
			}
			if inDoubt && len(body) == 0 {
				return fmt.Errorf("%w: %w", tail.ErrInDoubt, err)
			}
			return err
		}
		if t.log.room.written.Add(int64(len(data) + envelopeBytes)); len(body) == 0 {
			break
		}
	}
	t.position.Store(uint64(at))
	if m.flags&firstPiece == 0 || len(data) > min(maxPushedBytes, limit) {
		data = nil
	}
	t.unreleased = append(binary.BigEndian.AppendUint64(make([]byte, 0, 8+len(data)), uint64(at)), data...)
	return nil
}

// publish repeats a message until the log says what it holds in that place. By N1 it cannot be
// stored twice.
func (t *Term) publish(at tail.Position, of kind, data []byte) (inDoubt bool, err error) {
	for began, refusals := time.Now(), 0; t.life.Err() == nil; _ = wait.For(t.life, retryPause) {
		// An attempt that is in doubt must be resolved, even with the reserve's room.
		if !inDoubt && (of == commitsKind && t.log.room.lacksReserve() || refusals == noteRefusals) {
			return false, errFull
		}
		ctx, cancel := context.WithTimeout(t.life, attemptLimit)
		_, err = t.log.js.Publish(ctx, t.log.subject("log"), data, jetstream.WithExpectLastSequence(uint64(at-1)), jetstream.WithRetryAttempts(0))
		cancel()
		var refusal *jetstream.APIError
		switch refused := errors.As(err, &refusal); {
		case err == nil:
			return false, nil
		case refused && refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence:
			// The stream's leader counts what it has only proposed, so the place may yet be free.
			if found, _ := t.log.fetch(t.life, at, 1); len(found) > 0 && found[0].position == at && bytes.Equal(found[0].data, data) {
				return false, nil
			} else if len(found) > 0 && (found[0].position == at || !inDoubt) {
				return false, ErrFenced
			}
		case refusedAsFull(err):
			t.log.dropReserve(t.life, err)
			if refusals++; of == commitsKind && !inDoubt {
				return false, errFull
			}
		case !errors.Is(err, jetstream.ErrNoStreamResponse):
			inDoubt = true
		}
		if time.Since(began) > retryLimit {
			return inDoubt, fmt.Errorf("NATS did not store it within %s: %w", retryLimit, err)
		}
	}
	return inDoubt, context.Cause(t.life)
}

// Release may be lost, since a follower also asks.
func (t *Term) Release() {
	if t.unreleased != nil {
		_ = t.log.conn.Publish(t.log.subject("released"), t.unreleased)
		t.unreleased = nil
	}
}

// Cut lets a later Trim drop everything appended so far.
func (t *Term) Cut() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.cuts = append(t.cuts, cut{t.next - 1, t.Position()})
	return nil
}

// Trim drops the records after Config.Keep, or sooner if the log is full.
func (t *Term) Trim(through schema.Commit) error {
	t.mu.Lock()
	var last tail.Position
	t.cuts = slices.DeleteFunc(t.cuts, func(c cut) bool {
		if c.commit <= through {
			last = c.position
		}
		return c.commit <= through
	})
	t.mu.Unlock()
	if last != 0 {
		t.log.room.trimLater(last)
	}
	return nil
}

// Verify checks every message that is kept, on one of its replicas.
func (t *Term) Verify() error {
	for at, end := tail.Position(1), t.Position(); at <= end; {
		found, err := t.log.fetch(t.life, at, batchMessages)
		if err != nil || len(found) == 0 {
			return err
		}
		for _, each := range found {
			if _, err := decodeMessage(each.position, each.data); err != nil {
				return err
			}
			at = each.position + 1
		}
	}
	return nil
}

// Close ends the term, and a write that waits.
func (t *Term) Close() error {
	t.end(errors.New("this node no longer leads"))
	return nil
}
