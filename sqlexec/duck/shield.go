package duck

import (
	"strings"

	"tarn/internal/base/sqltext"
)

// shielded puts coalesce() around each parameter in a filter that is cast to a nested type. While it
// prepares a filter, DuckDB 2.0.0 takes the type away from its parameters, and then dies of a null
// pointer on the statistics of a row such as (id, $1::INTEGER[]). Around coalesce() the type stays.
func shielded(statement string) string {
	if !strings.ContainsAny(statement, "$?") {
		return statement
	}
	s, err := sqltext.Lex(nil, []byte(statement))
	if err != nil {
		return statement
	}
	edits := map[int]string{}
	// filter is the depth of the outermost filter that is open, or -1. Elsewhere the text can name a column.
	filter := int32(-1)
	for i, token := range s.Tokens {
		if token.Depth < filter || token.Depth == filter && s.IsAny(i, "SELECT", "RETURNING") {
			filter = -1
		}
		if filter < 0 && s.IsAny(i, "WHERE", "ON", "HAVING", "QUALIFY") && !s.Is(i-1, "DISTINCT") {
			filter = token.Depth
		}
		if filter < 0 || token.Kind != sqltext.Parameter {
			continue
		}
		if first, last, isNested := castAt(s, i); isNested && s.IsAny(first-1, "(", "[", ",", ":", ":=", "THEN", "ELSE") {
			edits[first] = " coalesce(" + string(s.Token(first))
			edits[last] = string(s.Token(last)) + ", NULL)"
		}
	}
	if len(edits) == 0 {
		return statement
	}
	return s.Edited(edits)
}

// castAt finds the tokens of $1::type or CAST($1 AS type), given the parameter's.
func castAt(s sqltext.Statement, at int) (first, last int, isNested bool) {
	isCall := s.Is(at+1, "AS") && s.Is(at-1, "(") && s.IsAny(at-2, "CAST", "TRY_CAST")
	if !isCall && !s.Is(at+1, "::") {
		return 0, 0, false
	}
	isNested = s.IsAny(at+2, "STRUCT", "ROW", "MAP", "UNION")
	for last = at + 2; s.IsAny(last+1, "(", "[", "ARRAY", "PRECISION", "VARYING", "WITH", "WITHOUT", "TIME", "ZONE"); {
		isNested = isNested || s.IsAny(last+1, "[", "ARRAY")
		if last++; s.IsAny(last, "(", "[") {
			last = s.Closing(last)
		}
	}
	if isCall {
		return at - 2, last + 1, isNested && s.Is(last+1, ")")
	}
	return at, last, isNested && last < s.Len()
}
