package arrowmeta

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"tarn/internal/base/fault"
)

// arrow-go allocates and recurses as the metadata of a message tells it to, and running out of
// memory or stack cannot be recovered. So every count and size is checked here first.

const (
	// MaxBatchBytes bounds a record batch, which is held whole, and apart from it all dictionaries.
	MaxBatchBytes = 256 << 20
	// maxMetadataBytes is far more than a schema of schema.MaxColumns takes.
	maxMetadataBytes = 16 << 20
	// continuation precedes the length of each message.
	continuation = 0xffffffff
	// maxCompression is zstd's best ratio, 128 KiB from 4 bytes. LZ4's is lower.
	maxCompression = 1 << 15
	// maxUnbackedLength bounds an array that takes next to no bytes, such as one of the null type.
	maxUnbackedLength = 1 << 24
)

var (
	// ErrBatchTooLarge refuses what passes MaxBatchBytes.
	ErrBatchTooLarge = fault.New(fault.TooLarge, fault.StateLimit,
		"an Arrow record batch or its dictionaries are larger than the limit of %d MiB; write smaller batches",
		MaxBatchBytes>>20)
	errCutShort = fault.Bad(fault.StateBadData,
		"the Arrow stream ends before its end-of-stream marker: it was cut short, or its writer was not closed")
)

// Malformed returns the error for damaged data.
func Malformed(cause any) error {
	return fault.Bad(fault.StateBadData, "the Arrow data is malformed: %v", cause)
}

// catchMalformed, when deferred, turns the panic of an offset out of range into an error.
func catchMalformed(err *error) {
	if cause := recover(); cause != nil {
		*err = Malformed(cause)
	}
}

func leadingInt64(data []byte) int64 { return int64(binary.LittleEndian.Uint64(data)) }

func messageBodyBytes(metadata []byte) (size int64, err error) {
	defer catchMalformed(&err)
	return rootOf(metadata).int64At(messageBodyLength), nil
}

// Stream reads the messages of one stream. arrow-go's own reader allocates whatever a message claims,
// and takes a stream that is cut between two messages for a whole one.
type Stream struct {
	Input io.Reader
	// views counts the view arrays in a record batch.
	views        int
	dictionaries map[int64]*dictionaryFacts
}

// Next returns a message that is safe to give arrow-go, or io.EOF at the marker that ends the stream.
func (s *Stream) Next() (metadata, body []byte, err error) {
	size, err := s.readUint32()
	if size == continuation {
		size, err = s.readUint32()
	}
	switch {
	case err != nil:
		return nil, nil, err
	case size == 0:
		return nil, nil, io.EOF
	case size > maxMetadataBytes:
		return nil, nil, Malformed(fmt.Sprintf("a message claims %d bytes of metadata", size))
	}
	metadata, err = s.readBytes(int64(size))
	if err != nil {
		return nil, nil, err
	}
	bodyBytes, err := messageBodyBytes(metadata)
	if err != nil {
		return nil, nil, err
	}
	body, err = s.readBytes(bodyBytes)
	if err != nil {
		return nil, nil, err
	}
	return metadata, body, s.check(metadata, body)
}

func (s *Stream) readUint32() (uint32, error) {
	data, err := s.readBytes(4)
	if err != nil {
		return 0, err
	}
	return binary.LittleEndian.Uint32(data), nil
}

// readBytes allocates in step with what arrives, so a false size costs little.
func (s *Stream) readBytes(size int64) ([]byte, error) {
	const firstBytes, growth = 1 << 20, 4
	var data []byte
	for int64(len(data)) < size {
		if len(data) == MaxBatchBytes {
			return nil, ErrBatchTooLarge
		}
		grown := make([]byte, min(size, MaxBatchBytes, max(firstBytes, growth*int64(len(data)))))
		_, err := io.ReadFull(s.Input, grown[copy(grown, data):])
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return nil, errCutShort
		} else if err != nil {
			return nil, err
		}
		data = grown
	}
	return data, nil
}

type dictionaryFacts struct {
	views int
	bytes int64
}

func (s *Stream) dictionary(id int64) *dictionaryFacts {
	if s.dictionaries == nil {
		s.dictionaries = map[int64]*dictionaryFacts{}
	}
	if s.dictionaries[id] == nil {
		s.dictionaries[id] = new(dictionaryFacts)
	}
	return s.dictionaries[id]
}

func (s *Stream) check(metadata, body []byte) (err error) {
	defer catchMalformed(&err)
	message := rootOf(metadata)
	walk := schemaWalk{stream: s, budget: 4 * len(metadata)}
	if err := walk.pairs(message, messageMetadata); err != nil {
		return err
	}
	header := message.child(messageHeader)
	switch message.byteAt(messageHeaderType) {
	case headerSchema:
		if err := walk.pairs(header, schemaMetadata); err != nil {
			return err
		}
		return walk.fields(header, schemaFields, 1, &s.views)
	case headerDictionary:
		return s.checkDictionary(header, body)
	case headerBatch:
		_, err := checkBatch(header, body, s.views)
		return err
	}
	return Malformed("a message is not a schema, a dictionary or a record batch")
}

