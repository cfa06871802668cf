package pgwire_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"tarn/internal/testkit/tarntest"
	"tarn/serve/pgwire"
)

const pointQueries = `tarn_queries_total{outcome="lookup"}`

// fixture is a whole server with both doors.
type fixture struct {
	*tarntest.Server
	t          testing.TB
	door       *pgwire.Server
	host, port string
}

func start(t testing.TB, adjust ...func(*pgwire.Config)) *fixture {
	t.Helper()
	f := &fixture{Server: tarntest.Start(t), t: t}
	config := pgwire.Config{MaxMessageBytes: 1 << 20, MaxCopyBytes: 8 << 20, Memory: f.Config.Serve.Memory, Version: "test", Logger: f.Config.Serve.Logger}
	for _, change := range adjust {
		change(&config)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	f.host, f.port, err = net.SplitHostPort(listener.Addr().String())
	check(t, err)
	f.door = pgwire.New(config)
	f.door.Ready(f.Node)
	served := make(chan error, 1)
	go func() { served <- f.door.Serve(listener) }()
	t.Cleanup(func() { check(t, errors.Join(f.door.Shutdown(context.Background()), <-served)) })
	return f
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (f *fixture) dial(settings string) (*pgx.Conn, error) {
	return pgx.Connect(f.t.Context(), fmt.Sprintf("host=%s port=%s user=anyone dbname=tarn sslmode=disable %s", f.host, f.port, settings))
}

type client struct {
	*pgx.Conn
	t testing.TB
}

func (f *fixture) connect(settings ...string) client {
	f.t.Helper()
	conn, err := f.dial(strings.Join(settings, " "))
	check(f.t, err)
	f.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return client{conn, f.t}
}

func stateOf(err error) string {
	if failure := new(pgconn.PgError); errors.As(err, &failure) {
		return failure.Code
	}
	return fmt.Sprint(err)
}

func spellRows(rows [][][]byte) string {
	lines := make([]string, len(rows))
	for i, fields := range rows {
		cells := make([]string, len(fields))
		for j, field := range fields {
			if cells[j] = string(field); field == nil {
				cells[j] = "NULL"
			}
		}
		lines[i] = strings.Join(cells, "|")
	}
	return strings.Join(lines, "; ")
}

// simple gives the last statement's rows, its tag if it returns none, or an error's SQLSTATE and message.
func (c client) simple(sql string) string {
	results, err := c.PgConn().Exec(c.t.Context(), sql).ReadAll()
	if err != nil {
		return stateOf(err) + " " + err.Error()
	} else if len(results) == 0 {
		return ""
	}
	return spellResult(results[len(results)-1])
}

// extended is simple for one statement with untyped parameters in text.
func (c client) extended(sql string, params ...string) string {
	var texts [][]byte
	for _, param := range params {
		texts = append(texts, append([]byte{}, param...))
	}
	result := c.PgConn().ExecParams(c.t.Context(), sql, texts, nil, nil, nil).Read()
	if result.Err != nil {
		return stateOf(result.Err) + " " + result.Err.Error()
	}
	return spellResult(result)
}

func spellResult(result *pgconn.Result) string {
	if len(result.Rows) == 0 {
		return result.CommandTag.String()
	}
	return spellRows(result.Rows)
}

// matches lets "SQLSTATE: words" stand for an error with those words in it.
func matches(got, want string) bool {
	state, words, isError := strings.Cut(want, ": ")
	return got == want || isError && len(state) == 5 && strings.HasPrefix(got, state) && strings.Contains(got, words)
}

// script runs lines of "statement => answer", as simple queries.
func (c client) script(lines string) {
	c.t.Helper()
	c.scriptBy(c.simple, lines)
}

func (c client) scriptBy(run func(string) string, lines string) {
	c.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		sql, want, _ := strings.Cut(strings.TrimSpace(line), " => ")
		if got := run(sql); !matches(got, want) {
			c.t.Errorf("%s\n got %s\nwant %s", sql, got, want)
		}
	}
}

// bothWays runs a script as simple queries and as extended ones, each on a server of its own.
func bothWays(t *testing.T, lines string) {
	t.Run("simple", func(t *testing.T) { start(t).connect().script(lines) })
	t.Run("extended", func(t *testing.T) {
		c := start(t).connect()
		c.scriptBy(func(sql string) string { return c.extended(sql) }, lines)
	})
}

// raw is a client that sends the messages that a test gives it.
type raw struct {
	*pgproto3.Frontend
	conn net.Conn
	t    testing.TB
}

func (f *fixture) dialRaw() raw {
	f.t.Helper()
	conn, err := net.Dial("tcp", net.JoinHostPort(f.host, f.port))
	check(f.t, err)
	check(f.t, conn.SetDeadline(time.Now().Add(time.Minute)))
	f.t.Cleanup(func() { _ = conn.Close() })
	return raw{pgproto3.NewFrontend(conn, conn), conn, f.t}
}

func (f *fixture) connectRaw() raw {
	f.t.Helper()
	r := f.dialRaw()
	r.expect("R K Z:I", &pgproto3.StartupMessage{ProtocolVersion: pgproto3.ProtocolVersion30, Parameters: map[string]string{"user": "anyone"}})
	return r
}

// expect sends messages, and reads as many replies as want has words. It passes over ParameterStatus.
func (r raw) expect(want string, messages ...pgproto3.FrontendMessage) {
	r.t.Helper()
	for _, message := range messages {
		r.Send(message)
	}
	check(r.t, r.Flush())
	var got []string
	for len(got) < len(strings.Fields(want)) {
		message, err := r.Receive()
		if err != nil {
			got = append(got, "closed")
			break
		}
		if word := spellMessage(message); word != "S" {
			if got = append(got, word); word != strings.Fields(want)[len(got)-1] {
				break
			}
		}
	}
	if strings.Join(got, " ") != want {
		r.t.Fatalf("got %s\nwant %s", strings.Join(got, " "), want)
	}
}

func spellMessage(message pgproto3.BackendMessage) string {
	switch m := message.(type) {
	case *pgproto3.ReadyForQuery:
		return "Z:" + string(m.TxStatus)
	case *pgproto3.ErrorResponse:
		return "E:" + m.Code
	case *pgproto3.CommandComplete:
		return "C:" + strings.ReplaceAll(string(m.CommandTag), " ", "_")
	case *pgproto3.DataRow:
		return "D:" + spellRows([][][]byte{m.Values})
	case *pgproto3.ParameterDescription:
		return "t:" + strings.ReplaceAll(strings.Trim(fmt.Sprint(m.ParameterOIDs), "[]"), " ", ",")
	case *pgproto3.RowDescription:
		var oids []string
		for _, field := range m.Fields {
			oids = append(oids, fmt.Sprint(field.DataTypeOID)+strings.Repeat("b", int(field.Format)))
		}
		return "T:" + strings.Join(oids, ",")
	}
	encoded, _ := message.Encode(nil)
	return string(encoded[:1])
}
