package ingest

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"regexp"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// The spellings in a Postgres export that are not those of JSON: arrays and bytea.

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

// arrayReader converts an array such as {1,NULL,"a \"b\""} to a list.
type arrayReader struct {
	rest []byte
	// element is the text of the current one, and values reads those that are JSON.
	element []byte
	values  *decoder
}

func (a *arrayReader) read(dst []byte, t *schema.Type, array []byte, values *decoder) ([]byte, error) {
	if bytes.HasPrefix(array, []byte("{'")) && pythonBraces.Match(array) {
		return nil, fault.Bad(fault.StateBadText, `this looks like a Python set or dict; write a list as ["a","b"] or {a,b}`)
	}
	a.rest, a.values = array, values
	dst, err := a.list(dst, t)
	if a.skipSpaces(); err == nil && len(a.rest) > 0 {
		err = a.unexpected("the end of the text")
	}
	return dst, err
}

func (a *arrayReader) unexpected(wanted string) error {
	if len(a.rest) == 0 {
		return fault.Bad(fault.StateBadText, "the Postgres array ends before it is complete")
	}
	return fault.Bad(fault.StateBadText, "invalid Postgres array: expected %s, found %#q", wanted, fault.Excerpt(a.rest))
}

const arraySpaces = " \t\n\r\v\f"

func (a *arrayReader) skipSpaces() { a.rest = bytes.TrimLeft(a.rest, arraySpaces) }

func (a *arrayReader) skip(c byte) (found bool) {
	a.skipSpaces()
	a.rest, found = bytes.CutPrefix(a.rest, []byte{c})
	return found
}

// list goes no deeper than its type does.
func (a *arrayReader) list(dst []byte, t *schema.Type) (_ []byte, err error) {
	if !a.skip('{') {
		return nil, a.unexpected("{")
	}
	dst, start := row.Begin(dst)
	for index := 0; !a.skip('}'); index++ {
		if index > 0 && !a.skip(',') {
			return nil, a.unexpected("a comma or }")
		}
		if dst, err = a.value(dst, &t.Fields[0].Type); err != nil {
			return nil, fmt.Errorf("element %d: %w", index+1, err)
		}
		if len(dst) > schema.MaxRowBytes {
			return nil, errRowTooLarge
		}
	}
	return row.End(dst, start), nil
}

func (a *arrayReader) value(dst []byte, t *schema.Type) ([]byte, error) {
	if a.skipSpaces(); bytes.HasPrefix(a.rest, []byte{'{'}) {
		if t.Kind != schema.List {
			return nil, fault.Bad(fault.StateBadText, "the array has more dimensions than the column")
		}
		return a.list(dst, t)
	}
	switch literal, err := a.scanElement(); {
	case err != nil:
		return nil, err
	case !literal && isAny(a.element, "NULL"):
		return row.AppendNull(dst), nil
	case t.Kind == schema.List:
		return nil, fault.Bad(fault.StateBadText, "the array has fewer dimensions than the column")
	}
	return a.values.parseText(dst, t, a.element)
}

// scanElement reports whether the element has quotes or escapes, which keep it from being NULL.
func (a *arrayReader) scanElement() (literal bool, err error) {
	quoted := a.skip('"')
	a.element, literal = a.element[:0], quoted
	// kept is the length without the spaces at the end of an element that has no quotes.
	for kept := 0; len(a.rest) > 0; a.rest = a.rest[1:] {
		switch c := a.rest[0]; {
		case c == '\\' && len(a.rest) > 1:
			a.rest = a.rest[1:]
			a.element = append(a.element, a.rest[0])
			literal, kept = true, len(a.element)
		case quoted && c == '"':
			a.rest = a.rest[1:]
			return true, nil
		case quoted || c != '"' && c != '{' && c != '}' && c != ',':
			if a.element = append(a.element, c); c > ' ' || !bytes.ContainsRune([]byte(arraySpaces), rune(c)) {
				kept = len(a.element)
			}
		case kept == 0:
			return false, a.unexpected("an element")
		default:
			a.element = a.element[:kept]
			return literal, nil
		}
	}
	return false, a.unexpected("")
}

// parseBlob takes bytea, such as \x6162, besides base64, which has no backslash.
func parseBlob(dst []byte, t *schema.Type, text []byte) ([]byte, error) {
	digits, isBytea := bytes.CutPrefix(text, []byte(`\x`))
	if !isBytea {
		return row.ParseText(dst, t, text)
	}
	dst, start := row.Begin(dst)
	dst, err := hex.AppendDecode(dst, digits)
	if err != nil {
		return nil, errMisfit(string(text), t, `after \x, write pairs of hexadecimal digits`)
	}
	return row.End(dst, start), nil
}
