// Package json reads rows that are JSON objects.
package json

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

// MediaTypes name the format in a Content-Type.
var MediaTypes = []string{"application/json", "application/x-ndjson", "application/ndjson", "application/jsonl"}

// Resembles reports whether a file starts as JSON does.
func Resembles(head []byte) bool {
	head, _ = parse.CutAny(head, "\ufeff", "\xff\xfe", "\xfe\xff")
	return opens(head)
}

func opens(head []byte) bool {
	// Zeros are the high bytes of UTF-16.
	const padding = " \t\r\n\x00"
	text := bytes.TrimLeft(head, padding)
	if _, preface := parse.CutAny(text, "```", "//", "/*"); preface != "" {
		// JSON has no comments or code fences, but its reader says so better than the CSV reader.
		_, rest, _ := bytes.Cut(text, []byte{'\n'})
		return len(rest) > 0 && opens(rest)
	}
	if len(text) == 0 || text[0] == '{' {
		return true
	}
	// SQL Server puts brackets around the names in a header.
	inside := bytes.TrimLeft(text[1:], padding)
	return text[0] == '[' && (len(inside) == 0 || !parse.IsLetter(inside[0]) || bytes.HasPrefix(inside, []byte("null")))
}

// Read gives the rows of a file to an assembler.
func Read(f *load.File, rows *load.Assembler) error {
	r := readers.Get().(*reader)
	defer r.release()
	r.rows.Assembler = rows
	r.ahead.Start(&r.Window, f.Content, rows, r)
	defer r.ahead.Stop()
	return r.read(f, &r.ahead, &r.rows)
}

// sink takes the rows of JSON text.
type sink interface {
	// member reads the value of one of the current row's members. A row may be begun again.
	member(d *parse.Decoder, name []byte) error
	Begin()
	FinishAt(at load.Place, note bool) error
	Reject(line int64, err error) error
}

// reader reads objects one after another, or one array of them.
type reader struct {
	parse.Decoder
	sink    sink
	file    *load.File
	rows    rowSink
	ahead   load.Ahead
	inArray bool
	// takesNull lets null stand for a row without members.
	takesNull bool
	// count numbers the current row.
	count int64
	// rowLine is where the current row starts, and previousLine where the one before it did.
	rowLine, previousLine int64
}

var readers = sync.Pool{New: func() any { return new(reader) }}

func (r *reader) release() {
	r.Input, r.file, r.sink, r.rows.Assembler, r.takesNull = nil, nil, nil, nil, false
	if cap(r.Data) <= load.MaxPooledBytes {
		readers.Put(r)
	}
}

func (r *reader) read(f *load.File, input io.Reader, sink sink) error {
	r.Reset(r.Data[:0])
	r.Input, r.file, r.sink, r.count, r.rowLine = input, f, sink, 0, 0
	r.inArray = r.next() == '['
	if r.inArray {
		return r.readArray()
	}
	for ; ; r.next() {
		if err := r.takeAhead(); err != nil {
			return err
		}
		if r.AtEnd() {
			return r.expectEnd()
		}
		if err := r.readRow(); err != nil {
			return err
		}
	}
}

func (r *reader) readArray() error {
	r.Pos++
	for first := true; r.next() != ']'; first = false {
		if !first && !r.Skip(',') {
			return r.errBetweenRows("a comma or ]")
		}
		r.next()
		if err := r.takeAhead(); err != nil {
			return err
		}
		if err := r.readRow(); err != nil {
			return err
		}
	}
	r.Pos++
	return r.expectEnd()
}

func (r *reader) expectEnd() error {
	r.next()
	if r.AtEnd() && r.Failure() == nil {
		return nil
	}
	return r.errBetweenRows("nothing after the array")
}

func (r *reader) errBetweenRows(wanted string) error {
	if r.InputErr == nil {
		r.Fill() // The error quotes what follows.
	}
	return fmt.Errorf("line %d, after row %d: %w", r.Line, r.count, r.cause(r.Unexpected(wanted)))
}

// cause replaces an error that comes from running out of text with the input's own, if it failed.
func (r *reader) cause(err error) error {
	if failure := r.Failure(); r.NeedsMore && failure != nil {
		return failure
	}
	return err
}

// next is Peek between rows, where it can move the window on.
func (r *reader) next() byte {
	for r.AtEnd() && r.InputErr == nil {
		r.Fill()
	}
	return r.Peek()
}

func (r *reader) readRow() error {
	r.previousLine, r.rowLine = r.rowLine, r.Line
	r.count++
	if r.file.Omit.Active && r.skipOmitted() {
		return nil
	}
	line, err := r.whole(r.decodeRow)
	if err == nil {
		if err = r.sink.FinishAt(load.Place{Line: r.rowLine, Row: r.count}, false); err == nil {
			return nil
		}
	} else if !r.file.Options.Skips(err) || !r.skipRow() {
		return r.locate(line, err)
	}
	return r.sink.Reject(r.rowLine, r.locate(line, err))
}

