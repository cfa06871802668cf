package flight_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"strings"
	"testing"

	"github.com/apache/arrow-adbc/go/adbc"
	driver "github.com/apache/arrow-adbc/go/adbc/driver/flightsql"
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"tarn/internal/node/access"
	"tarn/internal/testkit/tarntest"
	"tarn/serve/flight"
)

// fixture is a node with its HTTP door, which needs no token, and a Flight door.
type fixture struct {
	*tarntest.Server
	t      *testing.T
	door   *flight.Server
	config flight.Config
	addr   string
	// client has gRPC's default limits.
	client *flightsql.Client
}

func withTokens(c *flight.Config) {
	c.Tokens = access.Tokens{ReadToken: "r", WriteToken: "w", AdminToken: "a"}
}

func start(t *testing.T, adjust ...func(*flight.Config)) *fixture {
	f := startUnready(t, adjust...)
	f.door.Ready(f.Node)
	return f
}

func startUnready(t *testing.T, adjust ...func(*flight.Config)) *fixture {
	f := &fixture{Server: tarntest.Start(t), t: t}
	http := f.Config.Serve
	f.config = flight.Config{
		MaxBodyBytes: http.MaxBodyBytes, MaxLoadBytes: http.MaxLoadBytes, Version: "test", Logger: http.Logger,
		Memory: http.Memory, Bodies: http.Memory.ForWork(8 * http.MaxBodyBytes),
	}
	for _, change := range adjust {
		change(&f.config)
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))(t)
	f.door, f.addr = flight.New(f.config), listener.Addr().String()
	served := make(chan error, 1)
	go func() { served <- f.door.Serve(listener) }()
	t.Cleanup(func() {
		if err := errors.Join(f.door.Shutdown(t.Context()), <-served); err != nil {
			t.Error(err)
		}
		if bytes := f.config.Bodies.Held(); bytes != 0 {
			t.Errorf("%d bytes are still reserved", bytes)
		}
	})
	f.client = f.dial()
	return f
}

func (f *fixture) dial(options ...grpc.DialOption) *flightsql.Client {
	options = append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, options...)
	client := must(flightsql.NewClient(f.addr, nil, nil, options...))(f.t)
	f.t.Cleanup(func() { _ = client.Close() })
	return client
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got  %.2000v\nwant %.2000v", any(got), any(want))
	}
}

// refused takes an error of gRPC or of ADBC.
func refused(t *testing.T, err error, code codes.Code, part string) {
	t.Helper()
	got := status.Code(err)
	if wrapped, isADBC := errors.AsType[adbc.Error](err); isADBC {
		got = codes.Code(wrapped.VendorCode)
	}
	if got != code || !strings.Contains(err.Error(), part) {
		t.Errorf("got %v, want %s with %q", err, code, part)
	}
}

func errOf[T any](_ T, err error) error { return err }

// with returns a context with these headers.
func (f *fixture) with(headers ...string) context.Context {
	return metadata.AppendToOutgoingContext(f.t.Context(), headers...)
}

// holds checks the answer of the HTTP door.
func (f *fixture) holds(query, want string) {
	f.t.Helper()
	equal(f.t, f.SQL(query).Body, want)
}

// answer is a stream that has been read.
type answer struct {
	schema  *arrow.Schema
	batches []arrow.RecordBatch
}

func readAll(in array.RecordReader, err error) (a answer, _ error) {
	if err != nil {
		return a, err
	}
	defer in.Release()
	for a.schema = in.Schema(); in.Next(); {
		in.RecordBatch().Retain()
		a.batches = append(a.batches, in.RecordBatch())
	}
	return a, in.Err()
}

func (a answer) rows() (count int64) {
	for _, batch := range a.batches {
		count += batch.NumRows()
	}
	return count
}

// String has | between values and ; between rows.
func (a answer) String() string {
	var rows []string
	for _, batch := range a.batches {
		for i := range int(batch.NumRows()) {
			var values []string
			for _, column := range batch.Columns() {
				values = append(values, column.ValueStr(i))
			}
			rows = append(rows, strings.Join(values, "|"))
		}
	}
	return strings.Join(rows, ";")
}

func (a answer) note(name string) string {
	value, _ := a.schema.Metadata().GetValue(name)
	return value
}

func (a answer) reader(t *testing.T) array.RecordReader {
	return must(array.NewRecordReader(a.schema, a.batches))(t)
}

// fetch returns what reads the rows of a FlightInfo.
func (f *fixture) fetch(ctx context.Context) func(*arrowflight.FlightInfo, error) (answer, error) {
	return func(info *arrowflight.FlightInfo, err error) (answer, error) {
		if err != nil {
			return answer{}, err
		}
		return readAll(f.client.DoGet(ctx, info.Endpoint[0].Ticket))
	}
}

func (f *fixture) try(query string, headers ...string) (answer, error) {
	return f.fetch(f.with(headers...))(f.client.Execute(f.with(headers...), query))
}

