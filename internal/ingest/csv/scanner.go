package csv

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math/bits"
	"slices"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"tarn/internal/base/fault"
	"tarn/internal/ingest/parse"
)

// maxCells bounds the memory for one record. It is twice the width of a spreadsheet, whose empty
// columns may all be saved.
const maxCells = 1 << 15

// errNeedsMore means that the record goes on past the window.
var errNeedsMore = errors.New("more text is needed")

// cell is one field of a record.
type cell struct {
	text   []byte
	quoted bool
}

// charset is what the text so far has shown of an encoding that nobody named.
type charset int

const (
	onlyASCII charset = iota
	utf8Text
	windows1252Text
)

// scanner splits text into records. Unlike encoding/csv it tells "" from an empty field, takes
// CR as a line end, keeps the line ends inside quotes as they are, and does not allocate.
type scanner struct {
	parse.Window
	delimiter byte
	charset   charset
	// line is the number of the line at Pos.
	line int64

	// The current record, which is valid until the next.
	cells      []cell
	recordLine int64
	start      int
	// rewritten backs the cells whose text is not in the window as it stands.
	rewritten []byte
}

// next reads a record, or returns io.EOF. It can go on after an error that is not fatal.
func (s *scanner) next() error {
	for {
		s.start, s.recordLine = s.Pos, s.line
		err := s.scanRecord()
		if err == nil {
			return s.decodeCells()
		}
		oneLine := s.line == s.recordLine
		s.Pos, s.line = s.start, s.recordLine
		switch {
		case errors.Is(err, io.EOF):
			return err
		case !errors.Is(err, errNeedsMore):
		case s.InputErr != nil:
			return s.Failure()
		case len(s.Data)-s.Pos >= parse.MaxRowText:
			err = parse.ErrRowTooLarge
		default:
			s.Fill()
			continue
		}
		if !oneLine {
			// A quote has gone astray, so there is no telling where the next row starts.
			return parse.Fatal(err)
		}
		s.skipLine()
		return err
	}
}

// ended reports whether the window holds the end of the whole text.
func (s *scanner) ended() bool { return errors.Is(s.InputErr, io.EOF) }

func (s *scanner) record() []byte { return bytes.TrimRight(s.Data[s.start:s.Pos], "\r\n") }

func isLineEnd(c byte) bool { return c == '\n' || c == '\r' }

func (s *scanner) scanRecord() error {
	s.cells, s.rewritten = s.cells[:0], s.rewritten[:0]
	if s.Pos == len(s.Data) && s.ended() {
		return io.EOF
	}
	for len(s.cells) < maxCells {
		if err := s.scanCell(); err != nil {
			return err
		}
		if s.Pos == len(s.Data) || s.Data[s.Pos] != s.delimiter {
			return s.scanLineEnd()
		}
		s.Pos++
	}
	return fault.Bad(fault.StateLimit, "the row has more than %d fields", maxCells)
}

// scanLineEnd takes CR CR LF as one line end: Python writes that on Windows.
func (s *scanner) scanLineEnd() error {
	rest := s.Data[s.Pos:]
	if len(rest) > 0 && rest[0] == '\n' {
		s.Pos, s.line = s.Pos+1, s.line+1
		return nil
	}
	if len(rest) < len("\r\r\n") && !s.ended() && string(rest) == "\r\r"[:len(rest)] {
		return errNeedsMore
	}
	_, end := parse.CutAny(rest, "\r\n", "\r\r\n", "\r")
	s.Pos += len(end)
	s.line++
	return nil
}

func (s *scanner) scanCell() error {
	if first := s.pastSpaces(s.Pos); first < len(s.Data) && s.Data[first] == '"' {
		return s.scanQuoted(first + 1)
	}
	end := s.cellEnd(s.Pos)
	s.cells = append(s.cells, cell{text: s.Data[s.Pos:end]})
	s.Pos = end
	return nil
}

func (s *scanner) pastSpaces(at int) int {
	for at < len(s.Data) && s.Data[at] == ' ' && s.delimiter != ' ' {
		at++
	}
	return at
}

func (s *scanner) cellEnd(from int) int {
	data, delimiter := s.Data, s.delimiter
	for ; from < len(data); from++ {
		if len(data)-from >= 8 {
			word := binary.LittleEndian.Uint64(data[from:])
			found := parse.FirstEqual(word, delimiter) | parse.FirstBelow(word, '\r'+1)
			if found == 0 {
				from += 7
				continue
			}
			from += bits.TrailingZeros64(found) / 8
		}
		if c := data[from]; c == delimiter || isLineEnd(c) {
			return from
		}
	}
	return len(data)
}

func (s *scanner) scanQuoted(from int) error {
	closing, doubled := s.closingQuote(from)
	text := s.Data[from:closing]
	s.line += countLineEnds(text)
	if closing == len(s.Data) {
		if !s.ended() {
			return errNeedsMore
		}
		return fault.Bad(fault.StateBadText, "the quote before %q is never closed", fault.Excerpt(text))
	}
	after := s.pastSpaces(closing + 1)
	if end := s.cellEnd(after); end > after {
		return s.scanQuotation(text, end)
	}
	if doubled {
		text = s.undouble(text)
	}
	s.cells = append(s.cells, cell{text: text, quoted: true})
	s.Pos = after
	return nil
}

