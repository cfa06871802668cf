// Package copydata reads the data of COPY FROM, in PostgreSQL's text, CSV and binary formats.
package copydata

import (
	"bufio"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/serve/pgwire/internal/values"
)

// Format is one of COPY's.
type Format uint8

// The formats.
const (
	Text Format = iota
	CSV
	Binary
)

// Column is a column that the data has.
type Column struct {
	Name string
	values.Wire
}

// Reader reads one COPY.
type Reader struct {
	Columns []Column
	// Zone is that of a TIMESTAMPTZ without an offset.
	Zone   *time.Location
	Format Format

	header                   bool
	delimiter, quote, escape byte
	null                     string

	in *bufio.Reader
	// line holds the current record, and fields its values, which lie in unescaped or in line.
	line, unescaped []byte
	fields          [][]byte
}

// Configure takes COPY's options, under folded names.
func (r *Reader) Configure(options map[string]string) error {
	bad := func(name, wanted string) error {
		return fault.Bad(fault.StateBadParameter, "the option %s of COPY cannot be %q; give %s", name, fault.Excerpt(options[name]), wanted)
	}
	switch r.delimiter, r.null, r.quote = '\t', `\N`, '"'; schema.Fold(options["format"]) {
	case "", "text":
	case "csv":
		r.Format, r.delimiter, r.null = CSV, ',', ""
	case "binary":
		r.Format = Binary
	default:
		return bad("format", "text, csv or binary")
	}
	for name, sign := range map[string]*byte{"delimiter": &r.delimiter, "quote": &r.quote, "escape": &r.escape} {
		if value, given := options[name]; given && (len(value) != 1 || value == "\n" || value == "\r") {
			return bad(name, "one ASCII character")
		} else if given {
			*sign = value[0]
		}
	}
	if r.escape == 0 {
		r.escape = r.quote
	}
	if null, given := options["null"]; given {
		r.null = null
	}
	if header, given := options["header"]; given {
		var ok bool
		if r.header, ok = values.ParseBool(header); !ok {
			return bad("header", "true or false")
		}
	}
	if encoding, given := options["encoding"]; given && strings.ReplaceAll(schema.Fold(encoding), "-", "") != "utf8" {
		return bad("encoding", "UTF8")
	}
	return nil
}

func errFormat(format string, args ...any) error { return fault.Bad("22P04", format, args...) }

var errTooLong = fault.New(fault.TooLarge, fault.StateLimit, "the row is longer than %d MiB", maxRecordBytes>>20)

// maxRecordBytes leaves room for the largest row in escapes or hexadecimal.
const maxRecordBytes = 4 * schema.MaxRowBytes

// ToJSON writes each row of data as a line of JSON, in the spelling that /append takes.
func (r *Reader) ToJSON(out io.Writer, data io.Reader) (rows int64, err error) {
	r.in = bufio.NewReaderSize(data, 64<<10)
	next := map[Format]func() error{Text: r.nextText, CSV: r.nextCSV, Binary: r.nextBinary}[r.Format]
	if r.Format == Binary {
		err = r.readSignature()
	} else if r.header {
		err = next()
	}
	var object []byte
	for err == nil {
		if err = next(); err == nil {
			object, err = r.appendObject(object[:0])
		}
		if err == nil {
			_, err = out.Write(object)
			rows++
		}
	}
	if errors.Is(err, io.EOF) {
		return rows, nil
	}
	return 0, fmt.Errorf("COPY, row %d: %w", rows+1, err)
}

func (r *Reader) appendObject(dst []byte) ([]byte, error) {
	if len(r.fields) != len(r.Columns) {
		return nil, errFormat("it has %d values for %d columns", len(r.fields), len(r.Columns))
	}
	separator := byte('{')
	for i, column := range r.Columns {
		value, err := values.Decode(column.Wire, r.Format == Binary, r.fields[i])
		if err == nil {
			dst, err = r.appendValue(append(format.AppendString(append(dst, separator), column.Name), ':'), column.Kind, value)
		}
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", column.Name, err)
		}
		separator = ','
	}
	return append(dst, '}', '\n'), nil
}

func (r *Reader) appendValue(dst []byte, kind schema.Kind, value any) (_ []byte, err error) {
	switch value := value.(type) {
	case bool:
		return strconv.AppendBool(dst, value), nil
	case json.Number:
		return append(dst, value...), nil
	case values.Bytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), []byte(value)), '"'), nil
	case string:
		return r.appendString(dst, kind, value)
	case []any:
		dst = append(dst, '[')
		for i := 0; i < len(value) && err == nil; i++ {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst, err = r.appendValue(dst, kind, value[i])
		}
		return append(dst, ']'), err
	}
	return append(dst, "null"...), nil
}

func (r *Reader) appendString(dst []byte, kind schema.Kind, text string) ([]byte, error) {
	switch {
	case kind == schema.JSON && !json.Valid([]byte(text)):
		return nil, fault.Bad(fault.StateBadText, "invalid input syntax for type json: %q", fault.Excerpt(text))
	case kind == schema.JSON:
		return append(dst, text...), nil
	case kind == schema.TimestampTZ && r.Zone != time.UTC && values.LacksOffset(text):
		field, err := row.ParseText(nil, &schema.Type{Kind: schema.Timestamp}, []byte(text))
		if err != nil {
			return nil, err
		}
		wall := time.UnixMicro(row.Int(row.At(field, 0))).UTC()
		text = momentOf(wall, r.Zone).Format(time.RFC3339Nano)
	}
	return format.AppendString(dst, text), nil
}

// momentOf takes the later reading of a time that the clocks skip or repeat, as PostgreSQL and
// INSERT do. time.Date promises neither.
func momentOf(wall time.Time, zone *time.Location) time.Time {
	offsetAt := func(moment time.Time) time.Duration {
		_, seconds := moment.In(zone).Zone()
		return time.Duration(seconds) * time.Second
	}
	if after := offsetAt(wall.Add(24 * time.Hour)); offsetAt(wall.Add(-after)) == after {
		return wall.Add(-after)
	}
	return wall.Add(-offsetAt(wall.Add(-24 * time.Hour)))
}
