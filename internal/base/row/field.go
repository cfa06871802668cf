// Package row encodes values, rows and keys. docs/formats.md gives the bytes.
//
// A value is the bytes of one datum, read according to its type; nil is NULL. A field is a value
// behind its length. The fields of a row, of a list or of a struct follow one another.
// Encoders append to dst and return it. Decoded values alias their input.
package row

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// AppendNull appends a NULL field.
func AppendNull(dst []byte) []byte { return append(dst, 0) }

// AppendBytes appends a field that is not NULL, even when value is nil.
func AppendBytes[T string | []byte](dst []byte, value T) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(value))+1), value...)
}

// AppendValue appends a value that Next returned.
func AppendValue(dst, value []byte) []byte {
	if value == nil {
		return AppendNull(dst)
	}
	return AppendBytes(dst, value)
}

// Next splits the first field off fields.
func Next(fields []byte) (value, rest []byte) {
	size, width := uint64(fields[0]), 1
	if size == 0 {
		return nil, fields[1:]
	}
	if size >= 0x80 {
		size, width = binary.Uvarint(fields)
	}
	end := width + int(size) - 1
	return fields[width:end:end], fields[end:]
}

// Cut is Next for bytes that may be malformed. It reports whether they start with a whole field.
func Cut(fields []byte) (value, rest []byte, whole bool) {
	size, width := binary.Uvarint(fields)
	if width <= 0 || size > uint64(len(fields)-width)+1 || size == 0 && width > 1 {
		return nil, nil, false
	}
	value, rest = Next(fields)
	return value, rest, true
}

// At returns the value of the field at position.
func At(fields []byte, position int) []byte {
	value, rest := Next(fields)
	for range position {
		value, rest = Next(rest)
	}
	return value
}

// Split appends the values of all fields to dst.
func Split(dst [][]byte, fields []byte) [][]byte {
	for len(fields) > 0 {
		var value []byte
		value, fields = Next(fields)
		dst = append(dst, value)
	}
	return dst
}

// Begin starts a field whose length is not known yet. Append its value, then call End with start.
func Begin(dst []byte) (extended []byte, start int) { return append(dst, 0), len(dst) }

// End finishes the field that Begin started.
func End(dst []byte, start int) []byte {
	size := uint64(len(dst) - start)
	if size < 0x80 {
		dst[start] = byte(size)
		return dst
	}
	extra := (bits.Len64(size)+6)/7 - 1
	dst = append(dst, make([]byte, extra)...)
	copy(dst[start+1+extra:], dst[start+1:])
	binary.PutUvarint(dst[start:], size)
	return dst
}

// AppendBool appends a BOOLEAN field.
func AppendBool(dst []byte, value bool) []byte {
	if value {
		return AppendInt(dst, 1)
	}
	return AppendInt(dst, 0)
}

// Bool reads a BOOLEAN value.
func Bool(value []byte) bool { return value[0] != 0 }

// AppendFloat appends a FLOAT field.
func AppendFloat(dst []byte, value float32) []byte {
	return binary.LittleEndian.AppendUint32(append(dst, 5), math.Float32bits(value))
}

// AppendDouble appends a DOUBLE field.
func AppendDouble(dst []byte, value float64) []byte {
	return binary.LittleEndian.AppendUint64(append(dst, 9), math.Float64bits(value))
}

// Float reads a FLOAT or DOUBLE value.
func Float(value []byte) float64 {
	if len(value) == 4 {
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(value)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(value))
}

// AppendInterval appends an INTERVAL field.
func AppendInterval(dst []byte, months, days int32, micros int64) []byte {
	dst = binary.LittleEndian.AppendUint32(append(dst, 17), uint32(months))
	dst = binary.LittleEndian.AppendUint32(dst, uint32(days))
	return binary.LittleEndian.AppendUint64(dst, uint64(micros))
}

// Interval reads an INTERVAL value.
func Interval(value []byte) (months, days int32, micros int64) {
	return int32(binary.LittleEndian.Uint32(value)), int32(binary.LittleEndian.Uint32(value[4:])),
		int64(binary.LittleEndian.Uint64(value[8:]))
}

// AppendStored appends a row as the log and the index hold it: its table's layout, then its fields.
func AppendStored(dst []byte, layout uint32, fields []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(layout)), fields...)
}

// Stored splits a row that AppendStored wrote.
func Stored(stored []byte) (layout uint32, fields []byte) {
	number, width := binary.Uvarint(stored)
	return uint32(number), stored[width:]
}
