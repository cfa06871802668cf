package pgwire

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"net"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/node"
)

// session is one connection. Other goroutines use only its socket, secret and interrupt.
type session struct {
	wire
	server *Server
	engine *node.Engine
	socket net.Conn
	id     uint32
	secret [4]byte
	// surplus marks a connection past the limit.
	surplus bool
	// stop ends the statement that is running, if there is one.
	stop atomic.Pointer[context.CancelCauseFunc]

	user, database string
	// role is what token gives under access.
	access *access
	token  string
	role   node.Role
	// initial is what RESET goes back to, and reported is what the client has been told.
	settings, initial, reported *settings
	// written is the session's last commit. Its reads include that, whatever tarn.stale_ms allows.
	written schema.Commit

	transaction transaction
	prepared    prepared
	// skipping is set from an error in an extended query until the next Sync.
	skipping bool

	// These are reused, so that a point query allocates little.
	tokens  []sqltext.Token
	request node.Request
	found   []byte
	simple  portal
}

func newSession(server *Server, conn net.Conn, id uint32) *session {
	c := &session{server: server, socket: conn, id: id, access: server.access.Load(), wire: wire{conn: conn, stopping: &server.stopping}}
	c.in = bufio.NewReaderSize(&c.wire, bufferBytes)
	c.prepared = prepared{statements: map[string]*preparedStatement{}, portals: map[string]*portal{}}
	_, _ = rand.Read(c.secret[:])
	return c
}

func (c *session) serve() {
	defer func() { _ = c.conn.Close() }()
	err := c.converse()
	c.forgetTransaction()
	if !errors.Is(err, errGone) && c.broken == nil {
		c.sendError("FATAL", err)
		if c.flush(); !c.stopping.Load() {
			c.linger()
		}
	}
}

// converse returns the error that ends the connection.
func (c *session) converse() (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			c.server.config.Logger.Error("a Postgres connection panicked", "cause", cause, "stack", string(debug.Stack()))
			c.out, err = c.out[:0], errors.New("the statement met a fault in tarn; the server's log has the details")
		}
	}()
	if err := c.start(); err != nil {
		return err
	}
	for c.broken == nil {
		kind, body, err := c.receive(idleLimit, c.server.config.MaxMessageBytes)
		if err == nil {
			err = c.followAccess()
		}
		if err == nil {
			err = c.handle(kind, body)
		}
		if err != nil {
			return err
		}
	}
	return errGone
}

// handle reports an error that the connection survives, and returns any other.
func (c *session) handle(kind byte, body []byte) (err error) {
	if c.skipping && kind != 'S' && kind != 'X' {
		return nil
	}
	switch kind {
	case 'Q':
		return c.finish(c.simpleQuery(body))
	case 'S':
		c.skipping = false
		return c.finish(nil)
	case 'F':
		return c.finish(fault.Unsupported("function calls by the fast-path interface are not supported"))
	case 'P':
		err = c.parse(body)
	case 'B':
		err = c.bind(body)
	case 'D':
		err = c.describe(body)
	case 'E':
		err = c.execute(body)
	case 'C':
		err = c.close(body)
	case 'H':
		if err = c.settle(false); err == nil {
			c.flush()
		}
	case 'd', 'c', 'f':
		// These are what is left of a COPY that has failed.
	case 'X':
		return errGone
	default:
		return violation("a message has the unknown type %q", kind)
	}
	if err == nil && len(c.out) >= flushBytes {
		err = c.relieve()
	}
	if err != nil {
		c.skipping = true
		err = c.fail(err)
		c.flush()
	}
	return err
}

// finish ends a simple query or a batch, and with it an implicit transaction (P1).
func (c *session) finish(err error) error {
	if err == nil && c.transaction.status == idle {
		err = c.commit()
	} else if err == nil {
		err = c.settle(false)
	}
	if err != nil {
		if err := c.fail(err); err != nil {
			return err
		}
	}
	c.ready()
	return nil
}

func (c *session) ready() {
	c.reportSettings()
	c.out = append(c.out, 'Z', 0, 0, 0, 5, "ITE"[c.transaction.status])
	c.flush()
}

// fail reports an error after the replies that come before it, and aborts the transaction.
func (c *session) fail(err error) error {
	if errors.As(err, new(fatal)) {
		return err
	}
	if earlier := c.settle(false); errors.As(earlier, new(fatal)) {
		return earlier
	} else if earlier != nil {
		err = earlier
	}
	c.sendError("ERROR", err)
	if c.transaction.status == idle {
		c.rollBack()
	} else {
		c.transaction.status = failed
	}
	return nil
}

// finerStates tells apart what PostgreSQL does, and the executor's SQLSTATEs do not.
var finerStates = []struct{ state, words, finer string }{
	{fault.StateBadStatement, "Referenced column", fault.StateUndefinedColumn},
	{fault.StateBadStatement, "Referenced update column", fault.StateUndefinedColumn},
	{fault.StateBadStatement, "does not have a column", fault.StateUndefinedColumn},
	{fault.StateBadStatement, "No function matches", "42883"},
	{fault.StateBadStatement, "Ambiguous reference", "42702"},
	{fault.StateBadStatement, "must appear in the GROUP BY", "42803"},
	{fault.StateBadStatement, "already exists", "42P07"},
	{fault.StateUndefinedObject, "Function with name", "42883"},
	{fault.StateConstraint, "two rows of table", "23505"},
}

func (c *session) sendError(severity string, err error) {
	kind, state := fault.Classify(err)
	if kind == fault.Internal {
		c.server.config.Logger.Error("a statement failed", "cause", err)
	}
	// DuckDB's excerpt is of the statement as the dialect left it.
	message, _, _ := strings.Cut(strings.ToValidUTF8(strings.ReplaceAll(err.Error(), "\x00", `\0`), "?"), "\n\nLINE ")
	for _, known := range finerStates {
		if state == known.state && strings.Contains(message, known.words) {
			state = known.finer
		}
	}
	response := pgproto3.ErrorResponse{Severity: severity, SeverityUnlocalized: severity, Code: state, Message: message}
	if state == fault.StateUnsupported && strings.HasPrefix(message, "cached plan") {
		// By this the JDBC driver knows to prepare the statement again.
		response.Routine = "RevalidateCachedQuery"
	}
	c.send(&response)
}

func (c *session) warn(state, message string) {
	c.send(&pgproto3.NoticeResponse{Severity: "WARNING", SeverityUnlocalized: "WARNING", Code: state, Message: message})
}

var errTimeout = fault.New(fault.Timeout, fault.StateCanceled, "canceling statement due to statement timeout")

// hangUpCheck is how often a statement that is running looks whether its client is still there.
const hangUpCheck = 100 * time.Millisecond

// waiting returns the context of work that ends on a cancel, a timeout or a hang-up. Call done when that is over.
func (c *session) waiting() (ctx context.Context, done func()) {
	ctx, cancel := context.WithCancelCause(context.Background())
	stopTimer := func() {}
	if c.settings.timeout > 0 {
		ctx, stopTimer = context.WithTimeoutCause(ctx, c.settings.timeout, errTimeout)
	}
	outer := c.stop.Swap(&cancel)
	watch := time.AfterFunc(hangUpCheck, func() { cancelOnHangUp(ctx, c.socket, cancel) })
	return ctx, func() {
		watch.Stop()
		c.stop.Store(outer)
		stopTimer()
		cancel(nil)
	}
}

func (c *session) interrupt(cause error) {
	if stop := c.stop.Load(); stop != nil {
		(*stop)(cause)
	}
}
