package ingest

import (
	"bufio"
	"bytes"
	"cmp"
	"io"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tarn/internal/base/fault"
	"tarn/internal/ingest/parse"
)

var (
	utf16LE = unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	utf16BE = unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
)

// unicodeForm returns the encoding that a text's first bytes show, or nil, and the size of its byte
// order mark. UTF-16 without a mark shows by a zero byte, which x/text does not look for.
func unicodeForm(head []byte) (form encoding.Encoding, markBytes int) {
	_, mark := parse.CutAny(head, "\ufeff", "\xff\xfe", "\xfe\xff")
	switch {
	case mark == "\ufeff":
		form = unicode.UTF8
	case mark == "\xff\xfe", len(head) > 1 && head[1] == 0:
		form = utf16LE
	case mark == "\xfe\xff", len(head) > 1 && head[0] == 0:
		form = utf16BE
	}
	return form, len(mark)
}

// decodeText returns input as UTF-8 if its first bytes or the sender tell its encoding. Otherwise
// it returns input as it is, and sure is false.
func decodeText(input *bufio.Reader, head []byte, named encoding.Encoding) (text io.Reader, sure bool) {
	form, markBytes := unicodeForm(head)
	_, _ = input.Discard(markBytes) // The mark is in the buffer.
	form = cmp.Or(form, named)
	if form == nil || form == unicode.UTF8 {
		return input, form != nil
	}
	return transform.NewReader(input, strictDecoder{form.NewDecoder(), form}), true
}

// declaredEncoding reads a Content-Type's charset. It passes over those that clients send by
// default, whatever the file, and that are recognised anyway.
func declaredEncoding(charset string) encoding.Encoding {
	declared, _ := htmlindex.Get(charset)
	if declared == encoding.Replacement || declared == charmap.Windows1252 || declared == unicode.UTF8 {
		return nil
	}
	return declared
}

// strictDecoder refuses the bytes that x/text silently replaces with U+FFFD.
type strictDecoder struct {
	transform.Transformer
	form encoding.Encoding
}

func (d strictDecoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	written, read, err = d.Transformer.Transform(dst, src, atEOF)
	at := bytes.Index(dst[:written], []byte("\ufffd"))
	if at < 0 {
		return written, read, err
	}
	if d.form != utf16LE && d.form != utf16BE {
		return at, read, fault.Bad(fault.StateBadText,
			"the text is not in the encoding that was named; correct encoding=")
	}
	// UTF-16 can hold U+FFFD itself, and is sound as far as it encodes back to the same bytes.
	sound, _ := d.form.NewEncoder().Bytes(dst[:written])
	for i := range sound {
		if i == read || sound[i] != src[i] {
			before, _ := d.form.NewDecoder().Bytes(sound[:i&^1])
			return len(before), read, errBadUTF16
		}
	}
	return written, read, err
}

var errBadUTF16 = fault.Bad(fault.StateBadText,
	"the text is not valid UTF-16: it has a lone surrogate or ends inside a character")
