package parquet

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"

	"tarn/internal/base/arrowmeta"
	batches "tarn/internal/ingest/arrow"
)

// pqarrow gives JSON, enums and intervals as plain bytes, and refuses an INT96 after 2262, such as
// the 9999-12-31 that warehouses use for "no end". So those are read as bytes under the name of
// an extension type, which tells the converters what they are.

func markExtension(field *arrow.Field, name string) {
	field.Metadata = arrow.NewMetadata([]string{ipc.ExtensionTypeKeyName}, []string{name})
}

// annotate marks the leaves under node that pqarrow has no type for, and returns its field.
func annotate(node *pqarrow.SchemaField, original *pqschema.Schema) arrow.Field {
	field := node.Field
	if len(node.Children) == 0 {
		annotateLeaf(field, original.Column(node.ColIndex))
		return *field
	}
	if isMapAsList(field) {
		node.Children[0].Children[0].Field.Nullable = false
	}
	children := make([]arrow.Field, len(node.Children))
	for i := range children {
		children[i] = annotate(&node.Children[i], original)
	}
	switch kind := field.Type.ID(); {
	case kind == arrow.STRUCT:
		field.Type = arrow.StructOf(children...)
	case kind == arrow.MAP, isMapAsList(field):
		entry := children[0].Type.(*arrow.StructType)
		field.Type = arrow.MapOfFields(entry.Field(0), entry.Field(1))
	case kind == arrow.LIST:
		field.Type = arrow.ListOfField(children[0])
	}
	return *field
}

func annotateLeaf(field *arrow.Field, column *pqschema.Column) {
	var extension string
	switch column.LogicalType().(type) {
	case pqschema.EnumLogicalType:
		field.Type = arrow.BinaryTypes.String
	case pqschema.JSONLogicalType:
		field.Type, extension = arrow.BinaryTypes.String, batches.JSONExtension
	case pqschema.UUIDLogicalType:
		field.Type, extension = &arrow.FixedSizeBinaryType{ByteWidth: batches.UUIDBytes}, batches.UUIDExtension
	case pqschema.IntervalLogicalType:
		extension = batches.IntervalExtension
	}
	if column.PhysicalType() == parquet.Types.Int96 {
		extension = batches.Int96Extension
	}
	if extension != "" {
		markExtension(field, extension)
	}
}

// markDurations takes a unit, or none, for each leaf of a column.
func markDurations(column *pqarrow.SchemaField, units []arrowmeta.Unit) {
	leaves := appendLeaves(nil, column)
	if len(leaves) != len(units) {
		return
	}
	for i, leaf := range leaves {
		if units[i] != "" && leaf.Type.ID() == arrow.INT64 {
			markExtension(leaf, batches.DurationExtension+string(units[i]))
		}
	}
}

func appendLeaves(leaves []*arrow.Field, node *pqarrow.SchemaField) []*arrow.Field {
	if len(node.Children) == 0 {
		return append(leaves, node.Field)
	}
	for i := range node.Children {
		leaves = appendLeaves(leaves, &node.Children[i])
	}
	return leaves
}
