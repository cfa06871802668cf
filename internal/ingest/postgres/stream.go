package postgres

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/semaphore"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/ingest/load"
)

const (
	// queueBytes bounds the transactions that wait, and so what is gathered into one commit. A larger one waits alone.
	queueBytes          = 2 << 20
	transactionOverhead = 256
	// statusEvery is how often the slot is moved, and Postgres asked for a sign of life.
	statusEvery = time.Second
	// silenceLimit is well past wal_sender_timeout, within half of which even a busy sender speaks.
	silenceLimit = time.Minute
)

// stream reads a slot on a goroutine of its own, so that Postgres hears from it however long a commit takes.
type stream struct {
	conn    *pgconn.PgConn
	tempDir string
	// whole is closed when the goroutine ends, and err then says why.
	whole chan *transaction
	err   error
	room  *semaphore.Weighted
	// committed is the position that the slot may be moved to.
	committed atomic.Uint64

	// open is the transaction that is arriving, or nil.
	open              *transaction
	out               *bufio.Writer
	statusAt, heardAt time.Time
}

// startStream returns a function that ends it.
func (s *session) startStream(ctx context.Context, from pglogrepl.LSN, tempDir string) (_ *stream, end func(), err error) {
	conn, err := s.replicate(ctx)
	if err != nil {
		return nil, nil, err
	}
	arguments := []string{"proto_version '1'", "publication_names " + sqltext.Quote(schema.Quote(s.publication))}
	options := pglogrepl.StartReplicationOptions{Mode: pglogrepl.LogicalReplication, PluginArgs: arguments}
	if err := pglogrepl.StartReplication(ctx, conn, s.slot, from, options); err != nil {
		hangUp(conn)
		return nil, nil, err
	}
	r := &stream{
		conn: conn, tempDir: tempDir, whole: make(chan *transaction, queueBytes/transactionOverhead),
		room: semaphore.NewWeighted(queueBytes), out: bufio.NewWriterSize(nil, 64<<10), heardAt: time.Now(),
	}
	r.committed.Store(uint64(from))
	ctx, cancel := context.WithCancel(ctx)
	socket := conn.Conn()
	context.AfterFunc(ctx, func() { _ = socket.Close() }) // That ends a read or a write.
	go func() {
		defer close(r.whole)
		defer hangUp(conn)
		r.err = r.run(ctx)
	}()
	return r, func() {
		cancel()
		for t := range r.whole {
			t.discard()
		}
	}, nil
}

func (r *stream) run(ctx context.Context) (err error) {
	defer fault.Recover(&err)
	defer func() {
		if r.open != nil {
			r.open.discard()
		}
	}()
	for err = r.sendStatus(ctx); err == nil; {
		// A context would cost each message more than the rest of its reading.
		message, readErr := r.conn.ReceiveMessage(context.Background())
		now := time.Now()
		if readErr == nil {
			r.heardAt, err = now, r.take(ctx, message)
		} else if !pgconn.Timeout(readErr) || now.Sub(r.heardAt) > silenceLimit {
			return readErr
		}
		if err == nil && now.Sub(r.statusAt) >= statusEvery {
			err = r.sendStatus(ctx)
		}
	}
	return err
}

func (r *stream) sendStatus(ctx context.Context) error {
	r.statusAt = time.Now()
	socket := r.conn.Conn()
	status := pglogrepl.StandbyStatusUpdate{WALWritePosition: pglogrepl.LSN(r.committed.Load()), ReplyRequested: true}
	return cmp.Or(
		socket.SetReadDeadline(r.statusAt.Add(statusEvery)), socket.SetWriteDeadline(r.statusAt.Add(silenceLimit)),
		pglogrepl.SendStandbyStatusUpdate(ctx, r.conn, status))
}

var errStreamEnded = errors.New("it has ended the stream")

func (r *stream) take(ctx context.Context, message pgproto3.BackendMessage) error {
	switch message := message.(type) {
	case *pgproto3.ErrorResponse:
		return pgconn.ErrorResponseToPgError(message)
	case *pgproto3.CopyDone, *pgproto3.CommandComplete:
		return errStreamEnded
	case *pgproto3.CopyData:
		if message.Data[0] == pglogrepl.XLogDataByteID {
			return r.takeChange(ctx, message.Data[1:])
		}
		alive, err := pglogrepl.ParsePrimaryKeepaliveMessage(message.Data[1:])
		if err != nil || r.open != nil {
			return err
		}
		r.open = &transaction{end: alive.ServerWALEnd, at: time.Now()}
		return r.pass(ctx)
	}
	return nil
}

func (r *stream) takeChange(ctx context.Context, body []byte) error {
	data, err := pglogrepl.ParseXLogData(body)
	if err != nil {
		return err
	}
	// Nothing in the commonest messages is of use before they are applied.
	if kind := pglogrepl.MessageType(data.WALData[0]); kind == pglogrepl.MessageTypeInsert || kind == pglogrepl.MessageTypeDelete {
		return writeMessage(r.out, data.WALData)
	}
	message, err := pglogrepl.Parse(data.WALData)
	switch message := message.(type) {
	case *pglogrepl.BeginMessage:
		r.open = &transaction{id: message.Xid, messages: load.Spool{Dir: r.tempDir}}
		r.out.Reset(&r.open.messages)
		return nil
	case *pglogrepl.CommitMessage:
		r.open.end, r.open.at = message.TransactionEndLSN, time.Now().Add(message.CommitTime.Sub(data.ServerTime))
		if err := r.out.Flush(); err != nil {
			return err
		}
		return r.pass(ctx)
	case *pglogrepl.RelationMessage:
		r.open.relations = append(r.open.relations, message)
	case *pglogrepl.UpdateMessage:
		r.open.needsSurvey = r.open.needsSurvey || hasUnchanged(message.NewTuple)
	case *pglogrepl.TruncateMessage:
		r.open.needsSurvey = true
	default:
		return err
	}
	return writeMessage(r.out, data.WALData)
}

// pass hands the open transaction on, once there is room.
func (r *stream) pass(ctx context.Context) error {
	for hasRoom := r.room.TryAcquire(r.open.weight()); !hasRoom; r.heardAt = time.Now() {
		waiting, cancel := context.WithDeadline(ctx, r.statusAt.Add(statusEvery))
		hasRoom = r.room.Acquire(waiting, r.open.weight()) == nil
		if cancel(); !hasRoom {
			if err := r.sendStatus(ctx); err != nil {
				return err
			}
		}
	}
	r.whole <- r.open
	r.open = nil
	return nil
}

// gather adds to a transaction that has been received those that wait behind it, and makes room for the next.
func (r *stream) gather(first *transaction) (all []*transaction) {
	all = append(all, first)
	for range len(r.whole) {
		all = append(all, <-r.whole)
	}
	for _, t := range all {
		r.room.Release(t.weight())
	}
	return all
}
