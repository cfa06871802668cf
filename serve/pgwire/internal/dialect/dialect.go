// Package dialect rewrites what PostgreSQL's clients send into tarn's SQL: the schema public, the
// catalog's relations and functions, and a few spellings.
//
// The catalog is written into the query that reads it, as constants. So DuckDB needs no objects for
// it, the gate needs no exceptions, and the text of a query is all that its cached answer depends on.
package dialect

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"tarn/internal/fault"
	"tarn/internal/schema"
	"tarn/internal/sqltext"
)

// The version of PostgreSQL whose catalog this is.
const (
	Version       = "15.0"
	VersionNumber = "150000"
)

// Facts are what a query can ask about its session.
type Facts struct {
	User, Database, Build string
	ID                    uint32
	// Settings has each name as SHOW spells it.
	Settings map[string]string
}

// Session is asked only for what a statement needs.
type Session interface {
	Facts() Facts
	// ViewColumns gives none for a view that no longer fits its tables.
	ViewColumns(view *schema.View) ([]schema.Field, error)
}

// ErrNoSetting refuses a setting that does not exist.
func ErrNoSetting(name string) error {
	return fault.Bad(fault.StateUndefinedObject, "unrecognized configuration parameter %q", fault.Excerpt(name))
}

// Translate rewrites one statement. personal is set if the result depends on the session.
// It allocates nothing for a statement that needs no change.
func Translate(source sqltext.Statement, catalog *schema.Catalog, session Session) (_ sqltext.Statement, personal bool, err error) {
	if !mayChange(source) {
		return source, false, nil
	}
	t := &translator{Statement: source, catalog: catalog, session: session, used: map[string]bool{}}
	t.isQuery = source.IsAny(0, "SELECT", "FROM", "VALUES", "TABLE", "(") || source.Is(0, "WITH") && verbOf(source) == sqltext.Query
	var text string
	if source.Is(0, "SHOW") {
		text = t.show()
	} else {
		text = t.withRelations(t.render(0, source.Len()))
	}
	if t.err != nil {
		return source, false, t.err
	}
	translated, err := sqltext.Lex(nil, []byte(text))
	if err == nil && translated.Find(0, ";") < translated.Len() {
		err = fault.Bad(fault.StateSyntax, `syntax error at or near ";"`)
	}
	return translated, t.known != nil, err
}

func verbOf(s sqltext.Statement) sqltext.Verb {
	verb, _ := s.Verb()
	return verb
}

// cues holds the words, besides those that start with pg_, that a rewrite can start from.
var cues = func() map[string]bool {
	words := map[string]bool{"public": true, "information_schema": true, "show": true, "fillfactor": true, "user": true, "numeric": true, "format": true}
	for _, names := range [][]string{slices.Collect(maps.Keys(functions)), slices.Collect(maps.Keys(typeNames)), slices.Collect(maps.Keys(registries))} {
		for _, name := range names {
			words[name] = true
		}
	}
	return words
}()

func mayChange(s sqltext.Statement) bool {
	var buffer [40]byte
	for i, token := range s.Tokens {
		text := s.Source[token.Start:token.End]
		switch token.Kind {
		case sqltext.String, sqltext.OtherString:
			if s.Is(i+1, "::") || s.IsAny(i-2, "ANY", "ALL") || bytes.HasPrefix(text, []byte(`'\x`)) {
				return true
			}
		case sqltext.Word, sqltext.QuotedName:
			word := buffer[:copy(buffer[:], bytes.Trim(text, `"`))]
			for j, c := range word {
				if 'A' <= c && c <= 'Z' {
					word[j] += 'a' - 'A'
				}
			}
			if cues[string(word)] || bytes.HasPrefix(word, []byte("pg_")) || isBareCall(s, i) {
				return true
			}
		}
	}
	return false
}

// translator rewrites one statement. After an error it goes on, and its text is not used.
type translator struct {
	sqltext.Statement
	catalog *schema.Catalog
	session Session
	isQuery bool
	// used holds the relations that the statement names.
	used map[string]bool
	// known is nil until the session has been asked.
	known   *Facts
	objects []object
	// named is nil until namedTables has been asked.
	named []*schema.Table
	// embedded counts the bytes of constants.
	embedded int
	err      error
}

func (t *translator) facts() *Facts {
	if t.known == nil {
		facts := t.session.Facts()
		t.known = &facts
	}
	return t.known
}

func (t *translator) fail(err error) string {
	if t.err == nil {
		t.err = err
	}
	return "NULL"
}

// word returns a name, folded, or "" for any other token.
func (t *translator) word(i int) string {
	if kind := t.Kind(i); kind != sqltext.Word && kind != sqltext.QuotedName {
		return ""
	}
	return schema.Fold(t.Unquoted(i))
}

// clause is the part of a query that a token is in.
type clause uint8

