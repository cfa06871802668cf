// Package serve is tarn's HTTP door. A route decodes a request, calls the node, and encodes the reply.
package serve

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/valyala/fasthttp"

	"tarn/internal/base/fault"
	"tarn/internal/base/memory"
	"tarn/internal/base/version"
	"tarn/internal/node"
	"tarn/internal/node/access"
)

// Config holds a server's limits and who may use it.
type Config struct {
	// MaxBodyBytes bounds a body that is held in memory, and MaxLoadBytes one that streams.
	MaxBodyBytes, MaxLoadBytes int64
	Access                     Access
	// Memory must have room for ConcurrentBodies.
	Memory *memory.Ledger
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// Version and MemoryBytes are reported as metrics.
	Version     string
	MemoryBytes int64
	Logger      *slog.Logger
}

const (
	// maxHeadBytes fits the longest key with every byte percent-encoded.
	maxHeadBytes   = 20 << 10
	maxConnections = 16384
)

// Server answers HTTP. Until it has a node it is alive but not ready.
type Server struct {
	config    Config
	guard     atomic.Pointer[guard]
	verifier  *access.Verifier
	tls       atomic.Pointer[tls.Config]
	http      *fasthttp.Server
	node      atomic.Pointer[node.Node]
	metrics   fasthttp.RequestHandler
	latencies latencies
	// forwarder is made when a request is first passed on to a leader.
	forwarder atomic.Pointer[func() *http.Transport]
	// bodies counts the memory that large request bodies hold.
	bodies *memory.Account
	// life ends the live queries and the checks, which a shutdown would otherwise wait for.
	life context.Context
	end  context.CancelFunc
}

// New returns a server that is not listening yet.
func New(config Config) *Server {
	s := &Server{config: config, latencies: make(latencies, len(routes)+1)}
	s.bodies = config.Memory.ForWork(ConcurrentBodies * config.MaxBodyBytes)
	s.life, s.end = context.WithCancel(context.Background())
	s.verifier = access.NewVerifier(s.life, config.Access.JWT, config.Memory, config.Logger)
	s.SetAccess(config.Access, config.TLS)
	s.http = &fasthttp.Server{
		Handler: s.handle, ErrorHandler: s.refuseMalformed, Logger: httpLogger{config.Logger},
		ConnState: noteState, LazyRequestTime: true,
		ReadBufferSize: maxHeadBytes, Concurrency: maxConnections,
		// Every body streams, so the handlers count its bytes against their own limits.
		StreamRequestBody: true, DisablePreParseMultipartForm: true,
		NoDefaultServerHeader: true, CloseOnShutdown: true, SecureErrorLogMessage: true,
	}
	return s
}

// SetAccess takes the place of Config's Access and TLS, for later requests and connections. It ends
// the live queries whose token no longer counts.
func (s *Server) SetAccess(allowed Access, secure *tls.Config) {
	if s.verifier != nil {
		s.verifier.SetSecrets(allowed.JWT.Secrets)
	}
	s.guard.Store(newGuard(allowed, s.verifier))
	s.tls.Store(secure)
	s.forwarder.Store(new(sync.OnceValue(func() *http.Transport { return newForwarder(secure) })))
}

// Bodies is the account of large requests, which other doors share.
func (s *Server) Bodies() *memory.Account { return s.bodies }

// Ready starts answering through a node. others has the metrics of other doors.
func (s *Server) Ready(n *node.Node, others ...prometheus.Collector) {
	s.metrics = s.newMetrics(n, others)
	s.node.Store(n)
}

// Serve accepts connections until Shutdown.
func (s *Server) Serve(listener net.Listener) error {
	return s.http.Serve(lingeringListener{listener, &s.tls})
}

// Shutdown stops accepting, and waits for the requests in flight.
func (s *Server) Shutdown(ctx context.Context) error {
	s.end()
	return s.http.ShutdownWithContext(ctx)
}

func (s *Server) handle(ctx *fasthttp.RequestCtx) {
	x, arrived := s.newExchange(ctx), version.Now()
	defer func() {
		if cause := recover(); cause != nil {
			s.config.Logger.Error("a request panicked", "cause", cause, "stack", string(debug.Stack()))
			x.fail(errors.New("the request met a fault in tarn; the server's log has the details"))
		}
		s.latencies[x.route][x.response.outcome].observe(time.Duration(version.Now() - arrived))
		x.finish()
	}()
	if err := x.dispatch(); err != nil {
		x.fail(err)
	}
}

// refuseMalformed answers what fasthttp could not read as a request.
func (s *Server) refuseMalformed(ctx *fasthttp.RequestCtx, err error) {
	x := s.newExchange(ctx)
	defer x.finish()
	var tooLong *fasthttp.ErrSmallBuffer
	var network net.Error
	linger(ctx)
	switch {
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
