package format

import (
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

const (
	// arrowBatchBytes ends a record batch, which is held in memory until it is whole.
	arrowBatchBytes = 4 << 20
	// arrowSlotBytes is the most that a value takes in a batch besides its own bytes, even if NULL.
	arrowSlotBytes = 16
)

// arrowWriter writes Arrow's IPC stream.
type arrowWriter struct {
	check  rangeCheck
	batch  *array.RecordBuilder
	stream *ipc.Writer
	// rowSlots counts the values of a row, and batchBytes estimates the batch from above.
	rowSlots, batchBytes int
}

func openArrow(w io.Writer, columns []schema.Field) (Writer, error) {
	columns = renamed(columns)
	described := arrow.NewSchema(arrowFields(columns), nil)
	return &arrowWriter{
		check:    rangeCheck{format: "Arrow", columns: columns, nanoIntervals: true},
		batch:    array.NewRecordBuilder(memory.DefaultAllocator, described),
		stream:   ipc.NewWriter(w, ipc.WithSchema(described)),
		rowSlots: countSlots(columns),
	}, nil
}

func countSlots(fields []schema.Field) int {
	count := len(fields)
	for _, field := range fields {
		count += countSlots(field.Type.Fields)
	}
	return count
}

func (w *arrowWriter) Write(fields []byte) error {
	if err := w.check.row(fields); err != nil {
		return err
	}
	w.batchBytes += len(fields) + arrowSlotBytes*w.rowSlots
	for _, column := range w.batch.Fields() {
		fields = appendToArrow(column, fields)
	}
	if w.batchBytes < arrowBatchBytes {
		return nil
	}
	return w.writeBatch()
}

func (w *arrowWriter) writeBatch() error {
	batch := w.batch.NewRecordBatch()
	defer batch.Release()
	w.batchBytes = 0
	return w.stream.Write(batch)
}

func (w *arrowWriter) Close() error {
	if w.batchBytes > 0 {
		if err := w.writeBatch(); err != nil {
			return err
		}
	}
	return w.stream.Close()
}

var arrowTypes = map[schema.Kind]arrow.DataType{
	schema.Boolean:     arrow.FixedWidthTypes.Boolean,
	schema.TinyInt:     arrow.PrimitiveTypes.Int8,
	schema.SmallInt:    arrow.PrimitiveTypes.Int16,
	schema.Integer:     arrow.PrimitiveTypes.Int32,
	schema.BigInt:      arrow.PrimitiveTypes.Int64,
	schema.HugeInt:     &arrow.Decimal128Type{Precision: hugeDigits},
	schema.UTinyInt:    arrow.PrimitiveTypes.Uint8,
	schema.USmallInt:   arrow.PrimitiveTypes.Uint16,
	schema.UInteger:    arrow.PrimitiveTypes.Uint32,
	schema.UBigInt:     arrow.PrimitiveTypes.Uint64,
	schema.UHugeInt:    &arrow.Decimal128Type{Precision: hugeDigits},
	schema.Date:        arrow.FixedWidthTypes.Date32,
	schema.Time:        arrow.FixedWidthTypes.Time64us,
	schema.Timestamp:   &arrow.TimestampType{Unit: arrow.Microsecond},
	schema.TimestampTZ: &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"},
	schema.TimestampNS: &arrow.TimestampType{Unit: arrow.Nanosecond},
	schema.Float:       arrow.PrimitiveTypes.Float32,
	schema.Double:      arrow.PrimitiveTypes.Float64,
	schema.Varchar:     arrow.BinaryTypes.String,
	schema.JSON:        arrow.BinaryTypes.String,
	schema.Blob:        arrow.BinaryTypes.Binary,
	schema.UUID:        &arrow.FixedSizeBinaryType{ByteWidth: 16},
	schema.Interval:    arrow.FixedWidthTypes.MonthDayNanoInterval,
}

// arrowExtensions holds Arrow's canonical extension types. A reader without them sees arrowTypes.
var arrowExtensions = map[schema.Kind]string{schema.UUID: "arrow.uuid", schema.JSON: "arrow.json"}

func arrowFields(fields []schema.Field) []arrow.Field {
	converted := make([]arrow.Field, len(fields))
	for i, field := range fields {
		converted[i] = arrow.Field{Name: field.Name, Type: arrowType(field.Type), Nullable: true}
		if name, extended := arrowExtensions[field.Type.Kind]; extended {
			converted[i].Metadata = arrow.NewMetadata([]string{ipc.ExtensionTypeKeyName, ipc.ExtensionMetadataKeyName}, []string{name, ""})
		}
	}
	return converted
}

func arrowType(t schema.Type) arrow.DataType {
	switch parts := arrowFields(t.Fields); t.Kind {
	case schema.Decimal:
		return &arrow.Decimal128Type{Precision: int32(t.Precision), Scale: int32(t.Scale)}
	case schema.List:
		parts[0].Name = "item"
		return arrow.ListOfField(parts[0])
	case schema.Map:
		parts[0].Nullable = false
		return arrow.MapOfFields(parts[0], parts[1])
	case schema.Struct:
		return arrow.StructOf(parts...)
	}
	return arrowTypes[t.Kind]
}

// appendToArrow moves the first field into a builder.
func appendToArrow(builder array.Builder, fields []byte) (rest []byte) {
	value, rest := row.Next(fields)
	if value == nil {
		builder.AppendNull()
		return rest
	}
	switch b := builder.(type) {
	case *array.ListBuilder:
		for b.Append(true); len(value) > 0; {
			value = appendToArrow(b.ValueBuilder(), value)
		}
	case *array.MapBuilder:
		for b.Append(true); len(value) > 0; {
			value = appendToArrow(b.ItemBuilder(), appendToArrow(b.KeyBuilder(), value))
		}
	case *array.StructBuilder:
		b.Append(true)
		for i := range b.NumField() {
			value = appendToArrow(b.FieldBuilder(i), value)
		}
	default:
		appendScalarToArrow(builder, value)
	}
	return rest
}

func appendScalarToArrow(builder array.Builder, value []byte) {
	switch b := builder.(type) {
	case *array.BooleanBuilder:
		b.Append(row.Bool(value))
	case *array.Int8Builder:
		b.Append(int8(row.Int(value)))
	case *array.Int16Builder:
		b.Append(int16(row.Int(value)))
	case *array.Int32Builder:
		b.Append(int32(row.Int(value)))
	case *array.Int64Builder:
		b.Append(row.Int(value))
	case *array.Uint8Builder:
		b.Append(uint8(row.Int(value)))
	case *array.Uint16Builder:
		b.Append(uint16(row.Int(value)))
	case *array.Uint32Builder:
		b.Append(uint32(row.Int(value)))
	case *array.Uint64Builder:
		b.Append(uint64(row.Int(value)))
	case *array.Decimal128Builder:
		b.Append(decimal128.New(row.Int128(value)))
	case *array.Date32Builder:
		b.Append(arrow.Date32(row.Int(value)))
	case *array.Time64Builder:
		b.Append(arrow.Time64(row.Int(value)))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(row.Int(value)))
	case *array.Float32Builder:
		b.Append(float32(row.Float(value)))
	case *array.Float64Builder:
		b.Append(row.Float(value))
	case *array.StringBuilder:
		b.BinaryBuilder.Append(value)
	case *array.BinaryBuilder:
		b.Append(value)
	case *array.FixedSizeBinaryBuilder:
		b.Append(value)
	case *array.MonthDayNanoIntervalBuilder:
		months, days, micros := row.Interval(value)
		b.Append(arrow.MonthDayNanoInterval{Months: months, Days: days, Nanoseconds: micros * nanosPerMicro})
	}
}