const (
	elsewhere clause = iota
	selectList
	fromList
)

// output is the rewritten text of the tokens inside one pair of brackets.
type output struct {
	text   []byte
	clause clause
	// operand is where the expression that a :: would cast starts in text, and operandToken in the statement.
	operand, operandToken int
}

func (t *translator) render(start, end int) string {
	var out output
	for i := start; i < end; {
		if i > start {
			if gap := t.Source[t.Tokens[i-1].End:t.Tokens[i].Start]; bytes.IndexByte(gap, '\n') >= 0 {
				out.text = append(out.text, '\n')
			} else if len(gap) > 0 {
				out.text = append(out.text, ' ')
			}
		}
		t.follow(&out, i)
		text, next := t.rewrite(&out, i, end)
		out.text, i = append(out.text, text...), next
	}
	return string(out.text)
}

// follow keeps track of the clause and of the operand.
func (t *translator) follow(out *output, i int) {
	switch {
	case t.Is(i, "SELECT"):
		out.clause = selectList
	case t.Is(i, "FROM") && !t.Is(i-1, "DISTINCT") && (out.clause == selectList || i == 0):
		out.clause = fromList
	case t.IsAny(i, "WHERE", "GROUP", "HAVING", "ORDER", "LIMIT", "UNION", "EXCEPT", "INTERSECT") && !t.IsAny(i-1, ".", "AS", "WITHIN"):
		out.clause = elsewhere
	}
	isCall := t.Is(i, "(") && t.word(i-1) != "" && !t.IsAny(i-1, "SELECT", "WHERE", "AND", "OR", "NOT", "ON", "IN", "WHEN", "THEN", "ELSE", "BY", "VALUES")
	if !isCall && !t.IsAny(i, ".", "::", "[") && !t.IsAny(i-1, ".", "::") {
		out.operand, out.operandToken = len(out.text), i
	}
}

// rewrite returns the text of what starts at a token, and the token after that.
func (t *translator) rewrite(out *output, i, end int) (text string, next int) {
	switch word := t.word(i); {
	case t.IsAny(i, "(", "[", "{"):
		closing := min(t.Closing(i), end)
		text = t.render(i+1, closing)
		// These columns count from 0.
		if t.Is(i, "[") && t.IsAny(i-1, "INDKEY", "INDOPTION", "INDCLASS") && len(t.namedTables()) == 0 {
			text = "(" + text + ") + 1"
		}
		if closing == end {
			return string(t.Token(i)) + text, end
		}
		return string(t.Token(i)) + text + string(t.Token(closing)), closing + 1
	case t.Is(i, "::"):
		return t.postfixCast(out, i)
	case t.Kind(i) == sqltext.String || t.Kind(i) == sqltext.OtherString:
		return t.literal(i), i + 1
	case word == "" || t.Is(i-1, ".") && !t.isDropped(i-2):
	case t.Is(i+1, ".") && t.isDropped(i):
		return "", i + 2
	case t.Is(i, "OPERATOR", "(", "PG_CATALOG", ".") && t.Is(i+5, ")"):
		return " " + string(t.Token(i+4)) + " ", i + 6
	case t.Is(i, "COLLATE", "PG_CATALOG", "."):
		return "", i + 4
	case t.Is(i, "WITH", "(", "FILLFACTOR", "=") && t.Is(i+5, ")"):
		return "", i + 6
	case t.Is(i, "CAST", "(") && t.Closing(i+1) < end:
		return t.cast(i)
	case word == "information_schema" && t.Is(i+1, ".") && t.isQuery && relations["information_schema."+t.word(i+2)] != nil:
		return t.relation("information_schema."+t.word(i+2), i+3), i + 3
	case relations[word] != nil && t.isQuery && !t.isUsers(word):
		t.used[word] = true
	case word == "jsonb" && t.IsAny(0, "CREATE", "ALTER") && t.word(i-1) != "" && t.word(i+1) != "as" && t.Is(1, "TABLE") && i > 3:
		return "JSON", i + 1
	default:
		if text, next = t.call(out, i, end); next > i {
			return text, next
		} else if t.isQuery && out.clause == selectList && isBareCall(t.Statement, i) {
			text, next = t.rewrite(out, i+1, end)
			return string(t.Token(i)) + text + " AS " + schema.Quote(word), next
		}
	}
	return string(t.Token(i)), i + 1
}

// isBareCall reports whether a token may start a column of the result that is a call without an
// alias. Clients look for it under the function's name, as PostgreSQL gives it.
func isBareCall(s sqltext.Statement, i int) bool {
	if s.Tokens[i].Depth > 0 || !s.Is(i+1, "(") || !s.IsAny(i-1, "SELECT", ",") && !s.Is(i-2, "PG_CATALOG", ".") ||
		s.IsAny(i, "DISTINCT", "ALL", "NOT", "CAST", "TRY_CAST", "COLUMNS") {
		return false
	}
	next := s.Closing(i+1) + 1
	return (next == s.Len() || s.IsAny(next, ",", "FROM")) && (s.IsAny(i-1, "SELECT", ",") || s.IsAny(i-3, "SELECT", ","))
}

