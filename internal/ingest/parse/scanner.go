package parse

import (
	"encoding/binary"
	"math/bits"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"tarn/internal/base/fault"
)

// maxDepth bounds the recursion over nested values.
const maxDepth = 128

var errTooDeep = fault.Bad(fault.StateLimit, "the JSON is nested deeper than the limit of %d", maxDepth)

// ErrCutShort means that the text ends inside a value.
var ErrCutShort = fault.Bad(fault.StateBadText, "the JSON ends before it is complete")

// Scanner reads the tokens of JSON text in memory. Unlike encoding/json it takes a bare NaN,
// keeps a number's digits, counts lines, and refuses text that is not Unicode.
type Scanner struct {
	Window
	Line  int64
	Depth int
	// NeedsMore is set on reaching the end of data: more text might have changed the outcome.
	NeedsMore bool
	unescaped []byte
}

// Reset starts on other text.
func (s *Scanner) Reset(data []byte) {
	*s = Scanner{Window: Window{Data: data}, Line: 1, unescaped: s.unescaped}
}

// Peek skips white space and returns the next byte, or 0 at the end.
func (s *Scanner) Peek() byte {
	for ; s.Pos < len(s.Data); s.Pos++ {
		switch c := s.Data[s.Pos]; {
		case c > ' ':
			return c
		case c == '\n':
			s.Line++
		case c != ' ' && c != '\t' && c != '\r':
			return c
		}
	}
	s.NeedsMore = true
	return 0
}

// Skip steps over c if that comes next.
func (s *Scanner) Skip(c byte) bool {
	if s.Peek() != c {
		return false
	}
	s.Pos++
	return true
}

// AtEnd reports whether only white space is left.
func (s *Scanner) AtEnd() bool { return s.Peek() == 0 && s.Pos == len(s.Data) }

// has reports whether count more bytes are there.
func (s *Scanner) has(count int) bool {
	enough := len(s.Data)-s.Pos >= count
	s.NeedsMore = s.NeedsMore || !enough
	return enough
}

// excerpt returns the start of what is left of the current line.
func (s *Scanner) excerpt() string {
	const limit = 40
	end := s.Pos
	for end < len(s.Data) && s.Data[end] != '\n' && s.Data[end] != '\r' &&
		(end-s.Pos < limit || !utf8.RuneStart(s.Data[end])) {
		end++
	}
	s.NeedsMore = s.NeedsMore || end == len(s.Data)
	return fault.Excerpt(s.Data[s.Pos:end])
}

// Unexpected refuses what comes next.
func (s *Scanner) Unexpected(wanted string) error {
	if s.AtEnd() {
		return ErrCutShort
	}
	return fault.Bad(fault.StateBadText, "invalid JSON: expected %s, found %#q", wanted, s.excerpt())
}

// Each calls visit at each element of the array or object whose opening bracket Peek returned.
func (s *Scanner) Each(closing byte, visit func(index int) error) error {
	s.Pos++
	s.Depth++
	if s.Depth > maxDepth {
		return errTooDeep
	}
	for index := 0; !s.Skip(closing); index++ {
		if index > 0 && !s.Skip(',') {
			return s.Unexpected("a comma or " + string(closing))
		}
		if err := visit(index); err != nil {
			return err
		}
	}
	s.Depth--
	return nil
}

// Members is Each for an object. The name is valid until the next string is read.
func (s *Scanner) Members(visit func(name []byte) error) error {
	return s.Each('}', func(int) error {
		name, err := s.Name()
		if err != nil {
			return err
		}
		return visit(name)
	})
}

// Name reads a member's name and its colon. The name is valid until the next string is read.
func (s *Scanner) Name() ([]byte, error) {
	if s.Peek() != '"' {
		return nil, s.Unexpected("a name in double quotes")
	}
	name, err := s.Text()
	if err == nil && !s.Skip(':') {
		err = s.Unexpected("a colon")
	}
	return name, err
}

// Text reads the string whose quote Peek returned. It is valid until the next string is read.
func (s *Scanner) Text() ([]byte, error) {
	s.Pos++
	s.unescaped = s.unescaped[:0]
	for {
		run, err := s.plainRun()
		if err != nil {
			return nil, err
		}
		if s.Data[s.Pos] == '"' {
			s.Pos++
			if len(s.unescaped) == 0 {
				return run, nil
			}
			s.unescaped = append(s.unescaped, run...)
			return s.unescaped, nil
		}
		char, err := s.escape()
		if err != nil {
			return nil, err
		}
		s.unescaped = utf8.AppendRune(append(s.unescaped, run...), char)
	}
}

