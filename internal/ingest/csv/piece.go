package csv

import (
	"slices"

	"tarn/internal/ingest/load"
)

// takeAhead emits the rows that follow, as far as they have been parsed on other cores.
func (r *reader) takeAhead() error {
	// A piece knows no numbers of lines.
	if r.omit.Active || r.line <= r.unitsLine {
		return nil
	}
	for next := (load.Place{Line: r.line}); ; r.line, r.started = next.Line, true {
		if last, err := r.ahead.Take(&next); err != nil || last.Line == 0 {
			return err
		}
	}
}

// Fork gives a piece the charset and the conventions that are known so far. Once known, these never change,
// and a row that does not depend on one reads alike whatever it turns out to be.
func (r *reader) Fork(p *load.Piece) func() {
	fork := &reader{sheet: r.sheet, rows: &p.Rows, columns: slices.Clone(r.columns), typed: r.typed, forked: true}
	fork.scanner = scanner{Window: p.Window(), delimiter: r.delimiter, charset: r.charset}
	fork.spelling = speller{options: r.options}
	return func() { fork.readPiece(p) }
}

func (r *reader) readPiece(p *load.Piece) {
	for charset := r.charset; p.Wanted(r.Pos); {
		start, line := r.Pos, r.line
		err := r.next()
		if err == nil && (r.charset != charset || r.isQuotedBlank() || r.distinct && r.repeatsHeader()) {
			err = load.ErrLeftToReader
		}
		if err == nil {
			err = r.setValues()
		}
		at := load.Extent{Start: start, End: r.Pos, Lines: r.line - line, BlankLines: r.recordLine - line}
		if !p.Add(at, err == nil && r.mayBeNote(), err) {
			r.Pos, r.charset = r.start, charset
			r.skipLine()
		}
	}
}
