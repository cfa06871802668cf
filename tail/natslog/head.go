package natslog

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/nats-io/nats.go"

	"tarn/internal/base/schema"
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
			_ = question.Respond(h.encode())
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
	return decodeHead(reply.Data)
}

func (h Head) encode() []byte {
	data := binary.BigEndian.AppendUint64(nil, uint64(h.Commit))
	return append(binary.BigEndian.AppendUint64(data, uint64(h.Position)), h.Leader...)
}

func decodeHead(data []byte) (Head, error) {
	if len(data) < 16 {
		return Head{}, errors.New("the leader's answer is cut short")
	}
	commit, position := binary.BigEndian.Uint64(data), binary.BigEndian.Uint64(data[8:])
	return Head{schema.Commit(commit), tail.Position(position), string(data[16:])}, nil
}
