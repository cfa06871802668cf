package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/durable"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/lake"
	"tarn/lake/delta"
	"tarn/tail"
)

// A record is a list of sections, applied in order. A section is its tag (one byte), its table's
// ID (uvarint) and a field that holds its body.
type sectionTag byte

const (
	// The body is the table's definition, as JSON. It creates the table or alters it.
	defineSection sectionTag = iota + 1
	// The body is empty.
	dropSection
	// The table ID is 0, and the body is every view, as JSON.
	viewsSection
	// The body is a list of entries.
	rowsSection
	// The body is a field with bulkWrite as JSON, then a bitmap of the IDs of the rows that end.
	filesSection
	// The body is a producer's new mark (uvarint), then its name.
	markSection
	// The body is an attachRecord, as JSON.
	attachSection
	// The table ID is 0, and the body is every endpoint, as JSON.
	endpointsSection
	// The body is a materialized view's progress, as JSON. It follows the view's rows.
	progressSection
	// The table ID is 0, and the body is every source, as JSON.
	sourcesSection
	// The table ID is 0, and the body is a source's advance, as JSON.
	positionSection
)

// An entry is its kind (one byte), a row ID (uvarint), a field with the key, which is NULL in a
// plain table, and a field with the stored row, which is NULL for a delete.
type entryKind byte

const (
	putEntry entryKind = iota + 1
	// The ID is 0 in a keyed table, and that of the deleted row in a plain one.
	deleteEntry
	tombstoneEntry
)

// bulkWrite names the files that a write has put in the lake.
type bulkWrite struct {
	// Reset ends all earlier rows.
	Reset   bool            `json:"reset,omitempty"`
	Files   []lake.FileInfo `json:"files"`
	LastRow schema.RowID    `json:"last_row"`

	files []*lake.File
	ended *roaring64.Bitmap
}

// section is a decoded section. Which fields are set depends on its tag.
type section struct {
	tag        sectionTag
	table      schema.TableID
	definition *schema.Table
	views      []*schema.View
	endpoints  []*schema.Endpoint
	sources    []*schema.Source
	advance    *advance
	entries    []tail.Entry
	bulk       *bulkWrite
	attached   *attachRecord
	progress   *schema.Progress
	producer   string
	mark       uint64
}

func appendSection(dst []byte, tag sectionTag, table schema.TableID, body []byte) []byte {
	return row.AppendBytes(binary.AppendUvarint(append(dst, byte(tag)), uint64(table)), body)
}

func appendEntry(dst []byte, kind entryKind, id schema.RowID, key []byte, layout uint32, fields []byte) []byte {
	dst = row.AppendValue(binary.AppendUvarint(append(dst, byte(kind)), uint64(id)), key)
	if kind == deleteEntry {
		return row.AppendNull(dst)
	}
	dst, start := row.Begin(dst)
	return row.End(row.AppendStored(dst, layout, fields), start)
}

// appendKeyedEntry encodes an entry of a keyed table's tail again.
func appendKeyedEntry(dst []byte, entry *tail.Entry) []byte {
	kind := putEntry
	if entry.Row == nil {
		kind = deleteEntry
	} else if entry.Tombstone {
		kind = tombstoneEntry
	}
	dst = binary.AppendUvarint(append(dst, byte(kind)), uint64(entry.ID))
	return row.AppendValue(row.AppendValue(dst, entry.Key), entry.Row)
}

func nextEntry(body []byte) (kind entryKind, id schema.RowID, key, stored, rest []byte) {
	number, width := binary.Uvarint(body[1:])
	key, rest = row.Next(body[1+width:])
	stored, rest = row.Next(rest)
	return entryKind(body[0]), schema.RowID(number), key, stored, rest
}

func (w *bulkWrite) encode() ([]byte, error) {
	for _, file := range w.files {
		w.Files = append(w.Files, file.FileInfo)
	}
	header, err := json.Marshal(w)
	if err != nil {
		return nil, err
	}
	w.ended.RunOptimize()
	return delta.AppendBitmap(row.AppendBytes(nil, header), w.ended)
}

