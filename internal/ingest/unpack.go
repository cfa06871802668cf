package ingest

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"mime"
	"mime/multipart"
	"strconv"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"tarn/internal/base/fault"
	"tarn/internal/ingest/load"
	"tarn/internal/ingest/parse"
)

type fileSink interface {
	readFile(*load.File, *fileFormat) error
}

// unpacker takes a body apart into its files.
type unpacker struct {
	sink fileSink
	// Each stage has its own count: the body, what decompression gives, and file.Decoded.
	received, inflated load.Quota
	body               source
	file               load.File
}

func (u *unpacker) unpack(body io.Reader, options *load.Options, sink fileSink) error {
	limit, f := load.Quota{Limit: options.MaxBytes}, &u.file
	u.sink, u.received, u.inflated = sink, limit, limit
	f.Options, f.Decoded, f.Omit.Omissions = options, limit, options.Omit
	defer func() { u.body.input, *f = nil, load.File{Buffer: f.Buffer} }()
	if spooled, ok := body.(spooledBody); ok {
		f.Stored = spooled.SectionReader
	}
	u.body.reset(body, &u.received)
	err := u.open(u.body.buffer, parseMedia(options.ContentType), 0)
	if err == nil {
		err = f.Omit.CheckUsed()
	}
	return u.body.explain(err, errReadingBody)
}

func errReadingBody(cause error) error {
	if errors.Is(cause, io.ErrUnexpectedEOF) {
		return fault.Bad(fault.StateBadData, "the body was cut short: %w", cause)
	}
	return fmt.Errorf("read the body: %w", cause)
}

// maxLayers allows for compressed parts in a compressed body, and stops an archive that holds itself.
const maxLayers = 4

func (u *unpacker) open(input *bufio.Reader, declared media, layers int) error {
	// A shorter file is fine, and its source keeps any failure.
	head, _ := input.Peek(headBytes)
	if len(head) == 0 {
		return nil
	}
	if layers > maxLayers {
		return fault.Bad(fault.StateLimit, "the body has more than %d layers of compression and parts", maxLayers)
	}
	f := &u.file
	if layers > 0 {
		f.Stored = nil
	}
	format, other := recognise(head, declared.name)
	switch {
	case other == "gzip", other == "zstd":
		return u.inflate(input, other, declared, layers+1)
	case strings.HasPrefix(declared.name, "multipart/"):
		return u.openParts(input, declared.boundary, layers+1)
	case format == nil:
		return fault.Unsupported(
			"the file is %s; send JSON, CSV, TSV, Parquet or Arrow, plain or compressed with gzip or zstd", other)
	case f.Options.Debezium && format.hasSignature != nil:
		return fault.Bad(fault.StateBadParameter, "format=debezium is for JSON, and the file is Arrow or Parquet")
	case f.Options.Debezium:
		format = &changeEvents
	}
	f.Content, f.Head, f.MediaType = input, head, declared.name
	text := format.hasSignature == nil
	if text {
		named := f.Options.Encoding
		if named == nil && declared.charset != "" {
			named = declaredEncoding(declared.charset)
		}
		f.Content, f.Unicode = decodeText(input, head, named)
	}
	if err := f.Omit.Open(f.Name, text); err != nil {
		return err
	}
	return u.sink.readFile(f, format)
}

// maxZstdWindow is the most memory that the zstd command gives a file unless it is told to.
const maxZstdWindow = 128 << 20

func (u *unpacker) inflate(input io.Reader, kind string, declared media, layers int) error {
	describe := func(cause error) error {
		return fault.Bad(fault.StateBadData, "the %s data is damaged or cut short: %w", kind, cause)
	}
	reader, err := newInflater(input, kind, maxZstdWindow)
	if err != nil {
		return describe(err)
	}
	defer reader.Close()
	var inflated source
	inflated.reset(reader, &u.inflated)
	err = u.open(inflated.buffer, declared, layers)
	if err == nil {
		// The checksum is at the end, which the reader of the content may not have needed.
		_, err = io.Copy(io.Discard, &inflated)
	}
	return inflated.explain(err, describe)
}

