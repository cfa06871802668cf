package sqltext

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
)

// Statement is a run of tokens. Methods take a token's index, and treat one out of range as no token.
type Statement struct {
	Source []byte
	Tokens []Token
}

// Len counts the tokens.
func (s Statement) Len() int { return len(s.Tokens) }

// Slice returns the tokens from start up to but not including end.
func (s Statement) Slice(start, end int) Statement { return Statement{s.Source, s.Tokens[start:end]} }

// From returns the tokens from start on.
func (s Statement) From(start int) Statement { return s.Slice(min(start, s.Len()), s.Len()) }

// Clone returns a statement that shares no memory with s.
func (s Statement) Clone() Statement { return Statement{bytes.Clone(s.Source), slices.Clone(s.Tokens)} }

// Kind returns a token's kind, or 0.
func (s Statement) Kind(i int) TokenKind {
	if i < 0 || i >= len(s.Tokens) {
		return 0
	}
	return s.Tokens[i].Kind
}

// Token returns a token's text.
func (s Statement) Token(i int) []byte {
	if s.Kind(i) == 0 {
		return nil
	}
	return s.Source[s.Tokens[i].Start:s.Tokens[i].End]
}

// Is reports whether the tokens from i on are these symbols or upper-case keywords.
func (s Statement) Is(i int, words ...string) bool {
	for offset, word := range words {
		token := s.Token(i + offset)
		if len(token) != len(word) {
			return false
		}
		for j, c := range token {
			if c != word[j] && (c < 'a' || c > 'z' || c-'a'+'A' != word[j]) {
				return false
			}
		}
	}
	return true
}

// IsAny reports whether a token is one of these symbols or upper-case keywords.
func (s Statement) IsAny(i int, words ...string) bool {
	for _, word := range words {
		if s.Is(i, word) {
			return true
		}
	}
	return false
}

// Skip returns the index after words if they are at i, and otherwise i.
func (s Statement) Skip(i int, words ...string) int {
	if s.Is(i, words...) {
		return i + len(words)
	}
	return i
}

// Find returns where words first occur from start on, outside any further brackets, or Len.
func (s Statement) Find(start int, words ...string) int {
	for i := start; i < s.Len(); i++ {
		if s.Tokens[i].Depth == s.Tokens[start].Depth && s.Is(i, words...) && !s.IsAny(i-1, ".") {
			return i
		}
	}
	return s.Len()
}

// Closing returns the index of the bracket that closes the one at open, or Len.
func (s Statement) Closing(open int) int {
	i := open + 1
	for i < s.Len() && s.Tokens[i].Depth > s.Tokens[open].Depth {
		i++
	}
	return i
}

// Split cuts at a symbol outside brackets, and leaves out empty parts.
func (s Statement) Split(separator string) (parts []Statement) {
	for start := 0; start < s.Len(); {
		end := s.Find(start, separator)
		if end > start {
			parts = append(parts, s.Slice(start, end))
		}
		start = end + 1
	}
	return parts
}

// Unquoted returns what a word, a quoted name or a plain string stands for.
func (s Statement) Unquoted(i int) string {
	token := string(s.Token(i))
	if kind := s.Kind(i); kind != QuotedName && kind != String {
		return token
	}
	return strings.ReplaceAll(token[1:len(token)-1], token[:1]+token[:1], token[:1])
}

// Name reads a name whose parts are separated by dots. It has no parts if there is none at i.
func (s Statement) Name(i int) (parts []string, next int) {
	for kind := s.Kind(i); kind == Word || kind == QuotedName || kind == String; kind = s.Kind(i) {
		if parts = append(parts, s.Unquoted(i)); !s.Is(i+1, ".") {
			return parts, i + 1
		}
		i += 2
	}
	return nil, i
}

// String returns the text with its comments blanked, so that lines and columns stay in place.
func (s Statement) String() string { return s.Edited(nil) }

// Edited is String with other text in the place of the tokens whose indexes edits has.
func (s Statement) Edited(edits map[int]string) string {
	var text strings.Builder
	for i, token := range s.Tokens {
		if i > 0 {
			for _, c := range s.Source[s.Tokens[i-1].End:token.Start] {
				if c != '\n' {
					c = ' '
				}
				text.WriteByte(c)
			}
		}
		if edit, ok := edits[i]; ok {
			text.WriteString(edit)
		} else {
			text.Write(s.Token(i))
		}
	}
	return text.String()
}

