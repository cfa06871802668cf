package ingest

import (
	"bytes"
	"strings"
	"testing"
	"unicode/utf8"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/parse"
)

func csvColumnOf(values ...string) (body string) {
	for _, value := range values {
		body += `"` + strings.ReplaceAll(value, `"`, `""`) + "\"\n"
	}
	return "x\n" + body
}

func TestPostgresArrays(t *testing.T) {
	runScenarios(t, []scenario{
		{"text", "x WORDS", "", csvColumnOf(`{a,"b,c","","NULL",NULL,"q\"\\","{}",NA}`, `{}`, `{ a b , null ,\NULL,c\ }`, `["json"]`),
			`["a","b,c","","NULL",null,"q\"\\","{}","NA"] [] ["a b",null,"NULL","c "] ["json"]`},
		{"apostrophes", "x WORDS", "", csvColumnOf(`{'a',"'b', c"}`), `["'a'","'b', c"]`},
		{"bounds", "x LIST", "", csvColumnOf(`[-1:0]={1,-2}`), `[1,-2]`},
		{"nested", "x GRID", "", csvColumnOf(`{{1,2},{NULL,4}}`, `{}`, `[0:0][1:1]={{5}}`), `[[1,2],[null,4]] [] [[5]]`},
		{"bytea", "x BLOB", "", "x\n\\x6162\n\"\\x\"\n", `"YWI=" ""`},
		{"text stays text", "", "", csvColumnOf(`{1,2}`), `x VARCHAR: "{1,2}"`},

		{"misfit", "x LIST", "", csvColumnOf(`{1,x}`), `!line 2…element 2…"x"`},
		{"too deep", "x LIST", "", csvColumnOf(`{{1}}`), `!more dimensions`},
		{"too shallow", "x GRID", "", csvColumnOf(`{1}`), `!fewer dimensions`},
		{"an object", "x WORDS", "", csvColumnOf(`{"a":1}`), `!expected a comma`},
		{"a Python set", "x WORDS", "", csvColumnOf(`{'a', 'b'}`), `!Python`},
		{"a Python dict", "x WORDS", "", csvColumnOf(`{'a': 1}`), `!Python`},
		{"an empty element", "x WORDS", "", csvColumnOf(`{a,}`), `!expected an element`},
		{"unclosed", "x WORDS", "", csvColumnOf(`{"a}`), `!ends before`},
		{"two arrays", "x WORDS", "", csvColumnOf(`{a}{b}`), `!the end of the text`},
	})
}

// FuzzPostgresArray reads any text as an array, and as the elements of one in both spellings.
func FuzzPostgresArray(f *testing.F) {
	f.Add(`[1:2]={{1,NULL},{ "2" ,\3}}`)
	f.Add("a\"b\\| NULL |{,}|\t")
	f.Fuzz(func(t *testing.T, text string) {
		var d parse.Decoder
		words, grid := namedTypes["WORDS"], namedTypes["GRID"]
		for _, list := range []*schema.Type{&words, &grid} {
			_, err := d.Parse(nil, list, []byte(text))
			wantSendersFault(t, err)
		}
		if !utf8.ValidString(text) {
			return
		}
		var elements []string
		var want []byte
		for element := range strings.SplitSeq(text, "|") {
			elements = append(elements, `"`+strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(element)+`"`, "NULL")
			want = row.AppendNull(row.AppendBytes(want, element))
			if element != "" {
				elements = append(elements, ` \`+strings.Join(strings.Split(element, ""), `\`)+" ")
				want = row.AppendBytes(want, element)
			}
		}
		array := "{" + strings.Join(elements, ",") + "}"
		if got, err := d.Parse(nil, &words, []byte(array)); err != nil || !bytes.Equal(got, row.AppendBytes(nil, want)) {
			t.Errorf("%s: got %q, %v", array, got, err)
		}
	})
}
