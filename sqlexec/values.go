package sqlexec

import (
	"slices"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// pieceTokens is about how much of a VALUES list DuckDB is given at a time. It needs some
// kilobytes for each token, so a long list would not fit its memory.
const pieceTokens = 8000

// valuesList is the source of an INSERT that has nothing but VALUES.
type valuesList struct {
	// head is the list of columns, if there is one, and the word VALUES.
	head sqltext.Statement
	// pieces holds runs of whole rows.
	pieces []sqltext.Statement
}

// cutValues returns nil unless the body of an INSERT is [(columns)] VALUES (…), (…).
func cutValues(body sqltext.Statement) *valuesList {
	_, at := columnNames(body, 0)
	if !body.Is(at, "VALUES") {
		return nil
	}
	list := &valuesList{head: body.Slice(0, at+1)}
	for start := at + 1; body.Is(at+1, "("); {
		if at = body.Closing(at+1) + 1; at >= body.Len() {
			list.pieces = append(list.pieces, body.From(start))
			return list
		}
		if !body.Is(at, ",") {
			break
		}
		if at-start >= pieceTokens {
			list.pieces, start = append(list.pieces, body.Slice(start, at)), at+1
		}
	}
	return nil
}

// source returns the body of an INSERT of one piece.
func (v *valuesList) source(piece int) string {
	return v.head.String() + " " + v.pieces[piece].String()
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

// literalRows reads VALUES without DuckDB, whose parser takes a hundred times as long.
type literalRows struct {
	table *schema.Table
	// positions says which column each value of a row is for.
	positions []int
	// fields holds the row that is being read, with the defaults of the columns that are left out.
	fields [][]byte
	reader literalReader
}

// newLiteralRows returns nil if the columns or their defaults need DuckDB.
func newLiteralRows(table *schema.Table, head sqltext.Statement) *literalRows {
	names, _ := columnNames(head, 0)
	if names == nil {
		names = table.ColumnNames()
	}
	l := &literalRows{table: table, fields: make([][]byte, len(table.Columns))}
	for _, name := range names {
		position, found := table.ColumnIndex([]byte(name))
		if !found || l.fields[position] != nil || schema.Fold(name) != schema.Fold(table.Columns[position].Name) {
			return nil
		}
		l.positions, l.fields[position] = append(l.positions, position), row.AppendNull(nil)
	}
	for position, column := range table.Columns {
		switch {
		case l.fields[position] != nil:
		case column.Default == "":
			l.fields[position] = row.AppendNull(nil)
		case column.DefaultField == nil:
			return nil
		default:
			l.fields[position] = column.DefaultField
		}
	}
	return l
}

// read returns the fields of each row, or nil if any value needs DuckDB.
func (l *literalRows) read(rows sqltext.Statement) (read [][]byte) {
	for at := 0; at < rows.Len(); at += 2 {
		for i, position := range l.positions {
			if i > 0 && !rows.Is(at, ",") {
				return nil
			}
			var value []byte
			typ, first := &l.table.Columns[position].Type, at+1
			if at = rows.Skip(first, "-"); rows.IsAny(first, "TRUE", "FALSE") {
				value = l.reader.boolean(typ, rows.Is(at, "TRUE"))
			} else {
				value = l.reader.token(typ, rows, at, at > first)
			}
			if at++; value == nil && !rows.Is(first, "NULL") {
				return nil
			}
			l.fields[position] = row.AppendValue(l.fields[position][:0], value)
		}
		if !rows.Is(at, ")") {
			return nil
		}
		read = append(read, slices.Concat(l.fields...))
	}
	return read
}
