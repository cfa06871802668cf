package row

import (
	"encoding/binary"
	"math/big"
	"math/bits"
	"slices"
)

// Every kind that is schema.Kind.StoredAsInteger shares one encoding: the shortest
// little-endian two's complement. So equal numbers have equal bytes, whatever their width.

// AppendInt appends an integer field.
func AppendInt(dst []byte, value int64) []byte {
	size := bits.Len64(uint64(value^(value>>63)))/8 + 1
	dst = binary.LittleEndian.AppendUint64(append(dst, byte(size+1)), uint64(value))
	return dst[:len(dst)-8+size]
}

// AppendInt128 appends a signed 128-bit integer field.
func AppendInt128(dst []byte, high int64, low uint64) []byte {
	if high == int64(low)>>63 {
		return AppendInt(dst, int64(low))
	}
	size := 8 + bits.Len64(uint64(high^(high>>63)))/8 + 1
	dst = binary.LittleEndian.AppendUint64(append(dst, byte(size+1)), low)
	dst = binary.LittleEndian.AppendUint64(dst, uint64(high))
	return dst[:len(dst)-16+size]
}

// AppendUint128 appends an unsigned 128-bit integer field.
func AppendUint128(dst []byte, high, low uint64) []byte {
	if int64(high) >= 0 {
		return AppendInt128(dst, int64(high), low)
	}
	dst = binary.LittleEndian.AppendUint64(append(dst, 18), low)
	return append(binary.LittleEndian.AppendUint64(dst, high), 0)
}

// AppendBig appends an integer field for a value that fits a signed or unsigned 128-bit integer.
func AppendBig(dst []byte, value *big.Int) []byte {
	var buf [16]byte
	value.FillBytes(buf[:])
	high, low := binary.BigEndian.Uint64(buf[:]), binary.BigEndian.Uint64(buf[8:])
	if value.Sign() >= 0 {
		return AppendUint128(dst, high, low)
	}
	low, borrow := bits.Sub64(0, low, 0)
	high, _ = bits.Sub64(0, high, borrow)
	return AppendInt128(dst, int64(high), low)
}

// FitsInt64 reports whether Int reads an integer value whole.
func FitsInt64(value []byte) bool { return len(value) <= 8 }

// Int reads the low 64 bits of an integer value.
func Int(value []byte) int64 {
	if len(value) >= 8 {
		return int64(binary.LittleEndian.Uint64(value))
	}
	result := int64(int8(value[len(value)-1]))
	for i := len(value) - 2; i >= 0; i-- {
		result = result<<8 | int64(value[i])
	}
	return result
}

// Int128 reads the low 128 bits of an integer value.
func Int128(value []byte) (high int64, low uint64) {
	if FitsInt64(value) {
		small := Int(value)
		return small >> 63, uint64(small)
	}
	return Int(value[8:]), binary.LittleEndian.Uint64(value)
}

// Big reads an integer value of any width.
func Big(value []byte) *big.Int {
	bigEndian := slices.Clone(value)
	slices.Reverse(bigEndian)
	result := new(big.Int).SetBytes(bigEndian)
	if isNegative(value) {
		result.Sub(result, new(big.Int).Lsh(big.NewInt(1), uint(8*len(value))))
	}
	return result
}

func isNegative(value []byte) bool { return value[len(value)-1] >= 0x80 }
