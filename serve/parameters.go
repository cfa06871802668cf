package serve

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
	"unsafe"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
)

// unescape returns bytes that are valid until the request ends. In a query string + is a space.
func (x *exchange) unescape(text []byte, inQuery bool) ([]byte, error) {
	if bytes.IndexByte(text, '%') < 0 && (!inQuery || bytes.IndexByte(text, '+') < 0) {
		return text, nil
	}
	start := len(x.decoded)
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '+' && inQuery {
			c = ' '
		} else if c == '%' {
			code, err := strconv.ParseUint(string(text[i+1:min(i+3, len(text))]), 16, 8)
			if i += 2; err != nil || i >= len(text) {
				return nil, fault.Bad(fault.StateBadParameter, "%q has a %% that two hexadecimal digits do not follow; write a percent sign as %%25", fault.Excerpt(text))
			}
			c = byte(code)
		}
		x.decoded = append(x.decoded, c)
	}
	return x.decoded[start:], nil
}

// eachParameter hands take each decoded name and raw value. It refuses one that take does not
// know, and any but null= that is repeated.
func (x *exchange) eachParameter(take func(name, raw []byte) (known bool, err error)) error {
	var buffer [8][]byte
	seen := buffer[:0]
	for rest := x.rawQuery; len(rest) > 0; {
		var pair []byte
		if pair, rest, _ = bytes.Cut(rest, []byte{'&'}); len(pair) == 0 {
			continue
		}
		rawName, raw, _ := bytes.Cut(pair, []byte{'='})
		name, err := x.unescape(rawName, true)
		if err != nil {
			return err
		}
		if string(name) != "null" && slices.ContainsFunc(seen, func(earlier []byte) bool { return bytes.Equal(earlier, name) }) {
			return fault.Bad(fault.StateBadParameter, "the parameter %s is given twice", fault.Excerpt(name))
		}
		seen = append(seen, name)
		if known, err := take(name, raw); err != nil {
			return fmt.Errorf("parameter %s: %w", fault.Excerpt(name), err)
		} else if !known {
			return fault.Bad(fault.StateBadParameter, "unknown parameter %q for this route", fault.Excerpt(name))
		}
	}
	return nil
}

func (x *exchange) text(raw []byte) (string, error) {
	value, err := x.unescape(raw, true)
	if err == nil && (len(value) == 0 || !utf8.Valid(value)) {
		err = fault.Bad(fault.StateBadParameter, "its value is empty or not UTF-8")
	}
	return string(value), err
}

// names splits before it decodes, so %2C is a comma inside a name. Most clients encode every
// comma, so it splits again unless the list has a bare one or hasName knows the whole.
func (x *exchange) names(raw []byte, hasName func(string) bool) (names []string, err error) {
	for part := range bytes.SplitSeq(raw, []byte{','}) {
		name, err := x.text(part)
		if err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	if len(names) == 1 && !hasName(names[0]) {
		names = strings.Split(names[0], ",")
	}
	for i, name := range names {
		if !hasName(name) {
			names[i] = strings.TrimSpace(name)
		}
	}
	return names, nil
}

// hasColumn tells names whether a table has a column.
func (x *exchange) hasColumn(table []byte) func(string) bool {
	return func(name string) bool {
		found := x.engine.Store.Head().Catalog.Find(table)
		if found == nil {
			return false
		}
		_, has := found.ColumnIndex([]byte(name))
		return has
	}
}

func wholeNumber(raw []byte, least uint64) (uint64, error) {
	number, err := strconv.ParseUint(string(raw), 10, 64)
	if err != nil || number < least {
		return 0, fault.Bad(fault.StateBadParameter, "%q is not a whole number from %d up", fault.Excerpt(raw), least)
	}
	return number, nil
}

func milliseconds(raw []byte, least uint64) (time.Duration, error) {
	number, err := wholeNumber(raw, least)
	return time.Duration(min(number, math.MaxInt64/uint64(8*time.Millisecond))) * time.Millisecond, err
}

func commitNumber(raw []byte) (schema.Commit, error) {
	number, err := wholeNumber(raw, 0)
	return schema.Commit(number), err
}

// choice returns the index of a value among the choices.
func choice(raw []byte, choices ...string) (int, error) {
	for i, word := range choices {
		if strings.EqualFold(word, string(raw)) {
			return i, nil
		}
	}
	return 0, fault.Bad(fault.StateBadParameter, "%q is not one of %s", fault.Excerpt(raw), strings.Join(choices, ", "))
}

// either reports whether a value is the second of two.
func either(raw []byte, first, second string) (bool, error) {
	index, err := choice(raw, first, second)
	return index == 1, err
}

func formatNamed(raw []byte) (*format.Format, error) {
	names := format.Names()
	index, err := choice(raw, names...)
	return format.ByName(names[index]), err
}

// acceptedFormat is the format when no parameter names one.
func (x *exchange) acceptedFormat() *format.Format {
	if accept := x.header("Accept"); len(accept) > len("*/*") && string(accept) != format.JSON.ContentType {
		if accepted := format.ByAccept(string(accept)); accepted != nil {
			return accepted
		}
	}
	return format.JSON
}

// header takes a name in its canonical case.
func (x *exchange) header(name string) []byte {
	return x.ctx.Request.Header.PeekCanonical(unsafe.Slice(unsafe.StringData(name), len(name)))
}
