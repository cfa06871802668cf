package json

import (
	"bytes"

	"tarn/internal/ingest/load"
)

// takeAhead emits the rows that follow, as far as they have been parsed on other cores. It is called where a row
// is expected, which in an array is after a comma, and stops at such a place.
func (r *reader) takeAhead() error {
	// A piece knows no numbers of lines or rows, and inference takes no pieces.
	if r.file.Omit.Active || r.rows.Assembler == nil {
		return nil
	}
	for {
		next := load.Place{Line: r.Line, Row: r.count + 1}
		last, err := r.ahead.Take(&next)
		if err != nil || last.Line == 0 {
			return err
		}
		r.Line, r.rowLine, r.count = next.Line, last.Line, last.Row
		r.next()
	}
}

// Fork needs no more of the reader's state than whether commas part the rows.
func (r *reader) Fork(p *load.Piece) func() {
	fork := &reader{inArray: r.inArray}
	fork.Window, fork.rows.Assembler, fork.sink = p.Window(), &p.Rows, &fork.rows
	return func() { fork.readPiece(p) }
}

func (r *reader) readPiece(p *load.Piece) {
	for r.Peek(); p.Wanted(r.Pos); {
		start, line := r.Pos, r.Line
		r.Depth = 0
		err := r.decodeRow()
		if err == nil && r.inArray && !r.Skip(',') {
			err = load.ErrLeftToReader
		}
		r.Peek()
		if p.Add(load.Extent{Start: start, End: r.Pos, Lines: r.Line - line}, false, err) {
			continue
		}
		brace := bytes.IndexByte(r.Data[start+1:], '{')
		if brace < 0 {
			return
		}
		r.Pos = start + 1 + brace
	}
}
