package ingest

import (
	"fmt"
	"strings"
	"testing"
)

// warningsOf loads a body into a table, or into a new one if none is given.
func warningsOf(t *testing.T, table, body string, options Options) Result {
	t.Helper()
	if table != "" {
		return must(Read(strings.NewReader(body), newTable(table), options, discard))
	}
	inferred := must(Infer(strings.NewReader(body), options))
	defer func() { must(0, inferred.Close()) }()
	result := must(Read(inferred.Body(), tableOf(inferred.Columns), options, discard))
	inferred.AddWarnings(&result)
	return result
}

func numbered(form string, count int) string {
	var text strings.Builder
	for n := 1; n <= count; n++ {
		fmt.Fprintf(&text, form, n)
	}
	return text.String()
}

func TestWarnings(t *testing.T) {
	const sales, typed = "id,city,amount\n1,Oslo,10.50\n2,Lund,20.00\n3,Rome,5.25\n", "id BIGINT, city VARCHAR, amount MONEY"
	const allText = "id VARCHAR, city VARCHAR, amount VARCHAR"
	// Each warning is its line, column, value and option, and a word of its message.
	for _, c := range []struct{ name, table, body, want string }{
		{"totals", "", sales + "Total,,35.75\n", "5 id Total omit=5 totals"},
		{"totals that fit", typed, sales + ",Grand total:,35.75\n\n,,\n", "5 city Grand total: omit=5 totals"},
		{"totals without a label", typed, sales + ",,35.75\n", "5 amount 35.75 omit=5 totals"},
		{"totals as text", allText, sales + "SUMME,x,35.75\n", "5 id SUMME omit=5 totals"},
		{"rounded totals", "", "k,n\na,33.3\nb,33.3\nc,33.3\nTotal sales,100\n", "5 k Total sales omit=5 totals"},
		{"totals in any language", "", "k,a,b\nx,1,5\ny,2,7\nz,4,-1\nJami,7,11\n", "5 a 7 omit=5 totals"},
		{"totals in JSON", "", `[{"k":"a","n":2},{"k":"b","n":5},{"k":"Total","n":7}]`, "1 k Total omit=row3 totals"},
		{"totals in JSON that fit", typed, `{"id":1,"city":"a","amount":2}{"city":"Total","amount":2}`, "1 city Total omit=row2 totals"},
		{"totals above notes", "", "k,n,m\na,1,2\nb,5,1\nTotal,6,3\n,,\nSource: table 7,,\nMade,2026-03-25,\n", "4 k Total omit=4,6,7 notes|7 n 2026-03-25 omit=7 numbers"},
		{"totals of money as text", "", "k,n,m\na,\"$1,000\",3\nb,$5,4\nTotal,\"$1,005\",\n", "4 k Total omit=4 totals"},
		{"units", "", "id,mass,speed\n,kg,m/s\n1,2,3\n2,4,9\n3,1,1\n", "2 mass kg omit=2 units"},
		{"units that fit", allText, "id,city,amount\n-,name,(EUR)\n1,a,2\n2,b,4\n", "2 amount (EUR) omit=2 units"},
		{"headers", "", sales + "\ufeff\"id\",city,amount\n4,a,1\nID, city,amount\n5,b,2\n", "5 id id omit=headers repeats"},
		{"header that fits", "a VARCHAR, b VARCHAR", "a,b\nx,y\na,b\nz,w\n", "3 a a omit=headers repeats"},
		{"odd number", "", "id,qty\n1,5\n2,7O\n3,9\n", "3 qty 7O omit=3 numbers"},
		{"odd number first", "", "id,qty\na,7O\nb,5\nc,9\n", "2 qty 7O omit=2 numbers"},
		{"a few", "", "qty\n" + numbered("%d\n", 6) + "-\nn.a.\n", "8 qty - omit=8 null=-|9 qty n.a. omit=9 null=n.a."},
		{"odd mark", "", "id;x\na;1,5\nb;2.25\nc;3,5\n", "3 x 2.25 omit=3 numbers"},
		{"odd date", "", "d\n2026-02-27\n2026-02-28\n2026-02-30\n", "4 d 2026-02-30 omit=4 dates"},
		{"odd offset", "", "d\n2026-02-27 01:00Z\n2026-02-27 02:00\n2026-02-27 03:00Z\n", "3 d 2026-02-27 02:00 omit=3 offset"},
		{"odd boolean", "", "b\ntrue\nfalse\nflase\n", "4 b flase omit=4 booleans"},
		{"odd in JSON", "", "{\"n\":1}\n\n{\"n\":\"7O\"}\n{\"n\":2.5}\n{\"n\":null}", "3 n 7O omit=row2 numbers"},

		{"clean", "", sales, ""},
		{"a firm called Total", "", "firm,sales\nBP,10\nShell,25\nTotal,18\n", ""},
		{"a film with a gap", "", "title,year,note\nAlien,1979,x\nTotal Recall,1990,\n", ""},
		{"totals far above the end", "", "k,n\na,1\nTotal,1\n" + strings.Repeat("b,\n", maxNotes+1), ""},
		{"a sum by chance", "", "k,n\na,1\nb,2\nc,3\nd,6\n", ""},
		{"a third row with a gap", "", "id,name\n1,a\n2,b\n3,\n", ""},
		{"zeros", "", "k,a,b\nx,0,0\ny,0,0\nz,0,0\n,0,0\n", ""},
		{"postal codes", "", "zip\n" + numbered("1000%d\n", 9) + "01234\n", ""},
		{"telephone numbers", "", "tel\n" + numbered("555 123 45%d\n", 9) + "unlisted\n", ""},
		{"many words", "", "size\n" + numbered("%d\n", 9) + "S\nM\nL\nXL\n", ""},
		{"a number among words", "", "name\nAnn\nBo\nCy\n1984\n", ""},
		{"missing values", "", "a,b\nNA,None\n1,2\n3,4\n5,7\n", ""},
		{"a word that is the header", "", "word\na\nword\nb\n", ""},
		{"a row that is a numbered header", "0 BIGINT, 1 BIGINT", "0,1\n5,6\n0,1\n", ""},
		{"text by choice", "code VARCHAR, name VARCHAR", "code,name\nAB,x\n12,y\n13,z\n", ""},
		{"a last delete", "a BIGINT KEY, b VARCHAR", `{"a":1,"b":"x"}{"a":2,"b":"x"}{"a":3,"b":"x"}{"a":6,"_deleted":true}`, ""},
	} {
		t.Run(c.name, func(t *testing.T) {
			warnings, wanted := warningsOf(t, c.table, c.body, Options{}).Warnings, strings.FieldsFunc(c.want, isBar)
			if len(warnings) != len(wanted) {
				t.Fatalf("got %+v, want %q", warnings, wanted)
			}
			var omitted []string
			for i, w := range warnings {
				word, found := strings.CutPrefix(wanted[i], fmt.Sprintf("%d %s %s %s ", w.Line, w.Column, w.Value, w.Option))
				if !found || !strings.Contains(w.Message, word) || !strings.Contains(w.Message, w.Option) {
					t.Errorf("got %+v, want %s", w, wanted[i])
				}
				omitted = append(omitted, strings.TrimPrefix(w.Option, "omit="))
			}
			if omitted != nil {
				if after := warningsOf(t, c.table, c.body, newOptions(t, "omit="+strings.Join(omitted, ","))); after.Warnings != nil {
					t.Errorf("with the option: %+v", after.Warnings)
				}
			}
		})
	}
}

