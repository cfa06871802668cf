package row

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
	"unsafe"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

// AppendText appends the text of a value that is neither NULL nor nested. ParseText reads it back.
func AppendText(dst []byte, t *schema.Type, value []byte) []byte {
	switch t.Kind.Family() {
	case schema.BooleanFamily:
		return strconv.AppendBool(dst, Bool(value))
	case schema.FloatFamily:
		return appendFloatText(dst, Float(value), 8*len(value))
	case schema.TextFamily, schema.JSONFamily:
		return append(dst, value...)
	case schema.BlobFamily:
		return base64.StdEncoding.AppendEncode(dst, value)
	case schema.UUIDFamily:
		dst = hex.AppendEncode(dst, value[:4])
		for start := 4; start < 10; start += 2 {
			dst = hex.AppendEncode(append(dst, '-'), value[start:start+2])
		}
		return hex.AppendEncode(append(dst, '-'), value[10:])
	case schema.DateFamily:
		return appendDateText(dst, Int(value))
	case schema.TimeFamily:
		return appendClock(dst, uint64(Int(value)), microsPerSecond)
	case schema.TimestampFamily:
		return appendTimestampText(dst, Int(value), t.Kind)
	case schema.IntervalFamily:
		return AppendIntervalText(dst, value, false)
	}
	return appendNumberText(dst, value, int(t.Scale))
}

// ParseText appends the field that text spells, for a type that is not nested. It never rounds
// an exact type: a value that does not fit is an error that quotes it and names the type.
func ParseText(dst []byte, t *schema.Type, text []byte) ([]byte, error) {
	if extended, ok := ParsePlain(dst, t, text); ok {
		return extended, nil
	}
	// The parsers keep no reference to the text.
	extended, err := parseText(dst, t, unsafe.String(unsafe.SliceData(text), len(text)))
	if err != nil {
		return dst, fault.Bad(fault.StateBadText, "%q does not fit %s: %v", fault.Excerpt(text), *t, err)
	}
	return extended, nil
}

func parseText(dst []byte, t *schema.Type, text string) ([]byte, error) {
	switch t.Kind.Family() {
	case schema.BooleanFamily:
		return parseBool(dst, text)
	case schema.FloatFamily:
		return parseFloat(dst, t.Kind, text)
	case schema.TextFamily, schema.JSONFamily:
		if !utf8.ValidString(text) {
			return nil, errors.New("it is not valid UTF-8")
		}
		if t.Kind == schema.JSON && !json.Valid([]byte(text)) {
			return nil, errors.New("it is not valid JSON")
		}
		return AppendBytes(dst, text), nil
	case schema.BlobFamily:
		return parseBase64(dst, text)
	case schema.UUIDFamily:
		return parseUUID(dst, text)
	case schema.DateFamily, schema.TimestampFamily:
		if t.Kind != schema.TimestampNS {
			return parseMoment(dst, t.Kind, text)
		}
	case schema.TimeFamily:
		return parseTime(dst, text)
	case schema.IntervalFamily:
		return parseInterval(dst, text)
	case schema.SignedFamily, schema.UnsignedFamily, schema.DecimalFamily:
		return parseNumber(dst, t, text)
	}
	return nil, errors.New("this type has no plain text form")
}

func parseBool(dst []byte, text string) ([]byte, error) {
	is := func(word string) bool { return strings.EqualFold(text, word) }
	switch {
	case slices.ContainsFunc([]string{"true", "t", "yes", "y", "1"}, is):
		return AppendBool(dst, true), nil
	case slices.ContainsFunc([]string{"false", "f", "no", "n", "0"}, is):
		return AppendBool(dst, false), nil
	}
	return nil, errors.New("write true or false")
}

func parseBase64(dst []byte, text string) ([]byte, error) {
	encoding := base64.RawStdEncoding
	if strings.ContainsAny(text, "-_") {
		encoding = base64.RawURLEncoding
	}
	dst, start := Begin(dst)
	dst, err := encoding.AppendDecode(dst, []byte(strings.TrimRight(text, "=")))
	if err != nil {
		return nil, errors.New("write it in base64")
	}
	return End(dst, start), nil
}

func parseUUID(dst []byte, text string) ([]byte, error) {
	if len(text) > 2 && text[0] == '{' && text[len(text)-1] == '}' {
		text = text[1 : len(text)-1]
	}
	var buf [32]byte
	digits := buf[:0]
	for i := range len(text) {
		if text[i] != '-' {
			digits = append(digits, text[i])
		}
	}
	dst, err := hex.AppendDecode(append(dst, 17), digits)
	if err != nil || len(digits) != len(buf) {
		return nil, errors.New("write 32 hexadecimal digits")
	}
	return dst, nil
}
