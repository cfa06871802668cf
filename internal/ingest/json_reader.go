package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"sync"
)

// jsonSink takes the rows of JSON text.
type jsonSink interface {
	// member reads the value of one of the current row's members. A row may be begun again.
	member(d *decoder, name []byte) error
	begin()
	finishAt(at place) error
	reject(line int64, err error) error
}

// jsonReader reads objects one after another, or one array of them.
type jsonReader struct {
	decoder
	sink    jsonSink
	file    *file
	rows    jsonRows
	inArray bool
	// count numbers the current row.
	count int64
	// rowLine is where the current row starts, and previousLine where the one before it did.
	rowLine, previousLine int64
}

var jsonReaders = sync.Pool{New: func() any { return new(jsonReader) }}

// readJSON gives the rows of a file to an assembler.
func readJSON(f *file, rows *assembler) error {
	r := jsonReaders.Get().(*jsonReader)
	defer r.release()
	r.rows.assembler = rows
	return r.read(f, &r.rows)
}

func (r *jsonReader) release() {
	r.input, r.file, r.sink, r.rows.assembler = nil, nil, nil, nil
	if cap(r.data) <= maxPooledBytes {
		jsonReaders.Put(r)
	}
}

func (r *jsonReader) read(f *file, sink jsonSink) error {
	r.reset(r.data[:0])
	r.input, r.file, r.sink, r.count, r.rowLine = f.content, f, sink, 0, 0
	r.inArray = r.next() == '['
	if r.inArray {
		return r.readArray()
	}
	for r.next(); !r.atEnd(); r.next() {
		if err := r.readRow(); err != nil {
			return err
		}
	}
	return r.expectEnd()
}

func (r *jsonReader) readArray() error {
	r.pos++
	for first := true; r.next() != ']'; first = false {
		if !first && !r.skip(',') {
			return r.errBetweenRows("a comma or ]")
		}
		r.next()
		if err := r.readRow(); err != nil {
			return err
		}
	}
	r.pos++
	return r.expectEnd()
}

func (r *jsonReader) expectEnd() error {
	r.next()
	if r.atEnd() && r.failure() == nil {
		return nil
	}
	return r.errBetweenRows("nothing after the array")
}

func (r *jsonReader) errBetweenRows(wanted string) error {
	return fmt.Errorf("line %d, after row %d: %w", r.line, r.count, r.cause(r.unexpected(wanted)))
}

// cause replaces an error that comes from running out of text with the input's own, if it failed.
func (r *jsonReader) cause(err error) error {
	if failure := r.failure(); r.starved && failure != nil {
		return failure
	}
	return err
}

// next is peek between rows, where it can move the window on.
func (r *jsonReader) next() byte {
	for r.atEnd() && r.inputErr == nil {
		r.fill()
	}
	return r.peek()
}

func (r *jsonReader) readRow() error {
	r.previousLine, r.rowLine = r.rowLine, r.line
	r.count++
	if r.file.omit.active && r.skipOmitted() {
		return nil
	}
	line, err := r.whole(r.decodeRow)
	if err == nil {
		if err = r.sink.finishAt(place{r.rowLine, r.count}); err == nil {
			return nil
		}
	} else if !r.file.options.skips(err) || !r.skipRow() {
		return r.locate(line, err)
	}
	return r.sink.reject(r.rowLine, r.locate(line, err))
}

// errKept takes whole back to the start of a row that is not left out.
var errKept = errors.New("the row is kept")

// skipOmitted steps over the current row if it is sound JSON that the option omit names.
func (r *jsonReader) skipOmitted() bool {
	_, err := r.whole(func() error {
		if err := r.skipValue(); err != nil {
			return err
		}
		last := r.atEnd() || r.inArray && r.peek() == ']'
		if r.starved && r.inputErr == nil {
			return errCutShort
		}
		// Each item that names the row must count as used.
		omit := &r.file.omit
		line, number := omit.takes(byLine, r.rowLine), omit.takes(byRow, r.count)
		last = last && omit.takes(lastRow, 0)
		if !line && !number && !last {
			return errKept
		}
		return nil
	})
	return err == nil
}

