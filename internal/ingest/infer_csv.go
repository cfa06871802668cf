package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
)

// csvGuess describes the columns of one CSV file.
type csvGuess struct {
	csvTable
	columns []csvColumnGuess
	table   *inference
	// uncounted is set at the repeats of the header after the first, which share its warning.
	uncounted bool
}

type csvColumnGuess struct {
	// shapes describes the values as each convention reads them. A column with both numbers and
	// dates is text, so one index serves for the two.
	shapes  [either]shape
	tallies [either]tally
	habit   habit
	// words is set by a value such as NA, which is NULL only among values that are not text.
	words bool
	// usual is set by a number that cannot be taken for a code.
	usual bool
	// bare is set by a number of digits alone, and round by one such as 1.200.
	bare, round bool
}

// settledDoubt is the convention that a file chose for a column of ambiguous numbers. Another file
// can widen the types that this rested on, and Read would then come to another decision.
type settledDoubt struct {
	name string
	// open is the column's evidence before the choice, and way the outcome.
	open      habit
	way       convention
	delimiter byte
	// proofs has the mark that each other column proves, by name.
	proofs map[string]convention
}

// check decides again, with the types that the table will have.
func (d settledDoubt) check(kindOf func(name string) schema.Kind) error {
	var others convention
	for name, mark := range d.proofs {
		if isNumber(kindOf(name)) {
			others |= mark
		}
	}
	kind := kindOf(d.name)
	if !isNumber(kind) || d.open.settle(kind.IsInteger(), others, d.delimiter) == nil && d.open.way == d.way {
		return nil
	}
	return fmt.Errorf("column %q: %w", d.name, d.open.errAmbiguous())
}

// inferCSV adds the columns of a file to a new table.
func inferCSV(f *file, table *inference) error {
	c := csvGuess{table: table}
	if err := c.open(f, f.content, nil); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	if c.options.headerLine == 0 && c.layout.headerIsData() {
		return c.locate(fault.Bad(fault.StateBadData,
			"this looks like a row and not like a header; give header=none, or header=%d if it is one", c.recordLine))
	}
	c.columns = make([]csvColumnGuess, c.width)
	if err := c.each(c.noteRow, c.options.skip); err != nil {
		return err
	}
	shapes, err := c.decide()
	if err != nil {
		return err
	}
	return c.addColumns(shapes)
}

func (c *csvGuess) addColumns(shapes []shape) error {
	headless, known := c.options.headerLine == noHeader, len(c.table.columns)
	for i, name := range columnNames(c.header) {
		// A delimiter at the end of each line leaves a column with no name and no values.
		if isReserved([]byte(name)) || c.header[i] == "" && shapes[i].seen == 0 && !headless {
			continue
		}
		column, err := c.table.column([]byte(name))
		if err != nil {
			return err
		}
		column.shape.merge(&shapes[i])
		column.tally.merge(c.tallyOf(&c.columns[i]))
		column.plainText = column.plainText || shapes[i].seen != 0
	}
	if headless && known > 0 && known != c.width {
		return fault.Bad(fault.StateBadData,
			"the file has %d columns and an earlier one has %d; with header=none all need the same", c.width, known)
	}
	return nil
}

func (c *csvGuess) noteRow() error {
	c.uncounted = c.isRepeat() && c.repeats > 1
	for i, value := range c.cells {
		column := &c.columns[i]
		switch text, null := c.word(value); {
		case null, column.tallies[1].closed && column.tallies[2].closed:
		case isNullWord(text):
			column.words = true
		default:
			c.noteValue(column, text)
		}
	}
	return nil
}

func (c *csvGuess) noteValue(column *csvColumnGuess, text []byte) {
	if isStandard(text, true) {
		c.noteClass(column, text, momentClass(text))
		return
	}
	dates := false
	ways, ambiguous := c.spelling.follows(text, dates)
	if ways == 0 {
		dates = true
		ways, ambiguous = c.spelling.follows(text, dates)
	}
	if ways == 0 {
		c.noteClass(column, text, c.wordClass(text))
		return
	}
	column.usual = column.usual || dates || !mayBeCode(text)
	column.bare = column.bare || ways == either && !ambiguous
	column.round = column.round || ambiguous && text[len(text)-1] == '0'
	column.habit.dates = dates
	column.habit.note(text, c.recordLine, ways, ambiguous)
	for way := convention(1); way < either; way++ {
		reading := way
		if given := c.spelling.given(dates); given != 0 {
			reading, column.habit.way = given, given
		}
		switch standard := c.spelling.texts[reading]; {
		case ways&reading == 0:
			c.noteWay(column, way, text, texts)
		case dates:
			c.noteWay(column, way, text, momentClass(standard))
		case isCode(text, standard):
			// Among postal codes, those with a zero first are not odd.
			column.shapes[way].seen |= texts
			column.tallies[way].closed = true
		default:
			c.noteWay(column, way, text, column.shapes[way].noteNumber(standard))
		}
	}
}

