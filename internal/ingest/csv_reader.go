package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

// csvReader turns the cells of a CSV file into rows of a table.
type csvReader struct {
	csvTable
	rows    *assembler
	future  lookahead
	columns []csvColumn
	nested  decoder
	// unitsLine is the line of a row of units, if there is one, and unitsColumn a column that shows it.
	unitsLine   int64
	unitsColumn int
	// typed is set if some column is not text.
	typed bool
	// surveyed is set once all of the file has been seen.
	surveyed bool
}

// csvColumn is a column of the file.
type csvColumn struct {
	position int
	// typ is nil if the column is dropped.
	typ   *schema.Type
	habit habit
	// counts is set if numbers are times since 1970.
	counts bool
}

func (c *csvColumn) hasConvention() bool {
	return c.typ != nil && (isNumber(c.typ.Kind) || isMoment(c.typ.Kind))
}

const tsvMediaType = "text/tab-separated-values"

// csvTypes name the format in a Content-Type.
var csvTypes = []string{"text/csv", tsvMediaType}

// readCSV gives the rows of a file to an assembler.
func readCSV(f *file, rows *assembler) (err error) {
	r := &csvReader{rows: rows, future: lookahead{input: f.content, spool: spool{dir: f.options.TempDir}}}
	r.data, rows.summing = f.buffer[:0], true
	defer func() { f.buffer, err = r.data, errors.Join(err, r.future.spool.close()) }()
	if err := r.open(f, &r.future, rows); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	if err := r.bind(); err != nil {
		return err
	}
	if r.options.headerLine != noHeader {
		r.unitsLine, r.unitsColumn = r.layout.unitsRow()
	}
	defer r.warnOfHeaders()
	return r.each(r.readRow, rows.reject)
}

func (r *csvReader) bind() error {
	positions, err := r.positions()
	if err != nil {
		return err
	}
	r.columns = make([]csvColumn, len(positions))
	for i, position := range positions {
		column := &r.columns[i]
		column.position = position
		if position != dropped {
			column.typ = &r.rows.column(position).Type
			if r.rows.takesCounts(position) {
				column.typ, column.counts = &r.rows.table.Columns[position].Type, true
			}
			column.habit.dates = isMoment(column.typ.Kind)
			column.habit.way = r.spelling.given(column.habit.dates)
			r.typed = r.typed || column.typ.Kind != schema.Varchar && column.typ.Kind != schema.Blob
		}
	}
	return nil
}

func (r *csvReader) positions() ([]int, error) {
	if r.options.headerLine != noHeader {
		positions, err := r.rows.bindHeader(r.header)
		if err != nil && r.rows.countKnown(r.header) == 0 {
			err = fmt.Errorf("%w; if this line is not the header, give header=none or the number of the header's line", err)
		}
		if err != nil {
			return nil, r.locate(err)
		}
		return positions, nil
	}
	count := len(r.rows.table.Columns)
	positions := make([]int, 0, r.width)
	for position := range count {
		// A file in partition folders need not have their columns.
		if r.width >= count || !r.rows.hasFolder(position) {
			positions = append(positions, position)
		}
	}
	if r.width < len(positions) {
		return nil, fault.Bad(fault.StateBadData,
			"line %d has %d fields, but with header=none it needs all %d columns of table %q, in order",
			r.line, r.width, len(positions), r.rows.table.Name)
	}
	return append(positions, slices.Repeat([]int{dropped}, r.width-len(positions))...), nil
}

func (r *csvReader) readRow() error {
	// A writer that quotes all fields quotes those of an empty row too.
	if r.typed && !slices.ContainsFunc(r.cells, func(c cell) bool { return !c.quoted || len(c.text) > 0 }) {
		return nil
	}
	if err := r.loadRow(); err != nil {
		return r.advise(err)
	}
	r.noteLoaded()
	return nil
}

func (r *csvReader) loadRow() error {
	r.rows.begin()
	for i, c := range r.cells {
		column := &r.columns[i]
		if column.position != dropped {
			values, err := r.convert(r.rows.values, column, c)
			if err := r.rows.set(column.position, values, err); err != nil {
				return err
			}
		} else if text, null := r.word(c); !null && r.header[i] == "" && !r.options.IgnoreUnknown {
			return fault.Bad(fault.StateUndefinedColumn,
				"field %d has the value %q but no column; name it in the header, or give unknown=ignore",
				i+1, fault.Excerpt(text))
		}
	}
	if r.mayBeNote() {
		return r.rows.finishNote(r.recordLine)
	}
	return r.rows.finishAt(place{line: r.recordLine})
}

func (r *csvReader) convert(dst []byte, column *csvColumn, c cell) ([]byte, error) {
	t := column.typ
	if t.Kind == schema.Varchar {
		if text, null := r.text(c); !null {
			return row.AppendBytes(dst, text), nil
		}
		return row.AppendNull(dst), nil
	}
	text, null := r.word(c)
	switch {
	case t.Kind == schema.Blob && c.quoted:
		return parseBlob(dst, t, text)
	case null, t.Kind != schema.Blob && isNullWord(text) && (t.Kind != schema.JSON || string(text) != "null"):
		return row.AppendNull(dst), nil
	case column.counts:
		return r.convertToCount(dst, column, text)
	case column.hasConvention():
		extended, err := r.convertByConvention(dst, column, text)
		if err != nil && column.habit.dates && isPlainNumber(text) {
			err = fmt.Errorf("%w; %s", err, epochAdvice)
		}
		return extended, err
	case t.Kind == schema.Boolean && isAny(text, "on", "off"):
		return row.AppendBool(dst, isAny(text, "on")), nil
	case t.Kind == schema.Time:
		var ok bool
		if r.spelling.texts[0], ok = respellClock(r.spelling.texts[0][:0], text); ok {
			return parseRespelled(dst, t, text, r.spelling.texts[0])
		}
	}
	return r.nested.parseText(dst, t, text)
}

