package connect

import (
	"bytes"
	"fmt"

	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/infer"
	"tarn/internal/ingest/json"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

// Value is JSON, with its schema if it has one.
type Value struct {
	Text   []byte
	Schema *Schema
}

// IsObject looks only at the first byte.
func (v Value) IsObject() bool { return len(v.Text) > 0 && v.Text[0] == '{' }

// Members visits those of an object.
func (v Value) Members(visit func(name []byte, member Value) error) error {
	index := 0
	return json.Members(v.Text, func(name, text []byte) error {
		member := Value{Text: text}
		// They mostly come in the schema's order.
		if s := v.Schema; s != nil && index < len(s.Fields) && s.Fields[index] != nil && s.Fields[index].Field == string(name) {
			member.Schema = s.Fields[index]
		} else {
			member.Schema = s.Member(string(name))
		}
		index++
		return visit(name, member)
	})
}

// Unwrap returns the payload of an object that has only that and a schema, and any other value as it is.
func (c *Schemas) Unwrap(v Value) (_ Value, err error) {
	var described, payload []byte
	isWrapped := v.Schema == nil && json.Members(v.Text, func(name, text []byte) error {
		switch string(name) {
		case "schema":
			described = text
		case "payload":
			payload = text
		default:
			return parse.ErrCutShort // Any error ends the search.
		}
		return nil
	}) == nil
	if !isWrapped || payload == nil {
		return v, nil
	}
	if v.Text = payload; !json.IsNull(described) {
		v.Schema, err = c.Parse(described)
	}
	return v, err
}

// Note adds a member to the columns of a new table. Once a schema has given its type, values without one do not count.
func Note(table *infer.Table, name []byte, member Value, file string, at load.Place) error {
	if load.IsReserved(name) {
		return nil
	}
	column, err := table.Add(name)
	if err != nil {
		return err
	}
	if member.Schema != nil {
		declared := member.Schema.columnType()
		column.Shape = infer.Shape{}
		return column.Declare(declared, declared)
	} else if column.IsDeclared() {
		return nil
	}
	return column.NoteJSON(new(parse.Scanner), member.Text, file, at)
}

// Row gives the values of one row at a time to an assembler. The zero value is ready for use.
type Row struct {
	rows    *load.Assembler
	object  json.Object
	speller speller
	text    []byte
}

// Begin starts a row.
func (r *Row) Begin(rows *load.Assembler) {
	r.rows, r.speller.decimals = rows, rows.Options.Decimals
	r.object.Begin(rows)
}

// Set takes a member. Without a schema, it is read as Debezium would write a value of its column's type.
func (r *Row) Set(name []byte, member Value) (err error) {
	position, isKnown := r.rows.Table.ColumnIndex(name)
	if !isKnown {
		return r.object.Set(name, member.Text)
	}
	column := &r.rows.Table.Columns[position]
	r.speller.Reset(member.Text)
	if r.text, err = r.speller.value(r.text[:0], member.Schema, &column.Type); err != nil {
		return fmt.Errorf("column %q: %w", column.Name, err)
	}
	if column.Type.Kind == schema.JSON && member.Text[0] == '"' && json.IsNull(bytes.TrimSpace(r.text)) {
		// The document null is a value, which package json would take for none.
		return r.rows.Set(position, row.AppendBytes(r.rows.Values, "null"), nil)
	}
	return r.object.Set(name, r.text)
}

// speller rewrites sound JSON. Its methods read the next value, and append it to dst.
type speller struct {
	parse.Scanner
	decimals load.DecimalForm
	// field and text are space for one value.
	field, text []byte
}

// anyJSON is the type of the parts of a value whose column says nothing of them.
var anyJSON = schema.Type{Kind: schema.JSON}

// value is given the value's schema or nil, and the type that it goes to.
func (p *speller) value(dst []byte, s *Schema, to *schema.Type) ([]byte, error) {
	// A decimal of a few bytes can have thousands of digits, and a list any number of them.
	if len(dst) > parse.MaxRowText {
		return nil, parse.ErrRowTooLarge
	}
	means := meaning{kind: to.Kind}
	if s != nil {
		means = meanings[s.Name]
	}
	if means.kind == schema.Time && to.Kind == schema.Interval {
		means.kind = schema.Interval // MySQL's TIME reaches 838 hours.
	}
	switch next := p.Peek(); {
	case next == 'n' || next == 't' || next == 'f':
	case parse.IsNumber(means.kind):
		return p.decimal(dst, s, to)
	case parse.NeedsUnit(means.kind) && next != '[':
		return p.time(dst, means)
	case means.kind == schema.JSON && to.Kind == schema.JSON && next == '"':
		return p.document(dst)
	case s == nil && !to.Kind.IsNested():
	case next == '[':
		return p.elements(dst, s, to)
	case next == '{':
		return p.members(dst, s, to)
	}
	return p.copy(dst)
}

func (p *speller) raw() ([]byte, error) {
	p.Peek()
	start := p.Pos
	err := p.SkipValue()
	return p.Data[start:p.Pos], err
}

func (p *speller) copy(dst []byte) ([]byte, error) {
	text, err := p.raw()
	return append(dst, text...), err
}

// document takes JSON out of its string. Other text stays a string.
func (p *speller) document(dst []byte) ([]byte, error) {
	text, err := p.Text()
	var inner parse.Scanner
	if inner.Reset(text); inner.SkipValue() == nil && inner.AtEnd() {
		return append(dst, text...), err
	}
	return format.AppendString(dst, text), err
}

func (p *speller) elements(dst []byte, s *Schema, to *schema.Type) ([]byte, error) {
	var items *Schema
	if s != nil {
		items = s.Items
	}
	element := &anyJSON
	if to.Kind == schema.List {
		element = &to.Fields[0].Type
	} else if items == nil {
		return p.copy(dst)
	}
	dst = append(dst, '[')
	err := p.Each(']', func(index int) (err error) {
		if index > 0 {
			dst = append(dst, ',')
		}
		dst, err = p.value(dst, items, element)
		return err
	})
	return append(dst, ']'), err
}

func (p *speller) members(dst []byte, s *Schema, to *schema.Type) ([]byte, error) {
	if s != nil && s.Type == Union {
		err := p.Members(func(name []byte) (err error) {
			dst, err = p.value(dst, s.Member(string(name)), to)
			return err
		})
		return dst, err
	}
	dst = append(dst, '{')
	start := len(dst)
	err := p.Members(func(name []byte) (err error) {
		if len(dst) > start {
			dst = append(dst, ',')
		}
		member := s.Member(string(name))
		if s != nil && s.Type == "map" {
			member = s.Values
		}
		dst, err = p.value(append(format.AppendString(dst, name), ':'), member, memberType(to, name))
		return err
	})
	return append(dst, '}'), err
}

func memberType(of *schema.Type, name []byte) *schema.Type {
	if of.Kind == schema.Map {
		return &of.Fields[1].Type
	}
	if of.Kind == schema.Struct {
		if index, err := parse.FieldIndex(of, name); err == nil {
			return &of.Fields[index].Type
		}
	}
	return &anyJSON
}
