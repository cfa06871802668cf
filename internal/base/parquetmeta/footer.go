// Package parquetmeta reads the footer of a Parquet file that another program wrote, for loads and
// attachments alike. It finds what their readers, arrow-go and DuckDB, leave out or get wrong.
//
// arrow-go also allocates and recurses as a footer tells it to, and running out of memory or stack
// cannot be recovered. A footer that has been read here is safe to give it.
package parquetmeta

import (
	"bytes"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"io"

	"tarn/internal/base/arrowmeta"
	"tarn/internal/base/fault"
)

// Footer describes a file.
type Footer struct {
	// Thrift is the encoded footer, with the logical types that are newer than tarn made invisible.
	// Such a column then has its older annotation or its physical type, as the format intends.
	Thrift []byte
	// Likeness is a digest of the schema and of the keys and values, which together give the columns their types.
	Likeness [sha256.Size]byte
	// Rows adds up the row groups. The file's own count is 0 with some writers.
	Rows int64
	// Durations is what [arrowmeta.Durations] finds in the Arrow schema that some writers add. To
	// Parquet itself a duration is a bare integer.
	Durations map[string][]arrowmeta.Unit
}

// A file starts and ends with one of these. A file that has only its columns encrypted has the first.
const (
	Magic          = "PAR1"
	EncryptedMagic = "PARE"
)

// ErrEncrypted refuses a file of either kind of encryption.
var ErrEncrypted = fault.Unsupported("the Parquet file is encrypted, which is not supported; write it without encryption")

// Malformed returns the error for a damaged file.
func Malformed(cause any) error {
	return fault.Bad(fault.StateBadData, "the Parquet file is malformed: %v", cause)
}

// Field numbers in parquet.thrift.
const (
	fileSchema, fileRowGroups, fileKeyValues, fileEncryption = 2, 4, 5, 8
	nodeTypeLength, nodeChildren, nodeLogicalType            = 2, 5, 10
	groupColumns, groupRows                                  = 1, 3
	pairKey, pairValue                                       = 1, 2
	// LogicalType has the members from 1 to that of GEOGRAPHY, but for one.
	lastLogicalType, reservedLogicalType = 18, 9
)

// ReadFooter refuses a footer of more than maxBytes.
func ReadFooter(file *io.SectionReader, maxBytes int64) (*Footer, error) {
	var trailer [4 + len(Magic)]byte
	end := file.Size() - int64(len(trailer))
	if end >= 0 {
		if _, err := file.ReadAt(trailer[:], end); err != nil {
			return nil, fmt.Errorf("read the Parquet footer: %w", err)
		}
	}
	length := int64(binary.LittleEndian.Uint32(trailer[:]))
	switch magic := string(trailer[4:]); {
	case magic == EncryptedMagic:
		return nil, ErrEncrypted
	case magic != Magic || length > end:
		return nil, Malformed("it has no footer: it was cut short, or its writer was not closed")
	case length > maxBytes:
		return nil, fault.New(fault.TooLarge, fault.StateLimit,
			"the Parquet footer is larger than the limit of %d MiB; write larger row groups", maxBytes>>20)
	}
	footer := &Footer{Thrift: make([]byte, length)}
	if _, err := file.ReadAt(footer.Thrift, end-length); err != nil {
		return nil, fmt.Errorf("read the Parquet footer: %w", err)
	}
	return footer, footer.parse()
}

func (f *Footer) parse() error {
	w := &thriftWalk{rest: f.Thrift}
	var encrypted bool
	likeness := sha256.New()
	w.fields(0, func(id int16, kind byte) bool {
		if start := w.field; id == fileSchema || id == fileKeyValues {
			defer func() { likeness.Write(start[:len(start)-len(w.rest)]) }()
		}
		switch isList := kind == thriftList; {
		case id == fileSchema && isList:
			w.schema()
		case id == fileRowGroups && isList:
			f.Rows = w.rows()
		case id == fileKeyValues && isList:
			f.Durations = arrowmeta.Durations(w.arrowSchema())
		default:
			encrypted = encrypted || id == fileEncryption && kind == thriftStruct
			return false
		}
		return true
	})
	likeness.Sum(f.Likeness[:0])
	if w.err == nil && encrypted {
		return ErrEncrypted
	}
	return w.err
}

func (w *thriftWalk) rows() (total int64) {
	// maxRows keeps sums, and the row IDs that follow from them, far from overflow.
	const maxRows = 1 << 40
	const absent = -1
	rows := int64(absent)
	w.structs(func(id int16, kind byte) bool {
		switch {
		case id == groupColumns && kind == thriftList:
			// Readers take these for structs whatever the list says, and so must this walk.
			w.structs(func(int16, byte) bool { return false }, func() {})
		case id == groupRows && kind == thriftInt64:
			rows = w.signed()
		default:
			return false
		}
		return true
	}, func() {
		w.require(rows >= 0 && rows <= maxRows-total, "a row group's count of rows is missing or out of range")
		total, rows = total+rows, absent
	})
	return total
}

// arrowSchema returns nil if the keys and values have none.
func (w *thriftWalk) arrowSchema() []byte {
	var key, value, encoded []byte
	w.structs(func(id int16, kind byte) bool {
		switch {
		case id == pairKey && kind == thriftBinary:
			key = w.bytes()
		case id == pairValue && kind == thriftBinary:
			value = w.bytes()
		default:
			return false
		}
		return true
	}, func() {
		if string(key) == "ARROW:schema" {
			encoded = value
		}
		key, value = nil, nil
	})
	message, err := base64.RawStdEncoding.AppendDecode(nil, bytes.TrimRight(encoded, "="))
	if err != nil {
		return nil
	}
	return message
}

// schema walks a tree that is stored as a list, in which each node counts its children.
func (w *thriftWalk) schema() {
	const maxNodes, maxFixedBytes = 1 << 16, 1 << 20
	var nodes, children int64
	// open holds how many children each ancestor of the next node still lacks.
	var open []int64
	w.structs(func(id int16, kind byte) bool {
		switch {
		case id == nodeTypeLength && kind == thriftInt32:
			w.require(int32(w.signed()) <= maxFixedBytes, "a type's length is out of range")
		case id == nodeChildren && kind == thriftInt32:
			children = w.signed()
		case id == nodeLogicalType && kind == thriftStruct:
			w.logicalType()
		default:
			return false
		}
		return true
	}, func() {
		if nodes++; len(open) > 0 {
			open[len(open)-1]--
		}
		w.require(nodes <= maxNodes, "the schema has too many fields")
		open, children = append(open, children), 0
		for len(open) > 0 && open[len(open)-1] == 0 {
			open = open[:len(open)-1]
		}
		if len(open) > 0 {
			lacking := open[len(open)-1]
			w.require(lacking > 0 && lacking <= maxNodes && len(open) <= maxDepth, "the schema is too wide or too deep")
		}
	})
}

// logicalType hides a type that is not known, by giving its field the next number. Readers skip that.
func (w *thriftWalk) logicalType() {
	header := w.field
	var known bool
	w.fields(0, func(id int16, _ byte) bool {
		known = known || id >= 1 && id <= lastLogicalType && id != reservedLogicalType
		return false
	})
	// The header's high bits have the step from the last field's number. No other field may follow,
	// since its number would change too.
	isLast := len(w.rest) > 0 && w.rest[0] == thriftStop
	if step := header[0] >> 4; !known && isLast && step > 0 && step <= nodeLogicalType {
		header[0] += 1 << 4
	}
}