// convertToCount appends the standard text of a number or a date, which the assembler makes a time.
func (r *csvReader) convertToCount(dst []byte, column *csvColumn, text []byte) ([]byte, error) {
	if isStandard(text, false) {
		return row.AppendBytes(dst, text), nil
	}
	ways, ambiguous := r.spelling.follows(text, false)
	if given := r.spelling.given(false); given != 0 {
		ways &= given
	} else if ambiguous {
		return row.AppendBytes(dst, text), nil
	}
	if ways&decimalPoint != 0 {
		return row.AppendBytes(dst, r.spelling.texts[decimalPoint]), nil
	} else if ways != 0 {
		return row.AppendBytes(dst, r.spelling.texts[decimalComma]), nil
	}
	field, err := r.convertByConvention(nil, column, text)
	if err != nil {
		return nil, err
	}
	return row.AppendBytes(dst, row.AppendText(nil, column.typ, row.At(field, 0))), nil
}

func (r *csvReader) convertByConvention(dst []byte, column *csvColumn, text []byte) ([]byte, error) {
	e := &column.habit
	if isStandard(text, e.dates) {
		return row.ParseText(dst, column.typ, text)
	}
	if e.way != 0 && r.spelling.respell(text, e.dates, e.way) {
		return parseRespelled(dst, column.typ, text, r.spelling.texts[e.way])
	}
	ways, ambiguous := r.spelling.follows(text, e.dates)
	e.note(text, r.recordLine, ways, ambiguous)
	switch {
	case ambiguous:
		if err := r.resolve(column); err != nil {
			return nil, err
		}
		return r.convertByConvention(dst, column, text)
	case ways == either:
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
func parseUnusual(dst []byte, column *csvColumn, text []byte) ([]byte, error) {
	dst, err := row.ParseText(dst, column.typ, text)
	if err == nil || !column.habit.dates {
		return dst, err
	}
	for _, order := range []convention{dayFirst, monthFirst} {
		if _, ok := respellMoment(nil, text, order, true); ok {
			return nil, fault.Bad(fault.StateBadText,
				"%q has a year of two digits; give dates=dmy or dates=mdy to read it as one from 1969 to 2068",
				fault.Excerpt(text))
		}
	}
	return nil, err
}

// resolve finds the convention of a column whose current value reads two ways.
func (r *csvReader) resolve(column *csvColumn) error {
	if !r.surveyed {
		if err := r.survey(); err != nil {
			return fatal(err)
		}
	}
	if !column.habit.inDoubt() {
		return nil
	}
	var others convention
	for i := range r.columns {
		others |= r.columns[i].habit.provenMark()
	}
	return column.habit.settle(column.typ.Kind.IsInteger(), others, r.delimiter)
}

// survey reads ahead from the current row until no column is undecided. So no row is surveyed
// twice, and the file is spooled no further than it has to be.
func (r *csvReader) survey() error {
	ahead := r.csvTable
	ahead.csvScanner = csvScanner{delimiter: r.delimiter, charset: r.charset, line: r.recordLine}
	ahead.input = io.MultiReader(bytes.NewReader(r.data[r.start:]), r.future.ahead())
	for undecided := true; undecided; {
		switch err := ahead.next(); {
		case errors.Is(err, io.EOF):
			r.surveyed = true
			return ahead.failure()
		case err == nil:
			undecided = r.noteHabits(&ahead)
		case !r.options.skips(err):
			return fmt.Errorf("reading ahead to %w", ahead.locate(err))
		}
	}
	// A failure to spool has lost text, even if the survey did not need that text.
	return ahead.failure()
}

func (r *csvReader) noteHabits(ahead *csvTable) (undecided bool) {
	for i, c := range ahead.cells {
		column := &r.columns[i]
		if e := &column.habit; column.hasConvention() && e.way == 0 {
			if text, null := ahead.word(c); !null {
				ways, ambiguous := r.spelling.follows(text, e.dates)
				e.note(text, ahead.recordLine, ways, ambiguous)
			}
			undecided = undecided || e.inDoubt()
		}
	}
	return undecided
}

// lookahead is a reader whose future can be read. It spools only as far as that is done.
type lookahead struct {
	input io.Reader
	spool spool
	// pos is how much of the spool has been read.
	pos int64
}

func (l *lookahead) Read(p []byte) (int, error) {
	if l.pos == l.spool.size {
		return l.input.Read(p)
	}
	count, err := l.spool.from(l.pos).Read(p)
	l.pos += int64(count)
	if l.pos == l.spool.size {
		l.pos, err = 0, l.spool.close()
	}
	return count, err
}

// ahead returns what Read has yet to return. It is valid until the next Read.
func (l *lookahead) ahead() io.Reader {
	return io.MultiReader(l.spool.from(l.pos), io.TeeReader(l.input, &l.spool))
}
