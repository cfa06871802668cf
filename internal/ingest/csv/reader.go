// Package csv reads CSV and TSV. The scanner splits text into records of cells. The layout is the
// delimiter and the header's place, as a sample shows them, and the sheet is the rows below the header.
package csv

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

// reader turns the cells of a CSV file into rows of a table.
type reader struct {
	sheet
	rows    *load.Assembler
	future  lookahead
	ahead   load.Ahead
	columns []fileColumn
	nested  parse.Decoder
	// unitsLine is the line of a row of units, if there is one, and unitsColumn a column that shows it.
	unitsLine   int64
	unitsColumn int
	// typed is set if some column is not text.
	typed bool
	// seenAll is set once all of the file has been seen.
	seenAll bool
	// forked is set for the reader of a piece.
	forked bool
}

// fileColumn is a column of the file.
type fileColumn struct {
	position int
	// typ is nil if the column is dropped.
	typ      *schema.Type
	evidence evidence
	// counts is set if numbers are times since 1970.
	counts bool
}

func (c *fileColumn) hasConvention() bool {
	return c.typ != nil && (parse.IsNumber(c.typ.Kind) || parse.IsMoment(c.typ.Kind))
}

// readsPlainly reports whether the values that row.ParsePlain takes mean just that, and show nothing new.
func (c *fileColumn) readsPlainly() bool {
	return !c.counts && (c.evidence.way == parse.DecimalPoint || c.evidence.dates || c.typ.Kind.IsInteger())
}

const tsvMediaType = "text/tab-separated-values"

// MediaTypes name the format in a Content-Type.
var MediaTypes = []string{"text/csv", tsvMediaType}

// Read gives the rows of a file to an assembler.
func Read(f *load.File, rows *load.Assembler) (err error) {
	r := &reader{rows: rows, future: lookahead{input: f.Content, spool: load.Spool{Dir: f.Options.TempDir}}}
	r.Data, rows.Summing = f.Buffer[:0], true
	defer func() { f.Buffer, err = r.Data, errors.Join(err, r.future.spool.Close()) }()
	r.ahead.Start(&r.Window, &r.future, rows, r)
	defer r.ahead.Stop()
	if err := r.open(f, &r.ahead, rows); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	if err := r.bind(); err != nil {
		return err
	}
	if r.options.HeaderLine != load.NoHeader {
		r.unitsLine, r.unitsColumn = r.layout.unitsRow()
	}
	defer r.warnOfHeaders()
	return r.each(r.takeAhead, r.readRow, rows.Reject)
}

func (r *reader) bind() error {
	positions, err := r.positions()
	if err != nil {
		return err
	}
	r.columns = make([]fileColumn, len(positions))
	for i, position := range positions {
		column := &r.columns[i]
		column.position = position
		if position != load.Dropped {
			column.typ = &r.rows.Column(position).Type
			if r.rows.TakesCounts(position) {
				column.typ, column.counts = &r.rows.Table.Columns[position].Type, true
			}
			column.evidence.dates = parse.IsMoment(column.typ.Kind)
			column.evidence.way = r.spelling.given(column.evidence.dates)
			r.typed = r.typed || column.typ.Kind != schema.Varchar && column.typ.Kind != schema.Blob
		}
	}
	return nil
}

func (r *reader) positions() ([]int, error) {
	if r.options.HeaderLine != load.NoHeader {
		positions, err := r.rows.BindHeader(r.header)
		if err != nil && r.rows.CountKnown(r.header) == 0 {
			err = fmt.Errorf("%w; if this line is not the header, give header=none or the number of the header's line",
				err)
		}
		if err != nil {
			return nil, r.locate(err)
		}
		return positions, nil
	}
	count := len(r.rows.Table.Columns)
	positions := make([]int, 0, r.width)
	for position := range count {
		// A file in partition folders need not have their columns.
		if r.width >= count || !r.rows.HasFolder(position) {
			positions = append(positions, position)
		}
	}
	if r.width < len(positions) {
		return nil, fault.Bad(fault.StateBadData,
			"line %d has %d fields, but with header=none it needs all %d columns of table %q, in order",
			r.line, r.width, len(positions), r.rows.Table.Name)
	}
	return append(positions, slices.Repeat([]int{load.Dropped}, r.width-len(positions))...), nil
}

