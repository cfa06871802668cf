package ingest

import (
	"bytes"
	"unicode/utf8"
)

func isDigit(c byte) bool  { return c-'0' <= 9 }
func isLetter(c byte) bool { return (c|0x20)-'a' < 26 }

func isASCII(text []byte) bool {
	var seen byte
	for _, c := range text {
		seen |= c
	}
	return seen < utf8.RuneSelf
}

func cutDigits(text []byte) (rest []byte, found bool) {
	digits, rest := cutRun(text, isDigit)
	return rest, len(digits) > 0
}

// cutRun splits off the leading bytes that belong.
func cutRun(text []byte, belongs func(byte) bool) (run, rest []byte) {
	count := 0
	for count < len(text) && belongs(text[count]) {
		count++
	}
	return text[:count], text[count:]
}

// cutAny removes the first of the prefixes that text has.
func cutAny(text []byte, prefixes ...string) (rest []byte, found string) {
	for _, prefix := range prefixes {
		if len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix {
			return text[len(prefix):], prefix
		}
	}
	return text, ""
}

// isAny reports whether text is one of the words, in any case.
func isAny(text []byte, words ...string) bool {
	for _, word := range words {
		if len(text) == len(word) && bytes.EqualFold(text, []byte(word)) {
			return true
		}
	}
	return false
}
