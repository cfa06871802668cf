package sqltext_test

import (
	"slices"
	"strings"
	"testing"

	"tarn/internal/base/sqltext"
)

func lex(t *testing.T, text string) sqltext.Statement {
	t.Helper()
	statement, err := sqltext.Lex(nil, []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return statement
}

func tokens(statement sqltext.Statement) (texts []string) {
	for i := range statement.Len() {
		texts = append(texts, string(statement.Token(i)))
	}
	return texts
}

func TestTokens(t *testing.T) {
	for text, want := range map[string]string{
		"a>-1--x\n/* /* y */ */b":   "a|>|-|1|b",
		`'it''s'"a""b" e'\''x'ff'`:  `'it''s'|"a""b"|e'\''|x'ff'`,
		"$1 $name ? ?2 $q$ ; $ $q$": "$1|$name|?|?2|$q$ ; $ $q$",
		"1.5e-3-.5 1_000 t.größe":   "1.5e-3|-|.5|1_000|t|.|größe",
		"a::INT->>'k'\u00a0||b":     "a|::|INT|->>|'k'||||b",
	} {
		if got := strings.Join(tokens(lex(t, text)), "|"); got != want {
			t.Errorf("%q: got %s, want %s", text, got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for _, text := range []string{"'a", `"a`, "/* /* */", "$q$ $$", `e'\'`, "a\x00", "\xff", strings.Repeat("(", 1001)} {
		if _, err := sqltext.Lex(nil, []byte(text)); err == nil {
			t.Errorf("%.20q was accepted", text)
		}
	}
}

func TestStatementsAndTheirVerbs(t *testing.T) {
	script := lex(t, `;select ';'; (FROM t);; WITH a(x) AS (SELECT 1), b AS (FROM a) delete FROM t; WITH "insert" AS (FROM t) FROM t;
		force checkpoint; START TRANSACTION; COPY t TO 'x'; nonsense`)
	var got []sqltext.Verb
	for _, statement := range script.Split(";") {
		verb, _ := statement.Verb()
		got = append(got, verb)
	}
	want := []sqltext.Verb{sqltext.Query, sqltext.Query, sqltext.Delete, sqltext.Query, sqltext.Checkpoint, sqltext.Begin, sqltext.Other, sqltext.Query}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestKeysAndShapes(t *testing.T) {
	for _, c := range []struct {
		a, b               string
		sameKey, sameShape bool
	}{
		{"SELECT a+1 FROM t", "SELECT\ta + 1 /* x */ FROM t -- y", true, true},
		{"FROM t WHERE k = 1", "FROM t WHERE k = 22.5", false, true},
		{"FROM t WHERE k IN ('a b', 'c')", "FROM t WHERE k IN ('a  b', 'c')", false, true},
		{"SELECT 1, 23", "SELECT 12, 3", false, true},
		{"WHERE 'a' = k OR p LIKE 'a' || q || 'a'", "WHERE 'b' = k OR p LIKE 'b' || q || 'b'", false, true},
		{"SELECT contains(lower(t.p), lower('a')), 1", "SELECT contains(lower(t.p), lower('b')), 1", false, true},
		{"SELECT starts_with(lower(t.p), 'a')", "SELECT starts_with(lower(t.p), 'b')", false, true},
		{"SELECT a IS DISTINCT FROM 'a'", "SELECT a IS DISTINCT FROM 'b'", false, true},
		{"SELECT timestamp with time zone 'a'", "SELECT timestamp with time zone 'b'", false, true},
		{"SELECT now() AT TIME ZONE 'a'", "SELECT now() AT TIME ZONE 'b'", false, false},
		{"SELECT concat(date_trunc('day', now()))", "SELECT concat(date_trunc('second', now()))", false, false},
		{"FROM lower, 'a'", "FROM lower, 'b'", false, false},
		{"FROM 'a'", "FROM 'b'", false, false},
		{"FROM t WHERE k = 1", "FROM t WHERE k = '1'", false, false},
		{"SELECT 'a'\n'b'", "SELECT 'a' 'b'", false, false},
		{"SELECT a", "SELECT A", false, false},
		{"SELECT ?1", "SELECT ? 1", false, false},
		{"SELECT 1~~~~~~~~|y", "SELECT 1 ~~~~~~~~ | y", false, false},
		{"SELECT t.*FROM\x17t", "SELECT t.* FROM \x17 t", false, false},
		{`SELECT 1 a\b`, `SELECT 1 a \ b`, false, false},
	} {
		a, aShape := lex(t, c.a).AppendKey(nil)
		b, bShape := lex(t, c.b).AppendKey(nil)
		if sameKey, sameShape := slices.Equal(a, b), slices.Equal(a[:aShape], b[:bShape]); sameKey != c.sameKey || sameShape != c.sameShape {
			t.Errorf("%q and %q: the same key: %t, the same shape: %t", c.a, c.b, sameKey, sameShape)
		}
	}
}
