package flight_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	arrowflight "github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"tarn/serve/flight"
)

// post is a call whose stream is these bytes, which need not be whole messages.
func (f *fixture) post(method, token string, stream []byte) error {
	transport := &http.Transport{Protocols: &http.Protocols{}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	request := must(http.NewRequestWithContext(f.t.Context(), "POST", "http://"+f.addr+method, bytes.NewReader(stream)))(f.t)
	request.Header = http.Header{"Content-Type": {"application/grpc"}, "Authorization": {"Bearer " + token}}
	reply := must(transport.RoundTrip(request))(f.t)
	defer func() { _ = reply.Body.Close() }()
	must(io.Copy(io.Discard, reply.Body))(f.t)
	both := func(name string) string { return reply.Header.Get(name) + reply.Trailer.Get(name) }
	return status.Error(codes.Code(must(strconv.Atoi(both("Grpc-Status")))(f.t)), both("Grpc-Message"))
}

func claim(stream []byte, size int) []byte {
	return binary.BigEndian.AppendUint32(append(stream, 0), uint32(size))
}

const flightService = "/arrow.flight.protocol.FlightService/"

// Each message is cut short, which a server that waited for all of it would report instead.
func TestALargeRequestIsRefusedBeforeItIsWhole(t *testing.T) {
	f := start(t, withTokens, func(c *flight.Config) { c.MaxBodyBytes = 64 << 10 })
	part := append(claim(nil, 200<<20), make([]byte, 512<<10)...)
	refused(t, f.post("/grpc.health.v1.Health/Check", "", claim(nil, 200<<20)), codes.ResourceExhausted, "larger than the limit")
	for _, method := range []string{"GetFlightInfo", "GetSchema", "DoGet", "DoAction", "ListFlights", "DoPut"} {
		refused(t, f.post(flightService+method, "r", part), codes.ResourceExhausted, "--max-body-mb")
	}
	named := must(proto.Marshal(&arrowflight.FlightData{FlightDescriptor: pathOf("t")}))(t)
	stream := append(append(claim(nil, len(named)), named...), part...)
	refused(t, f.post(flightService+"DoPut", "r", stream), codes.ResourceExhausted, "--max-body-mb")
	refused(t, f.post(flightService+"GetSchema", "r", nil), codes.InvalidArgument, "no request")
}

func TestAStreamThatEndsWithinAMessageStoresNothing(t *testing.T) {
	f := start(t)
	f.SQL("CREATE TABLE t (s VARCHAR)")
	rows := record(t, `["`+strings.Repeat("x", 300<<10)+`"]`, "s", text)
	var sound capture
	writer := arrowflight.NewRecordWriter(&sound, ipc.WithSchema(rows.Schema()))
	writer.SetFlightDescriptor(pathOf("t"))
	check(t, writer.Write(rows))
	check(t, writer.Write(rows))
	var stream []byte
	var last int
	for _, message := range sound.messages {
		encoded := must(proto.Marshal(message))(t)
		last, stream = len(stream), append(claim(stream, len(encoded)), encoded...)
	}
	// In the header, after it, and between two of the pieces that are read.
	for _, kept := range []int{2, 5, 100, 5 + 256<<10} {
		refused(t, f.post(flightService+"DoPut", "", stream[:last+kept]), codes.InvalidArgument, "broke off")
	}
	f.holds("SELECT count(*) n FROM t", `[{"n":0}]`)
	check(t, f.post(flightService+"DoPut", "", stream))
	f.holds("SELECT count(*) n FROM t", `[{"n":2}]`)
}
