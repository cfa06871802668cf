package ingest

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
)

// Rows of a CSV file that are probably not data: a row of units, the header once more, and notes.

// unitsRow returns the line below the header if it looks like units, and a column that shows it.
func (l *layout) unitsRow() (line int64, column int) {
	if l.header+1 == len(l.records) || strings.ContainsAny(l.records[l.header+1].pattern, "9d") {
		return 0, 0
	}
	record := &l.records[l.header+1]
	var units []string
	// plain is set by text in a column of text, which a row of data would have too.
	var plain, bracketed bool
	for i, text := range record.cells {
		switch {
		case strings.Trim(text, "-?.") == "" || isNullWord([]byte(text)):
		case !l.isTypedBelow(l.header+1, i):
			plain = true
		default:
			if units = append(units, text); len(units) == 1 {
				column = i
			}
			bracketed = bracketed || text[0] == '(' || text[0] == '['
		}
	}
	if len(units) == 0 {
		return 0, 0
	}
	mistyped := len(units) == 1 && isDigit(units[0][0])
	if bracketed || !plain && !mistyped || len(slices.Compact(units)) > 1 {
		return record.line, column
	}
	return 0, 0
}

// isTypedBelow reports whether a column has numbers or dates, and no text, below a record.
func (l *layout) isTypedBelow(index, column int) bool {
	typed := 0
	for _, record := range l.records[index+1:] {
		switch {
		case column >= len(record.pattern) || record.pattern[column] == ' ' || slices.Equal(record.cells, l.names()):
		case record.pattern[column] != 'a':
			typed++
		case !isNullWord([]byte(record.cells[column])):
			return false
		}
	}
	return typed > 1
}

// repeatsHeader reports whether the current record is the header again, as in files that were joined.
func (t *csvTable) repeatsHeader() bool {
	for i, c := range t.cells {
		text, name := c.text, ""
		if rest, marked := bytes.CutPrefix(text, []byte("\ufeff")); marked {
			text = bytes.Trim(rest, `"`)
		}
		if i < len(t.header) {
			name = t.header[i]
		}
		if len(text) < len(name) || !isAny(bytes.TrimSpace(text), name) {
			return false
		}
	}
	return len(t.cells) >= len(t.header) && t.options.Text.headerLine != noHeader
}

// mayBeNote reports whether the current record is like a footnote: a text or two, and an empty end.
func (t *csvTable) mayBeNote() bool {
	if len(t.cells[len(t.cells)-1].text) > 0 {
		return false
	}
	filled := 0
	for _, c := range t.cells {
		if len(c.text) == 0 {
			continue
		}
		if filled++; filled > 2 || isFigure(c.text) {
			return false
		}
	}
	return true
}

// hasDistinctHeader reports whether no row of data would equal the header by chance.
func (t *csvTable) hasDistinctHeader() bool {
	header := &t.layout.records[t.layout.header]
	return header.filled() > 1 && strings.Contains(header.pattern, "a")
}

// csvSuspects watches the rows that a csvReader loads.
type csvSuspects struct {
	unitsLine   int64
	unitsColumn int
	// headers counts the repeats of the header, if watchHeader is set. firstHeader is the first's line.
	watchHeader          bool
	headers, firstHeader int64
}

func (r *csvReader) watch() {
	if r.options.Text.headerLine != noHeader {
		r.suspects.unitsLine, r.suspects.unitsColumn = r.layout.unitsRow()
		r.suspects.watchHeader = r.hasDistinctHeader()
	}
}

// noteLoaded takes the current row once it is emitted.
func (r *csvReader) noteLoaded() {
	switch s := &r.suspects; {
	case s.watchHeader && r.repeatsHeader():
		if s.headers++; s.headers == 1 {
			s.firstHeader = r.recordLine
		}
	case r.recordLine == s.unitsLine:
		value := string(bytes.TrimSpace(r.cells[s.unitsColumn].text))
		units := suspect{r.rows.fileName, place{line: s.unitsLine}, columnNames(r.header)[s.unitsColumn], value}
		r.rows.result.warn(units.warning("is in what looks like a row of units"))
	}
}

func (r *csvReader) warnOfHeaders() {
	s := &r.suspects
	if s.headers == 0 {
		return
	}
	name := r.header[max(slices.IndexFunc(r.header, func(name string) bool { return name != "" }), 0)]
	problem := "is in a row that repeats the header"
	if s.headers > 1 {
		problem += fmt.Sprintf(", as %d rows do", s.headers)
	}
	header := suspect{r.rows.fileName, place{line: s.firstHeader}, name, name}
	r.rows.result.warn(header.warningWith(problem, "omit="+labelled(header.file, "headers")))
}

// advise adds the way out to the refusal of a row that does not look like data.
func (r *csvReader) advise(err error) error {
	sort, rows := "", omitting(r.rows.fileName, place{line: r.recordLine})
	isLabel := func(c cell) bool { _, only := totalsLabel(c.text); return only }
	switch {
	case r.suspects.watchHeader && r.repeatsHeader():
		sort, rows = "the header again", labelled(r.rows.fileName, "headers")
	case r.recordLine == r.suspects.unitsLine:
		sort = "a row of units"
	case slices.ContainsFunc(r.cells, isLabel):
		sort = "a row of totals"
	default:
		return err
	}
	return fmt.Errorf("%w; if this is %s, omit=%s leaves it out", err, sort, rows)
}
