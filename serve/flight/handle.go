package flight

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/anypb"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

// handle is a prepared statement, or the content of a ticket. The client keeps it, so any node can take it (F1).
type handle struct {
	SQL string `json:"sql,omitempty"`
	// Bound takes the place of SQL once there are Rows of parameters.
	Bound string   `json:"bound,omitempty"`
	Rows  []params `json:"rows,omitempty"`
	Terms terms    `json:"terms,omitempty"`

	// The ticket of a write has its Commit, and its Result or the name under which that is Held (F2).
	Commit schema.Commit `json:"commit,omitempty"`
	Result []byte        `json:"result,omitempty"`
	Held   string        `json:"held,omitempty"`
}

var errBadHandle = fault.Bad(fault.StateBadParameter, "the handle or ticket is not one that tarn has given; prepare or send the statement again")

func readHandle(data []byte) (*handle, error) {
	h, in := &handle{}, json.NewDecoder(bytes.NewReader(data))
	if in.UseNumber(); in.Decode(h) != nil {
		return nil, errBadHandle
	}
	for _, values := range h.Rows {
		for _, value := range values {
			if list, _ := value.([]any); slices.ContainsFunc(list, isNested) || list == nil && isNested(value) {
				return nil, errBadHandle
			}
		}
	}
	return h, nil
}

func isNested(value any) bool {
	_, isList := value.([]any)
	_, isObject := value.(map[string]any)
	return isList || isObject
}

func (h *handle) bytes() []byte {
	data, _ := json.Marshal(h) // It has only what JSON has.
	return data
}

func (h *handle) script() (*script, error) { return readScript(cmp.Or(h.Bound, h.SQL)) }

func (h *handle) ticket() []byte { return pack(&pb.TicketStatementQuery{StatementHandle: h.bytes()}) }

// pack encodes a message as Flight SQL does.
func pack(message proto.Message) []byte {
	// Only text that is not UTF-8 could fail, and these have bytes.
	packed, _ := anypb.New(message)
	data, _ := proto.Marshal(packed)
	return data
}

// unpack reads a command or a ticket. One that is not Flight SQL's is SQL text, from a plain client.
func unpack(data []byte) (proto.Message, error) {
	var packed anypb.Any
	if proto.Unmarshal(data, &packed) != nil || !strings.HasPrefix(packed.TypeUrl, "type.googleapis.com/") {
		return &pb.CommandStatementQuery{Query: string(data)}, nil
	}
	message, err := packed.UnmarshalNew()
	if err != nil {
		return nil, fault.Bad(fault.StateBadData, "the command %s is unknown or malformed", fault.Excerpt(packed.TypeUrl))
	}
	if within, can := message.(interface{ GetTransactionId() []byte }); can && len(within.GetTransactionId()) > 0 {
		return nil, unimplemented(noTransactions)
	}
	return message, nil
}

// readCommand reads a descriptor, in which a path stands for all of a table.
func readCommand(descriptor *pb.FlightDescriptor) (proto.Message, error) {
	if descriptor.GetType() != pb.FlightDescriptor_PATH {
		return unpack(descriptor.GetCmd())
	}
	table, err := tableOf(descriptor)
	return &pb.CommandStatementQuery{Query: "FROM " + schema.Quote(table)}, err
}

func tableOf(descriptor *pb.FlightDescriptor) (string, error) {
	if len(descriptor.Path) != 1 {
		return "", fault.Bad(fault.StateBadParameter, "a path has one part, the name of a table")
	}
	return descriptor.Path[0], nil
}

func statementOf(command proto.Message) (*handle, error) {
	switch command := command.(type) {
	case interface{ GetQuery() string }:
		return &handle{SQL: command.GetQuery()}, nil
	case interface{ GetPreparedStatementHandle() []byte }:
		return readHandle(command.GetPreparedStatementHandle())
	case *pb.TicketStatementQuery:
		return readHandle(command.StatementHandle)
	}
	return nil, errNotSupported(command)
}

func errNotSupported(command proto.Message) error {
	return unimplemented("%s is not supported here", proto.MessageName(command).Name())
}
