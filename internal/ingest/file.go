package ingest

import (
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding"

	"tarn/internal/base/fault"
)

// settings says how to read a body.
type settings struct {
	// ContentType is the request's. If it is empty or generic, the body is recognised by content.
	ContentType string
	// Default returns the next encoded field for a column whose default is not constant.
	Default func(column int) ([]byte, error)
	// TempDir takes what must be spooled, because it cannot be read in one pass.
	TempDir string
	// Partial asks for Row.Given.
	Partial bool
	// IgnoreUnknown drops the columns that the table lacks.
	IgnoreUnknown bool
	// SkipBad reports a bad row in the Result and goes on. A row is bad if it is malformed, if a
	// value does not fit, or if emit returns a fault of kind Invalid or TooLarge for it.
	SkipBad bool
	// MaxBytes bounds the body once it is decompressed. Zero is no bound.
	MaxBytes int64
	// Key names the key of a new table, for which Infer takes columns from partition folders.
	Key []string

	// The rest are query parameters, as docs/files.md describes them. Zero leaves each to detection.
	omit           omissions
	epochs         []epoch
	partitions     partitionMode
	encoding       encoding.Encoding
	delimiter      byte
	headerLine     int64
	dates, decimal convention
	nulls          []string
}

// noHeader is the HeaderLine of a file that has none.
const noHeader = -1

// skips reports whether the row that has this error may be left out.
func (o *settings) skips(err error) bool {
	if !o.SkipBad || isFatal(err) {
		return false
	}
	kind, _ := fault.Classify(err)
	return kind == fault.Invalid || kind == fault.TooLarge
}

// skip is Assembler.Reject for inference, which leaves the reporting to the load.
func (o *settings) skip(_ int64, err error) error {
	if o.skips(err) {
		return nil
	}
	return err
}

// cutLabel splits an item such as sales.csv:last. The label is optional.
func cutLabel(item string) (label, word string) {
	colon := strings.LastIndexByte(item, ':')
	return item[:max(colon, 0)], strings.ToLower(strings.TrimSpace(item[colon+1:]))
}

// labelled writes an item for splitList and cutLabel.
func labelled(label, word string) string {
	switch {
	case label == "":
		return word
	case strings.ContainsAny(label, ",\"\r\n"):
		return `"` + strings.ReplaceAll(label, `"`, `""`) + ":" + word + `"`
	}
	return label + ":" + word
}

// file is a body, or a part of one, that is decompressed and has a known format.
type file struct {
	options *settings
	// name is empty unless the body has parts, and mediaType is what the sender declared.
	name, mediaType string
	content         io.Reader
	// head is the first bytes of content, until that is read.
	head []byte
	// stored is the content too, if that can be read in any order as it is.
	stored *io.SectionReader
	// unicode is set if the content is text that has to be UTF-8.
	unicode bool

	// The rest last from one file of a body to the next.
	omit omitter
	// decoded counts the values of formats that have compression inside.
	decoded allowance
	// units has the unit of each duration that was loaded as a bare integer, by its path in the table.
	units map[string]string
	// buffer is space for a reader's window.
	buffer []byte
}

// readStored gives read the content in a form that can be read in any order.
func (f *file) readStored(read func(*io.SectionReader) error) (err error) {
	if f.stored != nil {
		return read(f.stored)
	}
	copied := spool{dir: f.options.TempDir}
	defer func() { err = errors.Join(err, copied.close()) }()
	if _, err := io.Copy(&copied, f.content); err != nil {
		return err
	}
	return read(copied.from(0))
}

// allowance counts bytes against Options.MaxBytes.
type allowance struct{ used, limit int64 }

// spend refuses the bytes that pass the limit.
func (a *allowance) spend(count int) error {
	if a.used += int64(count); a.limit > 0 && a.used > a.limit {
		return fatal(fault.New(fault.TooLarge, fault.StateLimit,
			"the body, once decompressed, is larger than the limit of %d bytes; load it in parts", a.limit))
	}
	return nil
}
