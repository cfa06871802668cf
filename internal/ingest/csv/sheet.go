package csv

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

// sheet reads the rows of a CSV file, all of one width, from below its header.
type sheet struct {
	scanner
	options  *load.Options
	omit     *load.Omitter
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
func (t *sheet) open(f *load.File, input io.Reader, rows *load.Assembler) error {
	t.options, t.omit, t.spelling.options = f.Options, &f.Omit, f.Options
	t.Input, t.line, t.delimiter = input, 1, f.Options.Delimiter
	if f.Unicode {
		t.charset = utf8Text
	}
	if f.MediaType == tsvMediaType && t.delimiter == 0 {
		t.delimiter = '\t'
	}
	t.Fill()
	t.readSeparatorLine()
	for wanted := t.options.HeaderLine; t.line < wanted; {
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
	if t.options.HeaderLine == load.NoHeader && t.layout.names() != nil {
		t.width = len(t.layout.names())
		t.header = make([]string, t.width)
		return nil
	}
	header := &t.layout.records[t.layout.header]
	t.Pos, t.line = header.start, header.line
	t.distinct = header.filled() > 1 && strings.Contains(header.pattern, "a")
	return t.readHeader()
}

// readSeparatorLine obeys the line sep=; with which a file tells Excel its delimiter.
func (t *sheet) readSeparatorLine() {
	line, _ := parse.CutRun(t.Data, func(c byte) bool { return !isLineEnd(c) })
	line = bytes.Trim(line, `"`)
	if len(line) != len("sep=;") || !parse.IsAny(line[:4], "sep=") || !parse.CanDelimit(line[4]) {
		return
	}
	if t.options.Delimiter == 0 {
		t.delimiter = line[4]
	}
	t.skipLine()
}

// sampleAll reads the sample with each delimiter that it may have. The sample grows until it has
// a few whole records.
func (t *sheet) sampleAll() ([]layout, error) {
	const enoughRecords = 3
	for size := parse.WindowBytes; ; size *= 4 {
		for len(t.Data)-t.Pos < size && t.InputErr == nil {
			t.Fill()
		}
		var readings []layout
		last := len(t.Data)-t.Pos < size || size >= parse.MaxRowText
		enough := false
		for _, delimiter := range t.candidates(t.Data[t.Pos:min(t.Pos+size, len(t.Data))]) {
			if reading := sample(&t.scanner, size, delimiter, t.omit); len(reading.records) > 0 {
				readings = append(readings, reading)
				enough = enough || len(reading.records) >= enoughRecords
			}
		}
		switch {
		case enough, last && len(readings) > 0:
			return readings, nil
		case !last:
		case t.Failure() != nil:
			return nil, t.Failure()
		case len(t.Data)-t.Pos < size:
			return nil, io.EOF
		default:
			return nil, fmt.Errorf("line %d: %w", t.line, parse.ErrRowTooLarge)
		}
	}
}

func (t *sheet) candidates(text []byte) []byte {
	if t.delimiter != 0 {
		return []byte{t.delimiter}
	}
	return slices.DeleteFunc([]byte(delimiters), func(c byte) bool { return c != ',' && bytes.IndexByte(text, c) < 0 })
}

func (t *sheet) choose(readings []layout, rows *load.Assembler) layout {
	movable := t.options.HeaderLine == 0
	for i := 0; movable && i < len(readings); i++ {
		readings[i].findHeader()
	}
	shaped := byShape(readings)
	if rows == nil || t.options.HeaderLine == load.NoHeader {
		return shaped
	}
	names := shaped.names()
	known := rows.CountKnown(names)
	if known == shaped.records[shaped.header].filled() && known > 0 && (len(names) > 1 || shaped.agreement() >= 0) {
		return shaped
	}
	if named, found := byNames(readings, rows, movable); found {
		return named
	}
	return shaped
}

func (t *sheet) readHeader() error {
	if err := t.scanner.next(); err != nil {
		return t.locate(err)
	}
	t.padded = len(t.cells) > 1
	for i, c := range t.cells {
		name := string(bytes.TrimSpace(c.text))
		if strings.ContainsFunc(name, func(char rune) bool { return char < ' ' && !parse.IsSpace(byte(char)) }) {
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
func (t *sheet) next() error {
	for {
		switch err := t.scanner.next(); {
		case err == nil && isBlank(t.cells), t.omit.Active && t.isOmitted(err):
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
func (t *sheet) isOmitted(err error) bool {
	if err != nil && (errors.Is(err, io.EOF) || parse.IsFatal(err)) {
		return false
	}
	return t.omit.Takes(load.ByLine, t.recordLine) ||
		err == nil && t.repeatsHeader() && t.omit.Takes(load.RepeatedHeaders, 0) ||
		t.atLastRecord() && t.omit.Takes(load.LastRow, 0)
}

func (t *sheet) errRagged() error {
	advice := "quote a value that has the delimiter in it"
	if len(t.cells) < t.width {
		advice = "write an empty field for each missing value"
	}
	if !t.started {
		advice += ", or give header= and delimiter= if those were misjudged"
	} else {
		advice += ", or leave the row out with omit=" + load.Omitting(t.omit.File, load.Place{Line: t.recordLine})
	}
	return fault.Bad(fault.StateBadData, "the row %q has %d fields, but line %d has %d; %s",
		fault.Excerpt(t.record()), len(t.cells), t.layout.records[t.layout.header].line, t.width, advice)
}

// each calls visit at each row, but for those that skip steps over. It hands a row's error to reject, which
// returns nil to go on.
func (t *sheet) each(skip, visit func() error, reject func(line int64, err error) error) error {
	for {
		if err := skip(); err != nil {
			return err
		}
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

func (t *sheet) locate(err error) error { return fmt.Errorf("line %d: %w", t.recordLine, err) }

// text returns a cell as the value of a text column.
func (t *sheet) text(c cell) (text []byte, null bool) {
	if c.quoted {
		return c.text, false
	}
	text = c.text
	if t.padded {
		text = bytes.Trim(text, " ")
	}
	return text, len(text) == 0 || t.isNamedNull(text)
}

// word returns a cell as the value of any other column, where spaces and quotes mean nothing.
func (t *sheet) word(c cell) (text []byte, null bool) {
	text = bytes.TrimSpace(c.text)
	return text, len(text) == 0 || t.isNamedNull(text)
}

func (t *sheet) isNamedNull(text []byte) bool {
	for _, null := range t.options.Nulls {
		if string(text) == null {
			return true
		}
	}
	return false
}

// isNullWord knows how R, spreadsheets, databases and Python write a missing value.
func isNullWord(text []byte) bool {
	return !parse.IsDigit(text[0]) && parse.IsAny(text, "NA", "N/A", "#N/A", "NULL", `\N`, "None", "<NA>", "NaT")
}