func (t *translator) isUsers(name string) bool {
	return t.catalog.Table(name) != nil || t.catalog.View(name) != nil
}

// namedTables lists the tables that the statement may read or write. A nil stands for columns that
// are not known here: a view's, or one that the statement itself calls user.
func (t *translator) namedTables() []*schema.Table {
	if t.named != nil {
		return t.named
	}
	t.named = []*schema.Table{}
	for i := range t.Len() {
		table := t.catalog.Table(t.word(i))
		if (t.isUsers(t.word(i)) || t.Is(i, "AS", "USER")) && !t.Is(i-2, "INFORMATION_SCHEMA", ".") && !slices.Contains(t.named, table) {
			t.named = append(t.named, table)
		}
	}
	return t.named
}

// isDropped reports whether a token is a qualifier that the rewritten name does without.
func (t *translator) isDropped(i int) bool {
	switch word, name := t.word(i), t.word(i+2); {
	case word == "pg_catalog":
		return !t.isUsers(name)
	case word == "information_schema":
		return name == "_pg_expandarray"
	case word == "public":
		// Anything else called public is a table's alias, or a column with fields.
		return t.isUsers(name) || t.IsAny(i-1, "FROM", "JOIN", "TABLE", "VIEW", "EXISTS", "INTO", "UPDATE", "TRUNCATE", ".") || t.Is(0, "DROP")
	default:
		return name == "public" && t.Is(i+3, ".") && !t.Is(i-1, ".") && (word == "tarn" || word == schema.Fold(t.facts().Database))
	}
}

// hasAlias reports whether what follows a relation in a FROM list is its alias.
func (t *translator) hasAlias(next int) bool {
	return t.word(next) != "" && !t.IsAny(next, "WHERE", "JOIN", "LEFT", "RIGHT", "FULL", "INNER", "CROSS", "NATURAL", "ON", "USING",
		"GROUP", "HAVING", "WINDOW", "ORDER", "LIMIT", "OFFSET", "FETCH", "UNION", "EXCEPT", "INTERSECT", "SELECT")
}

// relation names one of information_schema, whose own names a user's table may well have.
func (t *translator) relation(name string, next int) string {
	_, alias, _ := strings.Cut(name, ".")
	if t.used[name] = true; t.Is(next, ".") {
		return schema.Quote(alias)
	} else if t.hasAlias(next) {
		return schema.Quote(name)
	}
	return schema.Quote(name) + " AS " + schema.Quote(alias)
}

// withRelations puts the relations that a query names before it, as common table expressions.
func (t *translator) withRelations(query string) string {
	if len(t.used) == 0 {
		return query
	}
	var definitions []string
	for _, name := range slices.Sorted(maps.Keys(t.used)) {
		definitions = append(definitions, schema.Quote(name)+" AS ("+relations[name].query(t)+")")
	}
	list := strings.Join(definitions, ", ")
	switch rest := strings.TrimSpace(query[min(len("WITH"), len(query)):]); {
	case t.Is(0, "WITH", "RECURSIVE"):
		return "WITH RECURSIVE " + list + ", " + rest[len("RECURSIVE"):]
	case t.Is(0, "WITH"):
		return "WITH " + list + ", " + rest
	}
	return "WITH " + list + " " + query
}

// show turns SHOW of a setting into a query, and leaves DuckDB's SHOW TABLES and SHOW table.
func (t *translator) show() string {
	path, next := t.Name(1)
	name := strings.Join(path, ".")
	switch {
	case t.Is(1, "TIME", "ZONE"):
		name, next = "timezone", 3
	case t.Is(1, "TRANSACTION", "ISOLATION", "LEVEL"):
		name, next = "transaction_isolation", 4
	case t.Is(1, "SESSION", "AUTHORIZATION"):
		name, next = "session_authorization", 3
	case t.Is(1, "ALL") && t.Len() == 2:
		return "SELECT name, setting, short_desc AS description FROM (" + relations["pg_settings"].query(t) + ")"
	}
	if spelling, value, found := t.setting(name); found && next == t.Len() {
		return "SELECT " + sqltext.Quote(value) + " AS " + schema.Quote(spelling)
	} else if len(path) > 0 && next == t.Len() && !t.Is(1, "TABLES") && !t.isUsers(path[len(path)-1]) {
		return t.fail(ErrNoSetting(name))
	}
	return t.render(0, t.Len())
}

func (t *translator) setting(name string) (spelling, value string, found bool) {
	for spelling, value := range t.facts().Settings {
		if strings.EqualFold(spelling, name) {
			return spelling, value, true
		}
	}
	return "", "", false
}
