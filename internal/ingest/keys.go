package ingest

import (
	"bytes"
	"fmt"
	"strings"

	"golang.org/x/text/transform"

	"tarn/internal/fault"
	"tarn/internal/row"
	"tarn/internal/schema"
)

// maxKeys bounds the time for which one batch lookup pins a snapshot.
const maxKeys = 10_000

var errNoKeys = fault.Bad(fault.StateBadData, `the body must be an object such as {"keys":[1,2]}, or {"keys":[["a",1]]} for a composite key`)

// Keys reads the body of a batch lookup, {"keys":[1,2]} or {"keys":[["a",1]]}, into encoded keys.
// A key that is null, or has a null part, is nil: no row has it.
func Keys(body []byte, table *schema.Table) ([][]byte, error) {
	if !table.Keyed() {
		return nil, fault.Bad(fault.StateBadData, "table %q has no primary key to look up", table.Name)
	}
	order, markBytes := textEncoding(body)
	body = body[markBytes:]
	if order != nil {
		var err error
		if body, _, err = transform.Bytes(utf16Decoder{order: order}, body); err != nil {
			return nil, err
		}
	}
	r := keyReader{table: table}
	r.reset(body)
	if r.peek() != '{' {
		return nil, errNoKeys
	}
	switch err := r.each('}', r.readMember); {
	case err != nil:
		return nil, err
	case !r.atEnd():
		return nil, r.unexpected("nothing after the object")
	case r.keys == nil:
		return nil, errNoKeys
	}
	return r.keys, nil
}

type keyReader struct {
	decoder
	table *schema.Table
	keys  [][]byte
	// encoded backs many keys, to save an allocation for each.
	encoded []byte
	parts   []byte
}

func (r *keyReader) readMember(int) error {
	name, err := r.name()
	switch {
	case err != nil:
		return err
	case string(name) != "keys":
		return fmt.Errorf("unknown member %q: %w", fault.Excerpt(name), errNoKeys)
	case r.keys != nil:
		return fault.Bad(fault.StateBadData, `"keys" is given twice`)
	case r.peek() != '[':
		return errNoKeys
	}
	r.keys = make([][]byte, 0, min(bytes.Count(r.data, []byte{','})/len(r.table.Key)+1, maxKeys))
	return r.each(']', func(index int) error {
		if index == maxKeys {
			return fault.New(fault.TooLarge, fault.StateLimit, "a batch lookup takes at most %d keys; split the request", maxKeys)
		}
		if err := r.readParts(); err != nil {
			return fmt.Errorf("key %d: %w", index+1, err)
		}
		r.keys = append(r.keys, r.encodeParts())
		return nil
	})
}

// readParts reads one key into r.parts, as fields.
func (r *keyReader) readParts() error {
	r.parts = r.parts[:0]
	next, count := r.peek(), 0
	start := r.pos
	readPart := func(index int) (err error) {
		if count++; index >= len(r.table.Key) {
			_, err = r.compact(nil)
			return err
		}
		column := &r.table.Columns[r.table.Key[index]]
		if r.parts, err = r.value(r.parts, &column.Type); err != nil {
			return fmt.Errorf("column %q: %w", column.Name, err)
		}
		return nil
	}
	var err error
	if next == '[' {
		err = r.each(']', readPart)
	} else {
		err = readPart(0)
	}
	// One null stands for a whole key.
	if err != nil || count == len(r.table.Key) || next == 'n' {
		return err
	}
	return fault.Bad(fault.StateBadData, "%s has the wrong number of parts: the key is [%s]",
		fault.Excerpt(r.data[start:r.pos]), strings.Join(r.table.KeyNames(), ", "))
}

func (r *keyReader) encodeParts() []byte {
	start, parts := len(r.encoded), r.parts
	for _, position := range r.table.Key {
		var value []byte
		if value, parts = row.Next(parts); value == nil {
			return nil
		}
		r.encoded = row.AppendKeyPart(r.encoded, r.table.Columns[position].Type.Kind, value)
	}
	return r.encoded[start:len(r.encoded):len(r.encoded)]
}
