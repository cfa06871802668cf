package ingest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"tarn/internal/base/fault"
)

// csvTable reads the rows of a CSV file, all of one width, from below its header.
type csvTable struct {
	csvScanner
	options  *settings
	omit     *omitter
	layout   layout
	spelling speller
	// header has an empty name for each cell if the file has none.
	header []string
	width  int
	// padded is set if the header has a space after each delimiter, as the rows then have.
	padded bool
	// started is set once a row has had the right width.
	started bool
	// repeats counts the rows that isRepeat found, and firstRepeat is the line of the first.
	repeats, firstRepeat int64
	// distinct is set if no row of data would equal the header by chance.
	distinct bool
}

// open finds the layout and reads the header. It returns io.EOF for a file of blank lines. The
// table's columns help if rows is not nil.
func (t *csvTable) open(f *file, input io.Reader, rows *assembler) error {
	t.options, t.omit, t.spelling.options = f.options, &f.omit, f.options
	t.input, t.line, t.delimiter = input, 1, f.options.delimiter
	if f.unicode {
		t.charset = utf8Text
	}
	if f.mediaType == tsvMediaType && t.delimiter == 0 {
		t.delimiter = '\t'
	}
	t.fill()
	t.readSeparatorLine()
	for wanted := t.options.headerLine; t.line < wanted; {
		if !t.skipLine() {
			return fault.Bad(fault.StateBadData, "header=%d is past the end of the file", wanted)
		}
	}
	readings, err := t.sampleAll()
	if err != nil {
		return err
	}
	t.layout = t.choose(readings, rows)
	t.delimiter, t.width = t.layout.delimiter, t.layout.width()
	if t.options.headerLine == noHeader && t.layout.names() != nil {
		t.width = len(t.layout.names())
		t.header = make([]string, t.width)
		return nil
	}
	header := &t.layout.records[t.layout.header]
	t.pos, t.line = header.start, header.line
	t.distinct = header.filled() > 1 && strings.Contains(header.pattern, "a")
	return t.readHeader()
}

// readSeparatorLine obeys the line sep=; with which a file tells Excel its delimiter.
func (t *csvTable) readSeparatorLine() {
	line, _ := cutRun(t.data, func(c byte) bool { return !isLineEnd(c) })
	if line = bytes.Trim(line, `"`); len(line) != len("sep=;") || !isAny(line[:4], "sep=") || !canDelimit(line[4]) {
		return
	}
	if t.options.delimiter == 0 {
		t.delimiter = line[4]
	}
	t.skipLine()
}

// sampleAll reads the sample with each delimiter that it may have. The sample grows until it has
// a few whole records.
func (t *csvTable) sampleAll() ([]layout, error) {
	const enoughRecords = 3
	for size := windowBytes; ; size *= 4 {
		for len(t.data)-t.pos < size && t.inputErr == nil {
			t.fill()
		}
		var readings []layout
		last := len(t.data)-t.pos < size || size >= maxRowText
		enough := false
		for _, delimiter := range t.candidates(t.data[t.pos:min(t.pos+size, len(t.data))]) {
			if reading := sample(&t.csvScanner, size, delimiter, t.omit); len(reading.records) > 0 {
				readings = append(readings, reading)
				enough = enough || len(reading.records) >= enoughRecords
			}
		}
		switch {
		case enough, last && len(readings) > 0:
			return readings, nil
		case !last:
		case t.failure() != nil:
			return nil, t.failure()
		case len(t.data)-t.pos < size:
			return nil, io.EOF
		default:
			return nil, fmt.Errorf("line %d: %w", t.line, errRowTooLarge)
		}
	}
}

func (t *csvTable) candidates(text []byte) []byte {
	if t.delimiter != 0 {
		return []byte{t.delimiter}
	}
	return slices.DeleteFunc([]byte(delimiters), func(c byte) bool { return c != ',' && bytes.IndexByte(text, c) < 0 })
}

func (t *csvTable) choose(readings []layout, rows *assembler) layout {
	movable := t.options.headerLine == 0
	for i := 0; movable && i < len(readings); i++ {
		readings[i].findHeader()
	}
	shaped := byShape(readings)
	if rows == nil || t.options.headerLine == noHeader {
		return shaped
	}
	names := shaped.names()
	known := rows.countKnown(names)
	if known == shaped.records[shaped.header].filled() && known > 0 && (len(names) > 1 || shaped.agreement() >= 0) {
		return shaped
	}
	if named, found := byNames(readings, rows, movable); found {
		return named
	}
	return shaped
}

