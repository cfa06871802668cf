package parse

import (
	"bytes"
	"fmt"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/pgtext"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// Decoder converts JSON values to fields. Its methods append to dst and return it.
type Decoder struct {
	Scanner
	// spans is a stack that locates the fields of the structs being read.
	spans []Span
	maps  MapChecker
	// inner reads the JSON inside a string while this decoder is in use.
	inner    *Decoder
	postgres pgtext.Array
}

// Value reads the next value as type t.
func (d *Decoder) Value(dst []byte, t *schema.Type) ([]byte, error) {
	next := d.Peek()
	switch {
	case len(dst) > schema.MaxRowBytes:
		return nil, ErrRowTooLarge
	case t.Kind == schema.JSON && next != 'n':
		return d.document(dst)
	case next == '{' || next == '[':
		return d.nested(dst, t, next)
	case next != '"':
		return d.bare(dst, t)
	case t.Kind.IsNested():
		return nil, Misfit(d.excerpt(), t, shapeHint(t))
	}
	text, err := d.Text()
	switch {
	case err != nil:
		return nil, err
	case t.Kind == schema.Varchar:
		return row.AppendBytes(dst, text), nil
	}
	return row.ParseText(dst, t, text)
}

func (d *Decoder) bare(dst []byte, t *schema.Type) ([]byte, error) {
	word, kind, err := d.Word()
	switch {
	case err != nil:
		return nil, err
	case kind == NullWord:
		return row.AppendNull(dst), nil
	case TakesNumber(t.Kind):
		return row.ParseText(dst, t, word)
	case kind == NumberWord && NeedsUnit(t.Kind):
		return nil, Misfit(string(word), t, AmbiguousUnit+"; "+shapeHint(t))
	}
	return nil, Misfit(string(word), t, shapeHint(t))
}

// opening returns the bracket that starts a value of type t, or 0.
func opening(t *schema.Type) byte {
	switch {
	case t.Kind == schema.List, t.Kind == schema.Struct && IsTuple(t):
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
	case IsNumber(t.Kind):
		return "write a number"
	case t.Kind == schema.Boolean:
		return "write true or false"
	case IsTimestamp(t.Kind):
		return `write a string such as "2026-01-02T03:04:05Z"`
	}
	return "write a string"
}

func (d *Decoder) nested(dst []byte, t *schema.Type, bracket byte) ([]byte, error) {
	if bracket != opening(t) {
		return nil, Misfit(d.excerpt(), t, shapeHint(t))
	}
	dst, start := row.Begin(dst)
	var err error
	switch {
	case t.Kind == schema.Map:
		dst, err = d.entries(dst, &t.Fields[0].Type, &t.Fields[1].Type)
	case bracket == '[':
		dst, err = d.elements(dst, t)
	default:
		dst, err = d.fields(dst, t)
	}
	if err != nil {
		return nil, err
	}
	return row.End(dst, start), nil
}

// elements reads a list or a tuple.
func (d *Decoder) elements(dst []byte, t *schema.Type) ([]byte, error) {
	count := 0
	err := d.Each(']', func(index int) (err error) {
		count++
		switch {
		case t.Kind == schema.List:
			dst, err = d.Value(dst, &t.Fields[0].Type)
		case index < len(t.Fields):
			dst, err = d.Value(dst, &t.Fields[index].Type)
		default:
			err = d.SkipValue()
		}
		if err != nil {
			return fmt.Errorf("element %d: %w", count, err)
		}
		return nil
	})
	if err == nil && t.Kind != schema.List && count != len(t.Fields) {
		err = WrongLength(t, count)
	}
	return dst, err
}

func (d *Decoder) entries(dst []byte, key, value *schema.Type) ([]byte, error) {
	start := len(dst)
	err := d.Each('}', func(index int) error {
		name, err := d.Name()
		if err != nil {
			return err
		}
		if dst, err = d.Parse(dst, key, name); err == nil {
			dst, err = d.Value(dst, value)
		}
		if err != nil {
			return fmt.Errorf("entry %d: %w", index+1, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return dst, d.maps.Check(key, dst[start:])
}

// fields reads a struct's fields as they come, then puts them in the order of its type.
func (d *Decoder) fields(dst []byte, t *schema.Type) ([]byte, error) {
	start, base := len(dst), len(d.spans)
	d.spans = slices.Grow(d.spans, len(t.Fields))[:base+len(t.Fields)]
	defer func() { d.spans = d.spans[:base] }()
	clear(d.spans[base:])
	err := d.Members(func(name []byte) error {
		index, err := FieldIndex(t, name)
		if err != nil {
			return err
		}
		field, from := &t.Fields[index], len(dst)
		if d.spans[base+index].Given() {
			return RepeatedField(field.Name)
		}
		if dst, err = d.Value(dst, &field.Type); err != nil {
			return fmt.Errorf("field %q: %w", field.Name, err)
		}
		d.spans[base+index] = Span{from, len(dst)}
		return nil
	})
	if err != nil {
		return nil, err
	}
	ordered := len(dst)
	for _, place := range d.spans[base:] {
		if place.Given() {
			dst = append(dst, dst[place.Start:place.End]...)
		} else {
			dst = row.AppendNull(dst)
		}
	}
	return append(dst[:start], dst[ordered:]...), nil
}

// document reads any value as a JSON field.
func (d *Decoder) document(dst []byte) ([]byte, error) {
	dst, start := row.Begin(dst)
	dst, err := d.compact(dst)
	if err != nil {
		return nil, err
	}
	return row.End(dst, start), nil
}

// compact copies the next value without white space. It quotes NaN and the infinities, as
// answers do, so that the copy is strict JSON.
func (d *Decoder) compact(dst []byte) ([]byte, error) {
	next := d.Peek()
	start := d.Pos
	switch next {
	case '"':
		_, err := d.Text()
		return append(dst, d.Data[start:d.Pos]...), err
	case '[':
		return d.compactNested(append(dst, next), ']')
	case '{':
		return d.compactNested(append(dst, next), '}')
	}
	word, kind, err := d.Word()
	if kind == NonFiniteWord {
		return append(append(append(dst, '"'), word...), '"'), nil
	}
	return append(dst, word...), err
}

func (d *Decoder) compactNested(dst []byte, closing byte) ([]byte, error) {
	err := d.Each(closing, func(index int) (err error) {
		if index > 0 {
			dst = append(dst, ',')
		}
		if closing == '}' {
			d.Peek()
			start := d.Pos
			if _, err := d.Name(); err != nil {
				return err
			}
			dst = append(append(dst, bytes.TrimRight(d.Data[start:d.Pos], ": \t\r\n")...), ':')
		}
		dst, err = d.compact(dst)
		return err
	})
	return append(dst, closing), err
}

// Parse extends row.ParseText to every type. The text of a nested value is JSON, and that of
// a list may be a Postgres array.
func (d *Decoder) Parse(dst []byte, t *schema.Type, text []byte) ([]byte, error) {
	if t.Kind == schema.Blob {
		return Blob(dst, t, text)
	}
	if t.Kind != schema.JSON && !t.Kind.IsNested() {
		return row.ParseText(dst, t, text)
	}
	if d.inner == nil {
		d.inner = new(Decoder)
	}
	inner := d.inner
	inner.Reset(text)
	inner.Depth = d.Depth
	var err error
	if t.Kind == schema.JSON {
		dst, err = inner.document(dst)
	} else if array, isArray := cutArrayBounds(t, text); isArray {
		dst, err = inner.array(dst, t, array)
		inner.Reset(nil)
	} else {
		dst, err = inner.Value(dst, t)
	}
	if err == nil && !inner.AtEnd() {
		err = inner.Unexpected("the end of the text")
	}
	if err != nil {
		return nil, fmt.Errorf("%q does not fit %s: %w", fault.Excerpt(text), *t, err)
	}
	return dst, nil
}
