package parse

import (
	"bytes"
	"cmp"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// IsFloat is true of FLOAT and DOUBLE.
func IsFloat(kind schema.Kind) bool { return kind == schema.Float || kind == schema.Double }

// IsNumber is true of integers, decimals and floats.
func IsNumber(kind schema.Kind) bool {
	return kind.IsInteger() || kind == schema.Decimal || IsFloat(kind)
}

// IsTimestamp is true with a zone or without.
func IsTimestamp(kind schema.Kind) bool {
	return kind == schema.Timestamp || kind == schema.TimestampTZ
}

// IsMoment is true of dates and timestamps.
func IsMoment(kind schema.Kind) bool { return kind == schema.Date || IsTimestamp(kind) }

// TakesNumber reports whether a column reads a number or a boolean by its text.
func TakesNumber(kind schema.Kind) bool {
	return IsNumber(kind) || kind == schema.Boolean || kind == schema.Varchar
}

// Misfit refuses a value in the words of row.ParseText.
func Misfit(value string, t *schema.Type, reason string) error {
	return fault.Bad(fault.StateBadText, "%s does not fit %s: %s", fault.Excerpt(value), *t, reason)
}

// AmbiguousUnit is why a number is not a date, a time or an interval.
const AmbiguousUnit = "a bare number has no unit"

// NeedsUnit is true of the kinds that take no bare number.
func NeedsUnit(kind schema.Kind) bool {
	return IsMoment(kind) || kind == schema.Time || kind == schema.Interval
}

// MaxPrecision is the most digits that a DECIMAL has.
const MaxPrecision = 38

// FieldIndex finds a struct's field by name, without regard to case.
func FieldIndex(t *schema.Type, name []byte) (int, error) {
	index := slices.IndexFunc(t.Fields, func(field schema.Field) bool { return field.Name == string(name) })
	if index < 0 {
		index = slices.IndexFunc(t.Fields, func(f schema.Field) bool { return bytes.EqualFold([]byte(f.Name), name) })
	}
	if index < 0 {
		return 0, fault.Bad(fault.StateUndefinedColumn, "%s has no field %q", *t, fault.Excerpt(name))
	}
	return index, nil
}

// RepeatedField refuses a field that is given twice.
func RepeatedField(name string) error {
	return fault.Bad(fault.StateBadData, "field %q is given twice", name)
}

// WrongLength refuses a tuple of count elements.
func WrongLength(t *schema.Type, count int) error {
	return fault.Bad(fault.StateBadData, "%s needs %d elements, not %d", *t, len(t.Fields), count)
}

// IsTuple reports whether the fields of a struct go by position.
func IsTuple(t *schema.Type) bool { return len(t.Fields) > 0 && t.Fields[0].Name == "" }

// MapChecker holds the space in which the keys of a map are sorted.
type MapChecker struct{ keys [][]byte }

// Check refuses the entries of a map if a key is NULL or repeated.
func (c *MapChecker) Check(keyType *schema.Type, entries []byte) error {
	c.keys = c.keys[:0]
	for len(entries) > 0 {
		key, rest := row.Next(entries)
		if key == nil {
			return fault.Bad(fault.StateBadData, "a map's key cannot be NULL")
		}
		c.keys = append(c.keys, key)
		_, entries = row.Next(rest)
	}
	compare := bytes.Compare
	if IsFloat(keyType.Kind) {
		// The two zeros are one key, and so are all NaNs.
		compare = func(a, b []byte) int { return cmp.Compare(row.Float(a), row.Float(b)) }
	}
	slices.SortFunc(c.keys, compare)
	for i := 1; i < len(c.keys); i++ {
		if compare(c.keys[i-1], c.keys[i]) == 0 {
			return fault.Bad(fault.StateBadData, "the map has the key %q twice",
				fault.Excerpt(format.AppendPlain(nil, keyType, c.keys[i])))
		}
	}
	return nil
}

// Span is the place of a field in a buffer. A field is never empty, so the zero span is none.
type Span struct{ Start, End int }

// Given reports whether there is a field.
func (s Span) Given() bool { return s.End != 0 }
