package values

import (
	"encoding/binary"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// Column is how a client has been told that a column will come.
type Column struct {
	Wire
	Binary bool
}

// ErrChanged means that a prepared statement no longer gives the columns that it was described with.
// Drivers look for these words, and prepare it again.
var ErrChanged = fault.Unsupported("cached plan must not change result type")

// Described is the format of a simple query: a RowDescription, then a DataRow in text for each row.
// The zone is not in a format's name, since the cache's key has it already.
func Described(zone *time.Location) *format.Format {
	return &format.Format{Name: "postgres", Open: func(out io.Writer, fields []schema.Field) (format.Writer, error) {
		w := newWriter(out, fields, zone)
		for i := range fields {
			w.own = append(w.own, Column{Wire: WireOf(&fields[i].Type)})
		}
		w.columns = w.own
		w.pending = AppendDescription(w.pending, fields, w.columns)
		return w, nil
	}}
}

// Promised is the format of a portal: DataRows of these columns, whatever types the run gives them.
func Promised(columns []Column, zone *time.Location) *format.Format {
	name := []byte("postgres:")
	for _, column := range columns {
		if name = append(strconv.AppendUint(name, uint64(column.ID()), 10), 't'); column.Binary {
			name[len(name)-1] = 'b'
		}
	}
	return &format.Format{Name: string(name), Open: func(out io.Writer, fields []schema.Field) (format.Writer, error) {
		if len(fields) != len(columns) {
			return nil, ErrChanged
		}
		w := newWriter(out, fields, zone)
		w.columns = columns
		return w, nil
	}}
}

// AppendDescription appends a RowDescription message.
func AppendDescription(dst []byte, fields []schema.Field, columns []Column) []byte {
	dst, start := begin(append(dst, 'T'))
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(fields)))
	for i, column := range columns {
		// A name can hold a zero byte, which would end it early.
		for _, c := range []byte(fields[i].Name) {
			dst = append(dst, max(c, 1))
		}
		// No table and no column number follow the name.
		dst = append(dst, 0, 0, 0, 0, 0, 0, 0)
		dst = binary.BigEndian.AppendUint32(dst, column.ID())
		dst = binary.BigEndian.AppendUint16(dst, uint16(column.Length()))
		dst = binary.BigEndian.AppendUint32(dst, uint32(Modifier(&fields[i].Type)))
		if dst = append(dst, 0, 0); column.Binary {
			dst[len(dst)-1] = 1
		}
	}
	return end(dst, start, 0)
}

// begin leaves room for a length, which end fills in. A message's length counts itself, and a value's does not.
func begin(dst []byte) (extended []byte, start int) { return append(dst, 0, 0, 0, 0), len(dst) }

func end(dst []byte, start, uncounted int) []byte {
	binary.BigEndian.PutUint32(dst[start:], uint32(len(dst)-start-uncounted))
	return dst
}

// writer is pooled, so that a point query allocates nothing here.
type writer struct {
	out          io.Writer
	fields       []schema.Field
	columns, own []Column
	zone         *time.Location
	pending      []byte
}

var writers = sync.Pool{New: func() any { return new(writer) }}

const (
	flushBytes = 32 << 10
	// maxRowBytes is PostgreSQL's own limit, and keeps a length within its 32 bits.
	maxRowBytes = 1 << 30
)

func newWriter(out io.Writer, fields []schema.Field, zone *time.Location) *writer {
	w := writers.Get().(*writer)
	*w = writer{out: out, fields: fields, own: w.own[:0], zone: zone, pending: w.pending[:0]}
	return w
}

