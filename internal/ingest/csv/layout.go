package csv

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"tarn/internal/ingest/load"
)

// A file's layout is told from a sample of its first records. Given the same options, Infer and
// Read find the same layout, because Read asks the table only if the file's shape leads nowhere.

const (
	sampleRecords = 100
	// maxTitleRecords is how many records may precede a header that is to be found.
	maxTitleRecords = 30
)

// delimiters are in order of precedence: a comma is the likeliest to be part of a value.
const delimiters = "\t;|,"

// sampled is a record that is not blank.
type sampled struct {
	// start is its place in the window.
	start int
	line  int64
	// cells is trimmed. It is nil if the record is malformed.
	cells []string
	// pattern has a letter for each cell: see classify.
	pattern string
	// apart is set if a blank record or a comment precedes this one.
	apart bool
}

func (r *sampled) filled() int { return len(r.pattern) - strings.Count(r.pattern, " ") }

// isComment goes by the sign that scientific files put before the notes above their header.
func (r *sampled) isComment() bool { return len(r.cells) > 0 && strings.HasPrefix(r.cells[0], "#") }

// layout is a reading of the sample.
type layout struct {
	delimiter byte
	records   []sampled
	// header is an index in records.
	header int
}

// sample reads the first records in the window of s as if this were their delimiter.
func sample(s *scanner, size int, delimiter byte, omit *load.Omitter) layout {
	scanner := scanner{Window: s.Window, delimiter: delimiter, charset: s.charset, line: s.line}
	if len(s.Data)-s.Pos >= size {
		scanner.Data, scanner.InputErr = s.Data[:s.Pos+size], errSampleEnd
	}
	result := layout{delimiter: delimiter}
	spelling := speller{options: &load.Options{}}
	for apart := false; len(result.records) < sampleRecords; {
		err := scanner.next()
		if err != nil && (errors.Is(err, io.EOF) || errors.Is(err, scanner.InputErr)) {
			break
		}
		record := sampled{start: scanner.start, line: scanner.recordLine, apart: apart}
		if err == nil {
			record.cells, record.pattern = classify(scanner.cells, &spelling)
		} else if scanner.Pos == scanner.start {
			scanner.skipLine()
		}
		if err == nil && record.filled() == 0 {
			apart = true
			continue
		}
		// The header is no row, so it cannot be the last.
		last := omit.Active && len(result.records) > 0 && scanner.atLastRecord() && omit.Takes(load.LastRow, 0)
		if !omit.Takes(load.ByLine, record.line) && !last {
			result.records, apart = append(result.records, record), record.isComment()
		}
	}
	return result
}

var errSampleEnd = errors.New("the sample ends")

// classify marks each cell as empty (a space), a number (9), a date (d) or text (a).
func classify(cells []cell, spelling *speller) (texts []string, pattern string) {
	texts = make([]string, len(cells))
	letters := make([]byte, len(cells))
	for i, c := range cells {
		text := bytes.TrimSpace(c.text)
		texts[i], letters[i] = string(text), 'a'
		if len(text) == 0 {
			letters[i] = ' '
		} else if ways, _ := spelling.follows(text, false); ways != 0 {
			letters[i] = '9'
		} else if ways, _ := spelling.follows(text, true); ways != 0 {
			letters[i] = 'd'
		}
	}
	return texts, string(letters)
}

// agreement is how many more of the records below the header have its width than not.
func (l *layout) agreement() (score int) {
	header := &l.records[l.header]
	for _, record := range l.records[l.header+1:] {
		if sameButForEmptyEnd(header, &record) {
			score++
		} else {
			score--
		}
	}
	return score
}

// sameButForEmptyEnd reports whether two records have one width, or would without a last delimiter.
func sameButForEmptyEnd(a, b *sampled) bool {
	if len(a.cells) > len(b.cells) {
		a, b = b, a
	}
	extra := b.cells[len(a.cells):]
	return a.cells != nil && (len(extra) == 0 || len(extra) == 1 && extra[0] == "")
}

func (l *layout) names() []string { return l.records[l.header].cells }

// width is the number of cells that each row must have. It is the header's, unless a delimiter
// ends the header alone, or every row alone.
func (l *layout) width() int {
	header, rows := &l.records[l.header], l.records[l.header+1:]
	if len(rows) == 0 || len(rows) == 1 && len(rows[0].cells) > len(header.cells) {
		return len(header.cells)
	}
	for i := range rows {
		if len(rows[i].cells) != len(rows[0].cells) || !sameButForEmptyEnd(header, &rows[i]) {
			return len(header.cells)
		}
	}
	return len(rows[0].cells)
}