// plainRun reads a string's characters up to the next quote or backslash.
func (s *Scanner) plainRun() ([]byte, error) {
	rest := s.Data[s.Pos:]
	var seen uint64
	i := 0
	for ; len(rest)-i >= 8; i += 8 {
		word := binary.LittleEndian.Uint64(rest[i:])
		if found := FirstBelow(word, ' ') | FirstEqual(word, '"') | FirstEqual(word, '\\'); found != 0 {
			i, seen = i+bits.TrailingZeros64(found)/8, seen|word&(found-1)
			break
		}
		seen |= word
	}
	for ; i < len(rest); i++ {
		c := rest[i]
		if c >= ' ' && c != '"' && c != '\\' {
			seen |= uint64(c)
			continue
		}
		s.Pos += i
		switch {
		case c < ' ':
			return nil, fault.Bad(fault.StateBadText,
				"invalid JSON: the string %q has a raw %q; close the string or escape the character",
				fault.Excerpt(rest[:i]), c)
		case seen&HighBits != 0 && !utf8.Valid(rest[:i]):
			return nil, fault.Bad(fault.StateBadText,
				"%q is not valid UTF-8; save the file as UTF-8, or name its encoding with encoding=",
				fault.Excerpt(rest[:i]))
		}
		return rest[:i], nil
	}
	s.NeedsMore = true
	return nil, ErrCutShort
}

var escapes = [256]rune{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func (s *Scanner) escape() (rune, error) {
	if !s.has(2) {
		return 0, ErrCutShort
	}
	if char := escapes[s.Data[s.Pos+1]]; char != 0 {
		s.Pos += 2
		return char, nil
	}
	first, ok := s.codeUnit()
	if !ok {
		return 0, s.Unexpected(`an escape such as \n or \u00e9`)
	}
	if !utf16.IsSurrogate(first) {
		return first, nil
	}
	second, _ := s.codeUnit()
	if char := utf16.DecodeRune(first, second); char != utf8.RuneError {
		return char, nil
	}
	return 0, fault.Bad(fault.StateBadText, `\u%04x is a lone surrogate, not a character`, first)
}

// codeUnit reads \uXXXX if that comes next.
func (s *Scanner) codeUnit() (rune, bool) {
	const width = len(`\uXXXX`)
	if !s.has(width) || s.Data[s.Pos] != '\\' || s.Data[s.Pos+1] != 'u' {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(s.Data[s.Pos+2:s.Pos+width]), 16, 16)
	if err != nil {
		return 0, false
	}
	s.Pos += width
	return rune(unit), true
}

// SkipValue checks the syntax of the next value and steps over it.
func (s *Scanner) SkipValue() (err error) {
	switch s.Peek() {
	case '"':
		_, err = s.Text()
	case '[':
		err = s.Each(']', func(int) error { return s.SkipValue() })
	case '{':
		err = s.Members(func([]byte) error { return s.SkipValue() })
	default:
		_, _, err = s.Word()
	}
	return err
}

// WordKind classifies the values that have neither quotes nor brackets.
type WordKind int

// The kinds of word.
const (
	NumberWord WordKind = iota
	NonFiniteWord
	BooleanWord
	NullWord
)

// Word reads such a value, after Peek.
func (s *Scanner) Word() ([]byte, WordKind, error) {
	rest := s.Data[s.Pos:]
	number := numberLength(rest)
	end := number
	for end < len(rest) && isWordByte(rest[end]) {
		end++
	}
	s.NeedsMore = s.NeedsMore || end == len(rest)
	word, kind := rest[:end], NumberWord
	if number == 0 || end > number && !isExponent(word[number:]) {
		switch string(word) {
		case "null":
			kind = NullWord
		case "true", "false":
			kind = BooleanWord
		case "NaN", "Infinity", "-Infinity":
			kind = NonFiniteWord
		default:
			return nil, 0, s.Unexpected("a value")
		}
	}
	s.Pos += end
	return word, kind, nil
}

func isWordByte(c byte) bool {
	return IsDigit(c) || IsLetter(c) || c == '-' || c == '.' || c == '+'
}

// numberLength measures the JSON number at the start of text, without its exponent. It is 0 if there is none.
func numberLength(text []byte) int {
	start := 0
	if len(text) > 0 && text[0] == '-' {
		start++
	}
	end := pastDigits(text, start)
	switch {
	case end == start, text[start] == '0' && end > start+1:
		return 0
	case end+1 < len(text) && text[end] == '.' && IsDigit(text[end+1]):
		return pastDigits(text, end+1)
	}
	return end
}

func pastDigits(text []byte, at int) int {
	for at < len(text) && IsDigit(text[at]) {
		at++
	}
	return at
}
