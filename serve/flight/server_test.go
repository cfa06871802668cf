package flight_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"

	"github.com/apache/arrow-adbc/go/adbc"
	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"tarn/internal/node/access"
	"tarn/serve/flight"
)

func preparedQuery(handle []byte) proto.Message {
	return &pb.CommandPreparedStatementQuery{PreparedStatementHandle: handle}
}

func commandOf(t *testing.T, message proto.Message) *arrowflight.FlightDescriptor {
	return &arrowflight.FlightDescriptor{Type: arrowflight.DescriptorCMD, Cmd: must(proto.Marshal(must(anypb.New(message))(t)))(t)}
}

// awaitCalls returns once the metrics have counted so many calls of a method.
func (f *fixture) awaitCalls(method string, want uint64) {
	registry := prometheus.NewRegistry()
	registry.MustRegister(f.door.Metrics())
	for count := uint64(0); count < want; runtime.Gosched() {
		count = 0
		for _, family := range must(registry.Gather())(f.t) {
			for _, series := range family.Metric {
				if series.Label[1].GetValue() == method {
					count += series.Histogram.GetSampleCount()
				}
			}
		}
	}
}

func TestEveryCallNeedsAToken(t *testing.T) {
	f := start(t, withTokens)
	connection := must(grpc.NewClient(f.addr, grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	defer func() { _ = connection.Close() }()
	service := pb.FlightService_ServiceDesc
	var methods []string
	for _, method := range service.Methods {
		methods = append(methods, method.MethodName)
	}
	for _, stream := range service.Streams {
		methods = append(methods, stream.StreamName)
	}
	for _, method := range methods {
		for token, part := range map[string]string{"": "missing or wrong", "Bearer x": "missing or wrong", "Basic !": "missing or wrong", "Bearer a.b.c": "tenant"} {
			err := connection.Invoke(f.with("authorization", token), "/"+service.ServiceName+"/"+method, &pb.Empty{}, &pb.Empty{})
			refused(t, err, codes.Unauthenticated, part)
		}
	}
	f.awaitCalls("DoGet", 4)
}

func TestACallHasTheRightsOfItsOwnToken(t *testing.T) {
	f := start(t, withTokens)
	f.SQL(users)
	as := func(token string, more ...string) context.Context {
		return f.with(append(more, "authorization", "Bearer "+token)...)
	}
	one := record(t, `[5, "E"]`, "id", bigint, "name", text)
	refused(t, errOf(f.client.Execute(as("r"), "DELETE FROM users")), codes.PermissionDenied, "needs the write token")
	refused(t, errOf(f.client.ExecuteUpdate(as("w"), "DELETE FROM users; DROP TABLE users")), codes.PermissionDenied, "needs the admin token")
	refused(t, errOf(put(as("r"), t, f.client, "users", one).end()), codes.PermissionDenied, "needs the write token")
	refused(t, errOf(put(as("w", "tarn-create", "true"), t, f.client, "fresh", one).end()), codes.PermissionDenied, "needs the admin token")

	handle := must(f.client.Prepare(as("a"), "DELETE FROM users"))(t).Handle()
	borrowed := flightsql.NewPreparedStatement(f.client, handle)
	refused(t, errOf(borrowed.Execute(as("r"))), codes.PermissionDenied, "write token")
	refused(t, errOf(borrowed.ExecuteUpdate(as("r"))), codes.PermissionDenied, "write token")
	ticket := &arrowflight.Ticket{Ticket: commandOf(t, preparedQuery(handle)).Cmd}
	refused(t, errOf(readAll(f.client.DoGet(as("a"), ticket))), codes.InvalidArgument, "only reads")
	f.holds("SELECT count(*) n FROM users", `[{"n":2}]`)

	login := func(password string) (adbc.Connection, error) {
		return f.open(map[string]string{adbc.OptionKeyUsername: "anyone", adbc.OptionKeyPassword: password})
	}
	refused(t, errOf(login("wrong")), codes.Unauthenticated, "28000")
	writer := connection{must(login("w"))(t), t}
	must(writer.ingest("users", "create_append", one))(t)
	must(writer.ingest("users", "replace", one))(t)
	refused(t, errOf(writer.ingest("users", "replace", record(t, `[1]`, "n", bigint))), codes.PermissionDenied, "admin token")
	equal(t, must(writer.execute("FROM users", nil))(t).String(), "5|E")

	f.door.SetAccess(access.Tokens{WriteToken: "next"}, nil)
	refused(t, errOf(writer.execute("FROM users", nil)), codes.Unauthenticated, "missing or wrong")
	equal(t, f.query("SELECT 1", "authorization", "Bearer next").String(), "1")
}

func TestTLS(t *testing.T) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	secure, roots := &tls.Config{Certificates: donor.TLS.Certificates}, x509.NewCertPool()
	roots.AddCert(donor.Certificate())
	f := start(t, func(c *flight.Config) { c.TLS = secure })
	refused(t, errOf(f.try("SELECT 1")), codes.Unavailable, "")
	dial := func() { f.client = f.dial(grpc.WithTransportCredentials(credentials.NewClientTLSFromCert(roots, ""))) }
	dial()
	equal(t, f.query("SELECT 1").String(), "1")
	f.door.SetAccess(access.Tokens{}, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		return nil, errors.New("the next certificate")
	}})
	dial()
	refused(t, errOf(f.try("SELECT 1")), codes.Unavailable, "handshake")
}

