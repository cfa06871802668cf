package suite

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

func writeFolder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestFolderGivesTablesAndStatementsInOrder(t *testing.T) {
	s, err := Read(writeFolder(t, map[string]string{
		"a b.PARQUET": "", "e/part-10.parquet": "", "e/part-9.parquet": "", "e/y=1/p.parquet": "", "e/_SUCCESS": "",
		"e/_temporary/p.parquet": "", "._a.parquet": "", "README.md": "",
		"q10.sql":        "SELECT 10",
		"q2.sql":         "CREATE VIEW r AS FROM e;\nFROM r;\nDROP VIEW r",
		"q3.sql":         "SELECT 'open",
		"views/last.SQL": "BEGIN;\nFROM v;\nCREATE VIEW v AS FROM e;\nCOMMIT;",
	}))
	if err != nil {
		t.Fatal(err)
	}
	tables := []Table{
		{"a b", []string{"a b.PARQUET"}}, {"e", []string{"e/part-9.parquet", "e/part-10.parquet", "e/y=1/p.parquet"}},
	}
	if !reflect.DeepEqual(s.Tables, tables) {
		t.Errorf("got %v, want %v", s.Tables, tables)
	}
	var got []string
	for _, statement := range s.Statements {
		got = append(got, fmt.Sprint(statement.Name, " ", statement.IsQuery, " ", statement.Unreadable != nil))
	}
	want := []string{
		"q3.sql false true", "views/last.SQL:3 false false", "q2.sql:1 false false", "q2.sql:2 true false",
		"q2.sql:3 false false", "q10.sql true false", "views/last.SQL:2 true false",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestUnusableFolderIsRefused(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"has no Parquet files":      {},
		"has no .sql files":         {"t.parquet": ""},
		"have no query":             {"t.parquet": "", "q.sql": "-- none\nCREATE VIEW v AS FROM t;"},
		`both be the table "t"`:     {"T/a.parquet": "", "t.parquet": "", "q.sql": "FROM t"},
		"is a Delta table, whose f": {"t/_delta_log/0.json": "", "t/a.parquet": "", "q.sql": "FROM t"},
	} {
		if _, err := Read(writeFolder(t, files)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestScriptIsCutIntoNamedStatements(t *testing.T) {
	for text, want := range map[string]string{
		"\ufeff-- one; two\r\nSELECT ';' /* ; */;\r\n":           "f SELECT ';'",
		"\xff\xfeF\x00R\x00O\x00M\x00 \x00t\x00":                 "f FROM t",
		"SELECT 1;\r\n\r\nSELECT 2; SELECT 3;;":                  "f:1 SELECT 1|f:3 SELECT 2|f:3#2 SELECT 3",
		"SELECT 1;\rSELECT 2;\r":                                 "f:1 SELECT 1|f:2 SELECT 2",
		"SELECT (1;\nSELECT 2;":                                  "f:1 SELECT (1|f:2 SELECT 2",
		"SELECT 1\nWITH a AS (\nSELECT 2)\nSELECT 3\nselect 4\n": "f:1 SELECT 1|f:2 WITH a AS (\nSELECT 2)\nSELECT 3|f:5 select 4",
		"SELECT 1 UNION ALL\nSELECT 2":                           "f SELECT 1 UNION ALL\nSELECT 2",
		"SELECT * EXCLUDE a FROM unnest(l)\nWITH ORDINALITY":     "f SELECT * EXCLUDE a FROM unnest(l)\nWITH ORDINALITY",
		"CREATE VIEW v AS\nSELECT 1\nSELECT 2":                   "f:1 CREATE VIEW v AS\nSELECT 1|f:3 SELECT 2",
	} {
		var got []string
		for _, s := range readScript("f", []byte(text)) {
			got = append(got, s.Name+" "+s.SQL)
		}
		if strings.Join(got, "|") != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}
