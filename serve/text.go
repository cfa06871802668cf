package serve

import (
	"bytes"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// withoutMark returns text as UTF-8, if a byte order mark says what it is. Editors on Windows
// save SQL files that way.
func withoutMark(text []byte) ([]byte, error) {
	if len(text) < 2 || text[0] < 0xfe {
		return bytes.TrimPrefix(text, []byte("\ufeff")), nil
	}
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	return decoded, err
}
