// Package duck wraps DuckDB's C API in the encodings of package row. It is used in place of the
// database/sql driver, which holds a whole result in memory and boxes every value.
package duck

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	c "github.com/duckdb/duckdb-go-bindings"
)

// Version is that of the embedded DuckDB.
func Version() string { return c.LibraryVersion() }

// Error is an error that DuckDB reported.
type Error struct {
	// Class is the start of the message, such as "Binder".
	Class   string
	Message string
}

func (e *Error) Error() string { return e.Message }

func newError(message string) error {
	class, _, _ := strings.Cut(message, " Error: ")
	return &Error{Class: class, Message: message}
}

// DB is an open instance, with an in-memory default database.
type DB struct {
	handle c.Database
	// newMeter is nil without guards. conns then has each connection by its ID.
	newMeter func() Meter
	conns    sync.Map
	spelling Spelling
}

// Open starts an instance with these settings.
func Open(settings map[string]string) (*DB, error) {
	var config c.Config
	if c.CreateConfig(&config) == c.StateError {
		return nil, errors.New("cannot configure DuckDB")
	}
	defer c.DestroyConfig(&config)
	for name, value := range settings {
		if c.SetConfig(config, name, value) == c.StateError {
			return nil, errors.New("DuckDB refuses the setting " + name + "=" + value)
		}
	}
	db := &DB{spelling: Spelling{unchanged, unchanged}}
	var message string
	if c.OpenExt("", &db.handle, config, &message) == c.StateError {
		return nil, newError(message)
	}
	return db, nil
}

// Close closes the instance, whose connections must be closed.
func (db *DB) Close() { c.Close(&db.handle) }

// Conn is a connection. It is not safe for concurrent use, and has one open Rows at a time.
type Conn struct {
	handle c.Connection
	db     *DB
	id     uint64
	// meter is nil without guards.
	meter     Meter
	preparing atomic.Bool
}

// Connect opens a connection.
func (db *DB) Connect() (*Conn, error) {
	conn := &Conn{db: db}
	if c.Connect(db.handle, &conn.handle) == c.StateError {
		return nil, errors.New("cannot connect to DuckDB")
	}
	if db.newMeter != nil {
		var client c.ClientContext
		c.ConnectionGetClientContext(conn.handle, &client)
		conn.id, conn.meter = connectionID(client), db.newMeter()
		db.conns.Store(conn.id, conn)
	}
	return conn, nil
}

// Close rolls back and closes the connection.
func (conn *Conn) Close() {
	c.Disconnect(&conn.handle)
	conn.resetMeter()
	conn.db.conns.Delete(conn.id)
}

func (conn *Conn) resetMeter() {
	if conn.meter != nil {
		conn.meter.Reset()
	}
}

// refusal returns the error of a guard, whatever DuckDB has made of it: the optimiser and TRY both pass over one.
func (conn *Conn) refusal() error {
	if conn.meter == nil || conn.meter.Refusal() == nil {
		return nil
	}
	return newError("Invalid Input Error: " + conn.meter.Refusal().Error())
}

// Exec runs statements that tarn wrote itself. It cannot be stopped.
func (conn *Conn) Exec(statements string) error {
	defer conn.resetMeter()
	var result c.Result
	defer c.DestroyResult(&result)
	if c.Query(conn.handle, conn.db.spelling.Statement(statements), &result) == c.StateError {
		return newError(c.ResultError(&result))
	}
	return nil
}

// watch interrupts the connection from the end of ctx until stop is called. It repeats itself,
// because DuckDB forgets an interrupt when the next step of a statement begins.
func (conn *Conn) watch(ctx context.Context) (stop func()) {
	var mu sync.Mutex
	stopped := false
	interrupt := func() bool {
		mu.Lock()
		defer mu.Unlock()
		if !stopped {
			c.Interrupt(conn.handle)
		}
		return !stopped
	}
	cancel := context.AfterFunc(ctx, func() {
		for interrupt() {
			time.Sleep(5 * time.Millisecond)
		}
	})
	return func() {
		cancel()
		mu.Lock()
		defer mu.Unlock()
		stopped = true
	}
}

// Query starts one statement. Params holds values as encoding/json decodes them with UseNumber.
// Those that the statement does not name are ignored.
func (conn *Conn) Query(ctx context.Context, statement string, params map[string]any) (*Rows, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	rows := &Rows{conn: conn, ctx: ctx, stop: conn.watch(ctx)}
	if err := rows.start(conn, statement, params); err != nil {
		rows.Close()
		return nil, rows.failure(err)
	}
	return rows, nil
}

// Each runs one statement and visits its rows, whose fields are valid during the visit.
func (conn *Conn) Each(ctx context.Context, statement string, params map[string]any, visit func(fields []byte) error) error {
	rows, err := conn.Query(ctx, statement, params)
	if err != nil {
		return err
	}
	defer rows.Close()
	return rows.Each(visit)
}

// Run runs one statement and drops its rows.
func (conn *Conn) Run(ctx context.Context, statement string, params map[string]any) error {
	return conn.Each(ctx, statement, params, func([]byte) error { return nil })
}

// Row runs one statement and returns the fields of its last row, or nil.
func (conn *Conn) Row(ctx context.Context, statement string, params map[string]any) (last []byte, err error) {
	err = conn.Each(ctx, statement, params, func(fields []byte) error {
		last = append(last[:0], fields...)
		return nil
	})
	return last, err
}
