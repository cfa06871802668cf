package ingest

import (
	"errors"
	"fmt"
	"io"

	"tarn/internal/schema"
)

const (
	// windowBytes is how much text is read at a time. The window grows for a longer row.
	windowBytes = 64 << 10
	// maxRowText bounds the window. It leaves room for base64 and escapes in the largest row.
	maxRowText = 2 * schema.MaxRowBytes
)

// jsonReader reads objects one after another, or one array of them. It decodes from a window on
// the text, and a row that runs past the window's end is decoded again once more text is there.
type jsonReader struct {
	decoder
	input io.Reader
	// inputErr is why the window can get no more text: io.EOF at the end of a whole body.
	inputErr error
	rows     *assembler
	inArray  bool
	// rowLine is where the current row starts, and previousLine where the one before it did.
	rowLine, previousLine int
}

func (r *jsonReader) read(input io.Reader, rows *assembler) error {
	r.reset(r.data[:0])
	r.input, r.inputErr, r.rows, r.rowLine = input, nil, rows, 0
	if r.inArray = r.next() == '['; r.inArray {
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
	if r.next(); r.atEnd() && errors.Is(r.inputErr, io.EOF) {
		return nil
	}
	return r.errBetweenRows("nothing after the array")
}

func (r *jsonReader) errBetweenRows(wanted string) error {
	return fmt.Errorf("line %d, after row %d: %w", r.line, r.rows.emitted, r.cause(r.unexpected(wanted)))
}

// cause replaces an error that comes from running out of text with the input's own, if it failed.
func (r *jsonReader) cause(err error) error {
	if r.starved && r.inputErr != nil && !errors.Is(r.inputErr, io.EOF) {
		return r.inputErr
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

// fill drops the text before pos, and reads until the window is full. That a row is decoded again
// only after the window has moved or doubled keeps the work linear, however the body arrives.
func (r *jsonReader) fill() {
	window, kept := r.data[:cap(r.data)], r.data[r.pos:]
	if len(kept) == len(window) {
		window = make([]byte, max(2*len(window), windowBytes))
	}
	size := copy(window, kept)
	for size < len(window) && r.inputErr == nil {
		var count int
		count, r.inputErr = r.input.Read(window[size:])
		size += count
	}
	r.data, r.pos, r.starved = window[:size], 0, false
}

func (r *jsonReader) readRow() error {
	r.previousLine, r.rowLine = r.rowLine, r.line
	for {
		start := r.pos
		r.depth, r.starved = 0, false
		err := r.decodeRow()
		switch {
		case err == nil:
			return r.locate(r.rowLine, r.rows.finish())
		case !r.starved || r.inputErr != nil:
			if errors.Is(err, errCutShort) {
				r.line = r.rowLine
			}
			return r.locate(r.line, r.cause(err))
		case len(r.data)-start >= maxRowText:
			return r.locate(r.rowLine, errRowTooLarge)
		}
		r.pos, r.line = start, r.rowLine
		r.fill()
	}
}

func (r *jsonReader) decodeRow() error {
	if r.peek() != '{' {
		return r.unexpected("a row, which is an object")
	}
	rows, position := r.rows, -1
	rows.begin()
	return r.each('}', func(int) error {
		name, err := r.name()
		if err != nil {
			return err
		}
		if position, err = rows.find(name, position+1); err != nil {
			return err
		}
		values, err := r.value(rows.values, &rows.column(position).Type)
		return rows.set(position, values, err)
	})
}

// locate puts the place in front of an error in the current row.
func (r *jsonReader) locate(line int, err error) error {
	switch {
	case err == nil:
		return nil
	case line != r.rowLine:
		return fmt.Errorf("line %d, in the row that starts on line %d: %w", line, r.rowLine, err)
	case r.inArray || r.rowLine == r.previousLine:
		return fmt.Errorf("line %d, row %d: %w", line, r.rows.emitted+1, err)
	}
	return fmt.Errorf("line %d: %w", line, err)
}