func TestNothingIsAnsweredDuringRecovery(t *testing.T) {
	f := startUnready(t)
	connection := must(grpc.NewClient(f.addr, grpc.WithTransportCredentials(insecure.NewCredentials())))(t)
	defer func() { _ = connection.Close() }()
	health := func() string {
		return must(grpc_health_v1.NewHealthClient(connection).Check(t.Context(), &grpc_health_v1.HealthCheckRequest{}))(t).Status.String()
	}
	refused(t, errOf(f.try("SELECT 1")), codes.Unavailable, "57P03")
	equal(t, health(), "NOT_SERVING")
	f.door.Ready(f.Node)
	equal(t, f.query("SELECT 1").String(), "1")
	equal(t, health(), "SERVING")
}

func TestLargeStatementsHaveLimits(t *testing.T) {
	f := start(t, func(c *flight.Config) { c.MaxBodyBytes, c.Bodies = 1<<20, c.Memory.ForWork(1<<20) })
	long := func(bytes int) string { return "SELECT 1 -- " + strings.Repeat("x", bytes) }
	refused(t, errOf(f.try(long(1<<20))), codes.ResourceExhausted, "--max-body-mb")
	refused(t, errOf(f.connect().execute("SELECT ?", record(t, `["`+long(1<<20)+`"]`, "", text))), codes.ResourceExhausted, "--max-body-mb")
	equal(t, f.query(long(1<<19)).String(), "1")
	f.awaitCalls("DoGet", 1)
	equal(t, f.config.Bodies.Reserve(1<<20), true)
	refused(t, errOf(f.try(long(1<<19))), codes.ResourceExhausted, "retry shortly")
	f.config.Bodies.Release(1 << 20)
}

func TestAQueryEndsWithItsClient(t *testing.T) {
	f := start(t)
	ctx, cancel := context.WithCancel(t.Context())
	must(f.client.Client.DoGet(ctx, &arrowflight.Ticket{Ticket: []byte(endless)}))(t)
	for f.Executor.Executions.Load() == 0 {
		runtime.Gosched()
	}
	cancel()
	f.awaitCalls("DoGet", 1)
	for !f.Executor.Idle() {
		runtime.Gosched()
	}
	equal(t, f.Metric("tarn_sql_executions_total"), 1)
}

func TestAStopFinishesTheCallsInFlight(t *testing.T) {
	f := start(t)
	f.SQL("CREATE TABLE t (n BIGINT)")
	open := put(t.Context(), t, f.client, "t", record(t, `[1]`, "n", bigint))
	// Calls on one connection arrive in order.
	f.query("SELECT 1")
	stopped := make(chan error)
	go func() { stopped <- f.door.Shutdown(t.Context()) }()
	for errOf(f.try("SELECT 1")) == nil {
		runtime.Gosched()
	}
	must(open.end())(t)
	check(t, <-stopped)
	f.holds("FROM t", `[{"n":1}]`)
}
