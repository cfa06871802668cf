package ingest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"tarn/internal/base/fault"
)

// file is a body, or a part of one, that is decompressed and has a known format.
type file struct {
	// name is empty unless the body has parts.
	name    string
	kind    fileKind
	content io.Reader
	// stored is the content too, if that can be read in any order as it is.
	stored *io.SectionReader
	// unicode is set if the content is text that has to be UTF-8.
	unicode bool
	// tabs is set if the content is declared to be TSV.
	tabs bool
	// omit knows the rows to leave out.
	omit *omitter
}

type fileSink interface {
	readFile(f *file) error
}

// unpacker takes a body apart into its files.
type unpacker struct {
	options *Options
	sink    fileSink
	// Each stage has its own count: the body, what decompression gives, and the values of Arrow
	// and Parquet, which have compression inside.
	received, inflated, decoded allowance
	body                        source
	file                        file
	omit                        omitter
}

func (u *unpacker) unpack(body io.Reader, options *Options, sink fileSink) error {
	limit := allowance{limit: options.MaxBytes}
	*u = unpacker{options: options, sink: sink, received: limit, inflated: limit, decoded: limit, body: u.body}
	u.omit.omissions, u.file.omit = options.omit, &u.omit
	defer func() { u.body.input, u.file = nil, file{} }()
	if spooled, ok := body.(spooledBody); ok {
		u.file.stored = spooled.SectionReader
	}
	u.body.reset(body, &u.received)
	err := u.open(u.body.buffer, parseMedia(options.ContentType), 0)
	if err == nil {
		err = u.omit.checkUsed()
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
		f.stored = nil
	}
	switch f.kind, f.content = recognise(head, declared.name), input; {
	case f.kind == gzipFile, f.kind == zstdFile:
		return u.inflate(input, f.kind, declared, layers+1)
	case strings.HasPrefix(declared.name, "multipart/"):
		return u.openParts(input, declared.boundary, layers+1)
	case f.kind == jsonFile, f.kind == csvFile:
		named := u.options.Text.encoding
		if named == nil && declared.charset != "" {
			named = declaredEncoding(declared.charset)
		}
		f.content, f.unicode = decodeText(input, head, named)
		f.tabs = declared.name == tsvMediaType
	case f.kind != arrowStreamFile && f.kind != arrowFile && f.kind != parquetFile:
		return fault.Unsupported("the file is %s; send JSON, CSV, TSV, Parquet or Arrow, plain or compressed with gzip or zstd", f.kind)
	}
	if err := u.omit.open(f); err != nil {
		return err
	}
	return u.sink.readFile(f)
}

// maxZstdWindow is the most memory that the zstd command gives a file unless it is told to.
const maxZstdWindow = 128 << 20

func (u *unpacker) inflate(input io.Reader, kind fileKind, declared media, layers int) error {
	describe := func(cause error) error {
		return fault.Bad(fault.StateBadData, "the %s data is damaged or cut short: %w", kind, cause)
	}
	var inflated source
	if kind == gzipFile {
		reader, err := gzip.NewReader(input)
		if err != nil {
			return describe(err)
		}
		inflated.reset(reader, &u.inflated)
	} else {
		reader, err := zstd.NewReader(input, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return describe(err)
		}
		defer reader.Close()
		inflated.reset(reader, &u.inflated)
	}
	err := u.open(inflated.buffer, declared, layers)
	if err == nil {
		// The checksum is at the end, which the reader of the content may not have needed.
		_, err = io.Copy(io.Discard, &inflated)
	}
	return inflated.explain(err, describe)
}

// allowance counts bytes against Options.MaxBytes.
type allowance struct{ used, limit int64 }

func (a *allowance) spend(count int) error {
	if a.used += int64(count); a.limit > 0 && a.used > a.limit {
		return fatal{fault.New(fault.TooLarge, fault.StateLimit, "the body, once decompressed, is larger than the limit of %d bytes; load it in parts", a.limit)}
	}
	return nil
}

// source remembers how its input ended, because buffers and decoders above it may not pass that on.
type source struct {
	input io.Reader
	// bytes is nil if the input is counted elsewhere.
	bytes *allowance
	// buffer reads from the source.
	buffer  *bufio.Reader
	ended   bool
	failure error
}

func (s *source) reset(input io.Reader, bytes *allowance) {
	if *s = (source{input: input, bytes: bytes, buffer: s.buffer}); s.buffer == nil {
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
		if tooLarge := s.bytes.spend(count); tooLarge != nil {
			count, err = 0, tooLarge
		}
	}
	if s.ended = err == io.EOF; !s.ended { //nolint:errorlint // Only a bare io.EOF is a proper end.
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
	case errors.As(s.failure, new(fatal)):
		return s.failure
	}
	return describe(s.failure)
}
