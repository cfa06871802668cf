package flight

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// script is the SQL of a call.
type script struct {
	sqltext.Statement
	statements []sqltext.Statement
	// places has the index of the parameter that each such token stands for.
	places map[int]int
	// names has an entry for each parameter, which is empty unless it is a $name.
	names []string
}

// maxParams is what a handle's values and a schema of parameters can reasonably hold.
const maxParams = 1<<16 - 1

func readScript(text string) (*script, error) {
	if !utf8.ValidString(text) {
		return nil, fault.Bad(fault.StateBadData, "the SQL is not UTF-8 text")
	}
	whole, err := sqltext.Lex(nil, []byte(text))
	if err != nil {
		return nil, err
	}
	s := &script{Statement: whole, statements: whole.Split(";")}
	if last := len(s.statements) - 1; last > 1 && isPlain(s.statements[0], sqltext.Begin) && isPlain(s.statements[last], sqltext.Commit) {
		s.statements = s.statements[1:last]
	}
	if len(s.statements) == 0 {
		return nil, fault.Bad(fault.StateSyntax, "the call has no SQL statement")
	}
	for _, statement := range s.statements {
		switch verb, at := statement.Verb(); verb {
		case sqltext.Begin, sqltext.Commit, sqltext.Rollback:
			return nil, fault.Unsupported(noTransactions)
		case sqltext.Other:
			const message = "%s is not supported: SQL reads and changes tarn's tables and views, and settings are headers such as tarn-tz"
			return nil, fault.Unsupported(message, strings.ToUpper(string(statement.Token(at))))
		}
	}
	return s, s.findParams()
}

// isPlain reports whether a statement is BEGIN or COMMIT, without options.
func isPlain(statement sqltext.Statement, wanted sqltext.Verb) bool {
	verb, _ := statement.Verb()
	return verb == wanted && (statement.Len() == 1 || statement.Len() == 2 && statement.IsAny(1, "TRANSACTION", "WORK"))
}

// findParams numbers them through all the statements: each ? anew, and a $name where it first occurs.
func (s *script) findParams() error {
	s.places = map[int]int{}
	named, numbered := map[string]int{}, false
	for _, statement := range s.statements {
		// The parameters in the text of an endpoint are its own.
		if statement.Is(0, "CREATE") && statement.Is(statement.Skip(1, "OR", "REPLACE"), "ENDPOINT") {
			continue
		}
		for i := range statement.Len() {
			if statement.Kind(i) != sqltext.Parameter {
				continue
			}
			name := schema.Fold(string(statement.Token(i)[1:]))
			number, err := strconv.Atoi(cmp.Or(name, strconv.Itoa(len(s.names)+1)))
			if numbered = numbered || err == nil; err != nil {
				number = cmp.Or(named[name], len(s.names)+1)
				named[name] = number
			}
			if number < 1 || number > maxParams || numbered && len(named) > 0 {
				return fault.Bad(fault.StateBadParameter, "parameters are all named, or all numbered from 1 to %d", maxParams)
			}
			s.names = append(s.names, make([]string, max(number-len(s.names), 0))...)
			if s.places[s.indexOf(statement.Tokens[i])] = number - 1; err != nil {
				s.names[number-1] = name
			}
		}
	}
	return nil
}

func (s *script) indexOf(token sqltext.Token) int {
	index, _ := slices.BinarySearchFunc(s.Tokens, token, func(a, b sqltext.Token) int { return cmp.Compare(a.Start, b.Start) })
	return index
}

// keyOf is what the node calls a parameter. DuckDB wants the numbers of each statement to start at 1.
func (s *script) keyOf(param int) string {
	if len(s.statements) > 1 {
		return cmp.Or(s.names[param], "p"+strconv.Itoa(param+1))
	}
	return cmp.Or(s.names[param], strconv.Itoa(param+1))
}

// respell returns the text with other words for its parameters, which are the tokens at these indexes.
func (s *script) respell(spell func(at, param int) string) string {
	edits := make(map[int]string, len(s.places))
	for at, param := range s.places {
		// A ? may touch the word before it, as in LIMIT?.
		edits[at] = " " + spell(at, param)
	}
	return s.Edited(edits)
}

// plainValues returns the index of VALUES if the script is one INSERT of such rows and nothing else, and otherwise Len.
func (s *script) plainValues() int {
	start := s.Find(0, "VALUES")
	if !s.Is(0, "INSERT") || len(s.statements) > 1 {
		return s.Len()
	}
	for i, token := range s.Tokens {
		if i < start && s.IsAny(i, "SELECT", "FROM", "WITH") || i > start && token.Depth == 0 && !s.IsAny(i, "(", ")", ",", ";") {
			return s.Len()
		}
	}
	return start
}

func (s *script) writes() bool {
	return slices.ContainsFunc(s.statements, func(statement sqltext.Statement) bool {
		verb, _ := statement.Verb()
		return verb != sqltext.Query && verb != sqltext.Explain
	})
}
