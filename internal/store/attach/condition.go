package attach

import (
	"slices"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// condition says which rows of a source are served. It is tested once for each row, so it may have only
// columns, constants and operators: nothing that reads the clock, another table or a file.
type condition struct {
	// sql is spelled anew from the tokens. It is empty if all rows are served.
	sql     string
	columns []string
}

var (
	conditionWords   = []string{"AND", "OR", "NOT", "IN", "BETWEEN", "IS", "NULL", "TRUE", "FALSE", "LIKE", "ILIKE"}
	conditionSymbols = []string{"=", "<>", "!=", "<", "<=", ">", ">=", "(", ")", ",", "+", "-", "*", "/", "%"}
	constantTypes    = []string{"DATE", "TIME", "TIMESTAMP", "TIMESTAMPTZ"}
)

func parseCondition(text string) (c condition, err error) {
	tokens, err := sqltext.Lex(nil, []byte(text))
	if err != nil {
		return c, fault.Bad(fault.StateBadParameter, "where: %w", err)
	}
	spelled, depth := make([]string, tokens.Len()), 0
	for i := range spelled {
		switch kind := tokens.Kind(i); {
		case kind == sqltext.String:
			spelled[i] = sqltext.Quote(tokens.Unquoted(i))
		case kind == sqltext.Number, tokens.IsAny(i, conditionWords...), tokens.IsAny(i, conditionSymbols...),
			tokens.IsAny(i, constantTypes...) && tokens.Kind(i+1) == sqltext.String:
			spelled[i] = string(tokens.Token(i))
		case (kind == sqltext.Word || kind == sqltext.QuotedName) && !tokens.Is(i+1, "(") && !tokens.IsAny(i, "SELECT", "FROM"):
			spelled[i], c.columns = schema.Quote(tokens.Unquoted(i)), append(c.columns, tokens.Unquoted(i))
		default:
			return c, fault.Bad(fault.StateBadParameter, "where: %q cannot be used; a condition has columns, constants, %s, "+
				"comparisons and arithmetic, but no function, cast or query", fault.Excerpt(tokens.Token(i)), strings.Join(conditionWords, ", "))
		}
		if tokens.Is(i, "(") {
			depth++
		} else if tokens.Is(i, ")") {
			depth--
		}
		if depth < 0 {
			break
		}
	}
	switch {
	case depth != 0:
		return c, fault.Bad(fault.StateBadParameter, "where: the brackets do not match")
	case text != "" && len(c.columns) == 0:
		return c, fault.Bad(fault.StateBadParameter, "where: the condition names no column")
	}
	c.sql = strings.Join(spelled, " ")
	return c, nil
}

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return schema.Fold(other) == schema.Fold(name) })
}
