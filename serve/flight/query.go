package flight

import (
	"context"

	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/node"
)

// GetFlightInfo runs a write, but leaves a query to DoGet (F2).
func (service) GetFlightInfo(ctx context.Context, descriptor *pb.FlightDescriptor) (*pb.FlightInfo, error) {
	c := callOf(ctx)
	command, err := readCommand(descriptor)
	if err != nil {
		return nil, err
	}
	var info *pb.FlightInfo
	if listed := listingOf(command); listed != nil {
		info = infoOf(descriptor.Cmd, serialize(listed.schema))
	} else if h, err := statementOf(command); err != nil {
		return nil, err
	} else if info, err = c.plan(h); err != nil {
		return nil, err
	}
	// The ticket repeats a large command, and the client takes only so much.
	if len(descriptor.Cmd) <= maxTicketBytes {
		info.FlightDescriptor = descriptor
	}
	return info, nil
}

// infoOf names no location, so the client comes back to the address that it knows.
func infoOf(ticket, schema []byte) *pb.FlightInfo {
	endpoints := []*pb.FlightEndpoint{{Ticket: &pb.Ticket{Ticket: ticket}}}
	return &pb.FlightInfo{Endpoint: endpoints, Schema: schema, TotalRecords: -1, TotalBytes: -1, Ordered: true}
}

func (c *call) plan(h *handle) (*pb.FlightInfo, error) {
	s, err := h.script()
	if err != nil {
		return nil, err
	} else if s.writes() {
		return c.writeAsQuery(s, h.Rows)
	} else if _, err := onlyRow(s, h.Rows); err != nil {
		return nil, err
	}
	info := infoOf((&handle{SQL: string(s.Source), Rows: h.Rows, Terms: c.terms.forTicket()}).ticket(), nil)
	// Drivers hold a stream to the schema that is given here, and the values of parameters may change that.
	if len(s.names) == 0 {
		d, err := c.describe(s)
		if err != nil {
			return nil, err
		}
		info.Schema = d.result
	}
	return info, nil
}

var errUnbound = fault.Bad(fault.StateBadParameter,
	"the statement's parameters have no values; prepare it, bind them, and go on with the handle that the binding returns")

func onlyRow(s *script, rows []params) (params, error) {
	switch {
	case len(rows) > 1:
		return nil, fault.Unsupported("a query takes one row of parameters, and %d are given; bind a list, as in id IN $1", len(rows))
	case len(rows) == 1:
		return rows[0], nil
	case len(s.names) > 0:
		return nil, errUnbound
	}
	return nil, nil
}

// GetSchema runs nothing.
func (service) GetSchema(ctx context.Context, descriptor *pb.FlightDescriptor) (*pb.SchemaResult, error) {
	c := callOf(ctx)
	command, err := readCommand(descriptor)
	if err != nil {
		return nil, err
	} else if listed := listingOf(command); listed != nil {
		return &pb.SchemaResult{Schema: serialize(listed.schema)}, nil
	}
	h, err := statementOf(command)
	if err != nil {
		return nil, err
	}
	schema, err := c.schemaOf(h)
	return &pb.SchemaResult{Schema: schema}, err
}

// DoGet takes a ticket from GetFlightInfo, or the text of a query.
func (service) DoGet(ticket *pb.Ticket, stream pb.FlightService_DoGetServer) error {
	c := callOf(stream.Context())
	command, err := unpack(ticket.Ticket)
	if err != nil {
		return err
	} else if listed := listingOf(command); listed != nil {
		return listed.send(c, stream)
	}
	h, err := statementOf(command)
	switch {
	case err != nil:
		return err
	case h.Result != nil || h.Held != "":
		return c.sendWritten(stream, h)
	}
	return c.sendAnswer(stream, h)
}

func (c *call) sendAnswer(stream grpc.ServerStream, h *handle) error {
	s, err := h.script()
	if err != nil {
		return err
	} else if s.writes() {
		return fault.Bad(fault.StateReadOnly, "a ticket only reads, since it may be fetched again; send a write as the command of GetFlightInfo")
	} else if err := c.addTerms(h.Terms); err != nil {
		return err
	}
	reply, err := c.query(s, h.Rows)
	if err != nil {
		return err
	}
	reply = c.node.Hold(reply)
	defer reply.Release()
	return c.send(stream, &reply)
}

// query runs a script that only reads.
func (c *call) query(s *script, rows []params) (node.Reply, error) {
	values, err := onlyRow(s, rows)
	if err != nil {
		return node.Reply{}, err
	}
	request := c.request(nil, values)
	for _, statement := range s.statements {
		request.SQL = append(append(request.SQL, statement.Text()...), ';')
	}
	request.SQL, request.ReadOnly = request.SQL[:len(request.SQL)-1], true
	return c.node.SQL(&c.caller, nil, &request)
}

func (c *call) request(sql []byte, values params) node.Request {
	return node.Request{SQL: sql, Params: values, Zone: c.zone, Format: format.Flight, NoCache: c.noCache}
}
