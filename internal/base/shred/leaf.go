package shred

import (
	"encoding/binary"

	"github.com/parquet-go/parquet-go"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// form is how a value that is not nested lies in Parquet: one of its physical types, or one of these.
// An integer keeps its low bits.
type form = parquet.Kind

const (
	// asInt128 is 16 bytes, big-endian.
	asInt128 form = parquet.FixedLenByteArray + 1 + iota
	// asText is what row.AppendText writes.
	asText
)

func formOf(kind schema.Kind, stored parquet.Node) form {
	physical := stored.Type().Kind()
	switch {
	case physical == parquet.FixedLenByteArray && kind.StoredAsInteger():
		return asInt128
	case physical == parquet.ByteArray && kind.Traits().Width > 0:
		return asText
	}
	return physical
}

// parquetType gives a decimal its narrowest form.
func parquetType(t schema.Type) parquet.Node {
	physical := parquet.FixedLenByteArrayType(16)
	switch {
	case t.Kind != schema.Decimal:
		return t.Kind.Traits().Parquet
	case t.Precision <= 9:
		physical = parquet.Int32Type
	case t.Precision <= 18:
		physical = parquet.Int64Type
	}
	return parquet.Decimal(int(t.Scale), int(t.Precision), physical)
}

// toParquet converts a value. Bytes that the result points to are appended to arena.
func (n *node) toParquet(arena, value []byte) (parquet.Value, []byte) {
	start := len(arena)
	switch n.form {
	case parquet.Boolean:
		return parquet.BooleanValue(row.Bool(value)), arena
	case parquet.Int32:
		return parquet.Int32Value(int32(row.Int(value))), arena
	case parquet.Int64:
		return parquet.Int64Value(row.Int(value)), arena
	case parquet.Float:
		return parquet.FloatValue(float32(row.Float(value))), arena
	case parquet.Double:
		return parquet.DoubleValue(row.Float(value)), arena
	case asInt128:
		high, low := row.Int128(value)
		arena = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(arena, uint64(high)), low)
		return parquet.FixedLenByteArrayValue(arena[start:]), arena
	case parquet.FixedLenByteArray:
		arena = append(arena, value...)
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
	case parquet.Boolean:
		return row.AppendBool(dst, value.Boolean()), nil
	case parquet.Int32:
		return row.AppendInt(dst, int64(value.Int32())), nil
	case parquet.Int64:
		return row.AppendInt(dst, value.Int64()), nil
	case parquet.Float:
		return row.AppendFloat(dst, value.Float()), nil
	case parquet.Double:
		return row.AppendDouble(dst, value.Double()), nil
	case asInt128:
		data := value.ByteArray()
		return row.AppendInt128(dst, int64(binary.BigEndian.Uint64(data)), binary.BigEndian.Uint64(data[8:])), nil
	case asText:
		return row.ParseText(dst, n.typ, value.ByteArray())
	}
	return row.AppendBytes(dst, value.ByteArray()), nil
}
