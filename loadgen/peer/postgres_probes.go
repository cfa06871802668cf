package peer

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"time"

	"tarn/loadgen/drive"
	"tarn/loadgen/kv"
)

const (
	selectStatement = "select"
	upsertStatement = "upsert"
	updateStatement = "update"
)

// postgresStatements are prepared on every connection.
var postgresStatements = map[string]string{
	selectStatement: "SELECT * FROM kv WHERE id = $1",
	upsertStatement: "INSERT INTO kv VALUES ($1, $2, $3, $4) " +
		"ON CONFLICT (id) DO UPDATE SET name = excluded.name, amount = excluded.amount, ts = excluded.ts",
	updateStatement: "UPDATE kv SET amount = $2, ts = $3 WHERE id = $1",
}

// appendRow appends the row in the binary form of Postgres.
func appendRow(r kv.Row, dst []byte) []byte {
	var name [24]byte
	return appendChanges(r, appendText(appendInt64(appendTuple(dst, 4), r.Key), r.AppendName(name[:0])))
}

// appendChanges appends the values that differ between generations.
func appendChanges(r kv.Row, dst []byte) []byte {
	return appendInt64(appendInt64(dst, r.Amount()), r.UnixMicros()-epochMicros)
}

func execute(req *drive.Request, statement string, parameters []byte) {
	req.Target = append(req.Target, statement...)
	req.Body = appendExecute(req.Body, statement, allBinary, parameters)
}

// ExecuteInText runs a prepared statement with a tuple of parameters in text, and asks for rows in text.
func ExecuteInText(req *drive.Request, statement string, parameters []byte) {
	req.Target = append(req.Target, statement...)
	req.Body = appendExecute(req.Body, statement, allText, parameters)
}

type selectProbe struct {
	model   *kv.Model
	choose  func() int64
	row     kv.Row
	scratch []byte
}

// Select reads a row from a Postgres that is at rest.
func Select(m *kv.Model) drive.Probe { return &selectProbe{model: m, choose: m.RandomKey} }

func (p *selectProbe) Next(req *drive.Request) {
	p.row = p.model.LastAcknowledged(p.choose())
	p.scratch = appendInt64(appendTuple(p.scratch[:0], 1), p.row.Key)
	execute(req, selectStatement, p.scratch)
}

func (p *selectProbe) Check(ans *drive.Answer) error {
	p.scratch = append(appendRow(p.row, p.scratch[:0]), "SELECT 1"...)
	return ans.WantBody(p.scratch)
}

// postgresWriteProbe moves a random key to its next generation.
type postgresWriteProbe struct {
	model        *kv.Model
	statement    string
	row          kv.Row
	tag, scratch []byte
}

// Upsert writes a row to Postgres with INSERT.
func Upsert(m *kv.Model) drive.Probe {
	return &postgresWriteProbe{model: m, statement: upsertStatement, tag: []byte("INSERT 0 1")}
}

// Update writes a row to Postgres with UPDATE.
func Update(m *kv.Model) drive.Probe {
	return &postgresWriteProbe{model: m, statement: updateStatement, tag: []byte("UPDATE 1")}
}

func (p *postgresWriteProbe) Next(req *drive.Request) {
	p.row = p.model.BeginWrite()
	if p.statement == upsertStatement {
		p.scratch = appendRow(p.row, p.scratch[:0])
	} else {
		p.scratch = appendChanges(p.row, appendInt64(appendTuple(p.scratch[:0], 3), p.row.Key))
	}
	execute(req, p.statement, p.scratch)
}

func (p *postgresWriteProbe) Check(ans *drive.Answer) error {
	p.model.Acknowledge(p.row)
	return ans.WantBody(p.tag)
}

func (p *postgresWriteProbe) Reread() drive.Probe {
	return &selectProbe{model: p.model, choose: func() int64 { return p.row.Key }}
}

// copyHeader and copyTrailer surround the rows of a binary COPY.
const (
	copyHeader  = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"
	copyTrailer = "\xff\xff"
)

// epochMicros is the time from which a binary timestamp counts.
var epochMicros = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC).UnixMicro()

// Preparing is an endpoint whose connections have prepared the statements under their names.
func (l Login) Preparing(statements map[string]string) drive.Endpoint {
	connect := func(ctx context.Context) (net.Conn, error) { return l.dialPrepared(ctx, statements) }
	return drive.Endpoint{Addr: l.Addr, Connect: connect, ReadReply: readPostgresReply}
}

// dialPrepared logs in and prepares the statements under their names. It returns the bare socket,
// for appendExecute and readPostgresReply.
func (l Login) dialPrepared(ctx context.Context, statements map[string]string) (net.Conn, error) {
	conn, err := l.Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer func() { _ = conn.Close(ctx) }() // it does nothing after Hijack
	for name, sql := range statements {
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

// The formats of a statement's parameters and results.
const (
	allBinary = "\x00\x01\x00\x01"
	allText   = "\x00\x00"
)

// appendExecute appends Bind, Execute and Sync for a prepared statement and a tuple of parameters.
func appendExecute(dst []byte, statement, formats string, parameters []byte) []byte {
	const (
		execute = "E\x00\x00\x00\x09" + "\x00" + "\x00\x00\x00\x00" // the unnamed portal, all rows
		sync    = "S\x00\x00\x00\x04"
	)
	start := len(dst) + 1
	dst = append(append(dst, "B\x00\x00\x00\x00"+"\x00"...), statement...)
	dst = append(append(append(append(dst, 0), formats...), parameters...), formats...)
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
