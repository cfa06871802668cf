package ingest

import (
	"bytes"
	"mime"
	"strings"

	"tarn/internal/base/parquetmeta"
)

// fileKind names a format as a message would.
type fileKind string

const (
	jsonFile        fileKind = "JSON"
	csvFile         fileKind = "CSV"
	arrowStreamFile fileKind = "an Arrow stream"
	arrowFile       fileKind = "an Arrow file"
	parquetFile     fileKind = "Parquet"
	gzipFile        fileKind = "gzip"
	zstdFile        fileKind = "zstd"
)

const arrowFileMagic = "ARROW1"

// signatures outrank Content-Type, which clients often set once for all their requests. The
// formats that are not read are here so that they are refused by name, and not taken for CSV.
var signatures = []struct {
	prefix string
	kind   fileKind
}{
	{arrowFileMagic + "\x00\x00", arrowFile},
	{"\xff\xff\xff\xff", arrowStreamFile},
	{"\x1f\x8b", gzipFile},
	{"\x28\xb5\x2f\xfd", zstdFile},
	{"\x50\x2a\x4d\x18", zstdFile}, // A skippable frame, with which pzstd starts.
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

const tsvMediaType = "text/tab-separated-values"

var mediaTypes = map[string]fileKind{
	"application/json":                    jsonFile,
	"application/x-ndjson":                jsonFile,
	"application/ndjson":                  jsonFile,
	"application/jsonl":                   jsonFile,
	"application/vnd.apache.arrow.stream": arrowStreamFile,
	"application/vnd.apache.arrow.file":   arrowStreamFile, // A real file has its signature.
	"application/vnd.apache.parquet":      parquetFile,
	"text/csv":                            csvFile,
	tsvMediaType:                          csvFile,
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

// headBytes is how much of a file recognise looks at.
const headBytes = 512

func recognise(head []byte, mediaType string) fileKind {
	for _, signature := range signatures {
		if bytes.HasPrefix(head, []byte(signature.prefix)) {
			return signature.kind
		}
	}
	if startsAsParquet(head) {
		return parquetFile
	}
	if kind, ok := mediaTypes[mediaType]; ok {
		return kind
	}
	// Before version 0.15 an Arrow stream began with the length of its schema, a multiple of 4.
	if len(head) >= 8 && head[0]%4 == 0 && head[2] == 0 && head[3] == 0 && head[4] != 0 {
		return arrowStreamFile
	}
	if _, markBytes := unicodeForm(head); startsAsJSON(head[markBytes:]) {
		return jsonFile
	}
	return csvFile
}

// startsAsParquet looks past the signature, since a CSV header can start with the same letters.
func startsAsParquet(head []byte) bool {
	if rest, ok := bytes.CutPrefix(head, []byte(parquetmeta.EncryptedMagic)); ok {
		// A plain column starts with a page's header, and an encrypted one with that header's length.
		const pageHeader = 0x15
		return len(rest) >= 4 && (rest[0] == pageHeader || rest[2] == 0 && rest[3] == 0)
	}
	rest, ok := bytes.CutPrefix(head, []byte(parquetmeta.Magic))
	return ok && (len(rest) == 0 || rest[0] < ' ' && !isSpace(rest[0]) || bytes.IndexByte(rest, 0) >= 0)
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\r' || c == '\n' }

func startsAsJSON(head []byte) bool {
	// Zeros are the high bytes of UTF-16.
	const padding = " \t\r\n\x00"
	text := bytes.TrimLeft(head, padding)
	if _, preface := cutAny(text, "```", "//", "/*"); preface != "" {
		// JSON has no comments or code fences, but its reader says so better than the CSV reader.
		_, rest, _ := bytes.Cut(text, []byte{'\n'})
		return len(rest) > 0 && startsAsJSON(rest)
	}
	if len(text) == 0 || text[0] == '{' {
		return true
	}
	// SQL Server puts brackets around the names in a header.
	inside := bytes.TrimLeft(text[1:], padding)
	return text[0] == '[' && (len(inside) == 0 || !isLetter(inside[0]) || bytes.HasPrefix(inside, []byte("null")))
}