// whole runs scan with all of the current row in the window. After an error it returns the
// error's line, and is back at the start of the row.
func (r *jsonReader) whole(scan func() error) (line int64, err error) {
	for {
		start := r.pos
		r.depth, r.starved = 0, false
		if err = scan(); err == nil {
			return r.rowLine, nil
		}
		line, r.pos, r.line = r.line, start, r.rowLine
		switch {
		case !r.starved || r.inputErr != nil:
			if errors.Is(err, errCutShort) {
				line = r.rowLine
			}
			return line, r.cause(err)
		case len(r.data)-start >= maxRowText:
			return r.rowLine, errRowTooLarge
		}
		r.fill()
	}
}

func (r *jsonReader) decodeRow() error {
	if r.peek() != '{' {
		return r.unexpected("a row, which is an object")
	}
	r.sink.begin()
	return r.each('}', func(int) error {
		name, err := r.name()
		if err != nil {
			return err
		}
		if len(name) == 0 {
			name = unnamedMember
		}
		return r.sink.member(&r.decoder, name)
	})
}

// unnamedMember stands for the empty name, which no column can have.
var unnamedMember = []byte("unnamed")

// skipRow steps over a bad row, and reports whether it could tell where the next one starts.
func (r *jsonReader) skipRow() bool {
	if r.inArray || r.peek() == '{' {
		if _, err := r.whole(r.skipValue); err == nil || r.inArray {
			return err == nil
		}
	}
	// In an object spread over lines, the lines that follow are its parts and not rows.
	if line, _, ended := bytes.Cut(r.data[r.pos:], []byte{'\n'}); ended && string(bytes.TrimSpace(line)) == "{" {
		return false
	}
	for {
		if end := bytes.IndexByte(r.data[r.pos:], '\n'); end >= 0 {
			r.pos += end
			return true
		}
		r.pos = len(r.data)
		if r.inputErr != nil {
			return true
		}
		r.fill()
	}
}

// locate puts the place in front of an error in the current row.
func (r *jsonReader) locate(line int64, err error) error {
	switch {
	case line != r.rowLine:
		return fmt.Errorf("line %d, in the row that starts on line %d: %w", line, r.rowLine, err)
	case r.inArray || r.rowLine == r.previousLine:
		return fmt.Errorf("line %d, row %d: %w", line, r.count, err)
	}
	return fmt.Errorf("line %d: %w", line, err)
}

// jsonRows is the sink that makes rows of a table.
type jsonRows struct {
	*assembler
	// following is the position after the last member's.
	following int
}

func (j *jsonRows) begin() {
	j.assembler.begin()
	j.following = 0
}

func (j *jsonRows) member(d *decoder, name []byte) error {
	position, err := j.find(name, j.following)
	switch {
	case err != nil:
		return err
	case position == dropped:
		return d.skipValue()
	}
	j.following = position + 1
	t, start := &j.column(position).Type, d.pos
	values, err := d.value(j.values, t)
	if err != nil && isMoment(t.Kind) && isPlainNumber(bytes.TrimSpace(d.data[start:d.pos])) {
		err = fmt.Errorf("%w; %s", err, epochAdvice)
	}
	return j.set(position, values, err)
}

// jsonTypes name the format in a Content-Type.
var jsonTypes = []string{"application/json", "application/x-ndjson", "application/ndjson", "application/jsonl"}

// startsAsJSON reports whether a file starts as JSON does.
func startsAsJSON(head []byte) bool {
	head, _ = cutAny(head, "\ufeff", "\xff\xfe", "\xfe\xff")
	return opensJSON(head)
}

func opensJSON(head []byte) bool {
	// Zeros are the high bytes of UTF-16.
	const padding = " \t\r\n\x00"
	text := bytes.TrimLeft(head, padding)
	if _, preface := cutAny(text, "```", "//", "/*"); preface != "" {
		// JSON has no comments or code fences, but its reader says so better than the CSV reader.
		_, rest, _ := bytes.Cut(text, []byte{'\n'})
		return len(rest) > 0 && opensJSON(rest)
	}
	if len(text) == 0 || text[0] == '{' {
		return true
	}
	// SQL Server puts brackets around the names in a header.
	inside := bytes.TrimLeft(text[1:], padding)
	return text[0] == '[' && (len(inside) == 0 || !isLetter(inside[0]) || bytes.HasPrefix(inside, []byte("null")))
}