func (f *fixture) query(query string, headers ...string) answer {
	f.t.Helper()
	return must(f.try(query, headers...))(f.t)
}

// record makes rows from JSON, with a column for each pair of a name and a type.
func record(t *testing.T, rows string, columns ...any) arrow.RecordBatch {
	t.Helper()
	var all [][]json.RawMessage
	check(t, json.Unmarshal([]byte("["+rows+"]"), &all))
	var fields []arrow.Field
	var arrays []arrow.Array
	for i := 0; i < len(columns); i += 2 {
		values := []json.RawMessage{}
		for _, row := range all {
			values = append(values, row[i/2])
		}
		field := arrow.Field{Name: columns[i].(string), Type: columns[i+1].(arrow.DataType), Nullable: true}
		column, _, err := array.FromJSON(memory.DefaultAllocator, field.Type, strings.NewReader(string(must(json.Marshal(values))(t))))
		check(t, err)
		fields, arrays = append(fields, field), append(arrays, column)
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), arrays, int64(len(all)))
}

var (
	bigint arrow.DataType = arrow.PrimitiveTypes.Int64
	text   arrow.DataType = arrow.BinaryTypes.String
)

// connection is ADBC's.
type connection struct {
	adbc.Connection
	t *testing.T
}

func (f *fixture) open(options map[string]string) (adbc.Connection, error) {
	if options[adbc.OptionKeyURI] == "" {
		options[adbc.OptionKeyURI] = "grpc://" + f.addr
	}
	database := must(driver.NewDriver(memory.DefaultAllocator).NewDatabase(options))(f.t)
	opened, err := database.Open(f.t.Context())
	if err == nil {
		f.t.Cleanup(func() { check(f.t, errors.Join(opened.Close(), database.Close())) })
	}
	return opened, err
}

func (f *fixture) connect() connection {
	return connection{must(f.open(map[string]string{}))(f.t), f.t}
}

// prepare does as Python's DB-API, which prepares everything.
func (c connection) prepare(sql string, values arrow.RecordBatch) (adbc.Statement, error) {
	statement := must(c.NewStatement())(c.t)
	c.t.Cleanup(func() { _ = statement.Close() })
	check(c.t, statement.SetSqlQuery(sql))
	if err := statement.Prepare(c.t.Context()); err != nil || values == nil {
		return statement, err
	}
	return statement, statement.Bind(c.t.Context(), values)
}

func (c connection) execute(sql string, values arrow.RecordBatch) (answer, error) {
	statement, err := c.prepare(sql, values)
	if err != nil {
		return answer{}, err
	}
	rows, _, err := statement.ExecuteQuery(c.t.Context())
	return readAll(rows, err)
}

func (c connection) executeMany(sql string, values arrow.RecordBatch) (int64, error) {
	statement, err := c.prepare(sql, values)
	if err != nil {
		return 0, err
	}
	return statement.ExecuteUpdate(c.t.Context())
}

// ingest takes a mode such as create_append, and pairs of a header and its value.
func (c connection) ingest(table, mode string, rows arrow.RecordBatch, headers ...string) (int64, error) {
	return c.ingestAll(table, mode, answer{rows.Schema(), []arrow.RecordBatch{rows}}, headers...)
}

func (c connection) ingestAll(table, mode string, rows answer, headers ...string) (int64, error) {
	statement := must(c.NewStatement())(c.t)
	defer func() { _ = statement.Close() }()
	check(c.t, statement.SetOption(adbc.OptionKeyIngestTargetTable, table))
	check(c.t, statement.SetOption(adbc.OptionKeyIngestMode, "adbc.ingest.mode."+mode))
	for i := 0; i < len(headers); i += 2 {
		check(c.t, statement.SetOption(driver.OptionRPCCallHeaderPrefix+headers[i], headers[i+1]))
	}
	check(c.t, statement.BindStream(c.t.Context(), rows.reader(c.t)))
	return statement.ExecuteUpdate(c.t.Context())
}

// putting is a DoPut of a plain client.
type putting struct {
	arrowflight.FlightService_DoPutClient
	*arrowflight.Writer
}

func pathOf(table string) *arrowflight.FlightDescriptor {
	return &arrowflight.FlightDescriptor{Type: arrowflight.DescriptorPATH, Path: []string{table}}
}

// put has sent the rows, and leaves the stream open.
func put(ctx context.Context, t *testing.T, client *flightsql.Client, table string, rows ...arrow.RecordBatch) putting {
	stream := must(client.Client.DoPut(ctx))(t)
	p := putting{stream, arrowflight.NewRecordWriter(stream)}
	p.SetFlightDescriptor(pathOf(table))
	for _, batch := range rows {
		if err := p.Write(batch); !errors.Is(err, io.EOF) {
			check(t, err)
		}
	}
	return p
}

func (p putting) end() (string, error) {
	_ = p.CloseSend() // Recv says what has gone wrong.
	result, err := p.Recv()
	return string(result.GetAppMetadata()), err
}
