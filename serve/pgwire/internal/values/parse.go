package values

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"tarn/internal/base/fault"
	"tarn/internal/base/pgtext"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// Bytes is a BYTEA that a client has sent.
type Bytes string

// Escaped spells the bytes as the string that DuckDB casts to them.
func (b Bytes) Escaped() string {
	text := make([]byte, 0, len(b))
	for _, c := range []byte(b) {
		if c < ' ' || c > '~' || c == '\\' || c == '\'' || c == '"' {
			text = hex.AppendEncode(append(text, `\x`...), []byte{c})
		} else {
			text = append(text, c)
		}
	}
	return string(text)
}

// Decode reads a value that a client has sent. It gives nil, a bool, a json.Number, a string that
// DuckDB casts to the value, Bytes, or a []any of those, and keeps no reference to data.
func Decode(wire Wire, binary bool, data []byte) (any, error) {
	switch {
	case data == nil:
		return nil, nil
	case binary && wire.IsArray:
		return readBinaryArray(wire.Type, data)
	case binary:
		return readBinary(wire.Type, data)
	case wire.IsArray:
		return parseArray(wire.Type, data)
	}
	return parseText(wire.Type, data)
}

const spaces = " \t\n\r\f\v"

func errText[T string | []byte](t *Type, text T) error {
	return fault.Bad(fault.StateBadText, "invalid input syntax for type %s: %q", t.Spelling, fault.Excerpt(text))
}

func errNumber(t *Type, text string, cause error) error {
	if errors.Is(cause, strconv.ErrRange) {
		return fault.Bad(fault.StateOutOfRange, "%q is out of range for type %s", fault.Excerpt(text), t.Spelling)
	}
	return errText(t, text)
}

var booleans = map[string]bool{
	"t": true, "true": true, "y": true, "yes": true, "on": true, "1": true, "f": false, "false": false, "n": false, "no": false, "off": false, "0": false,
}

// ParseBool reads any of PostgreSQL's spellings.
func ParseBool(text string) (value, ok bool) {
	value, ok = booleans[strings.ToLower(text)]
	return value, ok
}

func parseText(t *Type, data []byte) (any, error) {
	if !utf8.Valid(data) {
		return nil, fault.Bad("22021", "the text is not UTF-8")
	}
	switch t.Kind {
	case schema.Varchar, schema.JSON:
		return string(data), nil
	case schema.Blob:
		return parseBytes(t, data)
	}
	text := strings.Trim(string(data), spaces)
	switch t.Kind {
	case schema.Boolean:
		if value, ok := ParseBool(text); ok {
			return value, nil
		}
		return nil, errText(t, text)
	case schema.SmallInt, schema.Integer, schema.BigInt, schema.UInteger:
		bits := 8 * int(t.Size)
		if t.Kind == schema.UInteger {
			bits++
		}
		number, err := strconv.ParseInt(text, 10, bits)
		if err != nil {
			return nil, errNumber(t, text, err)
		} else if text[0] < '1' {
			text = strconv.FormatInt(number, 10)
		}
		return json.Number(text), nil
	case schema.Float, schema.Double:
		number, err := strconv.ParseFloat(text, 8*int(t.Size))
		if err != nil {
			return nil, errNumber(t, text, err)
		}
		return floatValue(number), nil
	case schema.Decimal:
		return parseNumeric(t, text)
	case schema.Date, schema.Timestamp, schema.TimestampTZ:
		return parseMoment(t.Kind, text), nil
	case schema.Interval:
		// DuckDB takes no plus sign.
		return strings.ReplaceAll(text, " +", " "), nil
	}
	return text, nil
}

// floatValue has an exponent, so that the number is never taken for a decimal. A REAL gets all the digits
// of a DOUBLE, so that it has the same value as either.
func floatValue(number float64) any {
	if math.IsNaN(number) || math.IsInf(number, 0) {
		return spelt(byKind[schema.Double], row.AppendDouble(nil, number))
	}
	return json.Number(strconv.FormatFloat(number, 'e', -1, 64))
}

var numeric = regexp.MustCompile(`^(?:\+|(-))?(\d*)(?:\.(\d*))?(?:[eE]([+-]?\d{1,3}))?$`)

// maxSpeltDigits is past what any exact type holds. It keeps a few bytes such as 1e999 from taking a thousand.
const maxSpeltDigits = 80

