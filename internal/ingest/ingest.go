// Package ingest turns a request body into checked rows.
//
// The unpacker takes a body apart into files, decompresses them and recognises their formats. A
// format's reader converts each value to the type of its column, and hands it to the assembler,
// which completes the row and emits it. Infer goes over the same files to choose the columns.
// docs/files.md describes what is accepted.
package ingest

import (
	"io"
	"sync"

	"tarn/internal/base/schema"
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
	// TempDir takes what must be spooled, because it cannot be read in one pass.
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
	// Key names the key of a new table, for which Infer takes columns from partition folders.
	Key []string

	// These come from Set.
	omit       omissions
	epochs     []epoch
	partitions partitionMode
}

// Result describes a body that was read.
type Result struct {
	// Rows counts the rows that were emitted.
	Rows int64
	// RejectedRows counts the rows that Options.SkipBad skipped, and Rejected holds the first 100.
	RejectedRows int64
	Rejected     []Rejection
	// Warnings holds the first 20, and MoreWarnings counts the rest.
	Warnings     []Warning
	MoreWarnings int64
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
	l.options = options
	_, l.inferred = body.(spooledBody)
	l.rows.reset(table, &l.options, emit)
	err := l.rows.bindEpochs()
	if err == nil {
		err = l.files.unpack(body, &l.options, l)
	}
	return l.rows.result, err
}

// load holds the state of one Read. It is pooled, so that a small request allocates little.
type load struct {
	options  Options
	files    unpacker
	rows     assembler
	json     jsonReader
	jsonRows jsonRows
	// csvWindow is the buffer that the CSV reader starts with.
	csvWindow []byte
	durations bareUnits
	// inferred is set if the table is made for this body.
	inferred bool
}

var loads = sync.Pool{New: func() any { return new(load) }}

// maxPooledBytes keeps the buffers of one huge row from staying in the pool.
const maxPooledBytes = 1 << 20

func (l *load) readFile(f *file) error {
	l.rows.fileName, l.rows.totals.rows = f.name, 0
	// JSON for a table that exists is how programs write, so it does not pay for sums.
	l.rows.totals.summing = f.kind == csvFile || l.inferred
	err := l.rows.bindFolders(f)
	switch {
	case err != nil:
	case f.kind == jsonFile:
		l.jsonRows.assembler = &l.rows
		err = l.json.read(f, &l.jsonRows)
	case f.kind == csvFile:
		err = readCSV(f, &l.csvWindow, &l.rows)
	default:
		err = readBatches(f, l.options.TempDir, &batchReader{rows: &l.rows, bytes: &l.files.decoded, durations: &l.durations})
	}
	l.rows.warnOfTotals()
	return err
}

func (l *load) release() {
	rows := max(cap(l.rows.values), cap(l.rows.ordered), cap(l.rows.totals.last), cap(l.rows.totals.previous))
	if max(cap(l.json.data), cap(l.csvWindow), rows) > maxPooledBytes {
		return
	}
	l.options, l.json.input, l.durations = Options{}, nil, nil
	l.rows.table, l.rows.columns, l.rows.emit, l.rows.result = nil, nil, nil, Result{}
	loads.Put(l)
}
