package analyze

import (
	"cmp"
	"fmt"
	"strings"

	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/instance"
)

// DuckDB gives no type to a parameter that is a whole column of a query or of a row. PostgreSQL gives
// it that of the same column in the other branches, in the other row, or in the table that is filled.

// endsOfColumn are the words that can follow a column of a query.
var endsOfColumn = strings.Fields(", ) AS FROM WHERE UNION EXCEPT INTERSECT ORDER LIMIT ON RETURNING")

// columnAt finds the list of which the token at is a whole item. It returns the token before that
// list, SELECT or a bracket, and the item's position from 1. The position is 0 if there is none.
func columnAt(s sqltext.Statement, at int) (head, position int) {
	isAlias := s.Kind(at+1) == sqltext.Word && (at+2 == s.Len() || s.IsAny(at+2, endsOfColumn...))
	if !s.IsAny(at-1, "SELECT", "DISTINCT", "(", ",") || at+1 < s.Len() && !s.IsAny(at+1, endsOfColumn...) && !isAlias {
		return 0, 0
	}
	for head, position = at-1, 1; head >= 0; head-- {
		switch depth := s.Tokens[head].Depth - s.Tokens[at].Depth; {
		case depth >= 0 && expands(s, head):
			return 0, 0
		case depth > 0:
		case depth < 0 && s.Is(head, "("), s.Is(head, "SELECT"):
			return head, position
		case depth < 0, s.IsAny(head, "FROM", "BY", "SET", "RETURNING"):
			return 0, 0
		case s.Is(head, ","):
			position++
		}
	}
	return 0, 0
}

// expands reports whether a token can stand for several columns, so that those after it cannot be counted.
func expands(s sqltext.Statement, at int) bool {
	isStar := s.Is(at, "*") && s.IsAny(at-1, "SELECT", "DISTINCT", "ALL", ",", ".")
	return isStar || s.IsAny(at, "COLUMNS", "UNNEST") && s.Is(at+1, "(")
}

// opening returns the bracket that a token is inside, or -1.
func opening(s sqltext.Statement, at int) int {
	open := at - 1
	for open >= 0 && s.Tokens[open].Depth >= s.Tokens[at].Depth {
		open--
	}
	return open
}

// counterpart returns what a parameter is compared with in (a, b) > ($1, $2) or (a, b) IN (($1, $2)), or "".
func counterpart(s sqltext.Statement, at int) string {
	open, position := columnAt(s, at)
	if position == 0 || !s.Is(open, "(") {
		return ""
	}
	comparisons := []string{"=", "<>", "!=", "<", "<=", ">", ">="}
	first, last := open, s.Closing(open)
	if s.Is(first-1, "ROW") {
		first--
	}
	other := -1
	switch list := opening(s, open); {
	case s.IsAny(first-1, comparisons...) && s.Is(first-2, ")"):
		other = opening(s, first-3)
	case s.IsAny(last+1, comparisons...):
		other = s.Skip(last+2, "ROW")
	case s.Is(list-2, ")", "IN"):
		other = opening(s, list-3)
	case s.Is(list-3, ")", "NOT", "IN"):
		other = opening(s, list-4)
	}
	if !s.Is(other, "(") || !isRow(s, other) || !isRow(s, open) {
		return ""
	}
	items := s.Slice(other+1, s.Closing(other)).Split(",")
	if position > len(items) || strings.Contains(items[position-1].String(), "$") {
		return ""
	}
	return items[position-1].String()
}

// isRow tells the bracket of (a, b) from that of a call or a subquery.
func isRow(s sqltext.Statement, open int) bool {
	return !s.Is(open+1, "SELECT") && s.Find(open+1, ",") < s.Closing(open) && (s.Kind(open-1) == sqltext.Symbol ||
		s.IsAny(open-1, "ROW", "SELECT", "WHERE", "HAVING", "ON", "AND", "OR", "NOT", "WHEN", "THEN", "ELSE"))
}

// queryAround returns the tokens of the query, with all its branches, that has the list after head.
// start is -1 if that list is neither a SELECT's nor a row of VALUES.
func queryAround(s sqltext.Statement, head int) (start, end int) {
	operators := []string{"UNION", "EXCEPT", "INTERSECT", "ALL", "DISTINCT"}
	open := opening(s, head)
	if s.Is(head, "(") && (!s.IsAny(head-1, "VALUES", ",") || s.Find(open+1, "VALUES") > head) {
		return -1, 0
	}
	for open >= 0 && (s.IsAny(open-1, operators...) || s.IsAny(s.Closing(open)+1, operators...) && !isOperand(s, open)) {
		open = opening(s, open)
	}
	if open >= 0 {
		return open + 1, s.Closing(open)
	}
	return 0, s.Len()
}

// isOperand reports whether a bracket belongs to the clause before it, as in FROM (…) UNION.
func isOperand(s sqltext.Statement, open int) bool {
	return open > 0 && !s.IsAny(open-1, "(", ")")
}

// probeColumn asks for the type of the column that the parameter at is, with NULL in its place.
func (n *inference) probeColumn(at int) (_ schema.Type, known bool) {
	s := n.statement
	head, position := columnAt(s, at)
	if position == 0 {
		return schema.Type{}, false
	}
	start, end := queryAround(s, head)
	if start < 0 {
		return schema.Type{}, false
	}
	number, query := s.ParameterNumber(at), s.Slice(start, end)
	filter := fmt.Sprintf(") WHERE #%d = $%s", position, paramName(number))
	if verb, verbAt := query.Verb(); verb == sqltext.Insert {
		// Clients of release 1 send text here, and a cast reads that rightly for all other types.
		typ, known := n.typeIn("FROM ("+insertedColumns(query.From(verbAt))+filter, number)
		return typ, known && (typ.Kind == schema.Blob || typ.Kind.IsNested())
	}
	has := func(words ...string) bool { return query.Find(0, words...) < query.Len() }
	if !has("UNION") && !has("EXCEPT") && !has("INTERSECT") && !has("VALUES") || has("BY", "NAME") {
		return schema.Type{}, false
	}
	with := func(value string) (schema.Type, bool) {
		edits := n.edits(n.asNull, false)
		edits[at] = value
		edits[start] = "FROM (" + cmp.Or(edits[start], string(s.Token(start)))
		edits[end-1] = cmp.Or(edits[end-1], string(s.Token(end-1))) + filter
		return n.typeIn(s.Edited(edits), number)
	}
	typ, known := with("NULL")
	// A column of nothing but NULL passes for an INTEGER, but gives way to a BOOLEAN.
	if known && typ.Kind == schema.Integer {
		other, _ := with("NULL::BOOLEAN")
		known = other.Kind != schema.Boolean
	}
	return typ, known
}

// insertedColumns spells a query of the columns that an INSERT fills.
func insertedColumns(insert sqltext.Statement) string {
	table := insert.Find(0, "INTO") + 1
	_, next := insert.Name(table)
	from := insert.Slice(0, min(next, insert.Len())).From(table).String()
	if insert.Is(next, "AS") {
		next += 2
	}
	if insert.Is(next, "BY", "NAME") {
		return ""
	}
	if names, _ := ColumnNames(insert, next); names != nil {
		return "SELECT " + instance.QuoteAll(names) + " FROM " + from
	}
	return "FROM " + from
}