// parseNumeric works an exponent into the digits, since a number that has one is bound as a DOUBLE.
func parseNumeric(t *Type, text string) (any, error) {
	parts := numeric.FindStringSubmatch(text)
	if parts == nil || parts[2]+parts[3] == "" {
		for _, special := range specialNumerics {
			if strings.EqualFold(text, special) {
				return special, nil
			}
		}
		return nil, errText(t, text)
	}
	exponent, _ := strconv.Atoi(parts[4])
	digits, point := parts[2]+parts[3], len(parts[2])+exponent
	if max(point, len(digits), len(digits)-point) > maxSpeltDigits {
		trimmed := strings.TrimRight(digits, "0")
		return json.Number(parts[1] + cmp.Or(strings.TrimLeft(trimmed, "0"), "0") + "e" + strconv.Itoa(point-len(trimmed))), nil
	}
	digits = strings.Repeat("0", max(-point, 0)) + digits + strings.Repeat("0", max(point-len(digits), 0))
	point = max(point, 0)
	return json.Number(strings.TrimSuffix(parts[1]+cmp.Or(strings.TrimLeft(digits[:point], "0"), "0")+"."+digits[point:], ".")), nil
}

var moment = regexp.MustCompile(`^(\d{4,7})(-\d\d-\d\d)([ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?)? ?(Z|[+-]\d\d(?::?\d\d){0,2})?( BC)?$`)

// parseMoment drops what PostgreSQL ignores: an offset for a type that has none, and a date's time.
func parseMoment(kind schema.Kind, text string) string {
	parts := moment.FindStringSubmatch(text)
	if parts == nil {
		return text
	}
	if year, _ := strconv.Atoi(parts[1]); parts[5] != "" {
		parts[1] = fmt.Sprintf("-%04d", year-1)
	}
	switch text = parts[1] + parts[2]; {
	case kind == schema.Date:
		return text
	case kind == schema.Timestamp || parts[4] == "":
		return text + parts[3]
	}
	return text + cmp.Or(parts[3], " 00:00:00") + parts[4]
}

// LacksOffset reports whether a timestamp that Decode gave is to be read in the session's zone.
func LacksOffset(timestamp string) bool { return wallClock.MatchString(timestamp) }

var wallClock = regexp.MustCompile(`^[+-]?\d+[-/]\d+[-/]\d+[ Tt]*[\d:.]*$`)

// parseBytes reads the hex form, or the older one with octal escapes.
func parseBytes(t *Type, data []byte) (any, error) {
	if digits, isHex := bytes.CutPrefix(data, []byte(`\x`)); isHex {
		decoded, err := hex.AppendDecode(nil, digits)
		if err != nil {
			return nil, errText(t, data)
		}
		return Bytes(decoded), nil
	}
	var decoded []byte
	for rest := data; len(rest) > 0; {
		if rest[0] != '\\' {
			decoded, rest = append(decoded, rest[0]), rest[1:]
		} else if bytes.HasPrefix(rest, []byte(`\\`)) {
			decoded, rest = append(decoded, '\\'), rest[2:]
		} else if code, err := strconv.ParseUint(string(rest[1:min(4, len(rest))]), 8, 8); err == nil && len(rest) >= 4 {
			decoded, rest = append(decoded, byte(code)), rest[4:]
		} else {
			return nil, errText(t, data)
		}
	}
	return Bytes(decoded), nil
}

var errDimensions = fault.Unsupported("an array can have only one dimension; send a list of lists as JSON")

func parseArray(t *Type, data []byte) (any, error) {
	text := bytes.Trim(data, spaces)
	malformed := func() error { return fault.Bad(fault.StateBadText, "malformed array literal: %q", fault.Excerpt(data)) }
	if !bytes.HasSuffix(text, []byte("}")) {
		return nil, malformed()
	}
	array, list := pgtext.Array{Rest: text, Lenient: true}, []any{}
	var refusal error
	err := array.Each(func(int) error {
		if array.Nested() {
			refusal = errDimensions
			return refusal
		}
		element, err := array.Element()
		if err != nil {
			return err
		}
		var value any
		value, refusal = Decode(Wire{Type: t}, false, bytes.Clone(element))
		list = append(list, value)
		return refusal
	})
	if refusal != nil {
		return nil, refusal
	} else if err != nil {
		return nil, malformed()
	}
	return list, nil
}
