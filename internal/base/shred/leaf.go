package shred

import (
	"encoding/binary"

	"github.com/parquet-go/parquet-go"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// Form is how a value that is not nested lies in Parquet.
type Form uint8

// The forms. An integer keeps its low bits, and AsText is what row.AppendText writes.
const (
	AsBoolean Form = iota
	AsInt32
	AsInt64
	AsInt128
	AsFloat
	AsDouble
	AsBytes
	AsFixedBytes
	AsText
)

// Leaf maps the types that every reader of Parquet knows to themselves, and the others to text.
func Leaf(t *schema.Type) (Form, parquet.Node) {
	switch t.Kind {
	case schema.Boolean:
		return AsBoolean, parquet.Leaf(parquet.BooleanType)
	case schema.TinyInt, schema.SmallInt, schema.Integer:
		return AsInt32, parquet.Int(t.Kind.Bits())
	case schema.BigInt:
		return AsInt64, parquet.Int(64)
	case schema.Decimal:
		return DecimalLeaf(int(t.Precision), int(t.Scale))
	case schema.Float:
		return AsFloat, parquet.Leaf(parquet.FloatType)
	case schema.Double:
		return AsDouble, parquet.Leaf(parquet.DoubleType)
	case schema.Date:
		return AsInt32, parquet.Date()
	case schema.Timestamp, schema.TimestampTZ:
		return AsInt64, parquet.TimestampAdjusted(parquet.Microsecond, t.Kind == schema.TimestampTZ)
	case schema.Varchar, schema.JSON:
		return AsBytes, parquet.String()
	case schema.Blob:
		return AsBytes, parquet.Leaf(parquet.ByteArrayType)
	}
	return AsText, parquet.String()
}

// DecimalLeaf returns the narrowest form of a decimal.
func DecimalLeaf(precision, scale int) (Form, parquet.Node) {
	switch {
	case precision <= 9:
		return AsInt32, parquet.Decimal(scale, precision, parquet.Int32Type)
	case precision <= 18:
		return AsInt64, parquet.Decimal(scale, precision, parquet.Int64Type)
	}
	return AsInt128, parquet.Decimal(scale, precision, parquet.FixedLenByteArrayType(16))
}

// toParquet converts a value. Bytes that the result points to are appended to arena.
func (n *node) toParquet(arena, value []byte) (parquet.Value, []byte) {
	start := len(arena)
	switch n.form {
	case AsBoolean:
		return parquet.BooleanValue(row.Bool(value)), arena
	case AsInt32:
		return parquet.Int32Value(int32(row.Int(value))), arena
	case AsInt64:
		return parquet.Int64Value(row.Int(value)), arena
	case AsFloat:
		return parquet.FloatValue(float32(row.Float(value))), arena
	case AsDouble:
		return parquet.DoubleValue(row.Float(value)), arena
	case AsInt128:
		high, low := row.Int128(value)
		arena = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(arena, uint64(high)), low)
		return parquet.FixedLenByteArrayValue(arena[start:]), arena
	case AsFixedBytes:
		arena = append(arena, value...)
		return parquet.FixedLenByteArrayValue(arena[start:]), arena
	case AsText:
		arena = row.AppendText(arena, n.typ, value)
	default:
		arena = append(arena, value...)
	}
	return parquet.ByteArrayValue(arena[start:]), arena
}

// appendField is the inverse of toParquet.
func (n *node) appendField(dst []byte, value parquet.Value) ([]byte, error) {
	switch n.form {
	case AsBoolean:
		return row.AppendBool(dst, value.Boolean()), nil
	case AsInt32:
		return row.AppendInt(dst, int64(value.Int32())), nil
	case AsInt64:
		return row.AppendInt(dst, value.Int64()), nil
	case AsFloat:
		return row.AppendFloat(dst, value.Float()), nil
	case AsDouble:
		return row.AppendDouble(dst, value.Double()), nil
	case AsInt128:
		data := value.ByteArray()
		return row.AppendInt128(dst, int64(binary.BigEndian.Uint64(data)), binary.BigEndian.Uint64(data[8:])), nil
	case AsText:
		return row.ParseText(dst, n.typ, value.ByteArray())
	}
	return row.AppendBytes(dst, value.ByteArray()), nil
}
