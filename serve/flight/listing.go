package flight

import (
	"bytes"
	"encoding/json"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/flight/flightsql/schema_ref"
	pb "github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"google.golang.org/protobuf/proto"
)

// entry is a row of a listing, by the names of its columns. One that is left out is NULL.
type entry map[string]any

// listing is the answer to a command about the catalog or the server. Its ticket is the command.
type listing struct {
	schema *arrow.Schema
	// entries is nil for one that is always empty.
	entries func(*call) ([]entry, error)
}

// listingOf returns nil for any other command.
func listingOf(command proto.Message) *listing {
	switch command := command.(type) {
	case *pb.CommandGetCatalogs:
		return &listing{schema_ref.Catalogs, always(entry{"catalog_name": catalogName})}
	case *pb.CommandGetDbSchemas:
		if !isOrAny(command.Catalog, catalogName) || !like(command.DbSchemaFilterPattern)(schemaName) {
			return &listing{schema: schema_ref.DBSchemas}
		}
		return &listing{schema_ref.DBSchemas, always(entry{"catalog_name": catalogName, "db_schema_name": schemaName})}
	case *pb.CommandGetTableTypes:
		return &listing{schema_ref.TableTypes, always(entry{"table_type": materializedType}, entry{"table_type": tableType}, entry{"table_type": viewType})}
	case *pb.CommandGetTables:
		tables := &listing{schema_ref.Tables, func(c *call) ([]entry, error) { return c.listTables(command) }}
		if command.IncludeSchema {
			tables.schema = schema_ref.TablesWithIncludedSchema
		}
		return tables
	case *pb.CommandGetPrimaryKeys:
		return &listing{schema_ref.PrimaryKeys, func(c *call) ([]entry, error) { return c.listKey(command) }}
	case *pb.CommandGetImportedKeys, *pb.CommandGetExportedKeys, *pb.CommandGetCrossReference:
		return &listing{schema: schema_ref.ImportedExportedKeysAndCrossReference}
	case *pb.CommandGetXdbcTypeInfo:
		return &listing{schema_ref.XdbcTypeInfo, func(*call) ([]entry, error) { return listTypes(command.DataType), nil }}
	case *pb.CommandGetSqlInfo:
		return &listing{schema_ref.SqlInfo, func(c *call) ([]entry, error) { return listInfo(&c.server.config, command.Info), nil }}
	}
	return nil
}

func always(entries ...entry) func(*call) ([]entry, error) {
	return func(*call) ([]entry, error) { return entries, nil }
}

// listedBytes ends a batch of a listing.
const listedBytes = 1 << 20

// send builds the batches from JSON, which arrow-go reads into any schema. Some clients need a batch even without rows.
func (l *listing) send(c *call, stream flight.DataStreamWriter) (err error) {
	var entries []entry
	if l.entries != nil {
		if entries, err = l.entries(c); err != nil {
			return err
		}
	}
	out := flight.NewRecordWriter(stream, ipc.WithSchema(l.schema))
	for more := true; more; more = len(entries) > 0 {
		var text bytes.Buffer
		for ; len(entries) > 0 && text.Len() < listedBytes; entries = entries[1:] {
			if err := json.NewEncoder(&text).Encode(entries[0]); err != nil {
				return err
			}
		}
		rows, _, err := array.RecordFromJSON(memory.DefaultAllocator, l.schema, &text, array.WithMultipleDocs())
		if err != nil {
			return err
		} else if err := c.awaitClient(func() error { return out.Write(rows) }); err != nil {
			return err
		}
	}
	return out.Close()
}