// schemaWalk charges for each visit, because tables that share their parts can describe a schema
// far larger than their bytes.
type schemaWalk struct {
	stream *Stream
	budget int
}

func (w *schemaWalk) charge(textBytes int) error {
	const smallestTable = 8
	if w.budget -= smallestTable + textBytes; w.budget < 0 {
		return Malformed("the schema is larger than its message")
	}
	return nil
}

func (w *schemaWalk) pairs(owner table, slot int) error {
	return owner.eachChild(slot, func(pair table) error {
		return w.charge(len(pair.vector(pairKey, 1)) + len(pair.vector(pairValue, 1)))
	})
}

// fields adds the view arrays to views, except those that are in a dictionary.
func (w *schemaWalk) fields(owner table, slot, depth int, views *int) error {
	return owner.eachChild(slot, func(field table) error {
		views := views
		if field.has(fieldDictionary) {
			views = &w.stream.dictionary(field.child(fieldDictionary).int64At(encodingID)).views
		}
		name := field.vector(fieldName, 1)
		textBytes := len(name)
		switch kind := field.byteAt(fieldTypeType); {
		case depth > maxDepth:
			return fault.Bad(fault.StateLimit, "the Arrow schema is nested deeper than the limit of %d", maxDepth)
		case kind == typeUnion:
			return fault.Unsupported("%q is an Arrow union, which is not supported", fault.Excerpt(name))
		case kind == typeBinaryView, kind == typeStringView:
			*views++
		case kind == typeTimestamp:
			textBytes += len(field.child(fieldType).vector(timestampZone, 1))
		}
		if err := w.charge(textBytes); err != nil {
			return err
		}
		if err := w.pairs(field, fieldMetadata); err != nil {
			return err
		}
		return w.fields(field, fieldChildren, depth+1, views)
	})
}

func (s *Stream) checkDictionary(dictionary table, body []byte) error {
	facts := s.dictionary(dictionary.int64At(dictionaryID))
	size, err := checkBatch(dictionary.child(dictionaryData), body, facts.views)
	if err != nil {
		return err
	}
	if dictionary.byteAt(dictionaryIsDelta) == 0 {
		facts.bytes = 0
	}
	// The buffers of a batch keep all of its body alive.
	facts.bytes += max(size, int64(len(body)))
	var total int64
	for _, facts := range s.dictionaries {
		total += facts.bytes
	}
	if total > MaxBatchBytes {
		return ErrBatchTooLarge
	}
	return nil
}

// checkBatch returns the size of a batch's buffers once they are decompressed.
func checkBatch(batch table, body []byte, views int) (total int64, err error) {
	const bufferWidth, nodeWidth, countWidth = 16, 16, 8
	buffers := batch.vector(batchBuffers, bufferWidth)
	for rest := buffers; len(rest) > 0; rest = rest[bufferWidth:] {
		start, size := leadingInt64(rest), leadingInt64(rest[8:])
		if size == 0 {
			continue
		}
		if start < 0 || size < 0 || size > int64(len(body))-start {
			return 0, Malformed("a buffer lies outside its message")
		}
		// A compressed buffer starts with its full size, or with -1 if it was left as it is.
		if batch.has(batchCodec) && leadingInt64(body[start:]) != -1 {
			full := leadingInt64(body[start:])
			if full < 0 || full > size*maxCompression {
				return 0, Malformed("a compressed buffer claims an impossible size")
			}
			size = full
		}
		if total += size; total > MaxBatchBytes {
			return 0, ErrBatchTooLarge
		}
	}
	// arrow-go reads a count of buffers for each view array, past the end of the counts if need be.
	if batch.has(batchVariadic) && len(batch.vector(batchVariadic, countWidth)) < views*countWidth {
		return 0, Malformed("a batch does not count the buffers of its view arrays")
	}
	mostValues := max(8*total, maxUnbackedLength)
	if length := batch.int64At(batchLength); length < 0 || length > mostValues ||
		!allWithin(batch.vector(batchNodes, nodeWidth), mostValues) ||
		!allWithin(batch.vector(batchVariadic, countWidth), int64(len(buffers)/bufferWidth)) {
		return 0, Malformed("a batch claims more values or buffers than it holds")
	}
	return total, nil
}

// allWithin reports whether each 64-bit count is from 0 to limit.
func allWithin(counts []byte, limit int64) bool {
	for ; len(counts) > 0; counts = counts[8:] {
		if count := leadingInt64(counts); count < 0 || count > limit {
			return false
		}
	}
	return true
}
