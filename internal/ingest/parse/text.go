// Package parse turns the text of one value into a field, whatever the file's format: JSON, Postgres's
// arrays, and the ways in which people spell numbers and dates. A field is a value as package row encodes
// it, a moment is a date or a timestamp, and a standard form is what row.ParseText takes.
package parse

import (
	"bytes"
	"errors"
	"io"
	"unicode/utf8"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

const (
	// WindowBytes is how much text is read at a time. The window grows for a longer row.
	WindowBytes = 64 << 10
	// MaxRowText bounds the window. It leaves room for base64 and escapes in the largest row.
	MaxRowText = 2 * schema.MaxRowBytes
)

// Window is the part of a text that is in memory. A row that runs past its end is scanned again
// once more text is there.
type Window struct {
	Data  []byte
	Pos   int
	Input io.Reader
	// InputErr is why the window can get no more text: io.EOF at the end of a whole file.
	InputErr error
}

// Fill drops the text before Pos, and reads until the window is full. That a row is scanned again
// only after the window has moved or doubled keeps the work linear, however the body arrives.
func (w *Window) Fill() {
	buffer, kept := w.Data[:cap(w.Data)], w.Data[w.Pos:]
	if len(kept) == len(buffer) {
		buffer = make([]byte, max(2*len(buffer), WindowBytes))
	}
	size := copy(buffer, kept)
	for size < len(buffer) && w.InputErr == nil {
		var count int
		count, w.InputErr = w.Input.Read(buffer[size:])
		size += count
	}
	w.Data, w.Pos = buffer[:size], 0
}

// Failure returns the input's error, unless it only ended.
func (w *Window) Failure() error {
	if w.InputErr == nil || errors.Is(w.InputErr, io.EOF) {
		return nil
	}
	return Fatal(w.InputErr)
}

// ErrRowTooLarge refuses a row of more than schema.MaxRowBytes.
var ErrRowTooLarge = fault.New(fault.TooLarge, fault.StateLimit, "the row is larger than the limit of %d MiB",
	schema.MaxRowBytes>>20)

// Fatal marks an error that is met in one row but puts the others in doubt, so the row cannot be skipped.
func Fatal(err error) error { return fatalError{err} }

// IsFatal reports whether err has that mark.
func IsFatal(err error) bool { return errors.As(err, new(fatalError)) }

type fatalError struct{ error }

func (f fatalError) Unwrap() error { return f.error }

// IsDigit is for ASCII.
func IsDigit(c byte) bool { return c-'0' <= 9 }

// IsLetter is for ASCII.
func IsLetter(c byte) bool { return (c|0x20)-'a' < 26 }

// These masks are for a word, which is eight bytes of text that are searched at once.
const (
	lowBits  uint64 = 0x0101010101010101
	HighBits uint64 = 0x8080808080808080
)

// FirstBelow has its lowest bit in the first byte of a little-endian word that is below an ASCII code, or is 0.
func FirstBelow(word uint64, limit byte) uint64 {
	return (word - lowBits*uint64(limit)) &^ word & HighBits
}

// FirstEqual is FirstBelow for a byte that equals c.
func FirstEqual(word uint64, c byte) uint64 { return FirstBelow(word^lowBits*uint64(c), 1) }

// CutDigits removes leading digits.
func CutDigits(text []byte) (rest []byte, found bool) {
	digits, rest := CutRun(text, IsDigit)
	return rest, len(digits) > 0
}

// CutRun splits off the leading bytes that belong.
func CutRun(text []byte, belongs func(byte) bool) (run, rest []byte) {
	count := 0
	for count < len(text) && belongs(text[count]) {
		count++
	}
	return text[:count], text[count:]
}

// CutAny removes the first of the prefixes that text has.
func CutAny(text []byte, prefixes ...string) (rest []byte, found string) {
	for _, prefix := range prefixes {
		if len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix {
			return text[len(prefix):], prefix
		}
	}
	return text, ""
}

// IsAny reports whether text is one of the words, in any case.
func IsAny(text []byte, words ...string) bool {
	for _, word := range words {
		if len(text) == len(word) && bytes.EqualFold(text, []byte(word)) {
			return true
		}
	}
	return false
}

// IsSpace is for JSON's white space.
func IsSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }

// CanDelimit reports whether c can stand between the fields of CSV.
func CanDelimit(c byte) bool {
	return c != 0 && c < utf8.RuneSelf && c != '"' && c != '\r' && c != '\n' && !IsDigit(c) && !IsLetter(c)
}
