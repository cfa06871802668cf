package row

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"tarn/internal/base/schema"
)

var (
	errNotANumber = errors.New("it is not a number")
	errOutOfRange = errors.New("it is out of range")
)

// maxDigits is the length of the widest integer, 2^128 - 1.
const maxDigits = 39

func appendNumberText(dst, value []byte, scale int) []byte {
	start := len(dst)
	if FitsInt64(value) {
		dst = strconv.AppendInt(dst, Int(value), 10)
	} else {
		dst = Big(value).Append(dst, 10)
	}
	if scale == 0 {
		return dst
	}
	return InsertPoint(dst, start, scale)
}

// InsertPoint gives the integer that ends dst, from start on, so many decimal places.
func InsertPoint(dst []byte, start, scale int) []byte {
	if dst[start] == '-' {
		start++
	}
	for len(dst)-start <= scale {
		dst = slices.Insert(dst, start, '0')
	}
	return slices.Insert(dst, len(dst)-scale, '.')
}

func appendFloatText(dst []byte, value float64, bitSize int) []byte {
	size := math.Abs(value)
	switch {
	case math.IsNaN(value):
		return append(dst, "NaN"...)
	case math.IsInf(value, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(value, -1):
		return append(dst, "-Infinity"...)
	case size == 0 || size >= 1e-6 && size < 1e21:
		return strconv.AppendFloat(dst, value, 'f', -1, bitSize)
	}
	dst = strconv.AppendFloat(dst, value, 'e', -1, bitSize)
	if end := len(dst); dst[end-3] == '-' && dst[end-2] == '0' {
		dst = append(dst[:end-2], dst[end-1])
	}
	return dst
}

func parseFloat(dst []byte, kind schema.Kind, text string) ([]byte, error) {
	value, err := strconv.ParseFloat(text, kind.Bits())
	switch {
	case errors.Is(err, strconv.ErrRange):
		return nil, errOutOfRange
	case err != nil, strings.ContainsAny(text, "xX"):
		return nil, errNotANumber
	case kind == schema.Float:
		return AppendFloat(dst, float32(value)), nil
	}
	return AppendDouble(dst, value), nil
}

// parseNumber reads decimal notation, with an optional exponent, into an integer or DECIMAL.
func parseNumber(dst []byte, t *schema.Type, text string) ([]byte, error) {
	var buf [maxDigits + 1]byte
	negative, digits, exponent, ok := splitNumber(buf[:0], text)
	if !ok {
		return nil, errNotANumber
	}
	if len(digits) == 0 {
		return AppendInt(dst, 0), nil
	}
	for exponent += int(t.Scale); exponent < 0; exponent++ {
		if digits[len(digits)-1] != '0' {
			if t.Scale == 0 {
				return nil, errors.New("it has a fraction")
			}
			return nil, fmt.Errorf("it has more than %d decimal places", t.Scale)
		}
		digits = digits[:len(digits)-1]
	}
	length := len(digits) + exponent
	if length > maxDigits || t.Kind == schema.Decimal && length > int(t.Precision) || negative && t.Kind.IsUnsigned() {
		return nil, errOutOfRange
	}
	for range exponent {
		digits = append(digits, '0')
	}
	start := len(dst)
	if dst, ok = appendDigits(dst, negative, digits); !ok {
		return nil, errOutOfRange
	}
	if value, _ := Next(dst[start:]); t.Kind != schema.Decimal && !FitsInteger(t.Kind, value) {
		return nil, errOutOfRange
	}
	return dst, nil
}

// splitNumber appends the significant digits of text, whose value is digits times 10^exponent.
func splitNumber(digits []byte, text string) (negative bool, _ []byte, exponent int, ok bool) {
	if text != "" && (text[0] == '-' || text[0] == '+') {
		negative, text = text[0] == '-', text[1:]
	}
	inFraction := false
	for i := range len(text) {
		switch c := text[i]; {
		case c >= '0' && c <= '9':
			ok = true
			if inFraction {
				exponent--
			}
			if c != '0' || len(digits) > 0 {
				digits = append(digits, c)
			}
		case c == '.' && !inFraction:
			inFraction = true
		case c == 'e' || c == 'E':
			power, err := strconv.ParseInt(text[i+1:], 10, 32)
			return negative, digits, exponent + int(power), ok && err == nil
		default:
			return false, nil, 0, false
		}
	}
	return negative, digits, exponent, ok
}

func appendDigits(dst []byte, negative bool, digits []byte) (_ []byte, fits128 bool) {
	if len(digits) <= 18 {
		var value int64
		for _, digit := range digits {
			value = value*10 + int64(digit-'0')
		}
		if negative {
			value = -value
		}
		return AppendInt(dst, value), true
	}
	var high, low uint64
	for _, digit := range digits {
		overflow, highTens := bits.Mul64(high, 10)
		spill, lowTens := bits.Mul64(low, 10)
		var carry uint64
		low, carry = bits.Add64(lowTens, uint64(digit-'0'), 0)
		if high, carry = bits.Add64(highTens, spill, carry); overflow|carry != 0 {
			return dst, false
		}
	}
	if !negative {
		return AppendUint128(dst, high, low), true
	}
	low, borrow := bits.Sub64(0, low, 0)
	high, _ = bits.Sub64(0, high, borrow)
	return AppendInt128(dst, int64(high), low), int64(high) < 0
}

// FitsInteger reports whether an integer value is in the range of an integer kind.
func FitsInteger(kind schema.Kind, value []byte) bool {
	size := kind.Traits().Width
	if kind.IsUnsigned() {
		return !isNegative(value) && (len(value) <= size || len(value) == size+1 && value[size] == 0)
	}
	return len(value) <= size
}
