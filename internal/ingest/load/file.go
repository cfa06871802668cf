// Package load holds what the formats share: the File to read, its Options, and the Assembler that
// makes checked rows of a reader's values and gathers the Result.
package load

import (
	"errors"
	"io"
	"strings"

	"golang.org/x/text/encoding"

	"tarn/internal/base/column"
	"tarn/internal/base/fault"
	"tarn/internal/ingest/parse"
)

// Options says how to read a body.
type Options struct {
	// ContentType is the request's. If it is empty or generic, the body is recognised by content.
	ContentType string
	// Default returns the next encoded field for a column whose default is not constant.
	Default func(column int) ([]byte, error)
	// Columns, if set, is offered sound rows of a columnar body, a batch at a time and valid during the call.
	// Those that it does not take are emitted one by one.
	Columns func(column.Batch) (taken bool, err error)
	// TempDir takes what must be spooled, because it cannot be read in one pass.
	TempDir string
	// Partial asks for Row.Given.
	Partial bool
	// IgnoreUnknown drops the columns that the table lacks.
	IgnoreUnknown bool
	// IgnoreUnknownNulls drops those members of JSON that the table lacks and that are null.
	IgnoreUnknownNulls bool
	// Truncate is called for an event that empties the table, and so voids the rows before it.
	Truncate func() error
	// SkipBad reports a bad row in the Result and goes on. A row is bad if it is malformed, if a
	// value does not fit, or if emit returns a fault of kind Invalid or TooLarge for it.
	SkipBad bool
	// MaxBytes bounds the body once it is decompressed. Zero is no bound.
	MaxBytes int64
	// PieceBytes is how much text is parsed at a time on another core. Zero is the usual size.
	PieceBytes int
	// Key names the key of a new table, for which Infer takes columns from partition folders.
	Key []string

	// The rest are query parameters, as docs/files.md describes them. Zero leaves each to detection.
	Omit           Omissions
	Epochs         []Epoch
	Partitions     PartitionMode
	Encoding       encoding.Encoding
	Delimiter      byte
	HeaderLine     int64
	Dates, Decimal parse.Convention
	Nulls          []string
	Debezium       bool
	Decimals       DecimalForm
	Placeholder    string
}

// DecimalForm says what a string in a column of numbers is, in Debezium's events without a schema.
type DecimalForm int

// The forms. Zero refuses a string that could be either.
const (
	DecimalsAsText DecimalForm = iota + 1
	DecimalsAsBase64
)

// NoHeader is the HeaderLine of a file that has none.
const NoHeader = -1

// Skips reports whether the row that has this error may be left out.
func (o *Options) Skips(err error) bool {
	if !o.SkipBad || parse.IsFatal(err) {
		return false
	}
	kind, _ := fault.Classify(err)
	return kind == fault.Invalid || kind == fault.TooLarge
}

// Skip is Assembler.Reject for inference, which leaves the reporting to the load.
func (o *Options) Skip(_ int64, err error) error {
	if o.Skips(err) {
		return nil
	}
	return err
}

// cutLabel splits an item such as sales.csv:last. The label is optional.
func cutLabel(item string) (label, word string) {
	colon := strings.LastIndexByte(item, ':')
	return item[:max(colon, 0)], strings.ToLower(strings.TrimSpace(item[colon+1:]))
}

// Labelled writes an item of a list in an option.
func Labelled(label, word string) string {
	switch {
	case label == "":
		return word
	case strings.ContainsAny(label, ",\"\r\n"):
		return `"` + strings.ReplaceAll(label, `"`, `""`) + ":" + word + `"`
	}
	return label + ":" + word
}

// File is a body, or a part of one, that is decompressed and has a known format.
type File struct {
	Options *Options
	// Name is empty unless the body has parts, and MediaType is what the sender declared.
	Name, MediaType string
	Content         io.Reader
	// Head is the first bytes of Content, until that is read.
	Head []byte
	// Stored is the content too, if that can be read in any order as it is.
	Stored *io.SectionReader
	// Unicode is set if the content is text that has to be UTF-8.
	Unicode bool

	// The rest last from one file of a body to the next.
	Omit Omitter
	// Decoded counts the values of formats that have compression inside.
	Decoded Quota
	// Units has the unit of each duration that was loaded as a bare integer, by its path in the table.
	Units map[string]string
	// Buffer is space for a reader's window.
	Buffer []byte
}

// ReadStored gives read the content in a form that can be read in any order.
func (f *File) ReadStored(read func(*io.SectionReader) error) (err error) {
	if f.Stored != nil {
		return read(f.Stored)
	}
	copied := Spool{Dir: f.Options.TempDir}
	defer func() { err = errors.Join(err, copied.Close()) }()
	if _, err := io.Copy(&copied, f.Content); err != nil {
		return err
	}
	return read(copied.From(0))
}

// Quota counts bytes against Options.MaxBytes.
type Quota struct{ used, Limit int64 }

// Spend refuses the bytes that pass the limit.
func (q *Quota) Spend(count int) error {
	q.used += int64(count)
	if q.Limit > 0 && q.used > q.Limit {
		return parse.Fatal(fault.New(fault.TooLarge, fault.StateLimit,
			"the body, once decompressed, is larger than the limit of %d bytes; load it in parts", q.Limit))
	}
	return nil
}
