package pgwire

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"tarn/internal/base/fault"
)

// wire frames messages. pgproto3's own reader is not used, because it takes a message's memory on
// the word of its header, and cannot tell an idle client from one that has stalled.
type wire struct {
	conn     net.Conn
	in       *bufio.Reader
	stopping *atomic.Bool
	// patience is how long the next read may wait.
	patience time.Duration
	out      []byte
	// broken is the first failure to write. Later output is dropped.
	broken error
	// confirmed is the Caller's. It is cleared whenever bytes arrive.
	confirmed *bool
	logger    *slog.Logger
}

const (
	bufferBytes = 16 << 10
	// flushBytes is how much output gathers before it is sent unasked.
	flushBytes = 64 << 10

	stateProtocol = "08P01"
)

// fatal marks an error that ends the connection.
type fatal struct{ error }

func (f fatal) Unwrap() error { return f.error }

func violation(format string, args ...any) error {
	return fatal{fault.Bad(stateProtocol, format, args...)}
}

// errGone is a connection that nothing more can be said on.
var errGone = fatal{errors.New("the client has gone")}

func (w *wire) Read(buffer []byte) (int, error) {
	// Shutdown sets stopping before it cuts the deadline, so one or the other is seen.
	if w.conn.SetReadDeadline(time.Now().Add(w.patience)) != nil {
		return 0, errGone
	}
	if w.stopping.Load() {
		return 0, fatal{errShutdown}
	}
	n, err := w.conn.Read(buffer)
	switch {
	case n > 0 || err == nil:
		w.patience, *w.confirmed = stallLimit, false
		return n, nil
	case w.stopping.Load():
		return 0, fatal{errShutdown}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return 0, fatal{fault.New(fault.Timeout, "57P05", "terminating connection because the client sent nothing for %s", w.patience)}
	}
	return 0, errGone
}

// receive waits up to patience for a message to start. Its body is valid until the next call.
func (w *wire) receive(patience time.Duration, limit int64) (kind byte, body []byte, err error) {
	w.patience = patience
	if kind, err = w.in.ReadByte(); err != nil {
		return 0, nil, err
	}
	body, err = w.receiveBody(limit)
	return kind, body, err
}

func (w *wire) receiveBody(limit int64) ([]byte, error) {
	w.patience = stallLimit
	header, err := w.take(4)
	if err != nil {
		return nil, err
	}
	size := int64(binary.BigEndian.Uint32(header)) - 4
	switch {
	case size < 0:
		return nil, violation("a message gives its length as %d", size+4)
	case size > limit && limit == maxStartupBytes:
		return nil, violation("this is not the PostgreSQL protocol, or a start-up message is longer than %d bytes", limit)
	case size > limit:
		return nil, fatal{fault.New(fault.TooLarge, fault.StateLimit, "a message has %d bytes, and --max-body-mb allows %d; send many rows with COPY", size, limit)}
	case size <= bufferBytes:
		return w.take(int(size))
	}
	var body bytes.Buffer
	_, err = io.CopyN(&body, w.in, size)
	return body.Bytes(), err
}

func (w *wire) take(size int) ([]byte, error) {
	data, err := w.in.Peek(size)
	if err == nil {
		_, err = w.in.Discard(size)
	}
	return data, err
}

func decode(message pgproto3.FrontendMessage, body []byte) error {
	if err := message.Decode(body); err != nil {
		return fault.Bad(stateProtocol, "the message is malformed: %w", err)
	}
	return nil
}

func (w *wire) send(message pgproto3.BackendMessage) {
	if out, err := message.Encode(w.out); err != nil {
		w.broken = err
	} else {
		w.out = out
	}
}

// The messages that have no body.
const (
	parseComplete   = '1'
	bindComplete    = '2'
	closeComplete   = '3'
	noData          = 'n'
	emptyQuery      = 'I'
	portalSuspended = 's'
)

func (w *wire) signal(kind byte) { w.out = append(w.out, kind, 0, 0, 0, 4) }

// uncounted is the count of a command tag that has none.
const uncounted = -1

func (w *wire) complete(tag string, count int64) {
	start := len(w.out) + 1
	if w.out = append(append(w.out, 'C', 0, 0, 0, 0), tag...); count != uncounted {
		w.out = strconv.AppendInt(append(w.out, ' '), count, 10)
	}
	w.out = append(w.out, 0)
	binary.BigEndian.PutUint32(w.out[start:], uint32(len(w.out)-start))
}

func (w *wire) flush() {
	if w.broken == nil && len(w.out) > 0 {
		if w.broken = w.conn.SetWriteDeadline(time.Now().Add(pauseLimit)); w.broken == nil {
			_, w.broken = w.conn.Write(w.out)
		}
	}
	if w.out = w.out[:0]; cap(w.out) > 4*flushBytes {
		w.out = nil
	}
}

// Write adds to the output, which it sends in pieces if that grows large.
func (w *wire) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0 && w.broken == nil; {
		size := min(len(rest), max(flushBytes-len(w.out), 0))
		if w.out, rest = append(w.out, rest[:size]...), rest[size:]; len(w.out) >= flushBytes {
			w.flush()
		}
	}
	if w.broken != nil {
		return 0, errGone
	}
	return len(data), nil
}

// lingerLimit gives a client that is still sending the time to read why it is cut off.
const lingerLimit = time.Second

func (w *wire) linger() {
	if half, can := w.conn.(interface{ CloseWrite() error }); can && half.CloseWrite() == nil && w.conn.SetReadDeadline(time.Now().Add(lingerLimit)) == nil {
		_, _ = io.Copy(io.Discard, w.conn)
	}
}
