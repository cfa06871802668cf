package drive

import (
	"context"
	"errors"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"
)

// Flight is arrow-go's client of Flight SQL, with gRPC's default settings.
type Flight struct{ *flightsql.Client }

// DialFlight takes no proxy from the environment, as the other clients do not.
func DialFlight(addr string) (Flight, error) {
	client, err := flightsql.NewClient(addr, nil, nil, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	return Flight{client}, err
}

// FlightMessages are record batches that have been encoded ahead, as a body for HTTP is.
type FlightMessages []*flight.FlightData

// Send keeps a message of a flight.Writer.
func (m *FlightMessages) Send(message *flight.FlightData) error {
	*m = append(*m, proto.CloneOf(message))
	return nil
}

// Ingest appends to a table, and returns the rows that were acknowledged.
func (f Flight) Ingest(ctx context.Context, table string, messages FlightMessages) (rows int64, err error) {
	command, err := anypb.New(&pb.CommandStatementIngest{Table: table, TableDefinitionOptions: &flightsql.TableDefinitionOptions{
		IfNotExist: flightsql.TableDefinitionOptionsTableNotExistOptionFail, IfExists: flightsql.TableDefinitionOptionsTableExistsOptionAppend,
	}})
	if err != nil {
		return 0, err
	}
	descriptor := &flight.FlightDescriptor{Type: flight.DescriptorCMD}
	if descriptor.Cmd, err = proto.Marshal(command); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := f.Client.Client.DoPut(ctx)
	if err != nil {
		return 0, err
	}
	for _, message := range append(FlightMessages{{FlightDescriptor: descriptor}}, messages...) {
		// After io.EOF, the reply says what has gone wrong.
		if err := stream.Send(message); err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
	}
	if err := stream.CloseSend(); err != nil {
		return 0, err
	}
	reply, err := stream.Recv()
	if err != nil {
		return 0, err
	}
	var result pb.DoPutUpdateResult
	err = proto.Unmarshal(reply.AppMetadata, &result)
	return result.RecordCount, err
}

// Query visits the record batches of an answer, and returns its tarn-cache. cache is on or off.
func (f Flight) Query(ctx context.Context, query, cache string, visit func(arrow.RecordBatch)) (outcome string, err error) {
	ctx = metadata.AppendToOutgoingContext(ctx, "tarn-cache", cache)
	info, err := f.Execute(ctx, query)
	if err != nil {
		return "", err
	}
	batches, err := f.DoGet(ctx, info.Endpoint[0].Ticket)
	if err != nil {
		return "", err
	}
	defer batches.Release()
	for batches.Next() {
		visit(batches.RecordBatch())
	}
	outcome, _ = batches.Schema().Metadata().GetValue("tarn-cache")
	return outcome, batches.Err()
}
