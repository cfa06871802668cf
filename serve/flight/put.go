package flight

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"strconv"

	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/protobuf/proto"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/node"
)

// DoPut takes an ingest, an update, or the parameters of a query.
func (service) DoPut(stream pb.FlightService_DoPutServer) error {
	c := callOf(stream.Context())
	// The first message has the descriptor, and at most a schema.
	in := &receiver{call: c, count: c.count}
	defer in.close()
	if in.receive(); in.err != nil && !errors.Is(in.err, io.EOF) {
		return in.err
	} else if in.message == nil || in.message.FlightDescriptor == nil {
		return fault.Bad(fault.StateBadData, "the first message of DoPut has no descriptor")
	}
	result, err := c.put(in.message.FlightDescriptor, in)
	if err != nil {
		return err
	}
	return stream.Send(&pb.PutResult{AppMetadata: result})
}

func (c *call) put(descriptor *pb.FlightDescriptor, in *receiver) (result []byte, err error) {
	if descriptor.Type == pb.FlightDescriptor_PATH {
		return c.putTable(descriptor, in)
	}
	command, err := unpack(descriptor.Cmd)
	if err != nil {
		return nil, err
	}
	if ingest, isIngest := command.(*pb.CommandStatementIngest); isIngest {
		ingested, err := c.bulkIngest(ingest, in)
		return marshal(&pb.DoPutUpdateResult{RecordCount: ingested.Rows}, err)
	}
	h, err := statementOf(command)
	if err != nil {
		return nil, err
	}
	if _, isBinding := command.(*pb.CommandPreparedStatementQuery); isBinding {
		bound, err := c.bindHandle(h, in)
		return marshal(&pb.DoPutPreparedStatementResult{PreparedStatementHandle: bound}, err)
	}
	rows, err := c.update(h, in)
	return marshal(&pb.DoPutUpdateResult{RecordCount: rows}, err)
}

func marshal(message proto.Message, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	return proto.Marshal(message)
}

// bindHandle returns a handle that has the parameters in it.
func (c *call) bindHandle(h *handle, in *receiver) ([]byte, error) {
	s, err := readScript(h.SQL)
	if err != nil {
		return nil, err
	}
	bound := handle{SQL: h.SQL}
	_, err = eachBinding(s, in, func(sql string, values params) error {
		bound.Bound, bound.Rows = sql, append(bound.Rows, values)
		// A row takes far more as values than it may in a compressed stream.
		const rowBytes = 400
		encoded, err := json.Marshal(values)
		return cmp.Or(err, c.count(rowBytes+len(encoded)))
	})
	return bound.bytes(), err
}

// putTable is POST /append for a plain client.
func (c *call) putTable(descriptor *pb.FlightDescriptor, in *receiver) ([]byte, error) {
	table, err := tableOf(descriptor)
	if err != nil {
		return nil, err
	}
	terms, err := c.terms.ingest(table)
	if err != nil {
		return nil, err
	}
	ingested, err := c.ingest(terms, in)
	if err != nil {
		return nil, err
	}
	return json.Marshal(ingested)
}

func (c *call) bulkIngest(command *pb.CommandStatementIngest, in *receiver) (node.Ingested, error) {
	if command.Temporary {
		return node.Ingested{}, unimplemented("tarn has no temporary tables")
	}
	catalog, within := schema.Fold(command.GetCatalog()), schema.Fold(command.GetSchema())
	if catalog != "" && catalog != catalogName || within != "" && within != schemaName {
		return node.Ingested{}, fault.New(fault.NotFound, fault.StateUndefinedObject, "tarn has only the catalog %s, with the schema %s", catalogName, schemaName)
	}
	if err := c.addTerms(command.Options); err != nil {
		return node.Ingested{}, err
	}
	maps.Copy(c.terms, command.Options)
	terms, err := c.terms.ingest(command.Table)
	if err == nil {
		err = define(&terms, command.TableDefinitionOptions)
	}
	if err != nil {
		return node.Ingested{}, err
	}
	return c.ingest(terms, in)
}

// define takes what is to happen if the table is missing, and if it is not.
func define(terms *node.Ingest, options *pb.CommandStatementIngest_TableDefinitionOptions) error {
	switch options.GetIfNotExist() {
	case pb.CommandStatementIngest_TableDefinitionOptions_TABLE_NOT_EXIST_OPTION_CREATE:
		terms.Create = true
	case pb.CommandStatementIngest_TableDefinitionOptions_TABLE_NOT_EXIST_OPTION_FAIL:
		terms.Create = false
	default:
		return fault.Bad(fault.StateBadParameter, "the ingest does not say what to do if the table is missing")
	}
	switch options.GetIfExists() {
	case pb.CommandStatementIngest_TableDefinitionOptions_TABLE_EXISTS_OPTION_APPEND:
		return nil
	case pb.CommandStatementIngest_TableDefinitionOptions_TABLE_EXISTS_OPTION_FAIL:
		terms.IfExists = node.RefuseTable
	case pb.CommandStatementIngest_TableDefinitionOptions_TABLE_EXISTS_OPTION_REPLACE:
		terms.IfExists = node.RemakeTable
	default:
		return fault.Bad(fault.StateBadParameter, "the ingest does not say what to do if the table exists")
	}
	if terms.Mode != node.Upsert {
		return fault.Bad(fault.StateBadParameter, "the option mode is for an ingest that appends")
	}
	return nil
}

func (c *call) ingest(terms node.Ingest, in *receiver) (node.Ingested, error) {
	config := &c.server.config
	terms.MaxBytes = config.MaxLoadBytes
	// tarn-timeout-ms is for statements, but is often set for a whole connection.
	c.caller.Timeout = 0
	if has, err := in.awaitSchema(); !has || err != nil {
		return node.Ingested{}, cmp.Or(err, fault.Bad(fault.StateBadData, "the stream has no schema"))
	}
	// The node reads on only for a token that may write.
	var received int64
	in.count = func(bytes int) error {
		if received += int64(bytes); received > terms.MaxBytes {
			return fault.New(fault.TooLarge, fault.StateLimit, "the stream is larger than the limit of %d bytes, which --max-load-gb sets", terms.MaxBytes)
		}
		return nil
	}
	ingested, err := c.node.Ingest(&c.caller, terms, in, config.Forward)
	if err != nil {
		return ingested, err
	}
	if c.tell("tarn-commit", numberText(ingested.Commit)); terms.Producer != nil {
		c.tell("tarn-duplicate", strconv.FormatBool(ingested.Duplicate), "tarn-mark", numberText(ingested.Mark))
	}
	return ingested, nil
}
