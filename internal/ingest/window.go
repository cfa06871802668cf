package ingest

import (
	"errors"
	"io"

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
	return fatal{w.inputErr}
}
