package ingest

import (
	"bytes"
	"fmt"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/pgtext"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// decoder converts JSON values to fields. Its methods append to dst and return it.
type decoder struct {
	scanner
	// spans is a stack that locates the fields of the structs being read.
	spans []span
	maps  mapChecker
	// inner reads the JSON inside a string while this decoder is in use.
	inner    *decoder
	postgres pgtext.Array
}

// value reads the next value as type t.
func (d *decoder) value(dst []byte, t *schema.Type) ([]byte, error) {
	next := d.peek()
	switch {
	case len(dst) > schema.MaxRowBytes:
		return nil, errRowTooLarge
	case t.Kind == schema.JSON && next != 'n':
		return d.document(dst)
	case next == '{' || next == '[':
		return d.nested(dst, t, next)
	case next != '"':
		return d.bare(dst, t)
	case t.Kind.IsNested():
		return nil, errMisfit(d.excerpt(), t, shapeHint(t))
	}
	text, err := d.text()
	switch {
	case err != nil:
		return nil, err
	case t.Kind == schema.Varchar:
		return row.AppendBytes(dst, text), nil
	}
	return row.ParseText(dst, t, text)
}

func (d *decoder) bare(dst []byte, t *schema.Type) ([]byte, error) {
	word, kind, err := d.word()
	switch {
	case err != nil:
		return nil, err
	case kind == nullWord:
		return row.AppendNull(dst), nil
	case takesNumber(t.Kind):
		return row.ParseText(dst, t, word)
	case kind == numberWord && needsUnit(t.Kind):
		return nil, errMisfit(string(word), t, ambiguousUnit+"; "+shapeHint(t))
	}
	return nil, errMisfit(string(word), t, shapeHint(t))
}

// opening returns the bracket that starts a value of type t, or 0.
func opening(t *schema.Type) byte {
	switch {
	case t.Kind == schema.List, t.Kind == schema.Struct && isTuple(t):
		return '['
	case t.Kind.IsNested():
		return '{'
	}
	return 0
}

func shapeHint(t *schema.Type) string {
	switch {
	case opening(t) == '[':
		return "write an array"
	case opening(t) == '{':
		return "write an object"
	case isNumber(t.Kind):
		return "write a number"
	case t.Kind == schema.Boolean:
		return "write true or false"
	case isTimestamp(t.Kind):
		return `write a string such as "2026-01-02T03:04:05Z"`
	}
	return "write a string"
}

func (d *decoder) nested(dst []byte, t *schema.Type, bracket byte) ([]byte, error) {
	if bracket != opening(t) {
		return nil, errMisfit(d.excerpt(), t, shapeHint(t))
	}
	dst, start := row.Begin(dst)
	var err error
	switch {
	case t.Kind == schema.List:
		dst, err = d.elements(dst, &t.Fields[0].Type)
	case t.Kind == schema.Map:
		dst, err = d.entries(dst, &t.Fields[0].Type, &t.Fields[1].Type)
	case isTuple(t):
		dst, err = d.tuple(dst, t)
	default:
		dst, err = d.fields(dst, t)
	}
	if err != nil {
		return nil, err
	}
	return row.End(dst, start), nil
}

func (d *decoder) elements(dst []byte, element *schema.Type) ([]byte, error) {
	err := d.each(']', func(index int) (err error) {
		if dst, err = d.value(dst, element); err != nil {
			return fmt.Errorf("element %d: %w", index+1, err)
		}
		return nil
	})
	return dst, err
}

func (d *decoder) tuple(dst []byte, t *schema.Type) ([]byte, error) {
	count := 0
	err := d.each(']', func(index int) (err error) {
		count++
		if index >= len(t.Fields) {
			err = d.skipValue()
		} else {
			dst, err = d.value(dst, &t.Fields[index].Type)
		}
		if err != nil {
			return fmt.Errorf("element %d: %w", index+1, err)
		}
		return nil
	})
	if err == nil && count != len(t.Fields) {
		err = errTupleLength(t, count)
	}
	return dst, err
}

func (d *decoder) entries(dst []byte, key, value *schema.Type) ([]byte, error) {
	start := len(dst)
	err := d.each('}', func(index int) error {
		name, err := d.name()
		if err != nil {
			return err
		}
		if dst, err = d.parseText(dst, key, name); err == nil {
			dst, err = d.value(dst, value)
		}
		if err != nil {
			return fmt.Errorf("entry %d: %w", index+1, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return dst, d.maps.check(key, dst[start:])
}

// fields reads a struct's fields as they come, then puts them in the order of its type.
func (d *decoder) fields(dst []byte, t *schema.Type) ([]byte, error) {
	start, base := len(dst), len(d.spans)
	d.spans = slices.Grow(d.spans, len(t.Fields))[:base+len(t.Fields)]
	defer func() { d.spans = d.spans[:base] }()
	clear(d.spans[base:])
	err := d.members(func(name []byte) error {
		index, err := fieldIndex(t, name)
		if err != nil {
			return err
		}
		field, from := &t.Fields[index], len(dst)
		if d.spans[base+index].given() {
			return errRepeatedField(field.Name)
		}
		if dst, err = d.value(dst, &field.Type); err != nil {
			return fmt.Errorf("field %q: %w", field.Name, err)
		}
		d.spans[base+index] = span{from, len(dst)}
		return nil
	})
	if err != nil {
		return nil, err
	}
	ordered := len(dst)
	for _, place := range d.spans[base:] {
		if place.given() {
			dst = append(dst, dst[place.start:place.end]...)
		} else {
			dst = row.AppendNull(dst)
		}
	}
	return append(dst[:start], dst[ordered:]...), nil
}

// document reads any value as a JSON field.
func (d *decoder) document(dst []byte) ([]byte, error) {
	dst, start := row.Begin(dst)
	dst, err := d.compact(dst)
	if err != nil {
		return nil, err
	}
	return row.End(dst, start), nil
}

// compact copies the next value without white space. It quotes NaN and the infinities, as
// answers do, so that the copy is strict JSON.
func (d *decoder) compact(dst []byte) ([]byte, error) {
	next := d.peek()
	start := d.pos
	switch next {
	case '"':
		_, err := d.text()
		return append(dst, d.data[start:d.pos]...), err
	case '[':
		return d.compactNested(append(dst, next), ']')
	case '{':
		return d.compactNested(append(dst, next), '}')
	}
	word, kind, err := d.word()
	if kind == nonFiniteWord {
		return append(append(append(dst, '"'), word...), '"'), nil
	}
	return append(dst, word...), err
}

func (d *decoder) compactNested(dst []byte, closing byte) ([]byte, error) {
	err := d.each(closing, func(index int) (err error) {
		if index > 0 {
			dst = append(dst, ',')
		}
		if closing == '}' {
			d.peek()
			start := d.pos
			if _, err := d.name(); err != nil {
				return err
			}
			dst = append(append(dst, bytes.TrimRight(d.data[start:d.pos], ": \t\r\n")...), ':')
		}
		dst, err = d.compact(dst)
		return err
	})
	return append(dst, closing), err
}

// parseText extends row.ParseText to every type. The text of a nested value is JSON, and that of
// a list may be a Postgres array.
func (d *decoder) parseText(dst []byte, t *schema.Type, text []byte) ([]byte, error) {
	if t.Kind == schema.Blob {
		return parseBlob(dst, t, text)
	}
	if t.Kind != schema.JSON && !t.Kind.IsNested() {
		return row.ParseText(dst, t, text)
	}
	if d.inner == nil {
		d.inner = new(decoder)
	}
	inner := d.inner
	inner.reset(text)
	inner.depth = d.depth
	var err error
	if t.Kind == schema.JSON {
		dst, err = inner.document(dst)
	} else if array, isArray := cutArrayBounds(t, text); isArray {
		dst, err = inner.array(dst, t, array)
		inner.reset(nil)
	} else {
		dst, err = inner.value(dst, t)
	}
	if err == nil && !inner.atEnd() {
		err = inner.unexpected("the end of the text")
	}
	if err != nil {
		return nil, fmt.Errorf("%q does not fit %s: %w", fault.Excerpt(text), *t, err)
	}
	return dst, nil
}
