package parquet

import (
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"

	"tarn/internal/base/arrowmeta"
	"tarn/internal/base/fault"
	batches "tarn/internal/ingest/arrow"
)

// The file's own field IDs are dropped, so that one can mark a map that is read as a list.
const noFieldID, mapAsListID = -1, 1

// simplifyMetadata gives a file a schema that pqarrow reads rightly, for the same pages. It also
// drops the Arrow schema that a writer may have added, which pqarrow would parse unchecked.
func simplifyMetadata(file *metadata.FileMetaData) error {
	file.FileMetaData.KeyValueMetadata = nil
	root, err := simplifyNode(file.Schema.Root())
	if err == nil {
		file.Schema = pqschema.NewSchema(root.(*pqschema.GroupNode))
	}
	return err
}

func simplifyNode(node pqschema.Node) (_ pqschema.Node, err error) {
	group, ok := node.(*pqschema.GroupNode)
	if !ok {
		if node.(*pqschema.PrimitiveNode).PhysicalType() == parquet.Types.Int96 {
			// Bytes are stored alike.
			return pqschema.NewFixedLenByteArrayNode(node.Name(), node.RepetitionType(),
				batches.PackedBytes, noFieldID), nil
		}
		return node, nil
	}
	if _, ok := group.LogicalType().(pqschema.VariantLogicalType); ok {
		return nil, fault.Unsupported("%q is a Parquet VARIANT, which is not supported; write it as JSON",
			fault.Excerpt(group.Name()))
	}
	fields := make(pqschema.FieldList, group.NumFields())
	for i := range fields {
		if fields[i], err = simplifyNode(group.Field(i)); err != nil {
			return nil, err
		}
	}
	converted, id := group.ConvertedType(), int32(noFieldID)
	switch inner := repeatedGroupIn(group); {
	case inner == nil:
	case converted == pqschema.ConvertedTypes.List && isCollection(inner):
		fields[0], err = asThreeLevels(fields[0].(*pqschema.GroupNode))
	case isMap(group) && inner.NumFields() == 2 && inner.Field(0).RepetitionType() == parquet.Repetitions.Optional:
		// Presto and Trino have written keys as optional, which pqarrow refuses.
		converted, id = pqschema.ConvertedTypes.List, mapAsListID
	}
	if err != nil {
		return nil, err
	}
	return pqschema.NewGroupNodeConverted(group.Name(), group.RepetitionType(), fields, converted, id)
}

// repeatedGroupIn returns a group's only field if that is a repeated group, and otherwise nil.
func repeatedGroupIn(group *pqschema.GroupNode) *pqschema.GroupNode {
	if !hasOneRepeatedField(group) {
		return nil
	}
	inner, _ := group.Field(0).(*pqschema.GroupNode)
	return inner
}

func hasOneRepeatedField(group *pqschema.GroupNode) bool {
	return group.NumFields() == 1 && group.Field(0).RepetitionType() == parquet.Repetitions.Repeated
}

func isMap(group *pqschema.GroupNode) bool {
	_, is := group.LogicalType().(pqschema.MapLogicalType)
	return is
}

func isCollection(group *pqschema.GroupNode) bool {
	return hasOneRepeatedField(group) && (group.ConvertedType() == pqschema.ConvertedTypes.List || isMap(group))
}

// asThreeLevels takes the repeated element of a two-level list, which is itself a list or a map and
// which pqarrow would take for a struct. A required group adds no level to the pages.
func asThreeLevels(repeated *pqschema.GroupNode) (pqschema.Node, error) {
	element, err := pqschema.NewGroupNodeConverted("element", parquet.Repetitions.Required,
		pqschema.FieldList{repeated.Field(0)}, repeated.ConvertedType(), repeated.FieldID())
	if err != nil {
		return nil, err
	}
	return pqschema.NewGroupNode("list", parquet.Repetitions.Repeated, pqschema.FieldList{element}, noFieldID)
}

func isMapAsList(field *arrow.Field) bool {
	id, _ := field.Metadata.GetValue("PARQUET:field_id")
	return id == strconv.Itoa(mapAsListID)
}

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
