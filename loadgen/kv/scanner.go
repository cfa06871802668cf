package kv

// A scanner reads text of a known form without allocating. After a mismatch it stays failed,
// so that callers test once, at the end.
type scanner struct {
	rest   []byte
	failed bool
}

// accept skips text if it comes next.
func (s *scanner) accept(text string) bool {
	if len(s.rest) < len(text) || string(s.rest[:len(text)]) != text {
		return false
	}
	s.rest = s.rest[len(text):]
	return true
}

func (s *scanner) expect(text string) {
	if !s.accept(text) {
		s.failed = true
	}
}

// number reads an unsigned decimal integer.
func (s *scanner) number() int64 {
	const maxDigits = 18 // cannot overflow
	var value int64
	digits := 0
	for digits < len(s.rest) && '0' <= s.rest[digits] && s.rest[digits] <= '9' {
		value = value*10 + int64(s.rest[digits]-'0')
		digits++
	}
	if digits == 0 || digits > maxDigits {
		s.failed = true
	}
	s.rest = s.rest[digits:]
	return value
}

// skipName skips the name of a JSON member, whatever it is, and its colon.
func (s *scanner) skipName() {
	s.expect(`"`)
	for len(s.rest) > 0 && s.rest[0] != '"' {
		if !s.accept(`\"`) && !s.accept(`\\`) {
			s.rest = s.rest[1:]
		}
	}
	s.expect(`":`)
}

// matched reports whether all of the text was read and had the expected form.
func (s *scanner) matched() bool { return !s.failed && len(s.rest) == 0 }
