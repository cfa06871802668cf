package ingest

import (
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/transform"

	"tarn/internal/fault"
)

var errBadUTF16 = fault.Bad(fault.StateBadText, "the text is not valid UTF-16: it has a lone surrogate or ends inside a character")

// utf16Decoder refuses what x/text's decoder would silently replace with U+FFFD.
type utf16Decoder struct {
	transform.NopResetter
	order binary.ByteOrder
}

func (d utf16Decoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for len(src)-read >= 2 {
		char, width := rune(d.order.Uint16(src[read:])), 2
		if utf16.IsSurrogate(char) {
			if width = 4; len(src)-read < width {
				break
			}
			if char = utf16.DecodeRune(char, rune(d.order.Uint16(src[read+2:]))); char == utf8.RuneError {
				return written, read, errBadUTF16
			}
		}
		if len(dst)-written < utf8.UTFMax {
			return written, read, transform.ErrShortDst
		}
		written += utf8.EncodeRune(dst[written:], char)
		read += width
	}
	switch {
	case read == len(src):
		return written, read, nil
	case atEOF:
		return written, read, errBadUTF16
	}
	return written, read, transform.ErrShortSrc
}
