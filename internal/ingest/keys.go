package ingest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/transform"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/parse"
)

// maxKeys bounds the time for which one batch lookup pins a snapshot.
const maxKeys = 10_000

var (
	errNoKeys = fault.Bad(fault.StateBadData,
		`the body must be an object such as {"keys":[1,2]}, or {"keys":[["a",1]]} for a composite key`)
	errNoTables = fault.Bad(fault.StateBadData,
		`the body must name each table, as in {"users":{"keys":[1,2],"columns":["name"]}}`)
	errNoColumns = fault.Bad(fault.StateBadData,
		`"columns" must list from 1 to %d names, as in ["id","name"]; leave it out to get all`, schema.MaxColumns)
	errTooManyKeys = fault.New(fault.TooLarge, fault.StateLimit,
		"a batch lookup takes at most %d keys; split the request", maxKeys)
)

// Keys reads the body of a batch lookup, {"keys":[1,2]} or {"keys":[["a",1]]}, into encoded keys.
// A key that is null, or has a null part, is nil: no row has it.
func Keys(body []byte, table *schema.Table) ([][]byte, error) {
	var r keyReader
	if err := r.open(body); err != nil {
		return nil, err
	}
	if err := r.readTable(table, r.readKeysMember); err != nil {
		return nil, err
	}
	return r.keys, r.expectEnd()
}

// TableKeys is one table's share of a lookup in several tables.
type TableKeys struct {
	// Name is spelled as in the body.
	Name  string
	Table *schema.Table
	// Keys is as the function Keys returns it.
	Keys [][]byte
	// Columns is nil if the body selects none. The names have not been looked up.
	Columns []string
}

// ManyKeys reads {"users":{"keys":[1],"columns":["name"]},"items":{"keys":[2]}}, in its order.
func ManyKeys(body []byte, find func(name string) (*schema.Table, error)) ([]TableKeys, error) {
	var r keyReader
	if err := r.open(body); err != nil {
		return nil, err
	}
	if r.Peek() != '{' {
		return nil, errNoTables
	}
	var tables []TableKeys
	seen := map[string]bool{}
	err := r.Members(func(name []byte) (err error) {
		switch {
		case r.Peek() != '{':
			return errNoTables
		case seen[string(name)]:
			return fault.Bad(fault.StateBadData, "table %q is given twice", fault.Excerpt(name))
		case len(tables) == maxKeys:
			return errTooManyKeys
		}
		request := TableKeys{Name: string(name)}
		if request.Table, err = find(request.Name); err != nil {
			return err
		}
		if err := r.readTable(request.Table, r.readKeysOrColumns); err != nil {
			return fmt.Errorf("table %q: %w", request.Name, err)
		}
		request.Keys, request.Columns, seen[request.Name] = r.keys, r.columns, true
		tables = append(tables, request)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return tables, r.expectEnd()
}

type keyReader struct {
	parse.Decoder
	table   *schema.Table
	keys    [][]byte
	columns []string
	// total counts the keys of all tables.
	total int
	// encoded backs many keys, to save an allocation for each.
	encoded []byte
	parts   []byte
}

func (r *keyReader) open(body []byte) (err error) {
	form, markBytes := unicodeForm(body)
	body = body[markBytes:]
	if form == utf16LE || form == utf16BE {
		body, _, err = transform.Bytes(strictDecoder{form.NewDecoder(), form}, body)
	}
	r.Reset(body)
	return err
}

func (r *keyReader) expectEnd() error {
	if r.AtEnd() {
		return nil
	}
	return r.Unexpected("nothing after the object")
}

// readTable reads the object that holds one table's keys.
func (r *keyReader) readTable(table *schema.Table, readMember func(name []byte) error) error {
	if !table.Keyed() {
		return fault.Bad(fault.StateBadData, "table %q has no primary key to look up", table.Name)
	}
	if r.Peek() != '{' {
		return errNoKeys
	}
	r.table, r.keys, r.columns = table, nil, nil
	err := r.Members(readMember)
	if err == nil && r.keys == nil {
		return errNoKeys
	}
	return err
}

func (r *keyReader) readKeysOrColumns(name []byte) error {
	switch {
	case string(name) != "columns":
		return r.readKeysMember(name)
	case r.columns != nil:
		return fault.Bad(fault.StateBadData, `"columns" is given twice`)
	case r.Peek() != '[':
		return errNoColumns
	}
	err := r.Each(']', func(index int) error {
		if r.Peek() != '"' || index == schema.MaxColumns {
			return errNoColumns
		}
		column, err := r.Text()
		r.columns = append(r.columns, string(column))
		return err
	})
	if err == nil && r.columns == nil {
		return errNoColumns
	}
	return err
}

func (r *keyReader) readKeysMember(name []byte) error {
	switch {
	case string(name) != "keys":
		return fmt.Errorf("unknown member %q: %w", fault.Excerpt(name), errNoKeys)
	case r.keys != nil:
		return fault.Bad(fault.StateBadData, `"keys" is given twice`)
	case r.Peek() != '[':
		return errNoKeys
	}
	r.keys = [][]byte{}
	if r.Depth == 1 {
		// With one table, the commas tell the number of keys.
		r.keys = slices.Grow(r.keys, min(bytes.Count(r.Data, []byte{','})/len(r.table.Key)+1, maxKeys))
		r.encoded, r.parts = make([]byte, 0, len(r.Data)), make([]byte, 0, 64)
	}
	return r.Each(']', func(index int) error {
		r.total++
		if r.total > maxKeys {
			return errTooManyKeys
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
	next, count := r.Peek(), 0
	start := r.Pos
	readPart := func(index int) (err error) {
		count++
		if index >= len(r.table.Key) {
			return r.SkipValue()
		}
		column := &r.table.Columns[r.table.Key[index]]
		if r.parts, err = r.Value(r.parts, &column.Type); err != nil {
			return fmt.Errorf("column %q: %w", column.Name, err)
		}
		return nil
	}
	var err error
	if next == '[' {
		err = r.Each(']', readPart)
	} else {
		err = readPart(0)
	}
	// One null stands for a whole key.
	if err != nil || count == len(r.table.Key) || next == 'n' {
		return err
	}
	return fault.Bad(fault.StateBadData, "%s has the wrong number of parts: the key is [%s]",
		fault.Excerpt(r.Data[start:r.Pos]), strings.Join(r.table.KeyNames(), ", "))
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
