package load

import (
	"errors"
	"math"
	"slices"
	"sync"
	"unsafe"

	"tarn/internal/base/column"
	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/parse"
)

const (
	// usualPieceBytes takes about a millisecond to parse. A piece may be longer by maxSlackBytes.
	usualPieceBytes, maxSlackBytes = 256 << 10, 4 << 10
	// maxParsedBytes bounds what is made of one piece, as short text can stand for wide rows.
	maxParsedBytes = 1 << 20
	// maxPieces bounds the memory of all loads together. A load that gets no piece is read on one core.
	maxPieces = 32
	// maxMisses bounds the work on a piece that is of little use.
	maxMisses = 100
	// MinColumnRows is where columns begin to be quicker than rows.
	MinColumnRows = 64
)

// ErrLeftToReader stops the parser of a piece at a row that needs more than the piece.
var ErrLeftToReader = errors.New("the row cannot be parsed ahead")

// A Piece is a stretch of text, and the rows that are parsed from it. Its parser gives the values of each row
// to Rows, and then calls Add. A run is rows with no other text between them.
type Piece struct {
	Text []byte
	Rows Assembler
	// start is the place of Text in the whole text.
	start   int64
	options Options
	// outcome is nil unless the parser may be running.
	outcome chan error
	err     error

	parsed []parsedRow
	fields []byte
	given  []bool
	// rowBytes is what a row takes besides its fields.
	rowBytes, misses int
	// unused is the first row that the reader has not passed.
	unused int
	// columns holds the longest run once more, unless firstInColumns is -1. It was made for table.
	columns        column.Batch
	firstInColumns int
	table          *schema.Table
}

// An Extent is the text of a row, from where a row was expected to where the next one is.
type Extent struct {
	Start, End int
	// Lines counts the line ends in it, and BlankLines those before the row itself.
	Lines, BlankLines int64
}

type parsedRow struct {
	start, end, lines, blankLines, fieldsEnd int32
	deleted, note                            bool
}

var (
	piecesInUse = make(chan struct{}, maxPieces)
	freePieces  = sync.Pool{New: func() any { return new(Piece) }}
)

// newPiece returns nil if all are in use.
func newPiece(rows *Assembler) *Piece {
	select {
	case piecesInUse <- struct{}{}:
	default:
		return nil
	}
	p := freePieces.Get().(*Piece)
	p.parsed, p.fields, p.given = p.parsed[:0], p.fields[:0], p.given[:0]
	p.err, p.misses, p.unused, p.firstInColumns = nil, 0, 0, -1
	p.options, p.Rows.Binder, p.Rows.folders = *rows.Options, rows.Binder, rows.folders
	// Such defaults come from a sequence or a clock, in the order of the rows.
	p.options.Default = func(int) ([]byte, error) { return nil, ErrLeftToReader }
	p.Rows.Options, p.Rows.spans = &p.options, append(p.Rows.spans[:0], rows.spans...)
	p.rowBytes = int(unsafe.Sizeof(parsedRow{}))
	for i := range rows.Table.Columns {
		p.rowBytes += max(rows.Table.Columns[i].Type.Kind.Traits().Width, 4)
	}
	return p
}

func (p *Piece) release() {
	_ = p.wait() // The reader has had the error, if it needed the piece.
	p.options, p.Rows.folders = Options{}, nil
	if p.Rows.Release() <= MaxPooledBytes && p.columnBytes() <= 2*maxParsedBytes {
		freePieces.Put(p)
	}
	<-piecesInUse
}

func (p *Piece) columnBytes() (bytes int) {
	for i := range p.columns {
		bytes += cap(p.columns[i].Data)
	}
	return bytes
}

func (p *Piece) end() int64 { return p.start + int64(len(p.Text)) }

// Window has all of the text, and fails where that ends.
func (p *Piece) Window() parse.Window { return parse.Window{Data: p.Text, InputErr: ErrLeftToReader} }

func (p *Piece) launch(parse func()) {
	outcome := make(chan error, 1)
	p.outcome = outcome
	go func() {
		var err error
		defer func() { outcome <- err }()
		defer fault.Recover(&err)
		parse()
		p.makeColumns()
	}()
}

func (p *Piece) wait() error {
	if p.outcome != nil {
		p.err, p.outcome = <-p.outcome, nil
	}
	return p.err
}

// Wanted reports whether the parser should go on from this place in the text.
func (p *Piece) Wanted(at int) bool { return at < len(p.Text) && p.misses < maxMisses && !p.full() }

func (p *Piece) full() bool { return 2*len(p.fields)+p.rowBytes*len(p.parsed) >= maxParsedBytes }

// fittingBytes is the size at which a piece like this one would not get full.
func (p *Piece) fittingBytes() int {
	if !p.full() {
		return math.MaxInt
	}
	return max(int(p.parsed[len(p.parsed)-1].end)*3/4, maxSlackBytes)
}

// Add keeps the current row unless err, which is from parsing it, is set. For note, see FinishAt.
// After a row that is not kept, the parser guesses where the next one starts.
func (p *Piece) Add(at Extent, note bool, err error) (kept bool) {
	// The rows that follow are likely to be as wide, so the reader gets them all.
	if len(p.Rows.Values) > maxParsedBytes {
		p.Rows.Values, p.misses = nil, maxMisses
		return false
	}
	var fields []byte
	var deleted bool
	if err == nil {
		fields, deleted, err = p.Rows.appendRow(p.fields)
	}
	if err != nil || len(fields)-len(p.fields) > maxParsedBytes {
		p.misses++
		return false
	}
	p.fields, p.given = fields, append(p.given, p.Rows.givenColumns()...)
	p.parsed = append(p.parsed, parsedRow{
		int32(at.Start), int32(at.End), int32(at.Lines), int32(at.BlankLines), int32(len(fields)), deleted, note,
	})
	return true
}

func (p *Piece) fieldsStart(i int) int32 {
	if i == 0 {
		return 0
	}
	return p.parsed[i-1].fieldsEnd
}

func (p *Piece) row(i int) Row {
	r := Row{Fields: p.fields[p.fieldsStart(i):p.parsed[i].fieldsEnd], Deleted: p.parsed[i].deleted}
	if count := len(p.Rows.Table.Columns); p.options.Partial {
		r.Given = p.given[i*count:][:count]
	}
	return r
}

// runAt returns the rows from the one that starts at a place in the text to the end of its run.
func (p *Piece) runAt(offset int) (from, to int) {
	for p.unused < len(p.parsed) && int(p.parsed[p.unused].start) < offset {
		p.unused++
	}
	if p.unused == len(p.parsed) || int(p.parsed[p.unused].start) > offset {
		return 0, 0
	}
	return p.unused, p.runEnd(p.unused)
}

func (p *Piece) runEnd(from int) int {
	to := from + 1
	for to < len(p.parsed) && p.parsed[to].start == p.parsed[to-1].end {
		to++
	}
	return to
}

func (p *Piece) makeColumns() {
	table := p.Rows.Table
	nested := func(c schema.Column) bool { return c.Type.Kind.IsNested() }
	if p.options.Columns == nil || p.options.Partial || table.Keyed() || slices.ContainsFunc(table.Columns, nested) {
		return
	}
	first, count := 0, 0
	for from, to := 0, 0; from < len(p.parsed); from = to {
		if to = p.runEnd(from); to-from > count {
			first, count = from, to-from
		}
	}
	if count < MinColumnRows {
		return
	}
	if p.table != table {
		p.table, p.columns = table, column.NewBatch(table.Fields())
	}
	p.columns.Fill(p.fields[p.fieldsStart(first):], count)
	p.firstInColumns = first
}
