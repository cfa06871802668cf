package ingest

import (
	"bytes"
	"cmp"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

func isFloat(kind schema.Kind) bool { return kind == schema.Float || kind == schema.Double }

func isNumber(kind schema.Kind) bool {
	return kind.IsInteger() || kind == schema.Decimal || isFloat(kind)
}

func isTimestamp(kind schema.Kind) bool {
	return kind == schema.Timestamp || kind == schema.TimestampTZ
}

func isMoment(kind schema.Kind) bool { return kind == schema.Date || isTimestamp(kind) }

// takesNumber reports whether a column reads a number or a boolean by its text.
func takesNumber(kind schema.Kind) bool {
	return isNumber(kind) || kind == schema.Boolean || kind == schema.Varchar
}

// errMisfit refuses a value in the words of row.ParseText.
func errMisfit(value string, t *schema.Type, reason string) error {
	return fault.Bad(fault.StateBadText, "%s does not fit %s: %s", fault.Excerpt(value), *t, reason)
}

// ambiguousUnit is why a number is not a date, a time or an interval.
const ambiguousUnit = "a bare number has no unit"

func needsUnit(kind schema.Kind) bool {
	return isMoment(kind) || kind == schema.Time || kind == schema.Interval
}

// maxPrecision is the most digits that a DECIMAL has.
const maxPrecision = 38

// fieldIndex finds a struct's field by name, without regard to case.
func fieldIndex(t *schema.Type, name []byte) (int, error) {
	index := slices.IndexFunc(t.Fields, func(field schema.Field) bool { return field.Name == string(name) })
	if index < 0 {
		index = slices.IndexFunc(t.Fields, func(field schema.Field) bool { return bytes.EqualFold([]byte(field.Name), name) })
	}
	if index < 0 {
		return 0, fault.Bad(fault.StateUndefinedColumn, "%s has no field %q", *t, fault.Excerpt(name))
	}
	return index, nil
}

func errRepeatedField(name string) error {
	return fault.Bad(fault.StateBadData, "field %q is given twice", name)
}

func errTupleLength(t *schema.Type, count int) error {
	return fault.Bad(fault.StateBadData, "%s needs %d elements, not %d", *t, len(t.Fields), count)
}

// isTuple reports whether the fields of a struct go by position.
func isTuple(t *schema.Type) bool { return len(t.Fields) > 0 && t.Fields[0].Name == "" }

// mapChecker holds the space in which the keys of a map are sorted.
type mapChecker struct{ keys [][]byte }

// check refuses the entries of a map if a key is NULL or repeated.
func (c *mapChecker) check(keyType *schema.Type, entries []byte) error {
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
	if isFloat(keyType.Kind) {
		// The two zeros are one key, and so are all NaNs.
		compare = func(a, b []byte) int { return cmp.Compare(row.Float(a), row.Float(b)) }
	}
	slices.SortFunc(c.keys, compare)
	for i := 1; i < len(c.keys); i++ {
		if compare(c.keys[i-1], c.keys[i]) == 0 {
			return fault.Bad(fault.StateBadData, "the map has the key %q twice", fault.Excerpt(format.AppendPlain(nil, keyType, c.keys[i])))
		}
	}
	return nil
}

// span is the place of a field in a buffer. A field is never empty, so the zero span is none.
type span struct{ start, end int }

func (s span) given() bool { return s.end != 0 }
