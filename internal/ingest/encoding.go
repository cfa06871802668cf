package ingest

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/transform"

	"tarn/internal/base/fault"
)

const utf8Mark = "\xef\xbb\xbf"

// unicodeForm returns the byte order of UTF-16, or nil for UTF-8, and the size of a byte order mark.
func unicodeForm(head []byte) (order binary.ByteOrder, markBytes int) {
	switch {
	case len(head) < 2:
		return nil, 0
	case bytes.HasPrefix(head, []byte(utf8Mark)):
		return nil, len(utf8Mark)
	case head[0] == 0xff && head[1] == 0xfe:
		return binary.LittleEndian, 2
	case head[0] == 0xfe && head[1] == 0xff:
		return binary.BigEndian, 2
	case head[1] == 0:
		return binary.LittleEndian, 0
	case head[0] == 0:
		return binary.BigEndian, 0
	}
	return nil, 0
}

// decodeText returns input as UTF-8 if its first bytes or the sender tell its encoding. Otherwise
// it returns input as it is, and sure is false.
func decodeText(input *bufio.Reader, head []byte, named encoding.Encoding) (text io.Reader, sure bool) {
	order, markBytes := unicodeForm(head)
	_, _ = input.Discard(markBytes) // The mark is in the buffer.
	switch {
	case order != nil:
		return transform.NewReader(input, utf16Decoder{order: order}), true
	case markBytes > 0 || named == nil:
		return input, markBytes > 0
	}
	switch name, _ := htmlindex.Name(named); name {
	case "utf-8":
		return input, true
	case "utf-16le":
		return transform.NewReader(input, utf16Decoder{order: binary.LittleEndian}), true
	case "utf-16be":
		return transform.NewReader(input, utf16Decoder{order: binary.BigEndian}), true
	}
	return transform.NewReader(input, strictDecoder{named.NewDecoder()}), true
}

// declaredEncoding reads a Content-Type's charset. It passes over those that clients send by
// default, whatever the file, and that are recognised anyway.
func declaredEncoding(charset string) encoding.Encoding {
	declared, err := htmlindex.Get(charset)
	if err != nil || declared == encoding.Replacement || declared == charmap.Windows1252 {
		return nil
	}
	if name, _ := htmlindex.Name(declared); name == "utf-8" {
		return nil
	}
	return declared
}

// strictDecoder refuses the bytes that a legacy encoding's decoder replaces with U+FFFD.
type strictDecoder struct{ transform.Transformer }

func (d strictDecoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	written, read, err = d.Transformer.Transform(dst, src, atEOF)
	if at := bytes.Index(dst[:written], []byte(string(utf8.RuneError))); at >= 0 {
		return at, read, fault.Bad(fault.StateBadText, "the text is not in the encoding that was named; correct encoding=")
	}
	return written, read, err
}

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
