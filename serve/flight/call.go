package flight

import (
	"cmp"
	"context"
	"errors"
	"net"
	"path"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"tarn/internal/base/fault"
	"tarn/internal/node"
)

// call is one RPC. It is the node's Client.
type call struct {
	server  *Server
	node    *node.Node
	ctx     context.Context
	cancel  context.CancelCauseFunc
	method  string
	arrived time.Time
	headers metadata.MD

	caller node.Caller
	terms  terms
	// zone and noCache are the terms of its statements that caller does not have.
	zone    string
	noCache bool
	// received counts its SQL and parameters, and reserved those of them that are in Config.Bodies.
	received, reserved int64
}

type callKey struct{}

// callOf returns nil for a check of health.
func callOf(ctx context.Context) *call {
	c, _ := ctx.Value(callKey{}).(*call)
	return c
}

var errNotReady = fault.New(fault.Unavailable, fault.StateUnavailable, "the server is still recovering its data; try again shortly")

// admit checks the token before any message is read (F1). It runs on the connection's goroutine, and must not wait.
func (s *Server) admit(ctx context.Context, info *tap.Info) (_ context.Context, err error) {
	if info.FullMethodName == grpc_health_v1.Health_Check_FullMethodName {
		return ctx, nil
	}
	c := &call{server: s, node: s.node.Load(), method: methodOf(info.FullMethodName), arrived: time.Now(), headers: info.Header}
	if c.caller.Principal, err = identify(s.keyring.Load(), info.Header); err == nil && c.node == nil {
		err = errNotReady
	}
	if err != nil {
		return nil, c.finish(err)
	}
	c.caller.Client = c
	c.ctx, c.cancel = context.WithCancelCause(context.WithValue(ctx, callKey{}, c))
	return c.ctx, nil
}

// methodOf keeps a client's own words out of the metrics.
func methodOf(full string) string {
	name, known := path.Base(full), pb.FlightService_ServiceDesc
	if slices.ContainsFunc(known.Methods, func(m grpc.MethodDesc) bool { return m.MethodName == name }) ||
		slices.ContainsFunc(known.Streams, func(s grpc.StreamDesc) bool { return s.StreamName == name }) {
		return name
	}
	return "other"
}

func serve(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) (err error) {
	ctx := stream.Context()
	c := callOf(ctx)
	if c == nil {
		return handle(service, stream)
	}
	// This context has gRPC's stream, for the headers of the reply.
	c.ctx = ctx
	defer func() {
		if cause := recover(); cause != nil {
			c.server.config.Logger.Error("a Flight call panicked", "cause", cause, "stack", string(debug.Stack()))
			err = errors.New("the call met a fault in tarn; the server's log has the details")
		}
		if _, isStatus := status.FromError(err); !isStatus {
			_, state := fault.Classify(err)
			_ = grpc.SetTrailer(ctx, metadata.Pairs("tarn-sqlstate", state)) // The message has it too.
		}
		err = c.finish(err)
	}()
	if err := c.readHeaders(); err != nil {
		return err
	}
	return handle(service, countedStream{stream, c})
}

// finish returns the call's status.
func (c *call) finish(err error) error {
	if c.reserved > 0 {
		c.server.config.Bodies.Release(c.reserved)
	}
	result, isStatus := status.FromError(err)
	if !isStatus {
		if result = statusOf(err); isInternal(err) {
			c.server.config.Logger.Error("a Flight call failed", "method", c.method, "cause", err)
		}
	}
	c.server.latencies.WithLabelValues(c.method, result.Code().String()).Observe(time.Since(c.arrived).Seconds())
	return result.Err()
}

func newLatencies() *prometheus.HistogramVec {
	return prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "tarn_flight_call_duration_seconds", Help: "Time from the arrival of a Flight call to its end, by its gRPC code.",
		Buckets: prometheus.ExponentialBuckets(0.0001, 4, 11),
	}, []string{"method", "code"})
}

// Context is for the node.
func (c *call) Context() (context.Context, func()) { return c.ctx, func() {} }

// Name is for the node.
func (c *call) Name() string {
	name := cmp.Or(fault.Excerpt(cmp.Or(c.headers.Get("user-agent")...)), "Flight client")
	if from, ok := peer.FromContext(c.ctx); ok {
		host, _, _ := net.SplitHostPort(from.Addr.String())
		name += " at " + host
	}
	return name
}

// tell adds headers to the reply. It is too late only if the client has gone.
func (c *call) tell(pairs ...string) { _ = grpc.SetHeader(c.ctx, metadata.Pairs(pairs...)) }

// uncountedBytes is about what a call takes anyway.
const uncountedBytes = 64 << 10

// count holds SQL and parameters to their limit, and to the memory for large requests until the call ends.
func (c *call) count(bytes int) error {
	config := &c.server.config
	if c.received += int64(bytes); c.received > config.MaxBodyBytes {
		const message = "the statement and its parameters are larger than the limit of %d bytes, which --max-body-mb sets; send many rows as an ingest"
		return fault.New(fault.TooLarge, fault.StateLimit, message, config.MaxBodyBytes)
	}
	if more := c.received - c.reserved; more > uncountedBytes {
		if !config.Bodies.Reserve(more) {
			return fault.New(fault.Overloaded, fault.StateOverloaded, "too many large requests are in memory; retry shortly")
		}
		c.reserved += more
	}
	return nil
}

// awaitClient ends the call if sending or receiving one message takes too long.
func (c *call) awaitClient(transfer func() error) error {
	limit := cmp.Or(c.server.config.Pause, pauseLimit)
	defer time.AfterFunc(limit, func() {
		c.cancel(fault.New(fault.Timeout, fault.StateCanceled, "the client has kept the call waiting for %s", limit))
	}).Stop()
	err := transfer()
	return cmp.Or(context.Cause(c.ctx), err)
}

// readHeaders takes the terms that start with tarn-.
func (c *call) readHeaders() error {
	given := terms{}
	for header, values := range c.headers {
		if name, isOurs := strings.CutPrefix(header, "tarn-"); isOurs {
			// ADBC sends a statement's header beside its connection's.
			if given[strings.ReplaceAll(name, "-", "_")] = values[0]; len(slices.Compact(slices.Clone(values))) > 1 {
				return fault.Bad(fault.StateBadParameter, "the header %s is given twice, with different values", fault.Excerpt(header))
			}
		}
	}
	return c.addTerms(given)
}
