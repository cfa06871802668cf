package suite

import (
	"slices"
	"strconv"
	"strings"

	"tarn/internal/base/sqltext"
)

// An outline has the clauses of a query's outermost level that say which rows it gives, and in what order.
type outline struct {
	sqltext.Statement
	// The select list is from listStart up to listEnd. Both are 0 unless the query is one SELECT.
	listStart, listEnd int
	// order and limit are where these clauses start, or the end.
	order, limit int
}

func outlineOf(s sqltext.Statement) outline {
	for s.Is(0, "(") && s.Closing(0) == s.Len()-1 {
		s = s.Slice(1, s.Len()-1)
	}
	o := outline{Statement: s, limit: s.Len()}
	for i := s.Len() - 1; i > 0; i-- {
		if s.Tokens[i].Depth == s.Tokens[0].Depth && startsLimit(s, i) {
			o.limit = i
		}
	}
	o.order = min(s.Find(0, "ORDER", "BY"), o.limit)
	selects := s.Find(0, "SELECT")
	if selects == s.Len() || min(s.Find(0, "UNION"), s.Find(0, "EXCEPT"), s.Find(0, "INTERSECT")) < s.Len() {
		return o
	}
	o.listStart, o.listEnd = selects+1, selects+1
	for o.listEnd < o.order && (s.Tokens[o.listEnd].Depth > s.Tokens[0].Depth || !endsList(s, o.listEnd)) {
		o.listEnd++
	}
	return o
}

// startsLimit tells the clause from a column of the same name.
func startsLimit(s sqltext.Statement, i int) bool {
	return s.IsAny(i, "LIMIT", "OFFSET", "FETCH") && !s.IsAny(i-1, ".", "AS")
}

func endsList(s sqltext.Statement, i int) bool {
	if s.IsAny(i-1, ".", "AS", "DISTINCT") {
		return false
	}
	return s.IsAny(i, "FROM", "WHERE", "HAVING", "QUALIFY", "WINDOW") || s.Is(i, "GROUP", "BY")
}

func (o outline) isLimited() bool { return o.limit < o.Len() }

// sortKeys tells which columns the query sorts by. A key that it does not select is an extra expression, whose
// column follows the others. complete is false if only the first keys could be told.
func (o outline) sortKeys(columns []column) (keys []int, extra []string, complete bool) {
	if o.order == o.limit {
		return nil, nil, true
	}
	for _, term := range o.Slice(o.order+2, o.limit).Split(",") {
		term = withoutDirection(term)
		if term.Len() == 1 && term.IsAny(0, "ALL", "*") {
			for i := range columns {
				keys = append(keys, i)
			}
			continue
		}
		switch i := namedColumn(term, columns); {
		case i >= 0:
			keys = append(keys, i)
		case o.listEnd == 0 || term.Len() == 0 || term.Find(0, "COLLATE") < term.Len():
			return keys, extra, false
		default:
			keys, extra = append(keys, len(columns)+len(extra)), append(extra, term.String())
		}
	}
	return keys, extra, true
}

func withoutDirection(term sqltext.Statement) sqltext.Statement {
	end := term.Len()
	if term.Is(end-2, "NULLS") {
		end -= 2
	}
	if term.IsAny(end-1, "ASC", "DESC") {
		end--
	}
	return term.Slice(0, end)
}

// namedColumn finds the column that a term gives by its number or name, or returns -1.
func namedColumn(term sqltext.Statement, columns []column) int {
	for term.Is(0, "(") && term.Closing(0) == term.Len()-1 {
		term = term.Slice(1, term.Len()-1)
	}
	if term = term.From(term.Skip(0, "#")); term.Len() != 1 {
		return -1
	}
	if n, err := strconv.Atoi(string(term.Token(0))); err == nil && n <= len(columns) {
		return n - 1
	}
	return slices.IndexFunc(columns, func(c column) bool { return strings.EqualFold(c.Name, term.Unquoted(0)) })
}

// with returns the query up to a token, with more expressions at the end of its select list.
func (o outline) with(extra []string, end int) string {
	edits := map[int]string{}
	if last := o.listEnd - 1; len(extra) > 0 {
		edits[last] = strings.TrimSuffix(string(o.Token(last)), ",") + ", " + strings.Join(extra, ", ")
	}
	return o.Slice(0, end).Edited(edits)
}