// errKept takes whole back to the start of a row that is not left out.
var errKept = errors.New("the row is kept")

// skipOmitted steps over the current row if it is sound JSON that the option omit names.
func (r *reader) skipOmitted() bool {
	_, err := r.whole(func() error {
		if err := r.SkipValue(); err != nil {
			return err
		}
		last := r.AtEnd() || r.inArray && r.Peek() == ']'
		if r.NeedsMore && r.InputErr == nil {
			return parse.ErrCutShort
		}
		// Each item that names the row must count as used.
		omit := &r.file.Omit
		line, number := omit.Takes(load.ByLine, r.rowLine), omit.Takes(load.ByRow, r.count)
		last = last && omit.Takes(load.LastRow, 0)
		if !line && !number && !last {
			return errKept
		}
		return nil
	})
	return err == nil
}

// whole runs scan with all of the current row in the window. After an error it returns the
// error's line, and is back at the start of the row.
func (r *reader) whole(scan func() error) (line int64, err error) {
	for {
		start := r.Pos
		r.Depth, r.NeedsMore = 0, false
		if err = scan(); err == nil {
			return r.rowLine, nil
		}
		line, r.Pos, r.Line = r.Line, start, r.rowLine
		switch {
		case !r.NeedsMore || r.InputErr != nil:
			if errors.Is(err, parse.ErrCutShort) {
				line = r.rowLine
			}
			return line, r.cause(err)
		case len(r.Data)-start >= parse.MaxRowText:
			return r.rowLine, parse.ErrRowTooLarge
		}
		r.Fill()
	}
}

func (r *reader) decodeRow() error {
	if next := r.Peek(); next == 'n' && r.takesNull {
		r.sink.Begin()
		return r.SkipValue()
	} else if next != '{' {
		return r.Unexpected("a row, which is an object")
	}
	r.sink.Begin()
	return r.Each('}', func(int) error {
		name, err := r.Name()
		if err != nil {
			return err
		}
		return r.sink.member(&r.Decoder, named(name))
	})
}

// unnamedMember stands for the empty name, which no column can have.
var unnamedMember = []byte("unnamed")

func named(name []byte) []byte {
	if len(name) == 0 {
		return unnamedMember
	}
	return name
}

// skipRow steps over a bad row, and reports whether it could tell where the next one starts.
func (r *reader) skipRow() bool {
	if r.inArray || r.Peek() == '{' {
		if _, err := r.whole(r.SkipValue); err == nil || r.inArray {
			return err == nil
		}
	}
	// In an object spread over lines, the lines that follow are its parts and not rows.
	if line, _, ended := bytes.Cut(r.Data[r.Pos:], []byte{'\n'}); ended && string(bytes.TrimSpace(line)) == "{" {
		return false
	}
	for {
		if end := bytes.IndexByte(r.Data[r.Pos:], '\n'); end >= 0 {
			r.Pos += end
			return true
		}
		r.Pos = len(r.Data)
		if r.InputErr != nil {
			return true
		}
		r.Fill()
	}
}

// locate puts the place in front of an error in the current row.
func (r *reader) locate(line int64, err error) error {
	switch {
	case line != r.rowLine:
		return fmt.Errorf("line %d, in the row that starts on line %d: %w", line, r.rowLine, err)
	case r.inArray || r.rowLine == r.previousLine:
		return fmt.Errorf("line %d, row %d: %w", line, r.count, err)
	}
	return fmt.Errorf("line %d: %w", line, err)
}

// rowSink is the sink that makes rows of a table.
type rowSink struct {
	*load.Assembler
	// following is the position after the last member's.
	following int
}

func (j *rowSink) Begin() {
	j.Assembler.Begin()
	j.following = 0
}

func (j *rowSink) member(d *parse.Decoder, name []byte) error {
	position, err := j.Find(name, j.following)
	switch {
	case err != nil && (!j.Options.IgnoreUnknownNulls || d.Peek() != 'n'):
		return err
	case position == load.Dropped:
		return d.SkipValue()
	}
	j.following = position + 1
	t, start := &j.Column(position).Type, d.Pos
	values, err := d.Value(j.Values, t)
	if err != nil && parse.IsMoment(t.Kind) && parse.IsPlainNumber(bytes.TrimSpace(d.Data[start:d.Pos])) {
		err = fmt.Errorf("%w; %s", err, load.EpochAdvice)
	}
	return j.Set(position, values, err)
}
