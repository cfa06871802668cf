package row

import (
	"math"
	"unsafe"

	"tarn/internal/base/schema"
)

// ParsePlain is ParseText for the numbers, dates and timestamps that programs write, such as -12.5 and
// 2026-01-02 03:04:05.5Z. It is much quicker, and reports false for all else, whether that is valid or not.
func ParsePlain(dst []byte, t *schema.Type, text []byte) (_ []byte, ok bool) {
	var value int64
	switch t.Kind.Family() {
	case schema.SignedFamily, schema.UnsignedFamily:
		value, ok = plainInteger(t.Kind, text)
	case schema.DecimalFamily:
		value, ok = plainDecimal(t, text)
	case schema.FloatFamily:
		return parsePlainFloat(dst, t.Kind, text)
	case schema.DateFamily:
		if len(text) == plainDateBytes {
			value, ok = plainDate(text)
		}
	case schema.TimestampFamily:
		if len(text) >= plainTimestampBytes && t.Kind != schema.TimestampNS {
			value, ok = plainTimestamp(text)
		}
	}
	if !ok {
		return dst, false
	}
	return AppendInt(dst, value), true
}

var powersOfTen = [...]int64{
	1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18,
}

// A plainNumber is digits, with an optional minus before them and an optional point among them.
type plainNumber struct {
	// digits is their value without the point, unless there are more than len(powersOfTen).
	digits uint64
	// count is 0 for other text. Of the digits, places are after the point.
	count, places int
	negative      bool
}

func readPlainNumber(text []byte) (n plainNumber) {
	if n.negative = len(text) > 0 && text[0] == '-'; n.negative {
		text = text[1:]
	}
	n.count = len(text)
	for i, c := range text {
		switch {
		case c-'0' <= 9:
			n.digits = 10*n.digits + uint64(c-'0')
		case c == '.' && n.places == 0 && i > 0 && i < len(text)-1:
			n.count, n.places = n.count-1, len(text)-1-i
		default:
			return plainNumber{}
		}
	}
	return n
}

func (n plainNumber) fitsInt64() bool {
	return n.count > 0 && n.count <= len(powersOfTen) && n.digits <= math.MaxInt64
}

func (n plainNumber) signed() int64 {
	if n.negative {
		return -int64(n.digits)
	}
	return int64(n.digits)
}

func plainInteger(kind schema.Kind, text []byte) (int64, bool) {
	n := readPlainNumber(text)
	fits := n.digits>>uint(kind.Bits()-1) == 0
	if kind.IsUnsigned() {
		fits = n.digits>>uint(kind.Bits()) == 0 && !n.negative
	}
	return n.signed(), fits && n.places == 0 && n.fitsInt64()
}

func plainDecimal(t *schema.Type, text []byte) (int64, bool) {
	n := readPlainNumber(text)
	zeros := int(t.Scale) - n.places
	if n.count == 0 || zeros < 0 || n.count+zeros > min(int(t.Precision), len(powersOfTen)-1) {
		return 0, false
	}
	return n.signed() * powersOfTen[zeros], true
}

func parsePlainFloat(dst []byte, kind schema.Kind, text []byte) ([]byte, bool) {
	n := readPlainNumber(text)
	if n.count == 0 {
		return dst, false
	}
	if kind != schema.Double || !n.fitsInt64() || n.digits >= 1<<53 {
		if extended, err := parseFloat(dst, kind, unsafe.String(&text[0], len(text))); err == nil {
			return extended, true
		}
		return dst, false
	}
	// Both terms are exact, so the quotient is rounded once.
	value := float64(int64(n.digits)) / float64(powersOfTen[n.places])
	if n.negative {
		value = -value
	}
	return AppendDouble(dst, value), true
}

const plainDateBytes, plainTimestampBytes = len("2026-01-02"), len("2026-01-02 03:04:05")

// twoDigits is above 99 for other text.
func twoDigits(text []byte, at int) int64 {
	tens, ones := text[at]-'0', text[at+1]-'0'
	if tens > 9 || ones > 9 {
		return 100
	}
	return 10*int64(tens) + int64(ones)
}

// plainDate leaves 29 February to the full parser.
func plainDate(text []byte) (days int64, ok bool) {
	century, year, month, day := twoDigits(text, 0), twoDigits(text, 2), twoDigits(text, 5), twoDigits(text, 8)
	if century == 0 || century > 99 || year > 99 || month == 0 || month > 12 || text[4] != '-' || text[7] != '-' {
		return 0, false
	}
	const daysFromYear1 = 719_162
	// These are the years whose February is over.
	leaping := uint64(100*century + year)
	if month <= 2 {
		leaping--
	}
	days = 365*(100*century+year-1) + int64(leaping/4-leaping/100+leaping/400) + daysBefore[month-1] + day - 1
	return days - daysFromYear1, day > 0 && day <= daysBefore[month]-daysBefore[month-1]
}

// daysBefore counts the days before each month of a year that does not leap.
var daysBefore = [...]int64{0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365}

func plainTimestamp(text []byte) (micros int64, ok bool) {
	days, ok := plainDate(text)
	hour, minute, second := twoDigits(text, 11), twoDigits(text, 14), twoDigits(text, 17)
	if !ok || text[10] != 'T' && text[10] != ' ' || text[13] != ':' || text[16] != ':' ||
		hour > 23 || minute > 59 || second > 59 {
		return 0, false
	}
	micros = (days*secondsPerDay + 3600*hour + 60*minute + second) * microsPerSecond
	rest := text[plainTimestampBytes:]
	if len(rest) > 1 && rest[0] == '.' && rest[1]-'0' <= 9 {
		rest = rest[1:]
		for unit := int64(microsPerSecond / 10); unit > 0 && len(rest) > 0 && rest[0]-'0' <= 9; unit /= 10 {
			micros, rest = micros+unit*int64(rest[0]-'0'), rest[1:]
		}
	}
	return micros, len(rest) == 0 || string(rest) == "Z" || string(rest) == "+00" || string(rest) == "+00:00"
}
