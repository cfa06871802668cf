// Package serve is tarn's HTTP door. It has no storage or cache logic.
package serve

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/valyala/fasthttp"
	"github.com/valyala/fasthttp/pprofhandler"

	"tarn/internal/fault"
	"tarn/internal/query"
)

// Config holds a server's limits and who may use it.
type Config struct {
	// MaxBodyBytes bounds a body that is held in memory, and MaxLoadBytes one that streams.
	MaxBodyBytes, MaxLoadBytes int64
	Access                     Access
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// Version and MemoryBytes are reported as metrics.
	Version     string
	MemoryBytes int64
	Logger      *slog.Logger
}

const (
	// stallLimit ends a request whose head, or whose body or reply between two steps, takes longer.
	stallLimit = 30 * time.Second
	idleLimit  = 5 * time.Minute
	// maxHeadBytes fits the longest key with every byte percent-encoded.
	maxHeadBytes   = 20 << 10
	maxConnections = 16384
)

// Server answers HTTP. Until it has an engine it is alive but not ready.
type Server struct {
	config  Config
	guard   *guard
	http    *fasthttp.Server
	engine  atomic.Pointer[query.Engine]
	metrics fasthttp.RequestHandler
	// bodyBytes counts the memory that large request bodies hold.
	bodyBytes atomic.Int64
	// life ends the live queries, which a shutdown would otherwise wait for.
	life context.Context
	end  context.CancelFunc
}

// New returns a server that is not listening yet.
func New(config Config) *Server {
	s := &Server{config: config, guard: newGuard(config.Access)}
	s.life, s.end = context.WithCancel(context.Background())
	s.http = &fasthttp.Server{
		Handler: s.handle, ErrorHandler: s.refuseMalformed, Logger: httpLogger{config.Logger},
		ReadTimeout: stallLimit, WriteTimeout: stallLimit, IdleTimeout: idleLimit,
		ReadBufferSize: maxHeadBytes, Concurrency: maxConnections,
		// Every body streams, so the handlers count its bytes against their own limits.
		StreamRequestBody: true, DisablePreParseMultipartForm: true,
		NoDefaultServerHeader: true, NoDefaultDate: true, CloseOnShutdown: true, SecureErrorLogMessage: true,
	}
	return s
}

// Ready starts answering with engine.
func (s *Server) Ready(engine *query.Engine) {
	s.metrics = s.newMetrics(engine)
	s.engine.Store(engine)
}

// Serve accepts connections until Shutdown.
func (s *Server) Serve(listener net.Listener) error {
	return s.http.Serve(lingeringListener{listener, s.config.TLS})
}

// Shutdown stops accepting, and waits for the requests in flight.
func (s *Server) Shutdown(ctx context.Context) error {
	s.end()
	return s.http.ShutdownWithContext(ctx)
}

func (s *Server) handle(ctx *fasthttp.RequestCtx) {
	x := s.newExchange(ctx)
	defer func() {
		if cause := recover(); cause != nil {
			s.config.Logger.Error("a request panicked", "cause", cause, "stack", string(debug.Stack()))
			x.fail(errors.New("the request met a fault in tarn; the server's log has the details"))
		}
		x.finish()
	}()
	if err := x.route(); err != nil {
		x.fail(err)
	}
}

func (x *exchange) route() error {
	route, rest, hasRest := bytes.Cut(bytes.TrimPrefix(x.path, []byte{'/'}), []byte{'/'})
	if x.engine = x.server.engine.Load(); !hasRest && (string(route) == "healthz" || string(route) == "ready") {
		return x.probe(string(route) == "ready")
	}
	if answered, err := x.server.guard.admit(x); answered || err != nil {
		return err
	}
	if x.engine == nil {
		return errNotReady
	}
	switch {
	case string(route) == "lookup":
		return x.lookup(rest)
	case string(route) == "append" && len(rest) > 0:
		return x.append(rest)
	case string(route) == "debug" && bytes.HasPrefix(rest, []byte("pprof")):
		if err := x.role.Require(query.Admin, "profiling"); err != nil {
			return err
		}
		pprofhandler.PprofHandler(x.ctx)
		return nil
	case len(rest) > 0:
	case string(route) == "sql":
		return x.sql()
	case string(route) == "live":
		return x.live()
	case string(route) == "tables":
		return x.tables()
	case string(route) == "check":
		return x.check()
	case string(route) == "backup":
		return x.backup()
	case string(route) == "metrics":
		if err := x.onlyGet(); err != nil {
			return err
		}
		x.server.metrics(x.ctx)
		return nil
	}
	return fault.New(fault.NotFound, fault.StateUndefinedObject,
		"there is no route %q; tarn has /lookup/{table}/{key}, /sql, /live, /append/{table}, /tables, /check, /backup, /metrics, /healthz and /ready", fault.Excerpt(x.path))
}

var errNotReady = fault.New(fault.Unavailable, fault.StateUnavailable, "the server is still recovering its data; try again when GET /ready gives 200")

func (x *exchange) probe(needsEngine bool) error {
	if needsEngine && x.engine == nil {
		return errNotReady
	}
	x.sendJSON([]byte(`{"ok":true}`))
	return nil
}

// refuseMalformed answers what fasthttp could not read as a request.
func (s *Server) refuseMalformed(ctx *fasthttp.RequestCtx, err error) {
	x := s.newExchange(ctx)
	defer x.finish()
	var tooLong *fasthttp.ErrSmallBuffer
	var network net.Error
	switch x.linger(); {
	case errors.As(err, &tooLong):
		x.fail(fault.New(fault.TooLarge, fault.StateLimit, "the URL and headers are longer than %d KiB; send long SQL or many keys with POST", maxHeadBytes>>10))
	case errors.As(err, &network) && network.Timeout():
		x.fail(fault.Bad(fault.StateBadData, "the request did not arrive within %s", stallLimit))
		ctx.SetStatusCode(fasthttp.StatusRequestTimeout)
	default:
		x.fail(fault.Bad(fault.StateBadData, "the request is not valid HTTP/1.1; percent-encode spaces and control characters in a URL"))
	}
}

// httpLogger keeps what clients do wrong out of the operator's log.
type httpLogger struct{ log *slog.Logger }

func (l httpLogger) Printf(format string, args ...any) {
	l.log.Debug("http", "message", fmt.Sprintf(format, args...))
}
