package peer

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"time"
)

// copyHeader and copyTrailer surround the rows of a binary COPY.
const (
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"
)

// epochMicros is the time from which a binary timestamp counts.
var epochMicros = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()

// dialPrepared logs in and prepares the statements under their names. It returns the bare socket,
// for appendExecute and readPostgresReply.
func (l Login) dialPrepared(ctx context.Context) (net.Conn, error) {
	conn, err := l.connect(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }() // it does nothing after Hijack
	for name, sql := range postgresStatements {
		if _, err := conn.Prepare(ctx, name, sql, nil); err != nil {
			return nil, fmt.Errorf("prepare %s: %w", sql, err)
		}
	}
	if err := conn.SyncConn(ctx); err != nil {
		return nil, err
	}
	bare, err := conn.Hijack()
	if err != nil {
		return nil, err
	}
	return bare.Conn, nil
}

// appendTuple starts a list of binary values. Parameters, result rows and COPY share this layout.
func appendTuple(dst []byte, values uint16) []byte { return binary.BigEndian.AppendUint16(dst, values) }

// appendInt64 adds a BIGINT or a TIMESTAMP to a tuple.
func appendInt64(dst []byte, value int64) []byte {
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(dst, 8), uint64(value))
}

// appendText adds a VARCHAR to a tuple.
func appendText(dst, value []byte) []byte {
	return append(binary.BigEndian.AppendUint32(dst, uint32(len(value))), value...)
}

// appendExecute appends Bind, Execute and Sync for a prepared statement and a tuple of parameters.
func appendExecute(dst []byte, statement string, parameters []byte) []byte {
	const (
		allBinary = "\x00\x01\x00\x01"
		execute   = "E\x00\x00\x00\x09" + "\x00" + "\x00\x00\x00\x00" // the unnamed portal, all rows
		sync      = "S\x00\x00\x00\x04"
	)
	start := len(dst) + 1
	dst = append(append(dst, "B\x00\x00\x00\x00"+"\x00"...), statement...)
	dst = append(append(append(dst, "\x00"+allBinary...), parameters...), allBinary...)
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start))
	return append(dst, execute+sync...)
}

// readPostgresReply reads up to ReadyForQuery. It appends each row's tuple and the command's tag to dst.
func readPostgresReply(r *bufio.Reader, dst []byte) ([]byte, error) {
	const headBytes = 5
	for {
		head, err := r.Peek(headBytes)
		if err != nil {
			return dst, err
		}
		kind, length := head[0], int(binary.BigEndian.Uint32(head[1:]))-4
		if length < 0 || length > maxReplyBytes {
			return dst, fmt.Errorf("malformed message %q", head)
		}
		_, _ = r.Discard(headBytes) // they are in the buffer
		before := len(dst)
		if dst, err = appendRead(dst, r, length); err != nil {
			return dst, err
		}
		switch kind {
		case 'D':
		case 'C':
			dst = bytes.TrimSuffix(dst, []byte{0})
		case 'E':
			return dst, fmt.Errorf("the server reported %s", bytes.ReplaceAll(dst[before:], []byte{0}, []byte{' '}))
		case 'Z':
			return dst[:before], nil
		default:
			dst = dst[:before]
		}
	}
}
