package ingest

import (
	"bytes"
	"errors"
	"io"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

const (
	// windowBytes is how much text is read at a time. The window grows for a longer row.
	windowBytes = 64 << 10
	// maxRowText bounds the window. It leaves room for base64 and escapes in the largest row.
	maxRowText = 2 * schema.MaxRowBytes
)

// window is the part of a text that is in memory. A row that runs past its end is scanned again
// once more text is there.
type window struct {
	data  []byte
	pos   int
	input io.Reader
	// inputErr is why the window can get no more text: io.EOF at the end of a whole file.
	inputErr error
}

// fill drops the text before pos, and reads until the window is full. That a row is scanned again
// only after the window has moved or doubled keeps the work linear, however the body arrives.
func (w *window) fill() {
	buffer, kept := w.data[:cap(w.data)], w.data[w.pos:]
	if len(kept) == len(buffer) {
		buffer = make([]byte, max(2*len(buffer), windowBytes))
	}
	size := copy(buffer, kept)
	for size < len(buffer) && w.inputErr == nil {
		var count int
		count, w.inputErr = w.input.Read(buffer[size:])
		size += count
	}
	w.data, w.pos = buffer[:size], 0
}

// failure returns the input's error, unless it only ended.
func (w *window) failure() error {
	if w.inputErr == nil || errors.Is(w.inputErr, io.EOF) {
		return nil
	}
	return fatal(w.inputErr)
}

var errRowTooLarge = fault.New(fault.TooLarge, fault.StateLimit, "the row is larger than the limit of %d MiB", schema.MaxRowBytes>>20)

// fatal marks an error that is met in one row but puts the others in doubt, so the row cannot be skipped.
func fatal(err error) error { return fatalError{err} }

// isFatal reports whether err has that mark.
func isFatal(err error) bool { return errors.As(err, new(fatalError)) }

type fatalError struct{ error }

func (f fatalError) Unwrap() error { return f.error }

func isDigit(c byte) bool  { return c-'0' <= 9 }
func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

func cutDigits(text []byte) (rest []byte, found bool) {
	digits, rest := cutRun(text, isDigit)
	return rest, len(digits) > 0
}

// cutRun splits off the leading bytes that belong.
func cutRun(text []byte, belongs func(byte) bool) (run, rest []byte) {
	count := 0
	for count < len(text) && belongs(text[count]) {
		count++
	}
	return text[:count], text[count:]
}

// cutAny removes the first of the prefixes that text has.
func cutAny(text []byte, prefixes ...string) (rest []byte, found string) {
	for _, prefix := range prefixes {
		if len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix {
			return text[len(prefix):], prefix
		}
	}
	return text, ""
}

// isAny reports whether text is one of the words, in any case.
func isAny(text []byte, words ...string) bool {
	for _, word := range words {
		if len(text) == len(word) && bytes.EqualFold(text, []byte(word)) {
			return true
		}
	}
	return false
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }
