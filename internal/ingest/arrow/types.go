package arrow

import (
	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"tarn/internal/base/schema"
	"tarn/internal/ingest/infer"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

// The extension types that are understood. Those of Parquet are tarn's own, for what Arrow has no type for.
const (
	UUIDExtension     = "arrow.uuid"
	JSONExtension     = "arrow.json"
	Int96Extension    = "parquet.int96"
	IntervalExtension = "parquet.interval"
	// DurationExtension and a unit mark the integers that a Parquet file's Arrow schema calls durations.
	DurationExtension = "parquet.duration."
	// PackedBytes is the size of an INT96 and of a Parquet interval.
	PackedBytes = 12
	UUIDBytes   = 16
)

var durationUnits = map[string]arrow.TimeUnit{
	DurationExtension + "s": arrow.Second, DurationExtension + "ms": arrow.Millisecond,
	DurationExtension + "us": arrow.Microsecond, DurationExtension + "ns": arrow.Nanosecond,
}

var plainKinds = map[arrow.Type]schema.Kind{
	arrow.BOOL: schema.Boolean,
	arrow.INT8: schema.TinyInt, arrow.INT16: schema.SmallInt, arrow.INT32: schema.Integer, arrow.INT64: schema.BigInt,
	arrow.UINT8: schema.UTinyInt, arrow.UINT16: schema.USmallInt,
	arrow.UINT32: schema.UInteger, arrow.UINT64: schema.UBigInt,
	arrow.FLOAT16: schema.Float, arrow.FLOAT32: schema.Float, arrow.FLOAT64: schema.Double,
	arrow.NULL: schema.Varchar, arrow.STRING: schema.Varchar,
	arrow.LARGE_STRING: schema.Varchar, arrow.STRING_VIEW: schema.Varchar,
	arrow.BINARY: schema.Blob, arrow.LARGE_BINARY: schema.Blob,
	arrow.BINARY_VIEW: schema.Blob, arrow.FIXED_SIZE_BINARY: schema.Blob,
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

// typeOf returns the type that holds the values of a field as they are. With intervals, it has an
// INTERVAL for each Parquet duration.
func typeOf(field arrow.Field, intervals bool) schema.Type {
	return typeOfValues(field.Type, extensionName(field), intervals)
}

func typeOfValues(source arrow.DataType, extension string, intervals bool) schema.Type {
	switch source := source.(type) {
	case arrow.ExtensionType:
		return typeOfValues(source.StorageType(), source.ExtensionName(), intervals)
	case *arrow.DictionaryType:
		return typeOfValues(source.ValueType, extension, intervals)
	case *arrow.RunEndEncodedType:
		return typeOfValues(source.Encoded(), extension, intervals)
	case *arrow.MapType:
		return schema.MapOf(typeOf(source.KeyField(), intervals), typeOf(source.ItemField(), intervals))
	case arrow.ListLikeType:
		return schema.ListOf(typeOf(source.ElemField(), intervals))
	case *arrow.StructType:
		natural := schema.Type{Kind: schema.Struct}
		for _, field := range source.Fields() {
			natural.Fields = append(natural.Fields, schema.Field{Name: field.Name, Type: typeOf(field, intervals)})
		}
		return natural
	case arrow.DecimalType:
		precision, scale := source.GetPrecision(), source.GetScale()
		if scale < 0 || scale > precision || precision > parse.MaxPrecision {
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
	case isDuration && intervals && kind == schema.BigInt:
		kind = schema.Interval
	case extension == UUIDExtension && width == UUIDBytes:
		kind = schema.UUID
	case extension == Int96Extension && width == PackedBytes:
		kind = schema.Timestamp
	case extension == IntervalExtension && width == PackedBytes:
		kind = schema.Interval
	case extension == JSONExtension && kind == schema.Varchar:
		kind = schema.JSON
	}
	return schema.Type{Kind: kind}
}

// ToColumns returns the sink that adds columns to a new table.
func ToColumns(table *infer.Table) Sink { return batchGuess{table} }

type batchGuess struct{ table *infer.Table }

func (g batchGuess) Open(source *arrow.Schema) (bool, error) {
	for i, name := range load.ColumnNames(fieldNames(source)) {
		if load.IsReserved([]byte(name)) {
			continue
		}
		column, err := g.table.Add([]byte(name))
		if field := source.Field(i); err == nil && field.Type.ID() != arrow.NULL {
			err = column.Declare(typeOf(field, false), typeOf(field, true))
		}
		if err != nil {
			return false, err
		}
	}
	return false, nil
}

func (batchGuess) Read(arrow.RecordBatch) error { return nil }
