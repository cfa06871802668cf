package csv

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/ingest/infer"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

// guess describes the columns of one CSV file.
type guess struct {
	sheet
	columns  []columnGuess
	inferred *infer.Table
	// uncounted is set at the repeats of the header after the first, which share its warning.
	uncounted bool
}

type columnGuess struct {
	// shapes describes the values as each convention reads them. A column with both numbers and
	// dates is text, so one index serves for the two.
	shapes   [parse.Either]infer.Shape
	tallies  [parse.Either]infer.Tally
	evidence evidence
	// words is set by a value such as NA, which is NULL only among values that are not text.
	words bool
	// usual is set by a number that cannot be taken for a code.
	usual bool
	// bare is set by a number of digits alone, and round by one such as 1.200.
	bare, round bool
}

// decision is the convention that a file chose for a column of ambiguous numbers. Another file
// can widen the types that this rested on, and Read would then come to another decision.
type decision struct {
	name string
	// open is the column's evidence before the choice, and way the outcome.
	open      evidence
	way       parse.Convention
	delimiter byte
	// proofs has the mark that each other column proves, by name.
	proofs map[string]parse.Convention
}

// check decides again, with the types that the table will have.
func (d decision) check(kindOf func(name string) schema.Kind) error {
	var others parse.Convention
	for name, mark := range d.proofs {
		if parse.IsNumber(kindOf(name)) {
			others |= mark
		}
	}
	kind := kindOf(d.name)
	if !parse.IsNumber(kind) || d.open.decide(kind.IsInteger(), others, d.delimiter) == nil && d.open.way == d.way {
		return nil
	}
	return fmt.Errorf("column %q: %w", d.name, d.open.errAmbiguous())
}

// Infer adds the columns of a file to a new table.
func Infer(f *load.File, table *infer.Table) error {
	c := guess{inferred: table}
	if err := c.open(f, f.Content, nil); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return err
	}
	if c.options.HeaderLine == 0 && c.layout.headerIsData() {
		return c.locate(fault.Bad(fault.StateBadData,
			"this looks like a row and not like a header; give header=none, or header=%d if it is one", c.recordLine))
	}
	c.columns = make([]columnGuess, c.width)
	if err := c.each(func() error { return nil }, c.noteRow, c.options.Skip); err != nil {
		return err
	}
	shapes, err := c.decide()
	if err != nil {
		return err
	}
	return c.addColumns(shapes)
}

func (c *guess) addColumns(shapes []infer.Shape) error {
	headless, known := c.options.HeaderLine == load.NoHeader, len(c.inferred.Columns)
	for i, name := range load.ColumnNames(c.header) {
		// A delimiter at the end of each line leaves a column with no name and no values.
		if load.IsReserved([]byte(name)) || c.header[i] == "" && shapes[i].Seen == 0 && !headless {
			continue
		}
		column, err := c.inferred.Add([]byte(name))
		if err != nil {
			return err
		}
		column.Shape.Merge(&shapes[i])
		column.Tally.Merge(c.tallyOf(&c.columns[i]))
		column.PlainText = column.PlainText || shapes[i].Seen != 0
	}
	if headless && known > 0 && known != c.width {
		return fault.Bad(fault.StateBadData,
			"the file has %d columns and an earlier one has %d; with header=none all need the same", c.width, known)
	}
	return nil
}

func (c *guess) noteRow() error {
	c.uncounted = c.isRepeat() && c.repeats > 1
	for i, value := range c.cells {
		column := &c.columns[i]
		switch text, null := c.word(value); {
		case null, column.tallies[1].Closed && column.tallies[2].Closed:
		case isNullWord(text):
			column.words = true
		default:
			c.noteValue(column, text)
		}
	}
	return nil
}

