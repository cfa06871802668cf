package csv

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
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
			units = append(units, text)
			if len(units) == 1 {
				column = i
			}
			bracketed = bracketed || text[0] == '(' || text[0] == '['
		}
	}
	if len(units) == 0 {
		return 0, 0
	}
	mistyped := len(units) == 1 && parse.IsDigit(units[0][0])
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
func (t *sheet) repeatsHeader() bool {
	for i, c := range t.cells {
		text, name := c.text, ""
		if rest, marked := bytes.CutPrefix(text, []byte("\ufeff")); marked {
			text = bytes.Trim(rest, `"`)
		}
		if i < len(t.header) {
			name = t.header[i]
		}
		if len(text) < len(name) || !parse.IsAny(bytes.TrimSpace(text), name) {
			return false
		}
	}
	return len(t.cells) >= len(t.header) && t.options.HeaderLine != load.NoHeader
}

// mayBeNote reports whether the current record is like a footnote: a text or two, and an empty end.
func (t *sheet) mayBeNote() bool {
	if len(t.cells[len(t.cells)-1].text) > 0 {
		return false
	}
	filled := 0
	for _, c := range t.cells {
		if len(c.text) == 0 {
			continue
		}
		filled++
		if filled > 2 || load.IsFigure(c.text) {
			return false
		}
	}
	return true
}

// isRepeat reports whether the current record is a repeat of the header, and counts it.
func (t *sheet) isRepeat() bool {
	if !t.distinct || !t.repeatsHeader() {
		return false
	}
	t.repeats, t.firstRepeat = t.repeats+1, cmp.Or(t.firstRepeat, t.recordLine)
	return true
}

// noteLoaded takes the current row once it is emitted.
func (r *reader) noteLoaded() {
	if !r.isRepeat() && r.recordLine == r.unitsLine {
		name, value := load.ColumnNames(r.header)[r.unitsColumn], bytes.TrimSpace(r.cells[r.unitsColumn].text)
		r.warn(r.unitsLine, name, string(value), "is in what looks like a row of units", "")
	}
}

func (r *reader) warn(line int64, column, value, problem, omit string) {
	found := load.Suspect{File: r.omit.File, At: load.Place{Line: line}, Column: column, Value: value}
	r.rows.Result.Warn(found.Warning(problem, omit))
}

func (r *reader) warnOfHeaders() {
	if r.repeats == 0 {
		return
	}
	name := r.header[max(slices.IndexFunc(r.header, func(name string) bool { return name != "" }), 0)]
	problem := "is in a row that repeats the header"
	if r.repeats > 1 {
		problem += fmt.Sprintf(", as %d rows do", r.repeats)
	}
	r.warn(r.firstRepeat, name, name, problem, load.Labelled(r.omit.File, "headers"))
}

// advise adds the way out to the refusal of a row that does not look like data.
func (r *reader) advise(err error) error {
	sort, rows := "", load.Omitting(r.omit.File, load.Place{Line: r.recordLine})
	isLabel := func(c cell) bool { _, only := load.TotalsLabel(c.text); return only }
	switch {
	case r.distinct && r.repeatsHeader():
		sort, rows = "the header again", load.Labelled(r.omit.File, "headers")
	case r.recordLine == r.unitsLine:
		sort = "a row of units"
	case slices.ContainsFunc(r.cells, isLabel):
		sort = "a row of totals"
	default:
		return err
	}
	return fmt.Errorf("%w; if this is %s, omit=%s leaves it out", err, sort, rows)
}
