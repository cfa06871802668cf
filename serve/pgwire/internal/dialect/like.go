package dialect

import (
	"bytes"

	"tarn/internal/base/sqltext"
)

// endOfPattern returns the token after the pattern of a LIKE at i that needs an ESCAPE clause, or 0.
// Clients count on the backslash being PostgreSQL's default, and DuckDB has none.
func endOfPattern(s sqltext.Statement, i int) int {
	if !s.IsAny(i, "LIKE", "ILIKE") || s.IsAny(i-1, "(", ",", ".", "*", "AS") || s.IsAny(i+1, "ANY", "ALL", "SOME") {
		return 0
	}
	end := endOfTerm(s, i+1)
	for end > 0 && s.IsAny(end, "||", "->", "->>") {
		end = endOfTerm(s, end+1)
	}
	isPlain := end == i+2 && s.Kind(i+1) == sqltext.String && bytes.IndexByte(s.Token(i+1), '\\') < 0
	if isPlain || s.Is(end, "ESCAPE") {
		return 0
	}
	return end
}

// endOfTerm passes over a value, a name, a call or a CASE with the casts after it. It gives 0 for anything else.
func endOfTerm(s sqltext.Statement, at int) int {
	switch kind := s.Kind(at); {
	case s.Is(at, "CASE"):
		for open := 1; open > 0 && at < s.Len(); {
			if at++; s.Is(at, "CASE") {
				open++
			} else if s.Is(at, "END") {
				open--
			}
		}
		at++
	case kind == sqltext.Word, kind == sqltext.QuotedName:
		_, at = s.Name(at)
	case kind == sqltext.String, kind == sqltext.OtherString, kind == sqltext.Number, kind == sqltext.Parameter:
		at++
	case !s.Is(at, "("):
		return 0
	}
	for at < s.Len() {
		switch {
		case s.IsAny(at, "(", "["):
			at = s.Closing(at) + 1
		case s.IsAny(at, "::", "COLLATE"):
			_, next := s.Name(at + 1)
			at = s.Skip(max(next, at+1), "VARYING")
		default:
			return at
		}
	}
	return s.Len()
}