func (c *guess) noteValue(column *columnGuess, text []byte) {
	if isStandard(text, true) {
		c.noteClass(column, text, infer.MomentClass(text))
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
	column.bare = column.bare || ways == parse.Either && !ambiguous
	column.round = column.round || ambiguous && text[len(text)-1] == '0'
	column.evidence.dates = dates
	column.evidence.note(text, c.recordLine, ways, ambiguous)
	for way := parse.Convention(1); way < parse.Either; way++ {
		reading := way
		if given := c.spelling.given(dates); given != 0 {
			reading, column.evidence.way = given, given
		}
		switch standard := c.spelling.texts[reading]; {
		case ways&reading == 0:
			c.noteWay(column, way, text, infer.Texts)
		case dates:
			c.noteWay(column, way, text, infer.MomentClass(standard))
		case isCode(text, standard):
			// Among postal codes, those with a zero first are not odd.
			column.shapes[way].Seen |= infer.Texts
			column.tallies[way].Closed = true
		default:
			c.noteWay(column, way, text, column.shapes[way].NoteNumber(standard))
		}
	}
}

// noteClass takes a value that no convention bears on.
func (c *guess) noteClass(column *columnGuess, text []byte, sort infer.Class) {
	c.noteWay(column, 1, text, sort)
	c.noteWay(column, 2, text, sort)
}

func (c *guess) noteWay(column *columnGuess, way parse.Convention, text []byte, sort infer.Class) {
	column.shapes[way].Seen |= sort
	if !c.uncounted && column.tallies[way].Count(sort) {
		column.tallies[way].Keep(sort, c.omit.File, load.Place{Line: c.recordLine}, text)
	}
}

// tallyOf chooses the convention under which the fewest values are odd.
func (c *guess) tallyOf(column *columnGuess) *infer.Tally {
	chosen, other := &column.tallies[1], &column.tallies[2]
	_, _, odd := chosen.Split()
	if _, _, otherOdd := other.Split(); otherOdd < odd && (column.evidence.dates || !c.commasMakeLists()) {
		chosen = other
	}
	chosen.Closed = chosen.Closed || column.hasOnlyCodes(&column.shapes[1])
	return chosen
}

func (c *guess) wordClass(text []byte) infer.Class {
	if parse.IsAny(text, "true", "false") {
		return infer.Booleans
	}
	unsigned, sign := parse.CutAny(text, "-", "+")
	if parse.IsAny(unsigned, "inf", "infinity") || sign == "" && parse.IsAny(text, "nan") {
		return infer.Floats
	}
	var ok bool
	if c.spelling.texts[0], ok = parse.Clock(c.spelling.texts[0][:0], text); ok {
		return infer.MomentClass(c.spelling.texts[0])
	}
	return infer.Texts
}

// isCode reports whether reading text as a number would lose something: the zero before a postal
// code, or the plus before a telephone number.
func isCode(text, standard []byte) bool {
	const shortestTelephoneNumber = 8
	whole, rest := parse.CutRun(bytes.TrimPrefix(standard, []byte{'-'}), parse.IsDigit)
	return len(whole) > 1 && whole[0] == '0' ||
		text[0] == '+' && len(rest) == 0 && len(whole) >= shortestTelephoneNumber
}

// mayBeCode reports whether a number is spelled as footnotes, telephone numbers and IP addresses are.
func mayBeCode(text []byte) bool {
	if points := bytes.Count(text, []byte{'.'}); points > 0 || bytes.IndexByte(text, ',') >= 0 {
		return points == 3
	}
	return bytes.ContainsAny(text[1:], " )-") && !bytes.ContainsAny(text, "eE")
}

// decide returns the shape of each column under the convention that Read will find for it.
func (c *guess) decide() ([]infer.Shape, error) {
	shapes := make([]infer.Shape, len(c.columns))
	names, proofs := load.ColumnNames(c.header), map[string]parse.Convention{}
	var others parse.Convention
	for i := range c.columns {
		shapes[i] = c.shapeOf(&c.columns[i])
		if parse.IsNumber(shapes[i].Choose().Kind) {
			proofs[names[i]] = c.columns[i].evidence.provenMark()
			others |= proofs[names[i]]
		}
	}
	for i := range c.columns {
		column := &c.columns[i]
		open := column.evidence
		if !open.undecided() || shapes[i].Choose().Kind == schema.Varchar {
			continue
		}
		// A writer that pads 1.200 with zeros would pad 3 too, so a column with both is whole.
		if err := column.evidence.decide(column.bare && column.round, others, c.delimiter); err != nil {
			return nil, fmt.Errorf("line %d: column %q: %w", open.ambiguous.line, names[i], err)
		}
		shapes[i] = c.shapeOf(column)
		made := decision{names[i], open, column.evidence.way, c.delimiter, proofs}
		c.inferred.Checks = append(c.inferred.Checks, made.check)
	}
	return shapes, nil
}

func (c *guess) shapeOf(column *columnGuess) infer.Shape {
	e := &column.evidence
	found := column.shapes[max(e.way, 1)]
	listLike := !e.dates && e.way == parse.DecimalComma && c.commasMakeLists()
	if listLike || found.Seen == 0 && column.words || column.hasOnlyCodes(&found) {
		found.Seen |= infer.Texts
	}
	return found
}

// commasMakeLists is true where commas separate fields: "1,2" is then as likely a list as a number.
func (c *guess) commasMakeLists() bool { return c.delimiter == ',' && c.options.Decimal == 0 }

// hasOnlyCodes reports whether the column has numbers, each of which may be a code.
func (c *columnGuess) hasOnlyCodes(found *infer.Shape) bool {
	return found.Seen&^infer.Floats&infer.Numbers != 0 && !c.usual
}
