package pgwire

import (
	"strconv"

	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/node"
	"tarn/serve/pgwire/internal/dialect"
	"tarn/serve/pgwire/internal/values"
)

// respellParams closes the gaps in the parameters' numbers, which DuckDB does not take, and casts
// those whose values do not carry their types.
func (s *statement) respellParams(signature node.Signature) (err error) {
	s.names = make([]string, len(s.params))
	for i := range s.Len() {
		if number := s.ParameterNumber(i); number > 0 {
			s.names[number-1] = "used"
		}
	}
	for i, used := 0, 0; i < len(s.names); i++ {
		if s.names[i] != "" {
			used++
			s.names[i] = strconv.Itoa(used)
		}
	}
	edits, inserted := map[int]string{}, s.insertedValues()
	for i := range s.Len() {
		if number := s.ParameterNumber(i); number > 0 {
			name, param, wire := "$"+s.names[number-1], signature.Params[number-1], s.params[number-1]
			edits[i] = withCast(name, param, signature.Narrow, inserted(i))
			isText := wire.Kind == schema.Varchar && param.Type.Kind != schema.Varchar
			if edits[i] == name && isText && param.Whole && !inserted(i) {
				edits[i] = fromText(name, param.Type)
			}
			// DuckDB's bare NUMERIC would round the value to three places.
			switch kind := wire.Kind; {
			case !s.Is(i+1, "::", "NUMERIC") || s.IsAny(i+3, "(", "["):
			case kind == schema.Decimal:
				edits[i+1], edits[i+2] = "", ""
			default:
				edits[i+2] = dialect.AnyNumeric
			}
		}
	}
	if len(edits) > 0 {
		s.Statement, err = sqltext.Lex(nil, []byte(s.Edited(edits)))
	}
	return err
}

// insertedValues returns a test of whether a token is a whole value in a row of INSERT … VALUES.
func (s *statement) insertedValues() func(at int) bool {
	start, end := s.Find(0, "VALUES"), min(s.Find(0, "ON", "CONFLICT"), s.Find(0, "RETURNING"))
	return func(at int) bool {
		return s.verb == sqltext.Insert && start < at && at < end && s.Tokens[at].Depth == 1 &&
			s.IsAny(at-1, "(", ",") && s.IsAny(at+1, ")", ",")
	}
}

// withCast makes a parameter's value take the type that it was described with. Without a cast, DuckDB
// would type the statement anew from the values. An inserted value is cast to its column's type
// anyway, and a long INSERT is much quicker without casts.
func withCast(name string, param node.Param, narrow, inserted bool) string {
	switch kind := values.WireOf(&param.Type).Kind; {
	case kind == schema.JSON && param.Type.Kind.IsNested():
		return "(" + name + "::JSON::" + param.Type.String() + ")"
	case kind == schema.Decimal, kind == schema.Boolean, kind == schema.Varchar, kind.IsInteger() && !narrow:
		return name
	case inserted && !param.Imposed && !kind.IsInteger():
		return name
	}
	return "(" + name + "::" + param.Type.String() + ")"
}

// fromText casts a number or a truth value that the driver has declared as text. A fraction may have
// more places than its column.
func fromText(name string, to schema.Type) string {
	const digits, places = 38, 10
	if to.Kind == schema.Decimal {
		to.Precision, to.Scale = digits, max(to.Scale, min(places, digits-to.Precision+to.Scale))
	}
	return "(" + name + "::" + to.String() + ")"
}
