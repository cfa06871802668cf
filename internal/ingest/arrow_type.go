package ingest

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"tarn/internal/base/schema"
)

// maxPrecision is the most digits that a DECIMAL has.
const maxPrecision = 38

const uuidExtension, jsonExtension = "arrow.uuid", "arrow.json"

var plainKinds = map[arrow.Type]schema.Kind{
	arrow.BOOL: schema.Boolean,
	arrow.INT8: schema.TinyInt, arrow.INT16: schema.SmallInt, arrow.INT32: schema.Integer, arrow.INT64: schema.BigInt,
	arrow.UINT8: schema.UTinyInt, arrow.UINT16: schema.USmallInt, arrow.UINT32: schema.UInteger, arrow.UINT64: schema.UBigInt,
	arrow.FLOAT16: schema.Float, arrow.FLOAT32: schema.Float, arrow.FLOAT64: schema.Double,
	arrow.NULL: schema.Varchar, arrow.STRING: schema.Varchar, arrow.LARGE_STRING: schema.Varchar, arrow.STRING_VIEW: schema.Varchar,
	arrow.BINARY: schema.Blob, arrow.LARGE_BINARY: schema.Blob, arrow.BINARY_VIEW: schema.Blob, arrow.FIXED_SIZE_BINARY: schema.Blob,
	arrow.DATE32: schema.Date, arrow.DATE64: schema.Date, arrow.TIME32: schema.Time, arrow.TIME64: schema.Time,
	arrow.DURATION: schema.Interval, arrow.INTERVAL_MONTHS: schema.Interval,
	arrow.INTERVAL_DAY_TIME: schema.Interval, arrow.INTERVAL_MONTH_DAY_NANO: schema.Interval,
}

// extensionName is empty for an ordinary field. arrow-go leaves the name in the metadata unless
// some package in the program has registered the type.
func extensionName(field arrow.Field) string {
	if extension, ok := field.Type.(arrow.ExtensionType); ok {
		return extension.ExtensionName()
	}
	name, _ := field.Metadata.GetValue(ipc.ExtensionTypeKeyName)
	return name
}

// meantType is storedType with an INTERVAL for each Parquet duration, which is stored as an integer.
func meantType(field arrow.Field) schema.Type { return typing{intervals: true}.of(field) }

// storedType returns the type that holds the values of an Arrow field as they are.
func storedType(field arrow.Field) schema.Type { return typing{}.of(field) }

// typing maps Arrow's types to a table's.
type typing struct{ intervals bool }

func (m typing) of(field arrow.Field) schema.Type { return m.ofType(field.Type, extensionName(field)) }

func (m typing) ofType(source arrow.DataType, extension string) schema.Type {
	switch source := source.(type) {
	case arrow.ExtensionType:
		return m.ofType(source.StorageType(), source.ExtensionName())
	case *arrow.DictionaryType:
		return m.ofType(source.ValueType, extension)
	case *arrow.RunEndEncodedType:
		return m.ofType(source.Encoded(), extension)
	case *arrow.MapType:
		return schema.MapOf(m.of(source.KeyField()), m.of(source.ItemField()))
	case arrow.ListLikeType:
		return schema.ListOf(m.of(source.ElemField()))
	case *arrow.StructType:
		natural := schema.Type{Kind: schema.Struct}
		for _, field := range source.Fields() {
			natural.Fields = append(natural.Fields, schema.Field{Name: field.Name, Type: m.of(field)})
		}
		return natural
	case arrow.DecimalType:
		precision, scale := source.GetPrecision(), source.GetScale()
		if scale < 0 || scale > precision || precision > maxPrecision {
			// Only a JSON number keeps all the digits.
			return schema.Type{Kind: schema.JSON}
		}
		return schema.Type{Kind: schema.Decimal, Precision: uint8(precision), Scale: uint8(scale)}
	case *arrow.TimestampType:
		if source.TimeZone != "" {
			return schema.Type{Kind: schema.TimestampTZ}
		}
		return schema.Type{Kind: schema.Timestamp}
	}
	kind := plainKinds[source.ID()]
	var width int
	if sized, ok := source.(*arrow.FixedSizeBinaryType); ok {
		width = sized.ByteWidth
	}
	switch _, isDuration := durationUnits[extension]; {
	case isDuration && m.intervals && kind == schema.BigInt:
		kind = schema.Interval
	case extension == uuidExtension && width == uuidBytes:
		kind = schema.UUID
	case extension == int96Extension && width == packedBytes:
		kind = schema.Timestamp
	case extension == intervalExtension && width == packedBytes:
		kind = schema.Interval
	case extension == jsonExtension && kind == schema.Varchar:
		kind = schema.JSON
	}
	return schema.Type{Kind: kind}
}
