package load

import (
	"bytes"
	"cmp"
	"fmt"
	"io"
	"runtime"
	"slices"

	"tarn/internal/ingest/parse"
)

// Ahead has the text that lies ahead of a reader parsed on all cores, a piece at a time.
//
// A piece may start anywhere, even inside quotes, and its parser only guesses where rows start. The reader
// stays the judge, so the outcome is the one that it would come to alone:
//   - A1: A row of a piece is used only if it starts just where the reader expects one.
//   - A2: A piece has no row that is bad, or that would change how later rows are read. The reader reads
//     those itself, as it does the rows that span two pieces.
type Ahead struct {
	window *parse.Window
	input  io.Reader
	rows   *Assembler
	format PieceFormat
	// inputErr is what ended the input.
	inputErr error
	// These count bytes from the start of the text: to the end of the window, and to the end of the last piece.
	served, cut int64
	// begin is where the first piece may start, so that a small body has none.
	begin      int64
	pieceBytes int
	queue      []*Piece
}

// A PieceFormat is a reader that can have its text parsed ahead.
type PieceFormat interface {
	// Fork takes note of the reader's state. The function that it returns runs on another goroutine.
	Fork(*Piece) (parse func())
}

// Start makes Ahead ready to be the input of an empty window. Stop must follow.
func (a *Ahead) Start(window *parse.Window, input io.Reader, rows *Assembler, format PieceFormat) {
	size := cmp.Or(rows.Options.PieceBytes, usualPieceBytes)
	*a = Ahead{window: window, input: input, rows: rows, format: format, begin: int64(size), pieceBytes: size}
}

// Stop returns once no piece is being parsed.
func (a *Ahead) Stop() {
	for _, p := range a.queue {
		p.release()
	}
	*a = Ahead{}
}

// Read is for the window. It gives the text of the pieces, and then the rest of the input.
func (a *Ahead) Read(buffer []byte) (count int, err error) {
	if i := slices.IndexFunc(a.queue, func(p *Piece) bool { return p.end() > a.served }); i >= 0 {
		count = copy(buffer, a.queue[i].Text[a.served-a.queue[i].start:])
	} else {
		count, err = a.readInput(buffer)
	}
	a.served += int64(count)
	return count, err
}

func (a *Ahead) readInput(buffer []byte) (count int, err error) {
	if a.inputErr == nil {
		count, a.inputErr = a.input.Read(buffer)
	}
	return count, a.inputErr
}

// Buffered returns the text that has left the input, and has yet to reach the window.
func (a *Ahead) Buffered() io.Reader {
	var texts []io.Reader
	for _, p := range a.queue {
		if p.end() > a.served {
			texts = append(texts, bytes.NewReader(p.Text[max(a.served-p.start, 0):]))
		}
	}
	return io.MultiReader(texts...)
}

// position is that of the reader in the text.
func (a *Ahead) position() int64 { return a.served - int64(len(a.window.Data)-a.window.Pos) }

func (a *Ahead) moveTo(position int64) {
	if w := a.window; position <= a.served {
		w.Pos = len(w.Data) - int(a.served-position)
	} else {
		w.Data, w.Pos, a.served = w.Data[:0], 0, position
	}
}

// Take is called where a row is expected. It emits the rows that have been parsed from there on, and moves the
// window and next past them. It returns the place of the last one, or zero if the reader must read a row itself.
func (a *Ahead) Take(next *Place) (last Place, err error) {
	position := a.position()
	if position < a.begin {
		return Place{}, nil
	}
	for len(a.queue) > 0 && a.queue[0].end() <= position {
		a.queue[0].release()
		a.queue = slices.Delete(a.queue, 0, 1)
	}
	a.cut = max(a.cut, position)
	a.fillQueue()
	if len(a.queue) == 0 || a.queue[0].start > position {
		return Place{}, nil
	}
	p := a.queue[0]
	if err := p.wait(); err != nil {
		return Place{}, err
	}
	a.pieceBytes = min(a.pieceBytes, p.fittingBytes())
	return a.takeRun(p, int(position-p.start), next)
}

func (a *Ahead) takeRun(p *Piece, offset int, next *Place) (last Place, err error) {
	from, to := p.runAt(offset)
	if from == to {
		return Place{}, nil
	}
	inColumns := false
	if from == p.firstInColumns {
		if inColumns, err = a.rows.Options.Columns(p.columns); err != nil {
			return Place{}, fmt.Errorf("line %d: %w", next.Line, err)
		}
	}
	atOnce := inColumns && !slices.ContainsFunc(p.parsed[from:to], func(r parsedRow) bool { return r.note })
	for i := from; i < to; i++ {
		if p.unused = i + 1; !inColumns {
			if err := a.rows.emit(p.row(i)); err != nil {
				// The reader comes to this row next, and knows how to word the error.
				a.rows.refuseNext(err)
				break
			}
		}
		parsed := &p.parsed[i]
		last = Place{Line: next.Line + int64(parsed.blankLines), Row: next.Row}
		if !atOnce {
			a.rows.countText(p.row(i), last, parsed.note)
		}
		offset, next.Line = int(parsed.end), next.Line+int64(parsed.lines)
		if next.Row > 0 {
			next.Row++
		}
	}
	if atOnce {
		a.rows.Result.Rows += int64(to - from)
		a.rows.totals.addBatch(a.rows.Table, p.columns, last, a.rows.Summing)
	}
	a.moveTo(p.start + int64(offset))
	return last, nil
}

// fillQueue has a piece for each core, one to be emitted and one to spare.
func (a *Ahead) fillQueue() {
	if a.queue == nil {
		a.queue = make([]*Piece, 0, min(runtime.GOMAXPROCS(0)+2, maxPieces/2))
	}
	for len(a.queue) < cap(a.queue) && (a.cut < a.served || a.inputErr == nil) {
		p := newPiece(a.rows)
		if p == nil {
			return
		}
		a.queue = append(a.queue, p)
		a.readPiece(p)
		p.launch(a.format.Fork(p))
	}
}

// readPiece goes on to the end of a line if that is near, since a row is likely to end there.
func (a *Ahead) readPiece(p *Piece) {
	slack := min(a.pieceBytes, maxSlackBytes)
	text, size := slices.Grow(p.Text[:0], a.pieceBytes+slack)[:a.pieceBytes+slack], 0
	p.start = a.cut
	for size < a.pieceBytes || size < len(text) && text[size-1] != '\n' {
		var count int
		if wanted := text[size:max(a.pieceBytes, size+1)]; a.cut < a.served {
			count = copy(wanted, a.window.Data[len(a.window.Data)-int(a.served-a.cut):])
		} else if a.inputErr == nil {
			count, _ = a.readInput(wanted) // Read passes the error on.
		} else {
			break
		}
		size, a.cut = size+count, a.cut+int64(count)
	}
	p.Text = text[:size]
}
