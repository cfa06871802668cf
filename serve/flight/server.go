// Package flight is tarn's door for Arrow Flight SQL, and for plain Flight. Like serve, it decodes,
// calls the node, and encodes. It does without arrow-go's Flight SQL server, which would parse a
// client's Arrow data unchecked and encode every cached answer again.
//
// Invariants:
//   - F1: A call has the rights of its own token. A handle or a ticket holds only what its bearer could send anyway,
//     except for the name of held rows, which are given to no other token.
//   - F2: DoGet never writes, so a write that is sent as a query runs once, in GetFlightInfo.
//   - F3: All that one call writes is one commit, and none unless its client has ended its stream.
package flight

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/net/netutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"tarn/internal/base/memory"
	"tarn/internal/node"
	"tarn/internal/node/access"
)

// Config holds a server's limits and who may use it.
type Config struct {
	// With no token set, every call has the administrator's rights.
	access.Tokens
	// TLS is nil for plain connections.
	TLS *tls.Config
	// MaxBodyBytes bounds SQL and its parameters, and MaxLoadBytes the stream of one ingest.
	MaxBodyBytes, MaxLoadBytes int64
	// Bodies counts large SQL and parameters, and Memory the schemas that are remembered.
	Bodies *memory.Account
	Memory *memory.Ledger
	// Forward passes a follower's writes on to its leader. Without it a follower refuses them.
	Forward node.Forwarder
	// Pause is for tests, and takes the place of pauseLimit.
	Pause   time.Duration
	Version string
	Logger  *slog.Logger
}

const (
	// stallLimit ends a connection whose start, or whose answer to a ping, takes longer.
	stallLimit = 30 * time.Second
	// pauseLimit is for a client that reads or makes record batches at its own pace.
	pauseLimit = 5 * time.Minute
	// Further connections, and further calls on one, wait.
	maxConnections, maxCalls = 4096, 256
	maxHeaderBytes           = 20 << 10
	// windowBytes is how much of a stream may arrive ahead of its reader.
	windowBytes = 4 << 20
	// socketBytes is the size of a busy connection's reads and writes.
	socketBytes = 256 << 10
)

// Server answers Flight. Until it has a node it refuses every call as unavailable.
type Server struct {
	config    Config
	grpc      *grpc.Server
	keyring   atomic.Pointer[access.Keyring]
	tls       atomic.Pointer[tls.Config]
	node      atomic.Pointer[node.Node]
	latencies *prometheus.HistogramVec
	schemas   *memory.Cache[*described]
	held      heldRows
}

// service has the calls of Flight.
type service struct {
	pb.UnimplementedFlightServiceServer
}

// New returns a server that is not listening yet.
func New(config Config) *Server {
	s := &Server{config: config, latencies: newLatencies(), schemas: memory.NewCache[*described](config.Memory, maxSchemaBytes)}
	s.SetAccess(config.Tokens, config.TLS)
	options := []grpc.ServerOption{
		grpc.InTapHandle(s.admit), grpc.StreamInterceptor(serve),
		grpc.ForceServerCodecV2(newCodec()), grpc.WaitForHandlers(true),
		grpc.MaxHeaderListSize(maxHeaderBytes),
		grpc.MaxConcurrentStreams(maxCalls), grpc.ConnectionTimeout(stallLimit),
		grpc.StaticStreamWindowSize(windowBytes), grpc.StaticConnWindowSize(4 * windowBytes),
		grpc.ReadBufferSize(socketBytes), grpc.WriteBufferSize(socketBytes),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: stallLimit, MaxConnectionIdle: pauseLimit}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	}
	if config.TLS != nil {
		current := func(*tls.ClientHelloInfo) (*tls.Config, error) { return s.tls.Load(), nil }
		options = append(options, grpc.Creds(credentials.NewTLS(&tls.Config{GetConfigForClient: current})))
	}
	s.grpc = grpc.NewServer(options...)
	s.grpc.RegisterService(asStreams(pb.FlightService_ServiceDesc), service{})
	s.grpc.RegisterService(&grpc.ServiceDesc{
		ServiceName: grpc_health_v1.Health_ServiceDesc.ServiceName,
		Streams:     []grpc.StreamDesc{{StreamName: "Check", Handler: s.checkHealth}},
	}, nil)
	return s
}

// SetAccess takes the place of Config's tokens and TLS, for later calls and connections.
func (s *Server) SetAccess(tokens access.Tokens, secure *tls.Config) {
	s.keyring.Store(access.NewKeyring(tokens))
	s.tls.Store(secure)
}

// Ready starts answering through a node.
func (s *Server) Ready(n *node.Node) { s.node.Store(n) }

// Metrics returns the collector of the calls' durations.
func (s *Server) Metrics() prometheus.Collector { return s.latencies }

// Serve accepts connections until Shutdown.
func (s *Server) Serve(listener net.Listener) error {
	if err := s.grpc.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

// Shutdown stops accepting, and waits for the calls in flight. When ctx ends, it cuts off those that are left.
func (s *Server) Shutdown(ctx context.Context) error {
	defer context.AfterFunc(ctx, s.grpc.Stop)()
	s.grpc.GracefulStop()
	s.held.clear()
	return nil
}

// maxHealthBytes bounds the one request that needs no token. It has only the name of a service.
const maxHealthBytes = 1 << 10

// checkHealth answers gRPC's standard check as GET /ready does.
func (s *Server) checkHealth(_ any, stream grpc.ServerStream) error {
	uncounted := func(int) error { return nil }
	if err := readMessage(stream.Context(), &grpc_health_v1.HealthCheckRequest{}, maxHealthBytes, uncounted); err != nil {
		return statusOf(err).Err()
	}
	reply := &grpc_health_v1.HealthCheckResponse{Status: grpc_health_v1.HealthCheckResponse_NOT_SERVING}
	if n := s.node.Load(); n != nil && n.CheckReady() == nil {
		reply.Status = grpc_health_v1.HealthCheckResponse_SERVING
	}
	return stream.SendMsg(reply)
}