func (t *csvTable) readHeader() error {
	if err := t.csvScanner.next(); err != nil {
		return t.locate(err)
	}
	t.padded = len(t.cells) > 1
	for i, c := range t.cells {
		name := string(bytes.TrimSpace(c.text))
		if strings.ContainsFunc(name, func(char rune) bool { return char < ' ' && !isSpace(byte(char)) }) {
			return fault.Bad(fault.StateBadData,
				"the file is not JSON, CSV, TSV, Parquet or Arrow: it starts with %q", fault.Excerpt(name))
		}
		t.header = append(t.header, name)
		t.padded = t.padded && (i == 0 || bytes.HasPrefix(c.text, []byte{' '}) && !c.quoted)
	}
	for len(t.header) < t.width {
		t.header = append(t.header, "")
	}
	t.header = t.header[:t.width]
	return nil
}

// next reads a row that is not blank, or returns io.EOF. It can go on after an error that is not fatal.
func (t *csvTable) next() error {
	for {
		switch err := t.csvScanner.next(); {
		case err == nil && isBlank(t.cells), t.omit.active && t.isOmitted(err):
			continue
		case err != nil:
			return err
		case len(t.cells) != t.width:
			return t.errRagged()
		}
		t.started = true
		return nil
	}
}

// isOmitted takes the outcome of scanning a record: a malformed line can be left out too.
func (t *csvTable) isOmitted(err error) bool {
	if err != nil && (errors.Is(err, io.EOF) || isFatal(err)) {
		return false
	}
	return t.omit.takes(byLine, t.recordLine) ||
		err == nil && t.repeatsHeader() && t.omit.takes(repeatedHeaders, 0) ||
		t.atLastRecord() && t.omit.takes(lastRow, 0)
}

func (t *csvTable) errRagged() error {
	advice := "quote a value that has the delimiter in it"
	if len(t.cells) < t.width {
		advice = "write an empty field for each missing value"
	}
	if !t.started {
		advice += ", or give header= and delimiter= if those were misjudged"
	} else {
		advice += ", or leave the row out with omit=" + omitting(t.omit.file, place{line: t.recordLine})
	}
	return fault.Bad(fault.StateBadData, "the row %q has %d fields, but line %d has %d; %s",
		fault.Excerpt(t.record()), len(t.cells), t.layout.records[t.layout.header].line, t.width, advice)
}

// each calls visit at each row. It hands a row's error to reject, which returns nil to go on.
func (t *csvTable) each(visit func() error, reject func(line int64, err error) error) error {
	for {
		err := t.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = visit()
		}
		if err == nil {
			continue
		}
		if err := reject(t.recordLine, t.locate(err)); err != nil {
			return err
		}
	}
}

func (t *csvTable) locate(err error) error { return fmt.Errorf("line %d: %w", t.recordLine, err) }

// text returns a cell as the value of a text column.
func (t *csvTable) text(c cell) (text []byte, null bool) {
	if c.quoted {
		return c.text, false
	}
	if text = c.text; t.padded {
		text = bytes.Trim(text, " ")
	}
	return text, len(text) == 0 || t.isNamedNull(text)
}

// word returns a cell as the value of any other column, where spaces and quotes mean nothing.
func (t *csvTable) word(c cell) (text []byte, null bool) {
	text = bytes.TrimSpace(c.text)
	return text, len(text) == 0 || t.isNamedNull(text)
}

func (t *csvTable) isNamedNull(text []byte) bool {
	for _, null := range t.options.nulls {
		if string(text) == null {
			return true
		}
	}
	return false
}

// isNullWord knows how R, spreadsheets, databases and Python write a missing value.
func isNullWord(text []byte) bool {
	return !isDigit(text[0]) && isAny(text, "NA", "N/A", "#N/A", "NULL", `\N`, "None", "<NA>", "NaT")
}

// canDelimit reports whether c can stand between fields.
func canDelimit(c byte) bool {
	return c != 0 && c < utf8.RuneSelf && c != '"' && c != '\r' && c != '\n' && !isDigit(c) && !isLetter(c)
}
