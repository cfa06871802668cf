package loadgen

import (
	"bytes"
	"fmt"
	"strconv"
	"unicode"
)

// wrongAnswer shows what was asked and what came back, with why that is wrong.
func wrongAnswer(why error, req, ans fmt.Stringer) error {
	return fmt.Errorf("%w\n  request: %s\n  answer:  %s", why, req, ans)
}

// excerpt keeps a body short enough for an error message.
func excerpt(body []byte) string {
	const maxBytes = 400
	if len(body) > maxBytes {
		return fmt.Sprintf("%s... (%d bytes)", printable(body[:maxBytes]), len(body))
	}
	return printable(bytes.TrimSpace(body))
}

// printable quotes the bytes of a binary protocol.
func printable(text []byte) string {
	if bytes.ContainsFunc(text, func(r rune) bool { return r != '\n' && unicode.IsControl(r) }) {
		return strconv.Quote(string(text))
	}
	return string(text)
}
