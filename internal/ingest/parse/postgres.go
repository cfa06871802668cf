package parse

import (
	"bytes"
	"cmp"
	"encoding/hex"
	"fmt"
	"regexp"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// arrayBounds precede an array whose first index is not 1, as in [0:1]={a,b}.
var arrayBounds = regexp.MustCompile(`^(\[-?\d+:-?\d+\])+=`)

// cutArrayBounds returns an array from its opening brace on, and whether text is one for a list.
func cutArrayBounds(t *schema.Type, text []byte) (array []byte, isArray bool) {
	if t.Kind != schema.List || len(text) == 0 {
		return nil, false
	}
	if text[0] == '[' && text[len(text)-1] == '}' {
		text = text[len(arrayBounds.Find(text)):]
	}
	return text, text[0] == '{'
}

// pythonBraces starts {'a', 'b'} or {'a': 1}, whose quotes would become part of the elements.
// Postgres writes no space outside double quotes.
var pythonBraces = regexp.MustCompile(`^\{'[^"]*'[,:] `)

// array reads a whole Postgres array as a list.
func (d *Decoder) array(dst []byte, t *schema.Type, text []byte) ([]byte, error) {
	if bytes.HasPrefix(text, []byte("{'")) && pythonBraces.Match(text) {
		return nil, fault.Bad(fault.StateBadText,
			`this looks like a Python set or dict; write a list as ["a","b"] or {a,b}`)
	}
	d.postgres.Rest = text
	dst, err := d.arrayItem(dst, t)
	return dst, cmp.Or(err, d.postgres.End())
}

// arrayItem goes no deeper than its type does.
func (d *Decoder) arrayItem(dst []byte, t *schema.Type) ([]byte, error) {
	if !d.postgres.Nested() {
		switch element, err := d.postgres.Element(); {
		case element == nil:
			return row.AppendNull(dst), err
		case t.Kind != schema.List:
			return d.Parse(dst, t, element)
		}
		return nil, fault.Bad(fault.StateBadText, "the array has fewer dimensions than the column")
	}
	if t.Kind != schema.List {
		return nil, fault.Bad(fault.StateBadText, "the array has more dimensions than the column")
	}
	dst, start := row.Begin(dst)
	err := d.postgres.Each(func(index int) (err error) {
		if dst, err = d.arrayItem(dst, &t.Fields[0].Type); err != nil {
			return fmt.Errorf("element %d: %w", index+1, err)
		}
		if len(dst) > schema.MaxRowBytes {
			return ErrRowTooLarge
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return row.End(dst, start), nil
}

// Blob takes bytea, such as \x6162, besides base64, which has no backslash.
func Blob(dst []byte, t *schema.Type, text []byte) ([]byte, error) {
	digits, isBytea := bytes.CutPrefix(text, []byte(`\x`))
	if !isBytea {
		return row.ParseText(dst, t, text)
	}
	dst, start := row.Begin(dst)
	dst, err := hex.AppendDecode(dst, digits)
	if err != nil {
		return nil, Misfit(string(text), t, `after \x, write pairs of hexadecimal digits`)
	}
	return row.End(dst, start), nil
}
