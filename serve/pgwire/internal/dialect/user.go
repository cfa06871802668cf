package dialect

import (
	"slices"
	"strings"

	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// userIsKeyword reports whether a bare user stands for current_user. DuckDB lets a column or a table
// have that name without quotes, so it does only if the statement neither reads nor defines one.
func (t *translator) userIsKeyword() bool {
	if t.spellsUserColumn() {
		return false
	}
	// inExpressions says, for each depth of brackets, whether its list is of expressions and not of names.
	inExpressions := map[int32]bool{}
	// started is set if an expression starts at the token before.
	started, seen := false, map[string]bool{}
	for i, token := range t.Tokens {
		starts := t.IsAny(i-1, "(", "[", ",") && inExpressions[token.Depth] || t.IsAny(i-1, beforeExpression...)
		word := t.word(i)
		switch {
		case t.IsAny(i, "(", "[", "{"):
			isCall := started && t.word(i-1) != ""
			inExpressions[token.Depth+1] = starts || isCall
		case t.IsAny(i, "SELECT", "VALUES", "RETURNING", "BY"):
			inExpressions[token.Depth] = true
		case t.IsAny(i, "FROM", "SET", "WINDOW"):
			inExpressions[token.Depth] = false
		case t.IsAny(i, "PIVOT", "PIVOT_WIDER"), !seen[word] && t.hasUserColumn(word):
			return false
		case word == "user" && (!starts || token.Kind != sqltext.Word || t.IsAny(i+1, ".", ":", ":=", "=>", "->")):
			return false
		}
		started, seen[word] = starts, true
	}
	return true
}

// spellsUserColumn reports whether a string may give a column that name: as an alias, or as a field or a
// pattern that is made into columns, as in unnest(from_json(body, '{"user": "VARCHAR"}')).
func (t *translator) spellsUserColumn() bool {
	var spelt, expands bool
	for i := range t.Len() {
		if t.Kind(i) == sqltext.String && strings.Contains(schema.Fold(t.Unquoted(i)), "user") {
			spelt, expands = true, expands || t.Is(i-1, "AS")
		}
		expands = expands || t.IsAny(i, "UNNEST", "COLUMNS") && t.Is(i+1, "(") || t.Is(i, ".", "*")
	}
	return spelt && expands
}

// beforeExpression holds the words and signs that only an expression can follow.
var beforeExpression = strings.Fields(`SELECT DISTINCT VALUES RETURNING BY WHERE HAVING ON AND OR NOT IN LIKE ILIKE
	CASE WHEN THEN ELSE DEFAULT = <> != < <= > >= ||`)

// hasUserColumn looks at the table or view with this name, if there is one.
func (t *translator) hasUserColumn(name string) bool {
	o := object{kind: "r", table: t.catalog.Table(name), view: t.catalog.View(name)}
	if o.view != nil {
		o.kind = "v"
	} else if o.table == nil {
		return false
	}
	return slices.ContainsFunc(t.columnsOf(o), func(column schema.Column) bool {
		return namesUser(schema.Field{Name: column.Name, Type: column.Type})
	})
}

// namesUser looks inside a STRUCT too, since unnest() makes columns of its fields.
func namesUser(field schema.Field) bool {
	return schema.Fold(field.Name) == "user" || slices.ContainsFunc(field.Type.Fields, namesUser)
}