func newInflater(input io.Reader, kind string, maxWindow uint64) (io.ReadCloser, error) {
	if kind == "gzip" {
		return gzip.NewReader(input)
	}
	reader, err := zstd.NewReader(input, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
	if err != nil {
		return nil, err
	}
	return reader.IOReadCloser(), nil
}

// usualZstdWindow is the most that the zstd command takes at its ordinary levels.
const usualZstdWindow = 8 << 20

// InflatedSize returns the size of the text in a gzip or zstd body. It returns false for any other
// body, and for text of more than limit bytes.
func InflatedSize(body io.Reader, limit int64) (size int64, known bool) {
	input := bufio.NewReaderSize(body, headBytes)
	head, _ := input.Peek(headBytes)
	if len(head) == 0 {
		return 0, false
	}
	_, kind := recognise(head, "")
	if kind != "gzip" && kind != "zstd" {
		return 0, false
	}
	reader, err := newInflater(input, kind, usualZstdWindow)
	if err != nil {
		return 0, false
	}
	defer reader.Close()
	text := bufio.NewReaderSize(reader, headBytes)
	if head, _ = text.Peek(headBytes); len(head) == 0 {
		return 0, false
	}
	if format, _ := recognise(head, ""); format == nil || format.hasSignature != nil {
		return 0, false
	}
	size, err = io.CopyN(io.Discard, text, limit+1)
	return size, errors.Is(err, io.EOF)
}

// source remembers how its input ended, because buffers and decoders above it may not pass that on.
type source struct {
	input io.Reader
	// bytes is nil if the input is counted elsewhere.
	bytes *load.Quota
	// buffer reads from the source.
	buffer  *bufio.Reader
	ended   bool
	failure error
}

func (s *source) reset(input io.Reader, bytes *load.Quota) {
	*s = source{input: input, bytes: bytes, buffer: s.buffer}
	if s.buffer == nil {
		s.buffer = bufio.NewReader(nil)
	}
	s.buffer.Reset(s)
}

func (s *source) Read(p []byte) (int, error) {
	switch {
	case s.ended:
		return 0, io.EOF
	case s.failure != nil:
		return 0, s.failure
	}
	count, err := s.input.Read(p)
	if s.bytes != nil {
		if tooLarge := s.bytes.Spend(count); tooLarge != nil {
			count, err = 0, tooLarge
		}
	}
	s.ended = err == io.EOF //nolint:errorlint // Only a bare io.EOF is a proper end.
	if !s.ended {
		s.failure = err
	}
	return count, err
}

// explain puts the source's failure in the place of err, because a reader that loses its input
// blames the format.
func (s *source) explain(err error, describe func(cause error) error) error {
	switch {
	case s.failure == nil:
		return err
	case parse.IsFatal(s.failure):
		return s.failure
	}
	return describe(s.failure)
}

func errMultipart(cause error) error {
	return fault.Bad(fault.StateBadData, "the multipart body is malformed or cut short: %w", cause)
}

// openParts reads each part of a multipart body as a file.
func (u *unpacker) openParts(input io.Reader, boundary string, layers int) error {
	if boundary == "" {
		return fault.Bad(fault.StateBadData, "the multipart Content-Type has no boundary")
	}
	// mime/multipart takes a body that stops in a part's headers for a whole one, unless its input
	// ends in some error other than io.EOF. The line end lets it see a last boundary that has none.
	parts := multipart.NewReader(io.MultiReader(input, strings.NewReader("\r\n"), abruptEnd{}), boundary)
	var content source
	for number := 1; ; number++ {
		part, err := parts.NextPart()
		if err == io.EOF { //nolint:errorlint // A wrapped io.EOF means that the body is cut short.
			return nil
		} else if err != nil {
			return errMultipart(err)
		}
		name, err := partName(part, number)
		if err != nil {
			return err
		}
		content.reset(part, nil)
		if strings.EqualFold(part.Header.Get("Content-Transfer-Encoding"), "base64") {
			content.input = base64.NewDecoder(base64.StdEncoding, part)
		}
		u.file.Name = name
		err = u.open(content.buffer, parseMedia(part.Header.Get("Content-Type")), layers)
		if err = content.explain(err, errMultipart); err != nil {
			return fmt.Errorf("file %q: %w", fault.Excerpt(name), err)
		}
	}
}

type abruptEnd struct{}

func (abruptEnd) Read([]byte) (int, error) { return 0, io.ErrUnexpectedEOF }

// partName keeps the directories in a file's name, since the parts of a data set may differ in no more.
func partName(part *multipart.Part, number int) (string, error) {
	// A part need not have a disposition.
	disposition, parameters, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
	switch {
	case parameters["filename"] != "":
		return parameters["filename"], nil
	case disposition == "form-data" && part.Header.Get("Content-Type") == "":
		return "", fault.Bad(fault.StateBadData,
			"the form field %q is not a file; give it a file name, and put options in the URL",
			fault.Excerpt(parameters["name"]))
	}
	return "part " + strconv.Itoa(number), nil
}
