package limit

import (
	"strings"

	"tarn/internal/base/sqltext"
)

// MaxDepth keeps the macros, which spell some arguments twice, from making a huge expression of a short one.
const MaxDepth = 10

// realPrefix reaches the function that a macro hides. Its odd case tells it from a user's own, so that it can
// be taken out of names and messages.
const realPrefix = `"SyStEm".main.`

// Bypassed returns SQL in which the calls that a macro cannot take go to the real function, without a guard.
// Those are calls with *COLUMNS(…), with more than maxValues values, or in a nest of more than MaxDepth.
func Bypassed(sql string) string {
	s, err := sqltext.Lex(nil, []byte(sql))
	if err != nil {
		return sql
	}
	type call struct{ name, commas int }
	var open []call
	edits := map[int]string{}
	bypass := func(calls []call) {
		for _, c := range calls {
			edits[c.name] = " " + realPrefix + string(s.Token(c.name))
		}
	}
	for i, token := range s.Tokens {
		if s.Is(i+1, "(") && !s.Is(i-1, ".") && Has(strings.ToLower(s.Unquoted(i))) {
			if open = append(open, call{name: i}); len(open) > MaxDepth {
				bypass(open[len(open)-MaxDepth-1:])
			}
			continue
		}
		last := len(open) - 1
		if last < 0 {
			continue
		}
		switch c := &open[last]; {
		case s.Is(i, ")") && token.Depth == s.Tokens[c.name].Depth:
			open = open[:last]
		case s.Is(i, ",") && token.Depth == s.Tokens[c.name].Depth+1:
			if c.commas++; c.commas == maxValues+1 && startsTemplate(s, c.name+2) {
				bypass(open[last:])
			}
		case s.IsAny(i-1, "(", ",") && (s.Is(i, "*", "COLUMNS") || s.Is(i, "UNPACK", "(")):
			bypass(open[last:])
		}
	}
	if len(edits) == 0 {
		return sql
	}
	return s.Edited(edits)
}

// startsTemplate tells a call's arguments from the columns of a table that has the function's name.
func startsTemplate(s sqltext.Statement, at int) bool {
	kind := s.Kind(at)
	return kind == sqltext.String || kind == sqltext.OtherString || kind == sqltext.Parameter
}

// columnName returns the name that DuckDB would have given a column without the macros. RETURNING names
// its columns by their bound expressions, which show the guards.
func columnName(name string) string {
	if name = strings.ReplaceAll(name, realPrefix, ""); !strings.Contains(name, guardPrefix) {
		return name
	}
	s, err := sqltext.Lex(nil, []byte(name))
	if err != nil {
		return name
	}
	for i := range s.Len() {
		if !s.Is(i+1, "(") || !strings.HasPrefix(s.Unquoted(i), guardPrefix) {
			continue
		}
		end := s.Closing(i + 1)
		arguments := s.Slice(i+2, end).Split(",")
		if passed, isGuard := Passes(s.Unquoted(i), len(arguments)); isGuard && passed < len(arguments) && end < s.Len() {
			return name[:s.Tokens[i].Start] + columnName(string(arguments[passed].Text())) + columnName(name[s.Tokens[end].End:])
		}
	}
	return name
}

// WithoutGuards names the user's own functions in a message of DuckDB, which checks a guard's arguments first.
func WithoutGuards(message string) string {
	for name := range byName() {
		message = strings.ReplaceAll(message, guardPrefix+name+"(", name+"(")
	}
	return strings.ReplaceAll(message, realPrefix, "")
}