func (r *reader) readRow() error {
	if r.isQuotedBlank() {
		return nil
	}
	err := r.setValues()
	if err == nil {
		err = r.rows.FinishAt(load.Place{Line: r.recordLine}, r.mayBeNote())
	}
	if err != nil {
		return r.advise(err)
	}
	r.noteLoaded()
	return nil
}

// isQuotedBlank knows the empty row of a writer that quotes all fields.
func (r *reader) isQuotedBlank() bool {
	return r.typed && !slices.ContainsFunc(r.cells, func(c cell) bool { return !c.quoted || len(c.text) > 0 })
}

func (r *reader) setValues() error {
	r.rows.Begin()
	for i, c := range r.cells {
		column := &r.columns[i]
		if column.position != load.Dropped {
			values, err := r.convert(r.rows.Values, column, c)
			if err := r.rows.Set(column.position, values, err); err != nil {
				return err
			}
		} else if text, null := r.word(c); !null && r.header[i] == "" && !r.options.IgnoreUnknown {
			return fault.Bad(fault.StateUndefinedColumn,
				"field %d has the value %q but no column; name it in the header, or give unknown=ignore",
				i+1, fault.Excerpt(text))
		}
	}
	return nil
}

func (r *reader) convert(dst []byte, column *fileColumn, c cell) ([]byte, error) {
	t := column.typ
	if t.Kind == schema.Varchar {
		if text, null := r.text(c); !null {
			return row.AppendBytes(dst, text), nil
		}
		return row.AppendNull(dst), nil
	}
	if column.readsPlainly() && !r.isNamedNull(c.text) {
		if extended, ok := row.ParsePlain(dst, t, c.text); ok {
			return extended, nil
		}
	}
	text, null := r.word(c)
	switch {
	case t.Kind == schema.Blob && c.quoted:
		return parse.Blob(dst, t, text)
	case null, t.Kind != schema.Blob && isNullWord(text) && (t.Kind != schema.JSON || string(text) != "null"):
		return row.AppendNull(dst), nil
	case column.counts:
		return r.convertToCount(dst, column, text)
	case column.hasConvention():
		extended, err := r.convertByConvention(dst, column, text)
		if err != nil && column.evidence.dates && parse.IsPlainNumber(text) {
			err = fmt.Errorf("%w; %s", err, load.EpochAdvice)
		}
		return extended, err
	case t.Kind == schema.Boolean && parse.IsAny(text, "on", "off"):
		return row.AppendBool(dst, parse.IsAny(text, "on")), nil
	case t.Kind == schema.Time:
		var ok bool
		if r.spelling.texts[0], ok = parse.Clock(r.spelling.texts[0][:0], text); ok {
			return parseRespelled(dst, t, text, r.spelling.texts[0])
		}
	}
	return r.nested.Parse(dst, t, text)
}

// convertToCount appends the standard text of a number or a date, which the assembler makes a time.
func (r *reader) convertToCount(dst []byte, column *fileColumn, text []byte) ([]byte, error) {
	if isStandard(text, false) {
		return row.AppendBytes(dst, text), nil
	}
	ways, ambiguous := r.spelling.follows(text, false)
	if given := r.spelling.given(false); given != 0 {
		ways &= given
	} else if ambiguous {
		return row.AppendBytes(dst, text), nil
	}
	if ways&parse.DecimalPoint != 0 {
		return row.AppendBytes(dst, r.spelling.texts[parse.DecimalPoint]), nil
	} else if ways != 0 {
		return row.AppendBytes(dst, r.spelling.texts[parse.DecimalComma]), nil
	}
	field, err := r.convertByConvention(nil, column, text)
	if err != nil {
		return nil, err
	}
	return row.AppendBytes(dst, row.AppendText(nil, column.typ, row.At(field, 0))), nil
}

