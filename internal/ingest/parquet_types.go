package ingest

import (
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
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
		field.Type, extension = arrow.BinaryTypes.String, jsonExtension
	case pqschema.UUIDLogicalType:
		field.Type, extension = &arrow.FixedSizeBinaryType{ByteWidth: uuidBytes}, uuidExtension
	case pqschema.IntervalLogicalType:
		extension = intervalExtension
	}
	if column.PhysicalType() == parquet.Types.Int96 {
		extension = int96Extension
	}
	if extension != "" {
		markExtension(field, extension)
	}
}

// int96Converter reads nanoseconds of the day and a Julian day.
func int96Converter(bytesAt func(int) []byte, t *schema.Type) converter {
	const unixEpochDay, mostDays = 2_440_588, math.MaxInt64/microsPerDay - 1
	return func(dst []byte, index int) ([]byte, error) {
		value := bytesAt(index)
		nanos := leadingInt64(value)
		julianDay := int64(int32(binary.LittleEndian.Uint32(value[8:]))) + nanos/(1000*microsPerDay)
		days := julianDay - unixEpochDay
		// From the year 287,000 on, Spark's Julian microseconds overflow into a negative day. The
		// same overflow here brings them back.
		micros := days*microsPerDay + nanos/1000%microsPerDay
		if days >= mostDays || julianDay < -mostDays || micros < row.EarliestTimestamp {
			return nil, errTicksOutOfRange(days, "days", t)
		}
		return row.AppendInt(dst, micros), nil
	}
}

// packedIntervalConverter reads months, days and milliseconds.
func packedIntervalConverter(bytesAt func(int) []byte) converter {
	return func(dst []byte, index int) ([]byte, error) {
		value, order := bytesAt(index), binary.LittleEndian
		return row.AppendInterval(dst, int32(order.Uint32(value)), int32(order.Uint32(value[4:])), 1000*int64(order.Uint32(value[8:]))), nil
	}
}