// findHeader moves the header down to the last record that has only a title or notes above it.
func (l *layout) findHeader() {
	for index := min(maxTitleRecords, len(l.records)-2); index > 0; index-- {
		l.header = index
		if l.agreement() > 0 && !l.headerIsData() && l.hasTitle() {
			return
		}
	}
	l.header = 0
}

// hasTitle reports whether the records above the header are clearly no part of the table.
func (l *layout) hasTitle() bool {
	above, header, below := l.records[:l.header], &l.records[l.header], l.records[l.header+1:]
	narrow, alone, likeRows := true, true, false
	for _, record := range above {
		narrow = narrow &&
			(record.isComment() || 2*record.filled() <= header.filled() || len(record.cells) < header.filled())
		alone = alone && record.filled() == 1 && len(record.cells) == len(header.cells)
		likeRows = likeRows || record.pattern == below[0].pattern
	}
	switch {
	case header.filled() < 2 || 2*header.filled() <= below[0].filled() || likeRows:
		return false
	case l.namesTypedColumn():
		return narrow || header.apart
	}
	return narrow && header.apart && len(below) >= len(above) || alone && header.filled() > 2
}

// namesTypedColumn reports whether the header is all text, above a column of numbers or dates.
func (l *layout) namesTypedColumn() bool {
	header := &l.records[l.header]
	if strings.ContainsAny(header.pattern, "9d") {
		return false
	}
	for column, name := range header.cells {
		var typed, other int
		for _, record := range l.records[l.header+1:] {
			switch {
			case column >= len(record.pattern) || record.pattern[column] == ' ':
			case record.pattern[column] == 'a':
				other++
			default:
				typed++
			}
		}
		if name != "" && !isNullWord([]byte(name)) && typed > 0 && other == 0 {
			return true
		}
	}
	return false
}

// headerIsData reports whether the header has numbers or dates just where the next record has.
// Columns that are named for years, or numbered from 0, do not count.
func (l *layout) headerIsData() bool {
	header := &l.records[l.header]
	if l.header+1 == len(l.records) || !strings.ContainsAny(header.pattern, "9d") {
		return false
	}
	next := l.records[l.header+1].pattern
	var labels []int
	for i, letter := range []byte(header.pattern) {
		if i < len(next) && letter != next[i] && letter != ' ' && next[i] != ' ' {
			return false
		}
		if label, err := strconv.Atoi(header.cells[i]); err == nil {
			labels = append(labels, label)
		} else if letter == '9' || letter == 'd' {
			labels = append(labels, -1, -1)
		}
	}
	return !isSeries(labels)
}

func isSeries(labels []int) bool {
	const firstYear, lastYear = 1800, 2200
	years, counted := true, true
	for i, label := range labels {
		years = years && label >= firstYear && label <= lastYear && (i == 0 || label != labels[i-1])
		counted = counted && label == i
	}
	return len(labels) > 1 && (years || counted)
}

// byShape chooses the reading in which most rows are as wide as the header.
func byShape(readings []layout) layout {
	best := readings[len(readings)-1]
	for _, reading := range slices.Backward(readings) {
		if len(reading.names()) > 1 && (len(best.names()) <= 1 || reading.agreement() >= best.agreement()) {
			best = reading
		}
	}
	if len(best.names()) > 1 {
		return best
	}
	// One column of lists, or a table under a title? Its rows are then refused as ragged.
	for _, reading := range readings {
		rows := layout{records: reading.records[1:]}
		if len(rows.records) > 1 && len(rows.names()) > 1 && rows.agreement() == len(rows.records)-1 {
			return reading
		}
	}
	return best
}

// byNames chooses the reading whose header names the most columns of the table.
func byNames(readings []layout, rows *load.Assembler, movable bool) (best layout, found bool) {
	most := 0
	for _, reading := range slices.Backward(readings) {
		widest := 0
		for index, record := range reading.records[:min(maxTitleRecords+1, len(reading.records))] {
			// Rows that are as full as the header would be lost, were they taken for a title.
			known := rows.CountKnown(record.cells)
			if known > most && (record.apart && known == record.filled() || widest < record.filled() || index == 0) {
				best, most, best.header = reading, known, index
			}
			if !record.isComment() {
				widest = max(widest, record.filled())
			}
			if !movable {
				break
			}
		}
	}
	return best, most > 0
}
