package values

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5/pgtype"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// PostgreSQL counts from 2000-01-01, and tarn from 1970-01-01.
const (
	epochDays   = 10_957
	epochMicros = epochDays * secondsPerDay * microsPerSecond
)

var errTooFar = fault.Bad("22008", "the date or time is out of range")

// appendBinary writes a value of t, which is not text, as one of wire.
func appendBinary(dst []byte, t *schema.Type, wire *Type, value []byte) ([]byte, error) {
	switch wire.Kind {
	case schema.Boolean:
		return append(dst, value[0]), nil
	case schema.SmallInt:
		return binary.BigEndian.AppendUint16(dst, uint16(row.Int(value))), nil
	case schema.Integer:
		return binary.BigEndian.AppendUint32(dst, uint32(row.Int(value))), nil
	case schema.BigInt, schema.Time:
		return binary.BigEndian.AppendUint64(dst, uint64(row.Int(value))), nil
	case schema.Float:
		return binary.BigEndian.AppendUint32(dst, binary.LittleEndian.Uint32(value)), nil
	case schema.Double:
		return binary.BigEndian.AppendUint64(dst, binary.LittleEndian.Uint64(value)), nil
	case schema.Decimal:
		return appendNumeric(dst, t, value)
	case schema.Date:
		days, err := fromUnix(row.Int(value), epochDays, row.InfiniteDate)
		return binary.BigEndian.AppendUint32(dst, uint32(days)), err
	case schema.Timestamp, schema.TimestampTZ:
		micros, err := fromUnix(microsOf(t.Kind, value), epochMicros, row.InfiniteTimestamp)
		return binary.BigEndian.AppendUint64(dst, uint64(micros)), err
	case schema.Interval:
		months, days, micros := row.Interval(value)
		dst = binary.BigEndian.AppendUint64(dst, uint64(micros))
		return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(dst, uint32(days)), uint32(months)), nil
	}
	return append(dst, value...), nil
}

// fromUnix moves the epoch. PostgreSQL's negative infinity is one below tarn's.
func fromUnix(count, epoch, infinity int64) (int64, error) {
	switch {
	case count == infinity:
		return infinity, nil
	case count == -infinity:
		return -infinity - 1, nil
	case count < epoch-infinity:
		return 0, errTooFar
	}
	return count - epoch, nil
}

func toUnix(count, epoch, infinity int64) (int64, error) {
	switch {
	case count == infinity:
		return infinity, nil
	case count == -infinity-1:
		return -infinity, nil
	case count >= infinity-epoch:
		return 0, errTooFar
	}
	return count + epoch, nil
}

// The signs of a binary NUMERIC.
const (
	numericNegative = 0x4000
	numericNaN      = 0xc000
	numericInfinity = 0xd000
	numericMinusInf = 0xf000
)

var specialNumerics = map[uint16]string{numericNaN: "NaN", numericInfinity: "Infinity", numericMinusInf: "-Infinity"}

// appendNumeric writes a count of digits in base 10,000, the weight of the first, a sign, a scale and the digits.
func appendNumeric(dst []byte, t *schema.Type, value []byte) ([]byte, error) {
	text := string(row.AppendText(nil, t, value))
	for sign, special := range specialNumerics {
		if text == special {
			return binary.BigEndian.AppendUint64(dst, uint64(sign)<<16), nil
		}
	}
	if strings.Contains(text, "e") {
		text = strconv.FormatFloat(row.Float(value), 'f', -1, 8*len(value))
	}
	sign := 0
	text, negative := strings.CutPrefix(text, "-")
	whole, fraction, _ := strings.Cut(text, ".")
	padded := "000"[:-len(whole)&3] + whole + fraction + "000"[:-len(fraction)&3]
	weight := (len(whole)+3)/4 - 1
	for strings.HasPrefix(padded, "0000") {
		padded, weight = padded[4:], weight-1
	}
	for strings.HasSuffix(padded, "0000") {
		padded = padded[:len(padded)-4]
	}
	if padded == "" {
		weight = 0
	} else if negative {
		sign = numericNegative
	}
	for _, word := range []int{len(padded) / 4, weight, sign, len(fraction)} {
		dst = binary.BigEndian.AppendUint16(dst, uint16(word))
	}
	for ; padded != ""; padded = padded[4:] {
		digit, err := strconv.ParseUint(padded[:4], 10, 16)
		if err != nil {
			return nil, err
		}
		dst = binary.BigEndian.AppendUint16(dst, uint16(digit))
	}
	return dst, nil
}

func errBinary(t *Type) error { return fault.Bad("22P03", "the bytes are not a binary %s", t.Spelling) }

