package ingest

import (
	"strconv"
	"unicode/utf16"
	"unicode/utf8"

	"tarn/internal/base/fault"
)

// maxDepth bounds the recursion over nested values.
const maxDepth = 128

var (
	errTooDeep  = fault.Bad(fault.StateLimit, "the JSON is nested deeper than the limit of %d", maxDepth)
	errCutShort = fault.Bad(fault.StateBadText, "the JSON ends before it is complete")
)

// scanner reads the tokens of JSON text in memory. Unlike encoding/json it takes a bare NaN,
// keeps a number's digits, counts lines, and refuses text that is not Unicode.
type scanner struct {
	window
	line  int64
	depth int
	// starved is set on reaching the end of data: more text might have changed the outcome.
	starved   bool
	unescaped []byte
}

func (s *scanner) reset(data []byte) {
	*s = scanner{window: window{data: data}, line: 1, unescaped: s.unescaped}
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.data); s.pos++ {
		switch c := s.data[s.pos]; {
		case c > ' ':
			return c
		case c == '\n':
			s.line++
		case c != ' ' && c != '\t' && c != '\r':
			return c
		}
	}
	s.starved = true
	return 0
}

func (s *scanner) skip(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

func (s *scanner) atEnd() bool { return s.peek() == 0 && s.pos == len(s.data) }

// has reports whether count more bytes are there.
func (s *scanner) has(count int) bool {
	enough := len(s.data)-s.pos >= count
	s.starved = s.starved || !enough
	return enough
}

// excerpt returns the start of what is left of the current line.
func (s *scanner) excerpt() string {
	const limit = 40
	end := s.pos
	for end < len(s.data) && s.data[end] != '\n' && s.data[end] != '\r' && (end-s.pos < limit || !utf8.RuneStart(s.data[end])) {
		end++
	}
	s.starved = s.starved || end == len(s.data)
	return fault.Excerpt(s.data[s.pos:end])
}

func (s *scanner) unexpected(wanted string) error {
	if s.atEnd() {
		return errCutShort
	}
	return fault.Bad(fault.StateBadText, "invalid JSON: expected %s, found %#q", wanted, s.excerpt())
}

// enter steps over the opening bracket that peek returned.
func (s *scanner) enter() error {
	s.pos++
	s.depth++
	if s.depth > maxDepth {
		return errTooDeep
	}
	return nil
}

// each calls visit at each element of the array or object whose opening bracket peek returned.
func (s *scanner) each(closing byte, visit func(index int) error) error {
	if err := s.enter(); err != nil {
		return err
	}
	for index := 0; !s.skip(closing); index++ {
		if index > 0 && !s.skip(',') {
			return s.unexpected("a comma or " + string(closing))
		}
		if err := visit(index); err != nil {
			return err
		}
	}
	s.depth--
	return nil
}

// members is Each for an object. The name is valid until the next string is read.
func (s *scanner) members(visit func(name []byte) error) error {
	return s.each('}', func(int) error {
		name, err := s.name()
		if err != nil {
			return err
		}
		return visit(name)
	})
}

// name reads a member's name and its colon. The name is valid until the next string is read.
func (s *scanner) name() ([]byte, error) {
	if s.peek() != '"' {
		return nil, s.unexpected("a name in double quotes")
	}
	name, err := s.text()
	if err == nil && !s.skip(':') {
		err = s.unexpected("a colon")
	}
	return name, err
}

// text reads the string whose quote peek returned. It is valid until the next string is read.
func (s *scanner) text() ([]byte, error) {
	s.pos++
	s.unescaped = s.unescaped[:0]
	for {
		run, err := s.plainRun()
		if err != nil {
			return nil, err
		}
		if s.data[s.pos] == '"' {
			s.pos++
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
func (s *scanner) plainRun() ([]byte, error) {
	rest := s.data[s.pos:]
	var seen byte
	for i, c := range rest {
		if c >= ' ' && c != '"' && c != '\\' {
			seen |= c
			continue
		}
		s.pos += i
		switch {
		case c < ' ':
			return nil, fault.Bad(fault.StateBadText,
				"invalid JSON: the string %q has a raw %q; close the string or escape the character", fault.Excerpt(rest[:i]), c)
		case seen >= utf8.RuneSelf && !utf8.Valid(rest[:i]):
			return nil, fault.Bad(fault.StateBadText,
				"%q is not valid UTF-8; save the file as UTF-8, or name its encoding with encoding=", fault.Excerpt(rest[:i]))
		}
		return rest[:i], nil
	}
	s.starved = true
	return nil, errCutShort
}

var escapes = [256]rune{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

func (s *scanner) escape() (rune, error) {
	if !s.has(2) {
		return 0, errCutShort
	}
	if char := escapes[s.data[s.pos+1]]; char != 0 {
		s.pos += 2
		return char, nil
	}
	first, ok := s.codeUnit()
	if !ok {
		return 0, s.unexpected(`an escape such as \n or \u00e9`)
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
func (s *scanner) codeUnit() (rune, bool) {
	const width = len(`\uXXXX`)
	if !s.has(width) || s.data[s.pos] != '\\' || s.data[s.pos+1] != 'u' {
		return 0, false
	}
	unit, err := strconv.ParseUint(string(s.data[s.pos+2:s.pos+width]), 16, 16)
	if err != nil {
		return 0, false
	}
	s.pos += width
	return rune(unit), true
}

// skipValue checks the syntax of the next value and steps over it.
func (s *scanner) skipValue() (err error) {
	switch s.peek() {
	case '"':
		_, err = s.text()
	case '[':
		err = s.each(']', func(int) error { return s.skipValue() })
	case '{':
		err = s.members(func([]byte) error { return s.skipValue() })
	default:
		_, _, err = s.word()
	}
	return err
}

// wordKind classifies the values that have neither quotes nor brackets.
type wordKind int

const (
	numberWord wordKind = iota
	nonFiniteWord
	booleanWord
	nullWord
)

// word reads such a value, after peek.
func (s *scanner) word() ([]byte, wordKind, error) {
	rest := s.data[s.pos:]
	end := 0
	for end < len(rest) && isWordByte(rest[end]) {
		end++
	}
	s.starved = s.starved || end == len(rest)
	word, kind := rest[:end], numberWord
	if !isJSONNumber(word) {
		switch string(word) {
		case "null":
			kind = nullWord
		case "true", "false":
			kind = booleanWord
		case "NaN", "Infinity", "-Infinity":
			kind = nonFiniteWord
		default:
			return nil, 0, s.unexpected("a value")
		}
	}
	s.pos += end
	return word, kind, nil
}

func isWordByte(c byte) bool {
	return isDigit(c) || isLetter(c) || c == '-' || c == '.' || c == '+'
}

func isJSONNumber(word []byte) bool {
	if len(word) > 0 && word[0] == '-' {
		word = word[1:]
	}
	rest, ok := cutDigits(word)
	if !ok || word[0] == '0' && len(word)-len(rest) > 1 {
		return false
	}
	if len(rest) > 0 && rest[0] == '.' {
		rest, ok = cutDigits(rest[1:])
	}
	return ok && (len(rest) == 0 || isExponent(rest))
}
