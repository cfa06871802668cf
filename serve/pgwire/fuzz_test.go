package pgwire_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"tarn/internal/base/fault"
)

func encoded(t testing.TB, messages ...pgproto3.FrontendMessage) (data []byte) {
	for _, message := range messages {
		var err error
		data, err = message.Encode(data)
		check(t, err)
	}
	return data
}

// converse sends bytes and hangs up. Whatever comes back must be whole messages, and no fault of tarn's.
func (f *fixture) converse(t *testing.T, sent []byte) (readies int) {
	conn, err := net.Dial("tcp", net.JoinHostPort(f.host, f.port))
	check(t, err)
	defer func() { _ = conn.Close() }()
	check(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	go func() {
		// The server may have hung up first.
		_, _ = conn.Write(sent)
		_ = conn.(*net.TCPConn).CloseWrite()
	}()
	received, err := io.ReadAll(conn)
	if timeout := net.Error(nil); errors.As(err, &timeout) && timeout.Timeout() {
		t.Fatal("the server neither answers nor hangs up")
	}
	// A request for TLS or GSS is declined with a bare letter, and no notice can come that early.
	received = bytes.TrimLeft(received, "N")
	for replies := pgproto3.NewFrontend(bytes.NewReader(received), nil); len(received) > 0; {
		message, err := replies.Receive()
		check(t, err)
		again, err := message.Encode(nil)
		check(t, err)
		if !bytes.HasPrefix(received, again) {
			t.Fatalf("%q is not a message", received)
		}
		switch received = received[len(again):]; message := message.(type) {
		case *pgproto3.ReadyForQuery:
			readies++
		case *pgproto3.ErrorResponse:
			if message.Code == fault.StateInternal {
				t.Fatal(message.Message)
			}
		}
	}
	return readies
}

// FuzzSession tries its input as a whole connection, as the messages after start-up, as start-up
// options and as a simple query, which must be answered once.
func FuzzSession(f *testing.F) {
	startup := func(options string) pgproto3.FrontendMessage {
		parameters := map[string]string{"user": "anyone", "statement_timeout": "1s", "options": options}
		return &pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: parameters}
	}
	f.Add(uint8(0), encoded(f, &pgproto3.SSLRequest{}, startup("")))
	f.Add(uint8(0), encoded(f, &pgproto3.CancelRequest{ProcessID: 1, SecretKey: []byte("1234")}))
	f.Add(uint8(1), encoded(f, &pgproto3.Parse{Name: "s", Query: "FROM a WHERE id = $1", ParameterOIDs: []uint32{20}},
		&pgproto3.Bind{PreparedStatement: "s", Parameters: [][]byte{[]byte("1")}, ResultFormatCodes: []int16{1}},
		&pgproto3.Describe{ObjectType: 'P'}, &pgproto3.Execute{MaxRows: 1}, &pgproto3.Flush{},
		&pgproto3.Close{ObjectType: 'S', Name: "s"}, &pgproto3.Sync{}))
	f.Add(uint8(1), encoded(f, &pgproto3.Query{String: "BEGIN; COPY a FROM STDIN"}, &pgproto3.CopyData{Data: []byte("9\tx\n")},
		&pgproto3.CopyDone{}, &pgproto3.Terminate{}))
	f.Add(uint8(2), []byte(`-c app.name=a\ b --tarn.stale-ms=5 -cTimeZone=UTC+3`))
	for _, seed := range []string{
		"SET LOCAL app.a = -1, 'b', c; RESET ALL; SET TIME ZONE INTERVAL '+03:00'; SET NAMES 'utf8'; SET DateStyle TO iso, dmy",
		"BEGIN ISOLATION LEVEL READ COMMITTED, NOT DEFERRABLE; SAVEPOINT s; ROLLBACK TO s; RELEASE s; COMMIT AND NO CHAIN",
		"SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY; DEALLOCATE ALL; DISCARD ALL; SET lock_timeout = '1.5 min'",
		`COPY public.a (id) FROM STDIN WITH (FORMAT csv, HEADER, DELIMITER E'\t', NULL AS '')`,
		"BEGIN; TRUNCATE ONLY a, a RESTART IDENTITY CASCADE", "DROP VIEW IF EXISTS b, c", "ALTER TABLE b ADD PRIMARY KEY (id)",
	} {
		f.Add(uint8(3), []byte(seed))
	}
	server := start(f)
	server.SQL(accounts)
	f.Fuzz(func(t *testing.T, place uint8, data []byte) {
		text := string(bytes.ReplaceAll(data, []byte{0}, nil))
		switch place % 4 {
		case 0:
			server.converse(t, data)
		case 1:
			server.converse(t, append(encoded(t, startup("")), data...))
		case 2:
			server.converse(t, encoded(t, startup(text)))
		default:
			sent := encoded(t, startup(""), &pgproto3.Query{String: text})
			// Each COPY waits for its data.
			copies := bytes.Count(bytes.ToUpper([]byte(text)), []byte("COPY"))
			sent = append(sent, bytes.Repeat(encoded(t, &pgproto3.CopyDone{}), copies)...)
			if readies := server.converse(t, sent); readies != 2 {
				t.Fatalf("start-up and %q were answered %d times", text, readies)
			}
		}
	})
}