// closingQuote returns the end of the window if there is none.
func (s *scanner) closingQuote(from int) (at int, doubled bool) {
	for {
		offset := bytes.IndexByte(s.Data[from:], '"')
		if offset < 0 {
			return len(s.Data), doubled
		}
		at = from + offset
		if at+1 == len(s.Data) || s.Data[at+1] != '"' {
			return at, doubled
		}
		from, doubled = at+2, true
	}
}

// scanQuotation reads a cell that goes on after its quotes, such as "Big" Joe, as plain text. It
// refuses what may instead be a quoted cell with a quote that was not doubled.
func (s *scanner) scanQuotation(quoted []byte, end int) error {
	if end == len(s.Data) && !s.ended() {
		return errNeedsMore
	}
	text := s.Data[s.Pos:end]
	if s.cellEnd(s.Pos) != end || bytes.Count(text, []byte{'"'}) != 2 || bytes.HasSuffix(quoted, []byte{'\\'}) {
		return fault.Bad(fault.StateBadText,
			`%#q has text after its closing quote; inside quotes, write a quote as ""`, fault.Excerpt(text))
	}
	s.cells = append(s.cells, cell{text: text})
	s.Pos = end
	return nil
}

func (s *scanner) undouble(text []byte) []byte {
	start := len(s.rewritten)
	for i := 0; i < len(text); i++ {
		s.rewritten = append(s.rewritten, text[i])
		if text[i] == '"' {
			i++
		}
	}
	return s.rewritten[start:]
}

func countLineEnds(text []byte) int64 {
	count := bytes.Count(text, []byte{'\n'})
	if bytes.IndexByte(text, '\r') >= 0 {
		count += bytes.Count(text, []byte{'\r'}) - bytes.Count(text, []byte("\r\n"))
	}
	return int64(count)
}

// skipLine steps over a line, whatever quotes it has, and reports whether more text may follow.
func (s *scanner) skipLine() bool {
	for {
		if end := bytes.IndexAny(s.Data[s.Pos:], "\r\n"); end >= 0 {
			s.Pos += end
		} else {
			s.Pos = len(s.Data)
		}
		if s.scanLineEnd() == nil {
			return s.Pos < len(s.Data) || s.InputErr == nil
		}
		if s.InputErr != nil {
			s.Pos = len(s.Data)
			return false
		}
		s.Fill()
	}
}

// atLastRecord reports whether only blank records follow the current one, which stays valid.
func (s *scanner) atLastRecord() bool {
	isFilled := func(c byte) bool { return c != s.delimiter && !parse.IsSpace(c) }
	for !slices.ContainsFunc(s.Data[s.Pos:], isFilled) {
		if s.InputErr != nil || len(s.Data)-s.Pos >= parse.MaxRowText {
			return s.ended()
		}
		// The cells keep the old window.
		start := min(s.start, s.Pos)
		kept, length := s.Data[start:], s.Pos-start
		s.Data, s.Pos = append(make([]byte, 0, max(2*len(kept), parse.WindowBytes)), kept...), 0
		s.Fill()
		s.start, s.Pos = 0, length
	}
	return false
}

// decodeCells makes the record UTF-8. The first record that is not ASCII tells the encoding, and
// the others must agree with it. No library does that: they judge a file by its start alone.
func (s *scanner) decodeCells() error {
	if isASCII(s.Data[s.start:s.Pos]) {
		return nil
	}
	record := s.record()
	refuse := func(problem string) error {
		return fault.Bad(fault.StateBadText, "%q %s; save the file as UTF-8, or name its encoding with encoding=",
			fault.Excerpt(record), problem)
	}
	switch valid := utf8.Valid(record); {
	case valid && s.charset == windows1252Text:
		return parse.Fatal(refuse("is UTF-8, but an earlier line is not"))
	case valid:
		s.charset = utf8Text
		return nil
	case s.charset == utf8Text:
		return refuse("is not valid UTF-8")
	case !isWesternText(record):
		return parse.Fatal(refuse("is neither UTF-8 nor Windows-1252"))
	}
	s.charset = windows1252Text
	for i := range s.cells {
		start := len(s.rewritten)
		for _, c := range s.cells[i].text {
			s.rewritten = utf8.AppendRune(s.rewritten, charmap.Windows1252.DecodeByte(c))
		}
		s.cells[i].text = s.rewritten[start:]
	}
	return nil
}

// isWesternText tells Windows-1252 from the encodings of other scripts, in which whole words are
// outside ASCII.
func isWesternText(text []byte) bool {
	const longestRun = 3
	run := 0
	for i, c := range text {
		switch {
		case c < utf8.RuneSelf:
			run = 0
		case charmap.Windows1252.DecodeByte(c) == utf8.RuneError:
			return false
		case i == 0 || text[i-1] != c:
			run++
		}
		if run > longestRun {
			return false
		}
	}
	return true
}

func isBlank(cells []cell) bool {
	for _, c := range cells {
		if c.quoted || len(bytes.TrimSpace(c.text)) > 0 {
			return false
		}
	}
	return true
}

func isASCII(text []byte) bool {
	var seen uint64
	for ; len(text) >= 8; text = text[8:] {
		seen |= binary.LittleEndian.Uint64(text)
	}
	for _, c := range text {
		seen |= uint64(c)
	}
	return seen&parse.HighBits == 0
}
