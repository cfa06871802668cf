// Package postgres mirrors tables of a Postgres database by logical replication.
//
// A source copies its tables from the snapshot of a new slot, and then applies the slot's stream. Where the stream does
// not tell all that has happened, as when a partition is detached, it copies them again.
//
// Invariants:
//   - P1: Every commit leaves all the tables as Postgres had them after one of its own.
//   - P2: The slot is told only of positions that are committed here. So a slot that is further on means a gap.
package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/source"
)

// connection is a source.Connection.
type connection struct{ config *pgx.ConnConfig }

// settings make the text of values the same whatever the server's own are, and lift its limits on a long copy.
var settings = map[string]string{
	"client_encoding": "UTF8", "DateStyle": "ISO", "IntervalStyle": "postgres", "TimeZone": "UTC",
	"extra_float_digits": "3", "bytea_output": "hex", "standard_conforming_strings": "on",
	"statement_timeout": "0", "lock_timeout": "0", "idle_in_transaction_session_timeout": "0",
	// A policy would hide rows from the copy, and not from the stream. This makes it an error.
	"row_security": "off",
	// A sender whose client has vanished keeps the slot from the next leader for this long.
	"wal_sender_timeout": "20s",
}

// Open checks a URL, and does not connect.
func Open(url string) (source.Connection, error) {
	config, err := pgx.ParseConfig(url)
	if err != nil {
		// The cause may quote any part of the URL.
		return nil, errors.New("this is no valid Postgres URL, or a file that it names cannot be read; percent-encode signs in the password")
	}
	config.ConnectTimeout = cmp.Or(config.ConnectTimeout, 10*time.Second)
	config.RuntimeParams["application_name"] = cmp.Or(config.RuntimeParams["application_name"], "tarn")
	for name, value := range settings {
		maps.DeleteFunc(config.RuntimeParams, func(given, _ string) bool { return strings.EqualFold(given, name) })
		config.RuntimeParams[name] = value
	}
	return connection{config}, nil
}

func (connection) Kind() string { return "postgres" }

// session is a source's ordinary connection.
type session struct {
	*pgx.Conn
	options
	config *pgx.ConnConfig
	source *schema.Source
	// version is Postgres's, once checkServer has run.
	version int
}

// with closes the session after its use, and words its error.
func (c connection) with(ctx context.Context, definition *schema.Source, use func(*session) error) error {
	options, err := readOptions(definition)
	if err != nil {
		return err
	}
	conn, err := pgx.ConnectConfig(ctx, c.config)
	if err != nil {
		return source.Interrupted("connect to Postgres", err)
	}
	defer hangUp(conn.PgConn())
	s := &session{Conn: conn, options: options, config: c.config, source: definition}
	return s.explain(use(s))
}

func (s *session) explain(err error) error {
	const dataClass = "22"
	switch refusal, isRefusal := errors.AsType[*pgconn.PgError](err); {
	case isRefusal && refusal.Code == fault.StateForbidden:
		return fault.Bad(refusal.Code, "Postgres refuses: %s; grant that to the connection's role", refusal.Message)
	case isRefusal && strings.HasPrefix(refusal.Code, dataClass):
		return s.stop("Postgres cannot send a row: %s; correct it there", refusal.Message)
	}
	return source.Interrupted("go on with Postgres", err)
}

// replicate opens a connection that speaks the replication protocol.
func (s *session) replicate(ctx context.Context) (*pgconn.PgConn, error) {
	config := s.config.Config.Copy()
	config.RuntimeParams["replication"] = "database"
	conn, err := pgconn.ConnectConfig(ctx, config)
	if refusal, isRefusal := errors.AsType[*pgconn.PgError](err); isRefusal && refusal.Code == fault.StateForbidden {
		return nil, fault.Bad(refusal.Code, "the connection's role may not replicate; in Postgres, run ALTER ROLE … REPLICATION")
	}
	return conn, source.Interrupted("connect to Postgres for replication", err)
}

func hangUp(conn *pgconn.PgConn) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = conn.Close(ctx) // The socket is closed in any case.
}

func (c connection) Prepare(ctx context.Context, request source.Request) (plan source.Plan, err error) {
	err = c.with(ctx, request.Source, func(s *session) error {
		if err := s.checkServer(ctx); err != nil {
			return err
		}
		origins, err := s.describe(ctx)
		if err != nil {
			return err
		}
		if err := s.checkRights(ctx, origins); err != nil {
			return err
		}
		for _, o := range origins {
			table, err := s.define(ctx, o)
			if err != nil {
				return err
			}
			if old := request.Catalog.Table(o.Name); old == nil || old.MirroredBy != request.Source.Name {
				plan.Create = append(plan.Create, table)
			}
			plan.Tables = append(plan.Tables, o.Name)
		}
		// Every option bears on what is copied.
		if request.Before != nil && maps.Equal(request.Before.Options, request.Source.Options) {
			plan.Position = request.Position
		}
		return nil
	})
	return plan, err
}

// errCopyAgain means that the stream does not tell all that has happened to a table.
var errCopyAgain = errors.New("the tables must be copied again")

func (c connection) Follow(ctx context.Context, definition *schema.Source, sink source.Sink) (err error) {
	// A copy that keeps giving way holds Postgres's statements up for ever longer, or it might never end.
	for patience := time.Second; err == nil || errors.Is(err, errGaveWay); patience *= 2 {
		err = c.with(ctx, definition, func(s *session) error { return s.mirror(ctx, sink, patience) })
	}
	if kind, _ := fault.Classify(err); kind == fault.Invalid && sink.Position().At == nil {
		// The slot is of no use, and would keep Postgres's log. If this fails, the next copy or DROP SOURCE tries again.
		_ = c.Release(ctx, definition)
	}
	return err
}

// mirror returns only with an error.
func (s *session) mirror(ctx context.Context, sink source.Sink, patience time.Duration) (err error) {
	if err = s.checkServer(ctx); err == nil && sink.Position().At != nil {
		err = s.follow(ctx, sink)
	}
	for err == nil || errors.Is(err, errCopyAgain) {
		if err = s.copyTables(ctx, sink, patience); err == nil {
			err = s.follow(ctx, sink)
		}
	}
	if errors.Is(err, errUnlogged) {
		// The stream has a gap, so only a copy can go on.
		return cmp.Or(commitPosition(ctx, sink, schema.Position{}), err)
	}
	return err
}

func (c connection) Release(ctx context.Context, definition *schema.Source) error {
	return c.with(ctx, definition, func(s *session) error { return s.release(ctx) })
}

// stop is for what only a new copy can mend.
func (s *session) stop(format string, args ...any) error {
	const remedy = "%s. To copy the tables anew as they now are, run ALTER SOURCE %s RESTART"
	return fault.Bad(fault.StateBadData, remedy, fmt.Sprintf(format, args...), schema.Quote(s.source.Name))
}

// positionAt has no memo unless it is given origins.
func positionAt(lsn pglogrepl.LSN, origins []*origin) (position schema.Position, err error) {
	if position.At, err = json.Marshal(lsn.String()); err == nil && origins != nil {
		position.Memo, err = json.Marshal(origins)
	}
	return position, err
}

func readPosition(position schema.Position) (lsn pglogrepl.LSN, origins []*origin, err error) {
	var text string
	if err := cmp.Or(json.Unmarshal(position.At, &text), json.Unmarshal(position.Memo, &origins)); err != nil {
		return 0, nil, err
	}
	lsn, err = pglogrepl.ParseLSN(text)
	return lsn, origins, err
}
