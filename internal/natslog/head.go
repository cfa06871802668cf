package natslog

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/nats-io/nats.go"

	"tarn/internal/schema"
	"tarn/tail"
)

// Head is the end of the log, as a leader with a valid lease has given it.
type Head struct {
	Commit   schema.Commit
	Position tail.Position
	// Leader is the URL at which it takes writes.
	Leader string
}

// Answer tells followers the head, whenever head reports true, until the term ends.
func (t *Term) Answer(head func() (Head, bool)) error {
	subscription, err := t.log.conn.Subscribe(t.log.subject("head"), func(question *nats.Msg) {
		if h, valid := head(); valid {
			// A follower that gets no answer asks again.
			_ = question.Respond(append(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(h.Commit)), uint64(h.Position)), h.Leader...))
		}
	})
	if err == nil {
		context.AfterFunc(t.life, func() { unsubscribe(subscription) })
	}
	return err
}

// AskHead makes one round trip to the leader.
func (l *Log) AskHead(ctx context.Context) (Head, error) {
	ctx, cancel := context.WithTimeout(ctx, attemptLimit)
	defer cancel()
	reply, err := l.conn.RequestWithContext(ctx, l.subject("head"), nil)
	if err != nil {
		return Head{}, err
	}
	if len(reply.Data) < 16 {
		return Head{}, errors.New("the leader's answer is cut short")
	}
	return Head{schema.Commit(binary.BigEndian.Uint64(reply.Data)), tail.Position(binary.BigEndian.Uint64(reply.Data[8:])), string(reply.Data[16:])}, nil
}