func (w *writer) Write(fields []byte) (err error) {
	dst, start := begin(append(w.pending, 'D'))
	dst = binary.BigEndian.AppendUint16(dst, uint16(len(w.columns)))
	for i, column := range w.columns {
		var value []byte
		value, fields = row.Next(fields)
		if dst, err = w.appendSized(dst, &w.fields[i].Type, column, value); err != nil {
			return fmt.Errorf("column %q: %w", w.fields[i].Name, err)
		}
	}
	if len(dst)-start > maxRowBytes {
		return fault.Bad(fault.StateLimit, "a row of the result is larger than 1 GiB")
	}
	if w.pending = end(dst, start, 0); len(w.pending) < flushBytes {
		return nil
	}
	_, err = w.out.Write(w.pending)
	w.pending = w.pending[:0]
	return err
}

func (w *writer) Close() error {
	_, err := w.out.Write(w.pending)
	if w.out = nil; cap(w.pending) <= 2*flushBytes {
		writers.Put(w)
	}
	return err
}

func (w *writer) appendSized(dst []byte, t *schema.Type, column Column, value []byte) (_ []byte, err error) {
	if value == nil {
		return append(dst, 0xff, 0xff, 0xff, 0xff), nil
	}
	dst, start := begin(dst)
	if dst, err = w.appendValue(dst, t, column, value); err != nil {
		return nil, err
	}
	return end(dst, start, 4), nil
}

// appendValue converts a value whose type, which can depend on the parameters, is not the promised one.
func (w *writer) appendValue(dst []byte, t *schema.Type, column Column, value []byte) ([]byte, error) {
	actual := WireOf(t)
	switch {
	case column.IsArray && !actual.IsArray:
		return nil, ErrChanged
	case column.IsArray && column.Binary:
		return w.appendBinaryArray(dst, &t.Fields[0].Type, column.Type, value)
	case column.IsArray:
		return w.appendTextArray(dst, &t.Fields[0].Type, column.Type, value)
	case column.Kind == schema.JSON && t.Kind.IsNested():
		return format.AppendPlain(dst, t, value), nil
	case column.Kind == schema.Varchar, column.Kind == schema.JSON:
		return appendText(dst, t, value, w.zone), nil
	case actual == column.Wire:
	case column.Kind == schema.Decimal && actual.Category == "N" && !actual.IsArray:
	default:
		promised := column.Native()
		field, err := row.ParseText(nil, &promised, format.AppendPlain(nil, t, value))
		if err != nil {
			return nil, fmt.Errorf("%w, the type that the statement was described with; cast its parameters", err)
		}
		t, value = &promised, row.At(field, 0)
	}
	if column.Binary {
		return appendBinary(dst, t, column.Type, value)
	}
	return appendText(dst, t, value, w.zone), nil
}

func (w *writer) appendBinaryArray(dst []byte, t *schema.Type, element *Type, fields []byte) (_ []byte, err error) {
	elements, hasNull := row.Split(nil, fields), 0
	for _, value := range elements {
		if value == nil {
			hasNull = 1
		}
	}
	// An empty array has no dimension. Any other has one, whose first index is 1.
	header := []int{0, hasNull, int(element.OID)}
	if len(elements) > 0 {
		header = []int{1, hasNull, int(element.OID), len(elements), 1}
	}
	for _, word := range header {
		dst = binary.BigEndian.AppendUint32(dst, uint32(word))
	}
	for i := 0; i < len(elements) && err == nil; i++ {
		dst, err = w.appendSized(dst, t, Column{Wire{Type: element}, true}, elements[i])
	}
	return dst, err
}

func (w *writer) appendTextArray(dst []byte, t *schema.Type, element *Type, fields []byte) (_ []byte, err error) {
	dst = append(dst, '{')
	var text []byte
	for i, value := range row.Split(nil, fields) {
		if i > 0 {
			dst = append(dst, ',')
		}
		if value == nil {
			dst = append(dst, "NULL"...)
			continue
		}
		if text, err = w.appendValue(text[:0], t, Column{Wire: Wire{Type: element}}, value); err != nil {
			return nil, err
		}
		dst = appendElement(dst, text)
	}
	return append(dst, '}'), nil
}
