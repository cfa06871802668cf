package natslog

import (
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"tarn/internal/base/durable"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/tail"
)

// A message is a CRC-32C of the rest (4 bytes), the format, the kind and the flags (1 byte each),
// the writer (8 bytes) and a piece of an entry. Numbers are big-endian.
const (
	formatVersion = 3
	headerBytes   = 15
)

type kind byte

const (
	// The entry is empty.
	fenceKind kind = iota + 1
	// The entry is the first commit (8 bytes), then a field for each record.
	commitsKind
	noteKind
)

const (
	firstPiece = 1 << iota
	lastPiece
)

type message struct {
	kind   kind
	flags  byte
	writer uint64
	piece  []byte
}

func (m message) encode() []byte {
	data := append(make([]byte, 4, headerBytes+len(m.piece)), formatVersion, byte(m.kind), m.flags)
	data = append(binary.BigEndian.AppendUint64(data, m.writer), m.piece...)
	binary.BigEndian.PutUint32(data, crc32.Checksum(data[4:], durable.Castagnoli))
	return data
}

func decodeMessage(at tail.Position, data []byte) (message, error) {
	if len(data) < headerBytes || binary.BigEndian.Uint32(data) != crc32.Checksum(data[4:], durable.Castagnoli) {
		return message{}, fmt.Errorf("read the log: %w: message %d fails its checksum", durable.ErrDamaged, at)
	}
	if data[4] > formatVersion || kind(data[5]) > noteKind {
		return message{}, fmt.Errorf("read the log: message %d: %w", at, durable.ErrNewerFormat)
	}
	return message{kind(data[5]), data[6], binary.BigEndian.Uint64(data[7:]), data[headerBytes:]}, nil
}

func encodeCommits(first schema.Commit, records [][]byte) []byte {
	size := 8
	for _, record := range records {
		size += binary.MaxVarintLen32 + len(record)
	}
	body := binary.BigEndian.AppendUint64(make([]byte, 0, size), uint64(first))
	for _, record := range records {
		body = row.AppendBytes(body, record)
	}
	return body
}

func decodeEntry(at tail.Position, of kind, body []byte) (tail.SharedEntry, error) {
	entry := tail.SharedEntry{Position: at}
	if of == noteKind {
		entry.Note = body
		return entry, nil
	}
	whole := of == commitsKind && len(body) >= 8
	if whole {
		entry.First, body = schema.Commit(binary.BigEndian.Uint64(body)), body[8:]
	}
	for whole && len(body) > 0 {
		var record []byte
		record, body, whole = row.Cut(body)
		entry.Records = append(entry.Records, record)
	}
	if !whole {
		return tail.SharedEntry{}, fmt.Errorf("read the log: %w: the entry that ends at %d is malformed", durable.ErrDamaged, at)
	}
	return entry, nil
}