var errMalformed = fmt.Errorf("%w: a record of the log is malformed", durable.ErrDamaged)

// cutHead splits off the byte and the uvarint that start a section or an entry, and the field after them.
func cutHead(data []byte) (number uint64, field, rest []byte, whole bool) {
	number, width := binary.Uvarint(data[1:])
	if width <= 0 {
		return 0, nil, nil, false
	}
	field, rest, whole = row.Cut(data[1+width:])
	return number, field, rest, whole
}

// decodeRecord checks a record's framing, and leaves the rows in it to the log's checksum. Entries
// keep pointing into it.
func decodeRecord(record []byte) (sections []section, err error) {
	for len(record) > 0 {
		table, body, rest, whole := cutHead(record)
		if !whole || table > math.MaxUint32 {
			return nil, errMalformed
		}
		decoded := section{tag: sectionTag(record[0]), table: schema.TableID(table)}
		if err := decoded.decode(body); errors.Is(err, durable.ErrNewerFormat) {
			return nil, err
		} else if err != nil {
			return nil, fmt.Errorf("%w: section %d: %w", errMalformed, decoded.tag, err)
		}
		sections, record = append(sections, decoded), rest
	}
	return sections, nil
}

func (s *section) decode(body []byte) (err error) {
	switch s.tag {
	case defineSection:
		s.definition = new(schema.Table)
		return json.Unmarshal(body, s.definition)
	case dropSection:
	case viewsSection:
		return json.Unmarshal(body, &s.views)
	case endpointsSection:
		if err = json.Unmarshal(body, &s.endpoints); slices.Contains(s.endpoints, nil) {
			return io.ErrUnexpectedEOF
		}
	case sourcesSection:
		if err = json.Unmarshal(body, &s.sources); slices.Contains(s.sources, nil) {
			return io.ErrUnexpectedEOF
		}
	case positionSection:
		s.advance = new(advance)
		return json.Unmarshal(body, s.advance)
	case rowsSection:
		s.entries, err = decodeEntries(body)
	case filesSection:
		header, ended, _ := row.Cut(body)
		s.bulk = new(bulkWrite)
		if err = json.Unmarshal(header, s.bulk); err == nil {
			s.bulk.ended, err = delta.DecodeBitmap(ended)
		}
	case markSection:
		mark, width := binary.Uvarint(body)
		if width <= 0 {
			return io.ErrUnexpectedEOF
		}
		s.mark, s.producer = mark, string(body[width:])
	case progressSection:
		s.progress = new(schema.Progress)
		return json.Unmarshal(body, s.progress)
	case attachSection:
		s.attached, err = decodeAttachRecord(body)
	default:
		return fmt.Errorf("section %d: %w", s.tag, durable.ErrNewerFormat)
	}
	return err
}

func decodeEntries(body []byte) ([]tail.Entry, error) {
	count := 0
	for rest := body; len(rest) > 0; count++ {
		kind := entryKind(rest[0])
		_, _, afterKey, _ := cutHead(rest)
		stored, afterRow, whole := row.Cut(afterKey)
		if !whole || kind < putEntry || kind > tombstoneEntry || (kind == deleteEntry) != (stored == nil) {
			return nil, fmt.Errorf("entry %d is cut short or of no known kind", count+1)
		}
		rest = afterRow
	}
	entries := make([]tail.Entry, count)
	for i := range entries {
		entry := &entries[i]
		var kind entryKind
		kind, entry.ID, entry.Key, entry.Row, body = nextEntry(body)
		entry.Tombstone = kind == tombstoneEntry
		switch {
		case entry.Key == nil && kind == deleteEntry:
			entry.SetReplaced(entry.ID)
			entry.ID = 0
		case entry.Key == nil:
			entry.SetReplaced(0)
		}
	}
	return entries, nil
}
