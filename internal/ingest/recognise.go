package ingest

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"strings"

	"golang.org/x/text/transform"

	"tarn/internal/fault"
)

// bodyKind names a format as a message would.
type bodyKind string

const (
	emptyBody       bodyKind = "empty"
	jsonBody        bodyKind = "JSON"
	arrowStreamBody bodyKind = "an Arrow stream"
	arrowFileBody   bodyKind = "an Arrow file"
	csvBody         bodyKind = "CSV"
	tsvBody         bodyKind = "TSV"
	parquetBody     bodyKind = "Parquet"
	gzipBody        bodyKind = "compressed with gzip"
	zstdBody        bodyKind = "compressed with zstd"
	zipBody         bodyKind = "a zip archive or a spreadsheet"
	utf32Body       bodyKind = "UTF-32 text"
	otherBody       bodyKind = "CSV, TSV or some other format"
)

const arrowFileMagic = "ARROW1"

// signatures outrank Content-Type, which clients often set once for all their requests.
var signatures = []struct {
	prefix string
	kind   bodyKind
}{
	{arrowFileMagic + "\x00\x00", arrowFileBody},
	{"\xff\xff\xff\xff", arrowStreamBody},
	{"PAR1", parquetBody},
	{"\x1f\x8b", gzipBody},
	{"\x28\xb5\x2f\xfd", zstdBody},
	{"PK\x03\x04", zipBody},
	{"\xff\xfe\x00\x00", utf32Body},
	{"\x00\x00\xfe\xff", utf32Body},
}

var mediaTypes = map[string]bodyKind{
	"application/json":                    jsonBody,
	"application/x-ndjson":                jsonBody,
	"application/ndjson":                  jsonBody,
	"application/jsonl":                   jsonBody,
	"application/vnd.apache.arrow.stream": arrowStreamBody,
	"application/vnd.apache.arrow.file":   arrowStreamBody, // A real file has its signature.
	"application/vnd.apache.parquet":      parquetBody,
	"text/csv":                            csvBody,
	"text/tab-separated-values":           tsvBody,
}

// headBytes is how much of a body recognise looks at.
const headBytes = 64

// recognise tells the format of a body and returns its content, as UTF-8 if it is text.
func recognise(input *bufio.Reader, contentType string) (bodyKind, io.Reader, error) {
	// A shorter body is fine, and source keeps any failure.
	head, _ := input.Peek(headBytes)
	if len(head) == 0 {
		return emptyBody, input, nil
	}
	switch kind := kindOf(head, contentType); kind {
	case arrowStreamBody, arrowFileBody:
		return kind, input, nil
	case jsonBody:
		order, markBytes := textEncoding(head)
		_, err := input.Discard(markBytes)
		if order != nil {
			return kind, transform.NewReader(input, utf16Decoder{order: order}), err
		}
		return kind, input, err
	default:
		return kind, nil, fault.Unsupported("the body is %s, which is not supported yet; send JSON objects, a JSON array of objects or Arrow IPC", kind)
	}
}

func kindOf(head []byte, contentType string) bodyKind {
	for _, signature := range signatures {
		if bytes.HasPrefix(head, []byte(signature.prefix)) {
			return signature.kind
		}
	}
	mediaType, _, _ := strings.Cut(contentType, ";")
	if kind, ok := mediaTypes[strings.ToLower(strings.TrimSpace(mediaType))]; ok {
		return kind
	}
	// Before version 0.15 an Arrow stream began with the length of its schema, a multiple of 4.
	if len(head) >= 8 && head[0]%4 == 0 && head[2] == 0 && head[3] == 0 && head[4] != 0 {
		return arrowStreamBody
	}
	_, markBytes := textEncoding(head)
	// Zeros are the high bytes of UTF-16.
	text := bytes.TrimLeft(head[markBytes:], " \t\r\n\x00")
	if len(text) == 0 || text[0] == '{' || text[0] == '[' {
		return jsonBody
	}
	return otherBody
}

const utf8Mark = "\xef\xbb\xbf"

// textEncoding returns the byte order of UTF-16, or nil for UTF-8, and the size of a byte order mark.
func textEncoding(head []byte) (order binary.ByteOrder, markBytes int) {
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
