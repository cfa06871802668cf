// Package pgtext reads the text of a Postgres array, such as {1,NULL,"a \"b\""}, and backslash escapes.
package pgtext

import (
	"bytes"
	"strings"

	"tarn/internal/base/fault"
)

const spaces = " \t\n\r\v\f"

// Array reads one array from left to right. The caller knows its type, and so drives the reading.
type Array struct {
	// Rest is the text that is yet to be read.
	Rest []byte
	// Lenient also takes elements that Postgres refuses, with quotes or braces in their middle.
	// The array must then have one dimension, and end with the last byte of Rest.
	Lenient bool
	element []byte
}

func (a *Array) unexpected(wanted string) error {
	if len(a.Rest) == 0 {
		return fault.Bad(fault.StateBadText, "the Postgres array ends before it is complete")
	}
	return fault.Bad(fault.StateBadText, "invalid Postgres array: expected %s, found %#q", wanted, fault.Excerpt(a.Rest))
}

// inside reports whether a lenient reading has text before its closing brace.
func (a *Array) inside() bool { return a.Lenient && len(a.Rest) > 1 }

func (a *Array) skip(c byte) (found bool) {
	a.Rest = bytes.TrimLeft(a.Rest, spaces)
	if c != '}' || !a.inside() {
		a.Rest, found = bytes.CutPrefix(a.Rest, []byte{c})
	}
	return found
}

// Each reads a pair of braces. At each item between them, visit must call Element or Each.
func (a *Array) Each(visit func(index int) error) error {
	if !a.skip('{') {
		return a.unexpected("{")
	}
	for index := 0; !a.skip('}'); index++ {
		if index > 0 && !a.skip(',') {
			return a.unexpected("a comma or }")
		}
		if err := visit(index); err != nil {
			return err
		}
	}
	return nil
}

// Nested reports whether the next item is an array.
func (a *Array) Nested() bool { return bytes.HasPrefix(bytes.TrimLeft(a.Rest, spaces), []byte{'{'}) }

// Element reads the next item without its quotes and escapes, or nil for NULL. It is valid until the next.
func (a *Array) Element() ([]byte, error) {
	quoted := a.skip('"')
	// literal is set by a quote or an escape, and kept is the length without bare spaces at the end.
	literal, kept := quoted, 0
	for a.element = a.element[:0]; len(a.Rest) > 0; a.Rest = a.Rest[1:] {
		switch c := a.Rest[0]; {
		case c == '\\' && len(a.Rest) > 1 && (!a.Lenient || len(a.Rest) > 2):
			a.Rest = a.Rest[1:]
			a.element = append(a.element, a.Rest[0])
			literal, kept = true, len(a.element)
		case c == '"' && a.Lenient:
			quoted, literal, kept = !quoted, true, len(a.element)
		case c == '"' && quoted:
			a.Rest = a.Rest[1:]
			return a.text(len(a.element)), nil
		case quoted, c != ',' && (c != '"' && c != '{' && c != '}' || a.inside()):
			a.element = append(a.element, c)
			if c > ' ' || strings.IndexByte(spaces, c) < 0 {
				kept = len(a.element)
			}
		case !literal && kept == 0:
			return nil, a.unexpected("an element")
		case !literal && bytes.EqualFold(a.element[:kept], []byte("NULL")):
			return nil, nil
		default:
			return a.text(kept), nil
		}
	}
	return nil, a.unexpected("")
}

func (a *Array) text(length int) []byte {
	if length == 0 {
		return []byte{}
	}
	return a.element[:length]
}

// End refuses any text after the array.
func (a *Array) End() error {
	a.Rest = bytes.TrimLeft(a.Rest, spaces)
	if len(a.Rest) > 0 {
		return a.unexpected("the end of the text")
	}
	return nil
}
