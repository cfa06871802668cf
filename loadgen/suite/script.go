package suite

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tarn/internal/base/sqltext"
)

// A Statement is a query to time, or one that sets things up or takes them down.
type Statement struct {
	// Name is that of its file, with its line if the file has several statements.
	Name    string
	SQL     string
	IsQuery bool
	// Unreadable is set on one that stands for a whole file, which could not be cut into statements.
	Unreadable error

	tokens sqltext.Statement
	// looseSources are the views and tables whose rows SQL leaves open, by their names in lower case, with why.
	looseSources map[string]string
}

// Query makes a statement of a query that is not from a file.
func Query(name, sql string) Statement {
	tokens, err := sqltext.Lex(nil, []byte(sql))
	if parts := cut(tokens); len(parts) > 0 {
		return newStatement(name, parts[0])
	}
	return Statement{Name: name, SQL: sql, IsQuery: true, Unreadable: err}
}

func newStatement(name string, part sqltext.Statement) Statement {
	// Brackets are counted anew, so that one which is left open spoils only its own statement.
	tokens, err := sqltext.Lex(nil, part.Text())
	verb, _ := tokens.Verb()
	isQuery := verb == sqltext.Query || verb == sqltext.Explain
	return Statement{Name: name, SQL: string(part.Text()), IsQuery: isQuery, Unreadable: err, tokens: tokens}
}

func readScript(file string, saved []byte) (script []Statement) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), saved)
	var tokens sqltext.Statement
	if err == nil {
		tokens, err = sqltext.Lex(nil, text)
	}
	if err != nil {
		return []Statement{{Name: file, Unreadable: err}}
	}
	parts, onLine := cut(tokens), map[int]int{}
	for _, part := range parts {
		name, line := file, lineOf(text, part.Tokens[0].Start)
		if onLine[line]++; onLine[line] > 1 {
			name = fmt.Sprintf("%s:%d#%d", file, line, onLine[line])
		} else if len(parts) > 1 {
			name = fmt.Sprintf("%s:%d", file, line)
		}
		// Each statement is a request, and so a transaction, of its own.
		if verb, _ := part.Verb(); verb != sqltext.Begin && verb != sqltext.Commit {
			script = append(script, newStatement(name, part))
		}
	}
	return script
}

func lineOf(text []byte, offset int32) int {
	count := func(ending string) int { return bytes.Count(text[:offset], []byte(ending)) }
	return 1 + count("\n") + count("\r") - count("\r\n")
}

// cut ends a statement at a semicolon, and also before a line that can only be the start of another.
func cut(s sqltext.Statement) (parts []sqltext.Statement) {
	start, selects := 0, false
	for i := range s.Len() + 1 {
		switch {
		case i == s.Len() || s.Is(i, ";"):
			parts, start, selects = append(parts, s.Slice(start, i)), i+1, false
		case s.Tokens[i].Depth != s.Tokens[start].Depth:
		case selects && startsLine(s, i) && startsStatement(s, i):
			parts, start, selects = append(parts, s.Slice(start, i)), i, s.Is(i, "SELECT")
		case s.Is(i, "SELECT"):
			selects = true
		case s.IsAny(i, "UNION", "EXCEPT", "INTERSECT"):
			selects = false
		}
	}
	return slices.DeleteFunc(parts, func(part sqltext.Statement) bool { return part.Len() == 0 })
}

func startsLine(s sqltext.Statement, i int) bool {
	return bytes.ContainsAny(s.Source[s.Tokens[i-1].End:s.Tokens[i].Start], "\r\n")
}

func startsStatement(s sqltext.Statement, i int) bool {
	startsWith := s.Is(i, "WITH") && !s.IsAny(i+1, "ORDINALITY", "TIME", "TIES")
	return startsWith || s.IsAny(i, "SELECT", "CREATE") || s.Is(i, "DROP") && s.IsAny(i+1, "VIEW", "TABLE")
}

// arrange puts what sets things up before all queries. A file that drops something after a query looks
// after itself, and keeps its order.
func arrange(scripts [][]Statement) []Statement {
	var first, rest []Statement
	for _, script := range scripts {
		query := slices.IndexFunc(script, func(s Statement) bool { return s.IsQuery })
		keepsOrder := query >= 0 && slices.ContainsFunc(script[query:], func(s Statement) bool { return s.tokens.Is(0, "DROP") })
		for _, s := range script {
			if s.IsQuery || keepsOrder {
				rest = append(rest, s)
			} else {
				first = append(first, s)
			}
		}
	}
	all, loose := slices.Concat(first, rest), map[string]string{}
	for i := range all {
		s := &all[i]
		s.looseSources = loose
		if _, name := s.target(); name != "" {
			if causes := s.looseTokens(); len(causes) > 0 {
				loose[strings.ToLower(name)] = fmt.Sprintf("%s in %s", causes[0].what, name)
			}
		}
	}
	return all
}

// Creates gives VIEW or TABLE and its name, if the statement makes one.
func (s Statement) Creates() (kind, name string) {
	if !s.tokens.Is(0, "CREATE") {
		return "", ""
	}
	return s.target()
}

// target is the view or table that a statement creates or inserts into.
func (s Statement) target() (kind, name string) {
	t := s.tokens
	at := t.Skip(1, "OR", "REPLACE")
	if !t.IsAny(0, "CREATE", "INSERT") || !t.IsAny(at, "VIEW", "TABLE", "INTO") {
		return "", ""
	}
	parts, _ := t.Name(t.Skip(at+1, "IF", "NOT", "EXISTS"))
	if len(parts) == 0 {
		return "", ""
	}
	return strings.ToUpper(string(t.Token(at))), parts[len(parts)-1]
}
