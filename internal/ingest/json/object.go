package json

import (
	"bytes"

	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

// Object reads texts that are each one row, such as the records of a topic. The zero value is ready for use.
type Object struct {
	decoder parse.Decoder
	sink    rowSink
}

// Read begins a row and gives it the members of an object. It is for the caller to finish it.
func (o *Object) Read(rows *load.Assembler, text []byte) error {
	d := &o.decoder
	if err := openObject(&d.Scanner, text); err != nil {
		return err
	}
	o.Begin(rows)
	err := d.Each('}', func(int) error {
		name, err := d.Name()
		if err != nil {
			return err
		}
		return o.sink.member(d, named(name))
	})
	return closeObject(&d.Scanner, err)
}

// Begin starts a row whose values are given one by one.
func (o *Object) Begin(rows *load.Assembler) {
	o.sink.Assembler = rows
	o.sink.Begin()
}

// Set gives the row a value that is sound JSON.
func (o *Object) Set(name, value []byte) error {
	o.decoder.Reset(value)
	return o.sink.member(&o.decoder, name)
}

// Members visits the name and the sound text of each member of an object.
func Members(text []byte, visit func(name, value []byte) error) error {
	var s parse.Scanner
	if err := openObject(&s, text); err != nil {
		return err
	}
	var kept []byte
	return closeObject(&s, s.Members(func(name []byte) error {
		kept = append(kept[:0], named(name)...)
		s.Peek()
		start := s.Pos
		if err := s.SkipValue(); err != nil {
			return err
		}
		return visit(kept, s.Data[start:s.Pos])
	}))
}

// IsNull reports whether a sound value is null or missing.
func IsNull(value []byte) bool { return len(value) == 0 || value[0] == 'n' }

func openObject(s *parse.Scanner, text []byte) error {
	// This is quicker than Reset, and lines are not counted.
	s.Data, s.Pos, s.Depth = bytes.TrimPrefix(text, []byte("\ufeff")), 0, 0
	if s.Peek() != '{' {
		return s.Unexpected("an object")
	}
	return nil
}

func closeObject(s *parse.Scanner, err error) error {
	if err == nil && !s.AtEnd() {
		return s.Unexpected("nothing after the object")
	}
	return err
}

// Each visits the text of each row of a file, which is an object or null. An error in a row goes to reject.
func Each(f *load.File, visit func(text []byte, at load.Place) error, reject func(line int64, err error) error) error {
	r := readers.Get().(*reader)
	defer r.release()
	r.takesNull = true
	return r.read(f, f.Content, &textSink{decoder: &r.Decoder, visit: visit, reject: reject})
}

// textSink is the sink that leaves rows as they are.
type textSink struct {
	decoder *parse.Decoder
	start   int
	visit   func([]byte, load.Place) error
	reject  func(int64, error) error
}

func (t *textSink) Begin() { t.start = t.decoder.Pos }

func (t *textSink) member(d *parse.Decoder, _ []byte) error { return d.SkipValue() }

func (t *textSink) FinishAt(at load.Place, _ bool) error {
	return t.visit(t.decoder.Data[t.start:t.decoder.Pos], at)
}

func (t *textSink) Reject(line int64, err error) error { return t.reject(line, err) }
