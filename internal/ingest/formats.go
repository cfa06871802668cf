package ingest

import (
	"bytes"
	"mime"
	"slices"
	"strings"

	"tarn/internal/ingest/arrow"
	"tarn/internal/ingest/csv"
	"tarn/internal/ingest/infer"
	"tarn/internal/ingest/json"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parquet"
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
