package ingest

import (
	"io"

	"tarn/internal/fault"
	"tarn/internal/schema"
)

// Inferred holds the columns that fit a body, and the body itself.
type Inferred struct {
	Columns []schema.Field
	body    io.Reader
}

// Infer reads a whole body and chooses columns that fit every row of it.
func Infer(body io.Reader, options Options) (*Inferred, error) {
	return nil, fault.Unsupported("a table cannot be inferred from a body")
}

// Body returns the body from its start, for Read with the options that Infer had.
func (i *Inferred) Body() io.Reader { return i.body }

// Close frees the body.
func (i *Inferred) Close() error { return nil }
