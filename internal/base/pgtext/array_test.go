package pgtext

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
)

// spell writes each element in quotes, and NULL as a dash.
func spell(a *Array, out *strings.Builder) error {
	if a.Nested() {
		out.WriteByte('(')
		defer out.WriteByte(')')
		return a.Each(func(int) error { return spell(a, out) })
	}
	element, err := a.Element()
	if element == nil {
		out.WriteByte('-')
	} else {
		fmt.Fprintf(out, "%q", element)
	}
	return err
}

func TestArray(t *testing.T) {
	// An outcome that starts with ! is a part of a refusal. The lenient one is left out where it is the same.
	for _, c := range []struct{ text, strict, lenient string }{
		{`{ }`, `()`, ""},
		{`{"",NULL, null ,"NULL",\NULL}`, `(""--"NULL""NULL")`, ""},
		{`{ a b ,"c,}\"" ,d\ }`, `("a b""c,}\"""d ")`, ""},
		{`{a,}`, `!expected an element`, ""},
		{`{"a}`, `!ends before`, ""},
		{`{a"b,"c}`, `!expected a comma`, `("ab,c")`},
		{`{a}{b}`, `!the end of the text`, `("a}{b")`},
		{`{a\}`, `!ends before`, `("a\\")`},
		{`{{1},{}}`, `(("1")())`, `!`},
	} {
		for lenient, want := range map[bool]string{false: c.strict, true: cmp.Or(c.lenient, c.strict)} {
			var got strings.Builder
			a := &Array{Rest: []byte(c.text), Lenient: lenient}
			err := cmp.Or(spell(a, &got), a.End())
			part, refused := strings.CutPrefix(want, "!")
			if refused != (err != nil) || refused && !strings.Contains(err.Error(), part) || !refused && got.String() != want {
				t.Errorf("%s, lenient %v: got %s, %v; want %s", c.text, lenient, &got, err, want)
			}
		}
	}
}