func TestAdviceHasNothingThatAShellRuns(t *testing.T) {
	warnings := warningsOf(t, "", "n\n1\n5\n$(date)\n", Options{}).Warnings
	if len(warnings) != 1 || strings.Contains(warnings[0].Message, "null=") {
		t.Errorf("got %+v", warnings)
	}
}

func isBar(char rune) bool { return char == '|' }

func TestWarningsAreBounded(t *testing.T) {
	many := warningsOf(t, "", "n\n"+numbered("%d\n", 2000)+numbered("%dx"+strings.Repeat("y", 500)+"\n", 50), Options{})
	if len(many.Warnings) != maxOddNamed || len(many.Warnings[0].Message) > 300 || !strings.Contains(many.Warnings[0].Message, "2000 of its 2050") {
		t.Errorf("got %+v", many.Warnings)
	}
	var files []string
	for n := range maxWarnings + 3 {
		files = append(files, fmt.Sprint(n), "k,n\na,1\nTotal,1\n")
	}
	result := warningsOf(t, "", parts(files...), Options{ContentType: multipartType})
	if len(result.Warnings) != maxWarnings || result.MoreWarnings != 3 {
		t.Errorf("got %d warnings and %d more", len(result.Warnings), result.MoreWarnings)
	}
}

func TestWarningNamesItsPart(t *testing.T) {
	body, options := parts("a.csv", "n\n1\n2\n", `b, "c":.csv`, "n\n3\n7O\n"), Options{ContentType: multipartType}
	warnings := warningsOf(t, "", body, options).Warnings
	if len(warnings) != 1 || warnings[0].File != `b, "c":.csv` {
		t.Fatalf("got %+v", warnings)
	}
	must(options.Set("omit", strings.TrimPrefix(warnings[0].Option, "omit=")))
	if got, err := inferRows(t, body, options); got != "n BIGINT: 1 2 3" {
		t.Errorf("got %s, %v", got, err)
	}
}
