package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// enterProgram makes a program that imports example.com/library/used, and goes to its directory.
func enterProgram(t *testing.T, more map[string]string) {
	t.Chdir(t.TempDir())
	for _, files := range []map[string]string{{
		"go.mod":               "module program\ngo 1.26\nrequire example.com/library v1.2.3\nreplace example.com/library => ./library\n",
		"main.go":              "package main\nimport _ \"embed\"\nimport _ \"example.com/library/used\"\n//go:embed static/chart.js\nvar chart string\nfunc main() {}\n",
		"static/chart.js":      "",
		"library/go.mod":       "module example.com/library\ngo 1.26\n",
		"library/used/used.go": "package used\n",
	}, more} {
		for name, content := range files {
			check(t, os.MkdirAll(filepath.Dir(name), 0o755))
			check(t, os.WriteFile(name, []byte(content), 0o644))
		}
	}
}

func TestNoticesHoldWhatIsLinked(t *testing.T) {
	enterProgram(t, map[string]string{
		"LICENSE":                "the program's terms",
		"static/chart.LICENSE":   "the chart's terms",
		"library/COPYING":        "the library's terms",
		"library/NOTICE.txt":     "the library's notice",
		"library/used/License":   "the used package's terms",
		"library/unused/LICENSE": "the unused package's terms",
	})
	text, err := notices([]string{"."})
	check(t, err)
	for part, want := range map[string]bool{
		"The Go Authors": true, "example.com/library v1.2.3: used/License": true,
		"the chart's terms": true, "the library's terms": true, "the library's notice": true, "the used package's terms": true,
		"the program's terms": false, "the unused package's terms": false,
	} {
		if strings.Contains(text, part) != want {
			t.Errorf("%q is in the notices: %v, want %v", part, !want, want)
		}
	}
}

func TestModuleWithoutLicenceIsRefused(t *testing.T) {
	for name, content := range map[string]string{
		"README": "no terms", "NOTICE": "a notice", "LICENSE": "\n", "license.go": "package library", "used/LICENSE": "a part's terms",
	} {
		t.Run(name, func(t *testing.T) {
			enterProgram(t, map[string]string{"library/" + name: content})
			if _, err := notices([]string{"."}); err == nil || !strings.Contains(err.Error(), "example.com/library v1.2.3 is linked in, but there is no licence") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAnotherDuckDBIsRefused(t *testing.T) {
	err := writeBundled(&strings.Builder{}, module{Path: duckDBModules + "linux-amd64", Version: "v0.1.0"})
	if err == nil || !strings.Contains(err.Error(), "duckdb_notices.txt") {
		t.Errorf("got %v", err)
	}
}

func TestEveryLinkedModuleHasALicence(t *testing.T) {
	t.Chdir("../..")
	// Reading it makes a new requirement outdate the test's cached result.
	_, err := os.ReadFile("go.mod")
	check(t, err)
	text, err := notices(programs)
	check(t, err)
	for _, part := range []string{"github.com/cockroachdb/pebble/v2 ", "Stichting DuckDB Foundation", "jemalloc"} {
		if !strings.Contains(text, part) {
			t.Errorf("the notices lack %q", part)
		}
	}
}
