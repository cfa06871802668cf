package serve

import (
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// withoutMark returns text as UTF-8, if a byte order mark says what it is. Editors on Windows
// save SQL files that way.
func withoutMark(text []byte) ([]byte, error) {
	// The decoder copies, and text that starts with ASCII has no mark.
	if len(text) == 0 || text[0] < utf8.RuneSelf {
		return text, nil
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	return decoded, err
}
