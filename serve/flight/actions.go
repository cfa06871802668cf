package flight

import (
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql"
	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

// DoAction prepares and closes statements.
func (service) DoAction(action *pb.Action, stream pb.FlightService_DoActionServer) error {
	c := callOf(stream.Context())
	switch action.Type {
	case flightsql.CreatePreparedStatementActionType:
		command, err := unpack(action.Body)
		request, isRequest := command.(*pb.ActionCreatePreparedStatementRequest)
		if err != nil {
			return err
		} else if !isRequest {
			return fault.Bad(fault.StateBadData, "the body of %s is malformed", action.Type)
		}
		prepared, err := c.prepare(request.Query)
		if err != nil {
			return err
		}
		return stream.Send(&pb.Result{Body: pack(prepared)})
	case flightsql.ClosePreparedStatementActionType:
		return nil
	case flightsql.BeginTransactionActionType, flightsql.EndTransactionActionType,
		flightsql.BeginSavepointActionType, flightsql.EndSavepointActionType:
		return unimplemented(noTransactions)
	}
	return unimplemented("the action %q is not supported", fault.Excerpt(action.Type))
}

// ListActions names those that DoAction does.
func (service) ListActions(_ *pb.Empty, stream pb.FlightService_ListActionsServer) error {
	for _, name := range []string{flightsql.CreatePreparedStatementActionType, flightsql.ClosePreparedStatementActionType} {
		if err := stream.Send(&pb.ActionType{Type: name}); err != nil {
			return err
		}
	}
	return nil
}

// ListFlights gives a plain client the tables and views, each with a ticket for all its rows.
func (service) ListFlights(_ *pb.Criteria, stream pb.FlightService_ListFlightsServer) error {
	c := callOf(stream.Context())
	relations, err := c.relations()
	if err != nil {
		return err
	}
	for _, r := range relations {
		described, err := c.schemaOfRelation(r)
		if err != nil {
			return err
		}
		info := infoOf([]byte("FROM "+schema.Quote(r.name)), described)
		info.FlightDescriptor = &pb.FlightDescriptor{Type: pb.FlightDescriptor_PATH, Path: []string{r.name}}
		if err := c.awaitClient(func() error { return stream.Send(info) }); err != nil {
			return err
		}
	}
	return nil
}