// Text returns the source from the first token to the last.
func (s Statement) Text() []byte {
	if s.Len() == 0 {
		return nil
	}
	return s.Source[s.Tokens[0].Start:s.Tokens[s.Len()-1].End]
}

// ParameterNumber returns 3 for the token $3, and 0 for any token that is not of that form.
func (s Statement) ParameterNumber(i int) int {
	if s.Kind(i) != Parameter || s.Token(i)[0] != '$' {
		return 0
	}
	number, err := strconv.ParseUint(string(s.Token(i)[1:]), 10, 16)
	if err != nil {
		return 0
	}
	return int(number)
}

// Quote spells text as a SQL string.
func Quote(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// Verb says what a statement does.
type Verb uint8

// The verbs. Query includes whatever is not recognised, so that the parser reports it.
const (
	Query Verb = iota
	Explain
	Insert
	Update
	Delete
	Truncate
	Create
	Alter
	Drop
	Checkpoint
	Refresh
	// Source is CREATE, ALTER or DROP SOURCE.
	Source
	// Erase is VACUUM FULL.
	Erase
	Begin
	Commit
	Rollback
	// Other is a statement of DuckDB that tarn does not run.
	Other
)

var verbs = [...][]string{
	Query:      {"SELECT", "FROM"},
	Explain:    {"EXPLAIN"},
	Insert:     {"INSERT"},
	Update:     {"UPDATE"},
	Delete:     {"DELETE"},
	Truncate:   {"TRUNCATE"},
	Create:     {"CREATE"},
	Alter:      {"ALTER"},
	Drop:       {"DROP"},
	Checkpoint: {"CHECKPOINT"},
	Refresh:    {"REFRESH"},
	Begin:      {"BEGIN", "START"},
	Commit:     {"COMMIT", "END"},
	Rollback:   {"ROLLBACK", "ABORT"},
	Other: {
		"ANALYZE", "ATTACH", "CALL", "COMMENT", "CONNECT", "COPY", "DEALLOCATE", "DETACH", "DISCONNECT", "EXECUTE", "EXPORT", "FORCE",
		"IMPORT", "INSTALL", "LOAD", "MERGE", "PRAGMA", "PREPARE", "RESET", "SET", "USE", "VACUUM",
	},
}

// Verb returns what the statement does, and the index of the keyword that says so.
func (s Statement) Verb() (Verb, int) {
	at := 0
	switch {
	case s.IsAny(0, "CREATE", "ALTER", "DROP") && s.Is(s.Skip(1, "OR", "REPLACE"), "SOURCE"):
		return Source, at
	case s.isFullVacuum():
		return Erase, at
	case s.Is(0, "FORCE", "CHECKPOINT"):
		at = 1
	case s.Is(0, "WITH"):
		// The statement proper starts after the bracket that ends the last common table expression.
		for at = 1; at < s.Len(); at++ {
			if s.Tokens[at].Depth == s.Tokens[0].Depth && s.Is(at-1, ")") && !s.IsAny(at, ",", "AS", "USING") {
				break
			}
		}
	}
	for i, words := range verbs {
		if verb := Verb(i); s.IsAny(at, words...) && (!s.Is(0, "WITH") || verb >= Insert && verb <= Delete) {
			return verb, at
		}
	}
	return Query, at
}

func (s Statement) isFullVacuum() bool {
	if !s.Is(0, "VACUUM", "(") {
		return s.Is(0, "VACUUM", "FULL")
	}
	return slices.ContainsFunc(s.Slice(2, s.Closing(1)).Split(","), func(option Statement) bool {
		return option.Is(0, "FULL") && !slices.Contains([]string{"false", "off", "0"}, strings.ToLower(option.Unquoted(1)))
	})
}

// Defines reports whether v creates, alters or drops.
func (v Verb) Defines() bool { return v >= Create && v <= Drop }

// ChangesRows reports whether v inserts, updates or deletes.
func (v Verb) ChangesRows() bool { return v >= Insert && v <= Truncate }

// IsChore reports whether a statement is work that runs by itself, in no transaction.
func (v Verb) IsChore() bool { return v == Checkpoint || v == Refresh || v == Source || v == Erase }
