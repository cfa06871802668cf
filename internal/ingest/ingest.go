// Package ingest turns a request body into checked rows.
//
// recognise picks the reader for a body. A reader converts each value to the type of its column,
// and hands it to the assembler, which completes the row and emits it.
package ingest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sync"

	"tarn/internal/fault"
	"tarn/internal/schema"
)

// Row is one row of a body.
type Row struct {
	// Fields holds one field per column of the table, in order. It is valid during the call only.
	Fields []byte
	// Deleted marks a delete. Columns left out are NULL: NOT NULL and defaults do not apply.
	Deleted bool
	// Given says for each column whether the body has it, as NULL too. It is nil unless
	// Options.Partial is set, and valid during the call only.
	Given []bool
}

// Options says how to read a body.
type Options struct {
	// ContentType is the request's. If it is empty or generic, the body is recognised by content.
	ContentType string
	// Default returns the next encoded field for a column whose default is not constant.
	Default func(column int) ([]byte, error)
	// TempDir takes a body that must be spooled because its format cannot stream.
	TempDir string
	// Partial asks for Row.Given.
	Partial bool
	// IgnoreUnknown drops the columns that the table lacks.
	IgnoreUnknown bool
	// SkipBad reports a bad row in the Result and goes on. A row is bad if it is malformed, if a
	// value does not fit, or if emit returns a fault of kind Invalid or TooLarge for it.
	SkipBad bool
	// MaxBytes bounds the body once it is decompressed. Zero is no bound.
	MaxBytes int64
	// Text settles what a CSV or TSV body leaves open.
	Text TextOptions
}

// Result describes a body that was read.
type Result struct {
	// Rows counts the rows that were emitted.
	Rows int64
	// RejectedRows counts the rows that Options.SkipBad skipped, and Rejected holds the first 100.
	RejectedRows int64
	Rejected     []Rejection
}

// Rejection says why a row was skipped.
type Rejection struct {
	// Line is where the row starts in text, and the row's number in Arrow and Parquet.
	Line  int64  `json:"line"`
	Error string `json:"error"`
	// File names the part of a multipart body.
	File string `json:"file,omitempty"`
}

// Read streams the rows of body to emit, and returns an error of emit wrapped with the row's
// place. Rows may have been emitted before an error. It is for emit to check keys and NOT NULL.
func Read(body io.Reader, table *schema.Table, options Options, emit func(Row) error) (Result, error) {
	l := loads.Get().(*load)
	defer l.release()
	l.source = source{body: body}
	l.input.Reset(&l.source)
	l.rows.reset(table, options.Default, emit)

	err := l.read(options)
	// A reader that loses its input blames the format, so the true cause comes first.
	switch cause := l.source.failure; {
	case errors.Is(cause, io.ErrUnexpectedEOF):
		err = fault.Bad(fault.StateBadData, "the body was cut short: %w", cause)
	case cause != nil:
		err = fmt.Errorf("read the body: %w", cause)
	}
	return Result{Rows: l.rows.emitted}, err
}

// load holds the state of one Read. It is pooled, so that a small request allocates nothing.
type load struct {
	source source
	input  *bufio.Reader
	rows   assembler
	json   jsonReader
}

var loads = sync.Pool{New: func() any { return &load{input: bufio.NewReader(nil)} }}

// maxPooledBytes keeps the buffers of one huge row from staying in the pool.
const maxPooledBytes = 1 << 20

func (l *load) read(options Options) error {
	kind, content, err := recognise(l.input, options.ContentType)
	switch {
	case err != nil, kind == emptyBody:
		return err
	case kind == jsonBody:
		return l.json.read(content, &l.rows)
	case kind == arrowFileBody:
		return readArrowFile(content, options.TempDir, &l.rows)
	}
	return readArrowStream(content, &l.rows)
}

func (l *load) release() {
	if max(cap(l.json.data), cap(l.rows.values), cap(l.rows.ordered)) > maxPooledBytes {
		return
	}
	l.source, l.json.input = source{}, nil
	l.rows.table, l.rows.nextDefault, l.rows.emit = nil, nil, nil
	loads.Put(l)
}

// source remembers how a body ended, because buffers and decoders above it may not pass that on.
type source struct {
	body    io.Reader
	ended   bool
	failure error
}

func (s *source) Read(p []byte) (int, error) {
	switch {
	case s.ended:
		return 0, io.EOF
	case s.failure != nil:
		return 0, s.failure
	}
	n, err := s.body.Read(p)
	if s.ended = err == io.EOF; !s.ended {
		s.failure = err
	}
	return n, err
}
