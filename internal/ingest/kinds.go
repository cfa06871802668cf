package ingest

import (
	"tarn/internal/base/fault"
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