// maxNumericWeight is past the range of a DOUBLE, the widest number that tarn has.
const maxNumericWeight = 100

func readNumeric(t *Type, data []byte) (any, error) {
	if len(data) < 8 || len(data) != 8+2*int(binary.BigEndian.Uint16(data)) {
		return nil, errBinary(t)
	}
	weight, sign, scale := int(int16(binary.BigEndian.Uint16(data[2:]))), binary.BigEndian.Uint16(data[4:]), int(binary.BigEndian.Uint16(data[6:]))
	if special, is := specialNumerics[sign]; is {
		return special, nil
	}
	if weight > maxNumericWeight || scale > 4*maxNumericWeight {
		return nil, fault.Bad(fault.StateOutOfRange, "the number has too many digits")
	}
	var digits []byte
	for place := max(weight, 0); place >= -(scale+3)/4; place-- {
		digit := 0
		if at := 8 + 2*(weight-place); at >= 8 && at < len(data) {
			digit = int(binary.BigEndian.Uint16(data[at:]))
		}
		if digit > 9999 {
			return nil, errBinary(t)
		}
		digits = appendPadded(digits, digit, 4)
	}
	point := 4 * (max(weight, 0) + 1)
	text := string(digits[:point]) + "." + string(digits[point:point+scale])
	if sign == numericNegative {
		text = "-" + text
	}
	return parseNumeric(t, text)
}

func readBinary(t *Type, data []byte) (any, error) {
	if t.Size > 0 && t.Kind != schema.Varchar && len(data) != int(t.Size) {
		return nil, errBinary(t)
	}
	var integer int64
	for i := 0; i < len(data) && i < 8; i++ {
		if integer = integer<<8 | int64(data[i]); i == 0 && t.Kind != schema.UInteger {
			integer = int64(int8(data[0]))
		}
	}
	var err error
	switch t.Kind {
	case schema.Boolean:
		return integer != 0, nil
	case schema.SmallInt, schema.Integer, schema.BigInt, schema.UInteger:
		return json.Number(strconv.FormatInt(integer, 10)), nil
	case schema.Float:
		return floatValue(float64(math.Float32frombits(uint32(integer)))), nil
	case schema.Double:
		return floatValue(math.Float64frombits(uint64(integer))), nil
	case schema.Decimal:
		return readNumeric(t, data)
	case schema.Blob:
		return Bytes(data), nil
	case schema.Varchar, schema.JSON:
		// JSONB starts with the version of its format.
		if t.OID == pgtype.JSONBOID && len(data) > 0 {
			data = data[1:]
		}
		return parseText(t, data)
	case schema.UUID:
		return spelt(t, row.AppendBytes(nil, data)), nil
	case schema.Interval:
		return spelt(t, row.AppendInterval(nil, int32(binary.BigEndian.Uint32(data[12:])), int32(binary.BigEndian.Uint32(data[8:])), integer)), nil
	case schema.Time:
		if integer < 0 || integer > secondsPerDay*microsPerSecond {
			err = errTooFar
		}
	case schema.Date:
		integer, err = toUnix(integer, epochDays, row.InfiniteDate)
	default:
		integer, err = toUnix(integer, epochMicros, row.InfiniteTimestamp)
	}
	return spelt(t, row.AppendInt(nil, integer)), err
}

func spelt(t *Type, field []byte) string {
	return string(row.AppendText(nil, &schema.Type{Kind: t.Kind}, row.At(field, 0)))
}

// readBinaryArray goes by the type that the array itself names.
func readBinaryArray(t *Type, data []byte) (any, error) {
	word := func() (value int, ok bool) {
		if ok = len(data) >= 4; ok {
			value, data = int(int32(binary.BigEndian.Uint32(data))), data[4:]
		}
		return value, ok
	}
	dimensions, _ := word()
	word()
	oid, ok := word()
	element, known := Find(OID(oid))
	if dimensions > 1 {
		return nil, errDimensions
	} else if !ok || !known || element.IsArray {
		return nil, errBinary(t)
	}
	count, list := 0, []any{}
	if dimensions == 1 {
		count, _ = word()
		word()
	}
	for range count {
		size, ok := word()
		if !ok || size < -1 || size > len(data) {
			return nil, errBinary(t)
		} else if size == -1 {
			list = append(list, nil)
			continue
		}
		value, err := readBinary(element.Type, data[:size])
		if err != nil {
			return nil, err
		}
		list, data = append(list, value), data[size:]
	}
	if len(data) > 0 {
		return nil, errBinary(t)
	}
	return list, nil
}
