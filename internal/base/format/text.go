package format

import (
	"io"

	"tarn/internal/base/schema"
)

// flushBytes is how much a writer gathers before it passes it on.
const flushBytes = 32 << 10

// textWriter writes the formats in which a row's text depends on no other row.
type textWriter struct {
	out io.Writer
	// pending starts as what comes before the first row.
	pending            []byte
	appendRow          func(dst, fields []byte) []byte
	separator, closing string
	started            bool
}

func (w *textWriter) Write(fields []byte) error {
	if w.started {
		w.pending = append(w.pending, w.separator...)
	}
	w.started = true
	if w.pending = w.appendRow(w.pending, fields); len(w.pending) < flushBytes {
		return nil
	}
	_, err := w.out.Write(w.pending)
	w.pending = w.pending[:0]
	return err
}

func (w *textWriter) Close() error {
	_, err := w.out.Write(append(w.pending, w.closing...))
	return err
}

func openJSON(w io.Writer, columns []schema.Field) (Writer, error) {
	return &textWriter{out: w, pending: []byte{'['}, appendRow: NewObject(columns).Append, separator: ",", closing: "]"}, nil
}

func openNDJSON(w io.Writer, columns []schema.Field) (Writer, error) {
	object := NewObject(columns)
	return &textWriter{out: w, appendRow: func(dst, fields []byte) []byte { return append(object.Append(dst, fields), '\n') }}, nil
}
