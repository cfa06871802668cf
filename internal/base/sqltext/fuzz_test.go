package sqltext_test

import (
	"bytes"
	"database/sql"
	"regexp"
	"slices"
	"strings"
	"testing"

	_ "github.com/duckdb/duckdb-go/v2"

	"tarn/internal/base/sqltext"
)

var seeds = []string{
	"SELECT a>-1, b<=+2, c::INT[], d->>'k', e[1:-1], {k:-1}, f(x:=-1), 2**-1, a!=-1, 5!, a//-b FROM t -- end",
	"SELECT 'a'\n'b', e'\\'', x'ff', $q$ ' $q$, \"a\"\"b\", 1.e3, .5, 1_0, t.a, #1, $1, ?, u&'a' /* /* */ */",
	"WITH a AS (SELECT 1) FROM a WHERE k IN ('a', -1) AND d BETWEEN DATE '2026-01-02' AND $to; SELECT [x->x+1]",
	"SELECT a<-1", "SELECT e[1:-1]", "SELECT e[::-1]", "SELECT a!=-1", "SELECT a^-1", "SELECT a=?", "SELECT u&'a'", "SELECT 1.a", "SELECT t.*FROM t", "SELECT 'a'--\n'b'",
}

// FuzzLex checks that tokens lie in order, and that blanking comments changes none of them.
func FuzzLex(f *testing.F) {
	for _, seed := range seeds {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		script, err := sqltext.Lex(nil, []byte(text))
		if err != nil {
			return
		}
		var end int32
		for _, token := range script.Tokens {
			if token.Start < end || token.End <= token.Start || int(token.End) > len(text) {
				t.Fatalf("the token %v follows one that ends at %d", token, end)
			}
			end = token.End
		}
		if again := lex(t, script.String()); !slices.Equal(tokens(again), tokens(script)) {
			t.Fatalf("%q became %q", tokens(script), tokens(again))
		}
		for _, statement := range script.Split(";") {
			if _, at := statement.Verb(); at > statement.Len() {
				t.Fatalf("the verb is at %d of %d tokens", at, statement.Len())
			}
		}
	})
}

// FuzzOneKeyOneMeaning spaces a query's tokens in other ways. Where that keeps its key, the cache
// would answer one with the other, so DuckDB must parse them alike.
func FuzzOneKeyOneMeaning(f *testing.F) {
	db, err := sql.Open("duckdb", "?autoinstall_known_extensions=false&autoload_known_extensions=false")
	if err != nil {
		f.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	places := regexp.MustCompile(`"query_location\w*":\d+`)
	meaning := func(statement sqltext.Statement) string {
		var tree string
		if err := db.QueryRow("SELECT json_serialize_sql(?::VARCHAR)::VARCHAR", statement.String()).Scan(&tree); err != nil || strings.HasPrefix(tree, `{"error":true`) {
			return "an error"
		}
		return places.ReplaceAllString(tree, "")
	}
	for _, seed := range seeds {
		f.Add(seed)
	}
	// Where spacing could matter is between two tokens that touch.
	parts := strings.Fields(`+ - * / < > = ~ ! @ # % ^ & | : . ? $ -> 1 1. e u 's' "q"`)
	for _, first := range parts {
		for _, second := range parts {
			f.Add("SELECT a[x " + first + second + " 2]")
			f.Add("SELECT x, " + first + second + "y")
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		statement, err := sqltext.Lex(nil, []byte(text))
		if err != nil || len(text) > 300 {
			return
		}
		key, _ := statement.AppendKey(nil)
		want := meaning(statement)
		for _, space := range []string{" ", "\n"} {
			spaced := lex(t, strings.Join(tokens(statement), space))
			if spacedKey, _ := spaced.AppendKey(nil); bytes.Equal(spacedKey, key) {
				if got := meaning(spaced); got != want {
					t.Fatalf("%q is %.300s\nbut %q is %.300s", statement, want, spaced, got)
				}
			}
		}
	})
}
