// Package ingest turns a request body into checked rows. docs/files.md describes what is accepted.
//
// This package takes a body apart into files, decompresses them and recognises their formats. A
// format's package (csv, json, arrow, parquet) converts each value to the type of its column, and
// hands it to a load.Assembler, which completes the row and emits it. For a new table, Infer first
// goes over the same files with an infer.Table. A new format is a package and a line in formats.
package ingest

import (
	"errors"
	"io"
	"sync"

	"tarn/internal/base/schema"
	"tarn/internal/ingest/infer"
	"tarn/internal/ingest/load"
)

// Row is one row of a body.
type Row = load.Row

// Result describes a body that was read.
type Result = load.Result

// Rejection says why a row was skipped.
type Rejection = load.Rejection

// Warning names something that was loaded, but is probably not what the sender meant.
type Warning = load.Warning

// Read streams the rows of body to emit, and returns an error of emit wrapped with the row's
// place. Rows may have been emitted before an error. It is for emit to check keys and NOT NULL.
func Read(body io.Reader, table *schema.Table, options Options, emit func(Row) error) (Result, error) {
	r := readings.Get().(*reading)
	defer r.release()
	r.options = load.Options(options)
	_, r.newTable = body.(spooledBody)
	err := r.rows.Reset(table, &r.options, emit)
	if err == nil {
		err = r.files.unpack(body, &r.options, r)
	}
	return r.rows.Result, err
}

// reading holds the state of one Read. It is pooled, so that a small request allocates little.
type reading struct {
	options  load.Options
	files    unpacker
	rows     load.Assembler
	newTable bool
}

var readings = sync.Pool{New: func() any { return new(reading) }}

func (r *reading) readFile(f *load.File, format *fileFormat) error {
	r.rows.Summing = r.newTable
	return r.rows.ReadFile(f, format.read)
}

func (r *reading) release() {
	if max(cap(r.files.file.Buffer), r.rows.Release()) <= load.MaxPooledBytes {
		r.options = load.Options{}
		readings.Put(r)
	}
}

// Inferred holds the columns that fit a body, and the body itself.
type Inferred struct {
	Columns []schema.Field
	body    load.Spool
	// warnings names the values that made a column text.
	warnings []Warning
}

// Infer reads a whole body and chooses columns that fit every row of it. It does not look for a
// key, so rows that delete are for the caller to allow. The result must be closed.
func Infer(body io.Reader, options Options) (*Inferred, error) {
	inferred := &Inferred{body: load.Spool{Dir: options.TempDir}}
	if err := inferred.read(body, (*load.Options)(&options)); err != nil {
		return nil, errors.Join(err, inferred.Close())
	}
	return inferred, nil
}

func (i *Inferred) read(body io.Reader, options *load.Options) error {
	table, err := infer.NewTable(options)
	if err != nil {
		return err
	}
	received := source{input: body, bytes: &load.Quota{Limit: options.MaxBytes}}
	_, err = io.Copy(&i.body, &received)
	if err := received.explain(err, errReadingBody); err != nil {
		return err
	}
	if err := new(unpacker).unpack(i.Body(), options, guessing{table}); err != nil {
		return err
	}
	i.Columns, i.warnings, err = table.Choose()
	return err
}

type guessing struct{ table *infer.Table }

func (g guessing) readFile(f *load.File, format *fileFormat) error {
	if err := g.table.NoteFolders(f); err != nil {
		return err
	}
	return format.infer(f, g.table)
}

// AddWarnings adds the values that made a column text to the result of reading the body.
func (i *Inferred) AddWarnings(result *Result) { result.WarnOfText(i.warnings) }

// Body returns the body from its start, for Read with the options that Infer had.
func (i *Inferred) Body() io.Reader { return spooledBody{i.body.From(0)} }

// Close frees the body.
func (i *Inferred) Close() error { return i.body.Close() }

// spooledBody tells Read that it need not spool a body again.
type spooledBody struct{ *io.SectionReader }
