package ingest

import (
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"

	"tarn/internal/fault"
	"tarn/internal/row"
	"tarn/internal/schema"
)

// pqarrow gives JSON, enums and intervals as plain bytes, and refuses an INT96 after 2262, such as
// the 9999-12-31 that warehouses use for "no end". So those are read as bytes under the name of
// an extension type, which tells the converters what they are.

const (
	int96Extension    = "parquet.int96"
	intervalExtension = "parquet.interval"
	// packedBytes is the size of both.
	packedBytes = 12
)

// simplifyMetadata has INT96 read as bytes, which are stored alike. It also drops the Arrow schema
// that a writer may have added: pqarrow would parse that unchecked, and the values do not need it.
func simplifyMetadata(file *metadata.FileMetaData) error {
	file.FileMetaData.KeyValueMetadata = nil
	root, err := withoutInt96(file.Schema.Root())
	if err == nil {
		file.Schema = pqschema.NewSchema(root.(*pqschema.GroupNode))
	}
	return err
}

func withoutInt96(node pqschema.Node) (_ pqschema.Node, err error) {
	group, ok := node.(*pqschema.GroupNode)
	if !ok {
		if node.(*pqschema.PrimitiveNode).PhysicalType() == parquet.Types.Int96 {
			return pqschema.NewFixedLenByteArrayNode(node.Name(), node.RepetitionType(), packedBytes, node.FieldID()), nil
		}
		return node, nil
	}
	if _, ok := group.LogicalType().(pqschema.VariantLogicalType); ok {
		return nil, fault.Unsupported("%q is a Parquet VARIANT, which is not supported; write it as JSON", fault.Excerpt(group.Name()))
	}
	fields := make(pqschema.FieldList, group.NumFields())
	for i := range fields {
		if fields[i], err = withoutInt96(group.Field(i)); err != nil {
			return nil, err
		}
	}
	if group.ConvertedType() != pqschema.ConvertedTypes.None {
		return pqschema.NewGroupNodeConverted(group.Name(), group.RepetitionType(), fields, group.ConvertedType(), group.FieldID())
	}
	return pqschema.NewGroupNode(group.Name(), group.RepetitionType(), fields, group.FieldID())
}

// annotate marks the leaves under node that pqarrow has no type for, and returns its field.
func annotate(node *pqarrow.SchemaField, original *pqschema.Schema) arrow.Field {
	field := node.Field
	if len(node.Children) == 0 {
		annotateLeaf(field, original.Column(node.ColIndex))
		return *field
	}
	children := make([]arrow.Field, len(node.Children))
	for i := range children {
		children[i] = annotate(&node.Children[i], original)
	}
	switch field.Type.(type) {
	case *arrow.StructType:
		field.Type = arrow.StructOf(children...)
	case *arrow.MapType:
		entry := children[0].Type.(*arrow.StructType)
		field.Type = arrow.MapOfFields(entry.Field(0), entry.Field(1))
	case *arrow.ListType:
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
		field.Type, extension = arrow.BinaryTypes.String, jsonExtension
	case pqschema.UUIDLogicalType:
		field.Type, extension = &arrow.FixedSizeBinaryType{ByteWidth: uuidBytes}, uuidExtension
	case pqschema.IntervalLogicalType:
		extension = intervalExtension
	}
	if column.PhysicalType() == parquet.Types.Int96 {
		extension = int96Extension
	}
	field.Metadata = arrow.NewMetadata([]string{ipc.ExtensionTypeKeyName}, []string{extension})
}

// int96Converter reads nanoseconds of the day and a Julian day.
func int96Converter(bytesAt func(int) []byte, t *schema.Type) converter {
	const unixEpochDay = 2_440_588
	return func(dst []byte, index int) ([]byte, error) {
		value := bytesAt(index)
		nanos := leadingInt64(value)
		days := int64(int32(binary.LittleEndian.Uint32(value[8:]))) - unixEpochDay + nanos/(1000*microsPerDay)
		if max(days, -days) >= math.MaxInt64/microsPerDay-1 {
			return nil, errTicksOutOfRange(days, "days", t)
		}
		return row.AppendInt(dst, days*microsPerDay+nanos/1000%microsPerDay), nil
	}
}

// packedIntervalConverter reads months, days and milliseconds.
func packedIntervalConverter(bytesAt func(int) []byte) converter {
	return func(dst []byte, index int) ([]byte, error) {
		value, order := bytesAt(index), binary.LittleEndian
		return row.AppendInterval(dst, int32(order.Uint32(value)), int32(order.Uint32(value[4:])), 1000*int64(order.Uint32(value[8:]))), nil
	}
}
