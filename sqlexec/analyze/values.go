package analyze

import "tarn/internal/base/sqltext"

// pieceTokens is about how much of a VALUES list DuckDB is given at a time. It needs some
// kilobytes for each token, so a long list would not fit its memory.
const pieceTokens = 8000

// Values is the source of an INSERT that has nothing but VALUES.
type Values struct {
	// Head is the list of columns, if there is one, and the word VALUES.
	Head sqltext.Statement
	// Pieces holds runs of whole rows.
	Pieces []sqltext.Statement
}

// cutValues returns nil unless the body of an INSERT is [(columns)] VALUES (…), (…).
func cutValues(body sqltext.Statement) *Values {
	_, at := ColumnNames(body, 0)
	if !body.Is(at, "VALUES") {
		return nil
	}
	list := &Values{Head: body.Slice(0, at+1)}
	for start := at + 1; body.Is(at+1, "("); {
		if at = body.Closing(at+1) + 1; at >= body.Len() {
			list.Pieces = append(list.Pieces, body.From(start))
			return list
		}
		if !body.Is(at, ",") {
			break
		}
		if at-start >= pieceTokens {
			list.Pieces, start = append(list.Pieces, body.Slice(start, at)), at+1
		}
	}
	return nil
}

// Source returns the body of an INSERT of one piece.
func (v *Values) Source(piece int) string {
	return v.Head.String() + " " + v.Pieces[piece].String()
}

// isPlain reports whether rows hold nothing that the gate could object to.
func isPlain(rows sqltext.Statement) bool {
	for i, token := range rows.Tokens {
		if (token.Kind < sqltext.Number || token.Kind > sqltext.Parameter) && !rows.IsAny(i, ",", "(", ")", "-", "NULL", "TRUE", "FALSE") {
			return false
		}
	}
	return true
}

// ColumnNames reads an optional list of names in brackets.
func ColumnNames(statement sqltext.Statement, at int) (names []string, next int) {
	if !statement.Is(at, "(") {
		return nil, at
	}
	end := statement.Closing(at)
	for _, name := range statement.Slice(at+1, end).Split(",") {
		if name.Len() > 1 {
			return nil, at
		}
		names = append(names, name.Unquoted(0))
	}
	return names, end + 1
}