// noteClass takes a value that no convention bears on.
func (c *csvGuess) noteClass(column *csvColumnGuess, text []byte, sort class) {
	c.noteWay(column, 1, text, sort)
	c.noteWay(column, 2, text, sort)
}

func (c *csvGuess) noteWay(column *csvColumnGuess, way convention, text []byte, sort class) {
	column.shapes[way].seen |= sort
	if !c.uncounted && column.tallies[way].count(sort) {
		column.tallies[way].keep(sort, c.omit.file, place{line: c.recordLine}, text)
	}
}

// tallyOf chooses the convention under which the fewest values are odd.
func (c *csvGuess) tallyOf(column *csvColumnGuess) *tally {
	chosen, other := &column.tallies[1], &column.tallies[2]
	_, _, odd := chosen.split()
	if _, _, otherOdd := other.split(); otherOdd < odd && (column.habit.dates || !c.commasMakeLists()) {
		chosen = other
	}
	chosen.closed = chosen.closed || column.hasOnlyCodes(&column.shapes[1])
	return chosen
}

func (c *csvGuess) wordClass(text []byte) class {
	if isAny(text, "true", "false") {
		return booleans
	}
	if unsigned, sign := cutAny(text, "-", "+"); isAny(unsigned, "inf", "infinity") || sign == "" && isAny(text, "nan") {
		return floats
	}
	var ok bool
	if c.spelling.texts[0], ok = respellClock(c.spelling.texts[0][:0], text); ok {
		return momentClass(c.spelling.texts[0])
	}
	return texts
}

// isCode reports whether reading text as a number would lose something: the zero before a postal
// code, or the plus before a telephone number.
func isCode(text, standard []byte) bool {
	const shortestTelephoneNumber = 8
	whole, rest := cutRun(bytes.TrimPrefix(standard, []byte{'-'}), isDigit)
	return len(whole) > 1 && whole[0] == '0' || text[0] == '+' && len(rest) == 0 && len(whole) >= shortestTelephoneNumber
}

// mayBeCode reports whether a number is spelled as footnotes, telephone numbers and IP addresses are.
func mayBeCode(text []byte) bool {
	if points := bytes.Count(text, []byte{'.'}); points > 0 || bytes.IndexByte(text, ',') >= 0 {
		return points == 3
	}
	return bytes.ContainsAny(text[1:], " )-") && !bytes.ContainsAny(text, "eE")
}

// decide returns the shape of each column under the convention that Read will find for it.
func (c *csvGuess) decide() ([]shape, error) {
	shapes := make([]shape, len(c.columns))
	names, proofs := columnNames(c.header), map[string]convention{}
	var others convention
	for i := range c.columns {
		shapes[i] = c.shapeOf(&c.columns[i])
		if isNumber(shapes[i].choose().Kind) {
			proofs[names[i]] = c.columns[i].habit.provenMark()
			others |= proofs[names[i]]
		}
	}
	for i := range c.columns {
		column := &c.columns[i]
		open := column.habit
		if !open.inDoubt() || shapes[i].choose().Kind == schema.Varchar {
			continue
		}
		// A writer that pads 1.200 with zeros would pad 3 too, so a column with both is whole.
		if err := column.habit.settle(column.bare && column.round, others, c.delimiter); err != nil {
			return nil, fmt.Errorf("line %d: column %q: %w", open.doubt.line, names[i], err)
		}
		shapes[i] = c.shapeOf(column)
		made := settledDoubt{names[i], open, column.habit.way, c.delimiter, proofs}
		c.table.checks = append(c.table.checks, made.check)
	}
	return shapes, nil
}

func (c *csvGuess) shapeOf(column *csvColumnGuess) shape {
	e := &column.habit
	found := column.shapes[max(e.way, 1)]
	listLike := !e.dates && e.way == decimalComma && c.commasMakeLists()
	if listLike || found.seen == 0 && column.words || column.hasOnlyCodes(&found) {
		found.seen |= texts
	}
	return found
}

// commasMakeLists is true where commas separate fields: "1,2" is then as likely a list as a number.
func (c *csvGuess) commasMakeLists() bool { return c.delimiter == ',' && c.options.decimal == 0 }

// hasOnlyCodes reports whether the column has numbers, each of which may be a code.
func (c *csvColumnGuess) hasOnlyCodes(found *shape) bool {
	return found.seen&^floats&numbers != 0 && !c.usual
}