func (r *reader) convertByConvention(dst []byte, column *fileColumn, text []byte) ([]byte, error) {
	e := &column.evidence
	if isStandard(text, e.dates) {
		return row.ParseText(dst, column.typ, text)
	}
	if e.way != 0 && r.spelling.respell(text, e.dates, e.way) {
		return parseRespelled(dst, column.typ, text, r.spelling.texts[e.way])
	}
	ways, ambiguous := r.spelling.follows(text, e.dates)
	if r.forked && e.way == 0 && (ambiguous || ways != 0 && ways != parse.Either) {
		return nil, load.ErrLeftToReader
	}
	e.note(text, r.recordLine, ways, ambiguous)
	switch {
	case ambiguous:
		if err := r.resolve(column); err != nil {
			return nil, err
		}
		return r.convertByConvention(dst, column, text)
	case ways == parse.Either:
		return parseRespelled(dst, column.typ, text, r.spelling.texts[1])
	case ways == 0:
		return parseUnusual(dst, column, text)
	case ways != e.way:
		return nil, e.errOtherWay(text)
	}
	return parseRespelled(dst, column.typ, text, r.spelling.texts[ways])
}

func parseRespelled(dst []byte, t *schema.Type, text, standard []byte) ([]byte, error) {
	dst, err := row.ParseText(dst, t, standard)
	if err != nil && !bytes.Equal(text, standard) {
		err = fmt.Errorf("%q read as %w", fault.Excerpt(text), err)
	}
	return dst, err
}

// parseUnusual reads what follows no convention, such as NaN and infinity, or says why it cannot.
func parseUnusual(dst []byte, column *fileColumn, text []byte) ([]byte, error) {
	dst, err := row.ParseText(dst, column.typ, text)
	if err == nil || !column.evidence.dates {
		return dst, err
	}
	for _, order := range []parse.Convention{parse.DayFirst, parse.MonthFirst} {
		if _, ok := parse.Moment(nil, text, order, true); ok {
			return nil, fault.Bad(fault.StateBadText,
				"%q has a year of two digits; give dates=dmy or dates=mdy to read it as one from 1969 to 2068",
				fault.Excerpt(text))
		}
	}
	return nil, err
}

// resolve finds the convention of a column whose current value reads two ways.
func (r *reader) resolve(column *fileColumn) error {
	if !r.seenAll {
		if err := r.readAhead(); err != nil {
			return parse.Fatal(err)
		}
	}
	if !column.evidence.undecided() {
		return nil
	}
	var others parse.Convention
	for i := range r.columns {
		others |= r.columns[i].evidence.provenMark()
	}
	return column.evidence.decide(column.typ.Kind.IsInteger(), others, r.delimiter)
}

// readAhead reads ahead from the current row until no column is undecided. So no row is read ahead
// twice, and the file is spooled no further than it has to be.
func (r *reader) readAhead() error {
	ahead := r.sheet
	ahead.scanner = scanner{delimiter: r.delimiter, charset: r.charset, line: r.recordLine}
	ahead.Input = io.MultiReader(bytes.NewReader(r.Data[r.start:]), r.ahead.Buffered(), r.future.ahead())
	for undecided := true; undecided; {
		switch err := ahead.next(); {
		case errors.Is(err, io.EOF):
			r.seenAll = true
			return ahead.Failure()
		case err == nil:
			undecided = r.noteEvidence(&ahead)
		case !r.options.Skips(err):
			return fmt.Errorf("reading ahead to %w", ahead.locate(err))
		}
	}
	// A failure to spool has lost text, even if that text was not needed here.
	return ahead.Failure()
}

func (r *reader) noteEvidence(ahead *sheet) (undecided bool) {
	for i, c := range ahead.cells {
		column := &r.columns[i]
		if e := &column.evidence; column.hasConvention() && e.way == 0 {
			if text, null := ahead.word(c); !null {
				ways, ambiguous := r.spelling.follows(text, e.dates)
				e.note(text, ahead.recordLine, ways, ambiguous)
			}
			undecided = undecided || e.undecided()
		}
	}
	return undecided
}

// lookahead is a reader whose future can be read. It spools only as far as that is done.
type lookahead struct {
	input io.Reader
	spool load.Spool
	// pos is how much of the spool has been read.
	pos int64
}

func (l *lookahead) Read(p []byte) (int, error) {
	if l.pos == l.spool.Size {
		return l.input.Read(p)
	}
	count, err := l.spool.From(l.pos).Read(p)
	l.pos += int64(count)
	if l.pos == l.spool.Size {
		l.pos, err = 0, l.spool.Close()
	}
	return count, err
}

// ahead returns what Read has yet to return. It is valid until the next Read.
func (l *lookahead) ahead() io.Reader {
	return io.MultiReader(l.spool.From(l.pos), io.TeeReader(l.input, &l.spool))
}
