package expr

import (
	"slices"

	"tarn/internal/base/schema"
)

// total lists the functions that have a result for all arguments, besides plainOperators and the comparisons.
var total = []string{
	OpCase, "coalesce", "least", "greatest", "list_value", "list_contains", "~~*", "!~~*", "lower", "lcase", "upper",
	"ucase", "trim", "ltrim", "rtrim", "length", "len", "strlen", "concat", "concat_ws", "||",
	"starts_with", "^@", "prefix", "ends_with", "suffix",
}

// totalOnDoubles give an infinity or NaN where other types would fail.
var totalOnDoubles = []string{"+", "-", "*", "/", "%", "abs", "floor", "ceil", "ceiling", "round", "trunc"}

// CannotFail reports whether DuckDB raises no error for a term, whatever its columns and variables hold.
// The term need not compile. It pins a variable that is a path into JSON.
func CannotFail(t *Term) bool {
	if t.Value != nil || t.Op == OpVariable || t.Op == OpColumn {
		return true
	}
	return !slices.ContainsFunc(t.Args, func(arg *Term) bool { return arg.Type.Kind == 0 || !CannotFail(arg) }) &&
		isTotal(t)
}

// isTotal reports whether a term's own function has a result for all values of its arguments.
func isTotal(t *Term) bool {
	if len(t.Args) == 0 {
		return false
	}
	switch from := t.Args[0].Type; t.Op {
	case OpCast:
		return alwaysCasts(from, t.Type) || t.Args[0].Value != nil && t.Args[0].Value.Null
	case "->>", "->", "json_extract", "json_extract_string":
		// A constant path is checked when the query is bound.
		return from.Kind == schema.JSON && len(t.Args) == 2 && t.Args[1].Fixed() != nil
	case "like_escape", "not_like_escape", "ilike_escape", "not_ilike_escape":
		pattern, escape := t.Args[1].Value, t.Args[2].Value
		return pattern != nil && escape != nil && len(escape.Bytes) == 1 &&
			!slices.Contains(pattern.Bytes, escape.Bytes[0])
	default:
		return isPlainOperator(t.Op) || slices.Contains(total, t.Op) ||
			from.Kind == schema.Double && t.Type.Kind == schema.Double && slices.Contains(totalOnDoubles, t.Op) ||
			isMoment(from.Kind) && from.Kind != schema.TimestampTZ && len(t.Args) == 1 && calendarParts[t.Op] != nil
	}
}

func alwaysCasts(from, to schema.Type) bool {
	switch {
	case to.Kind == schema.Double:
		return IsExact(from.Kind) || IsFloat(from.Kind)
	case to.Kind == schema.Varchar:
		return IsExact(from.Kind) || IsFloat(from.Kind) ||
			slices.Contains([]schema.Kind{schema.Boolean, schema.Date, schema.UUID, schema.JSON}, from.Kind)
	case from.Kind == schema.Boolean:
		return to.Kind.IsInteger()
	case IsExact(from.Kind) && IsExact(to.Kind):
		least, greatest := limits(from)
		fits := fitsCheck(to)
		return to.Scale >= from.Scale && fits(rescale(least, from.Scale, to.Scale)) &&
			fits(rescale(greatest, from.Scale, to.Scale))
	}
	return from.Kind == schema.Timestamp && to.Kind == schema.Date
}
