package lake

import (
	"encoding/binary"

	"github.com/parquet-go/parquet-go"

	"tarn/internal/row"
	"tarn/internal/schema"
)

// leafForm is how a type that is not nested lies in Parquet. Only types that Delta has are used.
type leafForm uint8

const (
	asBoolean leafForm = iota
	asInt32
	asInt64
	asInt128
	asFloat
	asDouble
	asBytes
	asText
)

func leafOf(t *schema.Type) (leafForm, parquet.Node) {
	switch t.Kind {
	case schema.Boolean:
		return asBoolean, parquet.Leaf(parquet.BooleanType)
	case schema.TinyInt, schema.SmallInt, schema.Integer:
		return asInt32, parquet.Int(t.Kind.Bits())
	case schema.UTinyInt, schema.USmallInt:
		return asInt32, parquet.Int(2 * t.Kind.Bits())
	case schema.BigInt, schema.UInteger, schema.Time:
		return asInt64, parquet.Int(64)
	case schema.UBigInt:
		return decimalLeaf(20, 0)
	case schema.Decimal:
		return decimalLeaf(int(t.Precision), int(t.Scale))
	case schema.Float:
		return asFloat, parquet.Leaf(parquet.FloatType)
	case schema.Double:
		return asDouble, parquet.Leaf(parquet.DoubleType)
	case schema.Date:
		return asInt32, parquet.Date()
	case schema.Timestamp, schema.TimestampTZ:
		return asInt64, parquet.TimestampAdjusted(parquet.Microsecond, t.Kind == schema.TimestampTZ)
	case schema.Varchar, schema.JSON:
		return asBytes, parquet.String()
	case schema.Blob:
		return asBytes, parquet.Leaf(parquet.ByteArrayType)
	}
	return asText, parquet.String()
}

func decimalLeaf(precision, scale int) (leafForm, parquet.Node) {
	switch {
	case precision <= 9:
		return asInt32, parquet.Decimal(scale, precision, parquet.Int32Type)
	case precision <= 18:
		return asInt64, parquet.Decimal(scale, precision, parquet.Int64Type)
	}
	return asInt128, parquet.Decimal(scale, precision, parquet.FixedLenByteArrayType(16))
}

// toParquet converts a value. Bytes that the result points to are appended to arena.
func (n *node) toParquet(arena, value []byte) (parquet.Value, []byte) {
	start := len(arena)
	switch n.form {
	case asBoolean:
		return parquet.BooleanValue(row.Bool(value)), arena
	case asInt32:
		return parquet.Int32Value(int32(row.Int(value))), arena
	case asInt64:
		return parquet.Int64Value(row.Int(value)), arena
	case asFloat:
		return parquet.FloatValue(float32(row.Float(value))), arena
	case asDouble:
		return parquet.DoubleValue(row.Float(value)), arena
	case asInt128:
		high, low := row.Int128(value)
		arena = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(arena, uint64(high)), low)
		return parquet.FixedLenByteArrayValue(arena[start:]), arena
	case asText:
		arena = row.AppendText(arena, n.typ, value)
	default:
		arena = append(arena, value...)
	}
	return parquet.ByteArrayValue(arena[start:]), arena
}

// appendField is the inverse of toParquet.
func (n *node) appendField(dst []byte, value parquet.Value) ([]byte, error) {
	switch n.form {
	case asBoolean:
		return row.AppendBool(dst, value.Boolean()), nil
	case asInt32:
		return row.AppendInt(dst, int64(value.Int32())), nil
	case asInt64:
		return row.AppendInt(dst, value.Int64()), nil
	case asFloat:
		return row.AppendFloat(dst, value.Float()), nil
	case asDouble:
		return row.AppendDouble(dst, value.Double()), nil
	case asInt128:
		data := value.ByteArray()
		return row.AppendInt128(dst, int64(binary.BigEndian.Uint64(data)), binary.BigEndian.Uint64(data[8:])), nil
	case asText:
		return row.ParseText(dst, n.typ, value.ByteArray())
	}
	return row.AppendBytes(dst, value.ByteArray()), nil
}
