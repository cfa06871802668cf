// Package format turns rows into the bytes of an answer. Lookups and SQL share it, so the same
// rows make the same bytes on every path.
package format

import (
	"io"

	"tarn/internal/schema"
)

// Format is one way to write an answer.
type Format struct {
	// Name is part of the cache key.
	Name        string
	ContentType string
	// Open starts an answer with these columns.
	Open func(w io.Writer, columns []schema.Field) (Writer, error)

	// mediaTypes ask for this format in an Accept header.
	mediaTypes []string
}

// Writer streams one answer.
type Writer interface {
	// Write adds a row, and keeps no reference to it.
	Write(fields []byte) error
	// Close ends the answer. It leaves the underlying writer open.
	Close() error
}

// JSON is an array of objects.
var JSON = &Format{Name: "json", ContentType: "application/json", Open: openJSON, mediaTypes: []string{"application/json"}}

// flushBytes is how much a writer gathers before it passes it on.
const flushBytes = 32 << 10

type jsonWriter struct {
	out     io.Writer
	object  *Object
	pending []byte
	started bool
}

func openJSON(w io.Writer, columns []schema.Field) (Writer, error) {
	return &jsonWriter{out: w, object: NewObject(columns), pending: []byte{'['}}, nil
}

func (w *jsonWriter) Write(fields []byte) error {
	if w.started {
		w.pending = append(w.pending, ',')
	}
	w.started = true
	if w.pending = w.object.Append(w.pending, fields); len(w.pending) < flushBytes {
		return nil
	}
	_, err := w.out.Write(w.pending)
	w.pending = w.pending[:0]
	return err
}

func (w *jsonWriter) Close() error {
	_, err := w.out.Write(append(w.pending, ']'))
	return err
}
