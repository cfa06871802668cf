package ingest

import (
	"bufio"
	"bytes"
	"cmp"
	"io"
	"mime"
	"slices"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"tarn/internal/base/fault"
	"tarn/internal/ingest/arrow"
	"tarn/internal/ingest/csv"
	"tarn/internal/ingest/debezium"
	"tarn/internal/ingest/infer"
	"tarn/internal/ingest/json"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parquet"
	"tarn/internal/ingest/parse"
)

// fileFormat is a format that is read.
type fileFormat struct {
	mediaTypes []string
	// hasSignature outranks Content-Type, which clients often set once for all their requests. It is
	// nil for text. resembles, if set, is asked when Content-Type names no format.
	hasSignature, resembles func(head []byte) bool
	read                    func(*load.File, *load.Assembler) error
	infer                   func(*load.File, *infer.Table) error
}

// formats ends with the one for files that resemble no other.
var formats = []fileFormat{
	{arrow.MediaTypes, arrow.HasSignature, arrow.Resembles, arrow.Read, arrow.Infer},
	{parquet.MediaTypes, parquet.HasSignature, nil, parquet.Read, parquet.Infer},
	{json.MediaTypes, nil, json.Resembles, json.Read, json.Infer},
	{csv.MediaTypes, nil, nil, csv.Read, csv.Infer},
}

// changeEvents is JSON too, so only an option chooses it.
var changeEvents = fileFormat{read: debezium.Read, infer: debezium.Infer}

// otherFiles has the signatures of compression, and of formats that are refused by name so that they
// are not taken for CSV.
var otherFiles = []struct{ prefix, name string }{
	{"\x1f\x8b", "gzip"},
	{"\x28\xb5\x2f\xfd", "zstd"},
	{"\x50\x2a\x4d\x18", "zstd"}, // A skippable frame, with which pzstd starts.
	{"PK\x03\x04", "a zip archive or a spreadsheet"},
	{"\xd0\xcf\x11\xe0", "a spreadsheet"},
	{"BZh91AY&SY", "compressed with bzip2"},
	{"\xfd7zXZ\x00", "compressed with xz"},
	{"\x04\x22\x4d\x18", "compressed with LZ4"},
	{"Obj\x01", "an Avro file"},
	{"SQLite format 3\x00", "a SQLite database"},
	{"%PDF-", "a PDF document"},
	{"<?xml", "XML"},
	{"\xff\xfe\x00\x00", "UTF-32 text"},
	{"\x00\x00\xfe\xff", "UTF-32 text"},
}

// headBytes is how much of a file recognise looks at.
const headBytes = 512

// recognise returns the format of a file that is not empty, or else its name in otherFiles.
func recognise(head []byte, mediaType string) (_ *fileFormat, other string) {
	for _, known := range otherFiles {
		if head[0] == known.prefix[0] && bytes.HasPrefix(head, []byte(known.prefix)) {
			return nil, known.name
		}
	}
	var declared *fileFormat
	for i := range formats {
		if format := &formats[i]; format.hasSignature != nil && format.hasSignature(head) {
			return format, ""
		} else if declared == nil && slices.Contains(format.mediaTypes, mediaType) {
			declared = format
		}
	}
	if declared != nil {
		return declared, ""
	}
	for i := range formats {
		if format := &formats[i]; format.resembles != nil && format.resembles(head) {
			return format, ""
		}
	}
	return &formats[len(formats)-1], ""
}

// media is a parsed Content-Type.
type media struct{ name, charset, boundary string }

func parseMedia(contentType string) media {
	name, _, hasParameters := strings.Cut(contentType, ";")
	parsed := media{name: strings.ToLower(strings.TrimSpace(name))}
	if hasParameters {
		// Malformed parameters count as none.
		_, parameters, _ := mime.ParseMediaType(contentType)
		parsed.charset, parsed.boundary = parameters["charset"], parameters["boundary"]
	}
	return parsed
}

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
