package ingest

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow/ipc"
	flatbuffers "github.com/google/flatbuffers/go"

	"tarn/internal/fault"
)

// arrow-go allocates and recurses as the metadata of a message tells it to, and running out of
// memory or stack cannot be recovered. So every count and size is checked here first.

// Slots of the tables in Arrow's Message.fbs, Schema.fbs and File.fbs.
const (
	messageHeaderType, messageHeader, messageBodyLength, messageMetadata = 1, 2, 3, 4
	schemaFields, schemaMetadata                                         = 1, 2
	fieldName, fieldTypeType, fieldType, fieldChildren, fieldMetadata    = 0, 2, 3, 5, 6
	fieldDictionary, encodingID                                          = 4, 0
	pairKey, pairValue                                                   = 0, 1
	timestampZone                                                        = 1
	batchLength, batchNodes, batchBuffers, batchCodec, batchVariadic     = 0, 1, 2, 3, 4
	dictionaryID, dictionaryData, dictionaryIsDelta                      = 0, 1, 2
	footerSchema, footerDictionaries, footerBatches                      = 1, 2, 3
)

// Members of the union Type in Schema.fbs.
const typeTimestamp, typeUnion, typeBinaryView, typeStringView = 10, 14, 23, 24

const (
	// maxCompression is zstd's best ratio, 128 KiB from 4 bytes. LZ4's is lower.
	maxCompression = 1 << 15
	// maxUnbackedLength bounds an array that takes next to no bytes, such as one of the null type.
	maxUnbackedLength = 1 << 24
)

// flatTable reads a table of a flatbuffer by slot. It panics on an offset out of range.
type flatTable struct{ flatbuffers.Table }

func rootTable(data []byte) flatTable {
	return flatTable{flatbuffers.Table{Bytes: data, Pos: flatbuffers.GetUOffsetT(data)}}
}

func vtableOffset(slot int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*slot) }

func (t flatTable) offset(slot int) flatbuffers.UOffsetT {
	return flatbuffers.UOffsetT(t.Offset(vtableOffset(slot)))
}

func (t flatTable) has(slot int) bool      { return t.offset(slot) != 0 }
func (t flatTable) byteAt(slot int) byte   { return t.GetByteSlot(vtableOffset(slot), 0) }
func (t flatTable) int64At(slot int) int64 { return t.GetInt64Slot(vtableOffset(slot), 0) }

func (t flatTable) follow(pos flatbuffers.UOffsetT) flatTable {
	return flatTable{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(pos)}}
}

func (t flatTable) child(slot int) flatTable {
	if !t.has(slot) {
		panic("a required table is missing")
	}
	return t.follow(t.Pos + t.offset(slot))
}

// vector returns the bytes of a string, or of a vector whose elements have this width.
func (t flatTable) vector(slot, width int) []byte {
	if !t.has(slot) {
		return nil
	}
	rest := t.Bytes[t.Vector(t.offset(slot)):len(t.Bytes):len(t.Bytes)]
	return rest[:t.VectorLen(t.offset(slot))*width]
}

func (t flatTable) eachChild(slot int, visit func(flatTable) error) error {
	for at := 0; at < len(t.vector(slot, flatbuffers.SizeUOffsetT)); at += flatbuffers.SizeUOffsetT {
		if err := visit(t.follow(t.Vector(t.offset(slot)) + flatbuffers.UOffsetT(at))); err != nil {
			return err
		}
	}
	return nil
}

func leadingInt64(data []byte) int64 { return int64(binary.LittleEndian.Uint64(data)) }

func messageBodyBytes(metadata []byte) (size int64, err error) {
	defer catchMalformed(&err)
	return rootTable(metadata).int64At(messageBodyLength), nil
}

// messageChecker checks the messages of one stream, in order.
type messageChecker struct {
	// views counts the view arrays in a record batch.
	views        int
	dictionaries map[int64]*dictionaryFacts
}

type dictionaryFacts struct {
	views int
	bytes int64
}

func (c *messageChecker) dictionary(id int64) *dictionaryFacts {
	if c.dictionaries == nil {
		c.dictionaries = map[int64]*dictionaryFacts{}
	}
	if c.dictionaries[id] == nil {
		c.dictionaries[id] = new(dictionaryFacts)
	}
	return c.dictionaries[id]
}

func (c *messageChecker) check(metadata, body []byte) (err error) {
	defer catchMalformed(&err)
	message := rootTable(metadata)
	walk := schemaWalk{checker: c, budget: 4 * len(metadata)}
	if err := walk.pairs(message, messageMetadata); err != nil {
		return err
	}
	header := message.child(messageHeader)
	switch ipc.MessageType(message.byteAt(messageHeaderType)) {
	case ipc.MessageSchema:
		if err := walk.pairs(header, schemaMetadata); err != nil {
			return err
		}
		return walk.fields(header, schemaFields, 1, &c.views)
	case ipc.MessageDictionaryBatch:
		return c.checkDictionary(header, body)
	case ipc.MessageRecordBatch:
		_, err := checkBatch(header, body, c.views)
		return err
	}
	return errMalformedArrow("a message is not a schema, a dictionary or a record batch")
}

// schemaWalk charges for each visit, because tables that share their parts can describe a schema
// far larger than their bytes.
type schemaWalk struct {
	checker *messageChecker
	budget  int
}

func (w *schemaWalk) charge(textBytes int) error {
	const smallestTable = 8
	if w.budget -= smallestTable + textBytes; w.budget < 0 {
		return errMalformedArrow("the schema is larger than its message")
	}
	return nil
}

func (w *schemaWalk) pairs(owner flatTable, slot int) error {
	return owner.eachChild(slot, func(pair flatTable) error {
		return w.charge(len(pair.vector(pairKey, 1)) + len(pair.vector(pairValue, 1)))
	})
}

// fields adds the view arrays to views, except those that are in a dictionary.
func (w *schemaWalk) fields(owner flatTable, slot, depth int, views *int) error {
	return owner.eachChild(slot, func(field flatTable) error {
		views := views
		if field.has(fieldDictionary) {
			views = &w.checker.dictionary(field.child(fieldDictionary).int64At(encodingID)).views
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

func (c *messageChecker) checkDictionary(dictionary flatTable, body []byte) error {
	facts := c.dictionary(dictionary.int64At(dictionaryID))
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
	for _, facts := range c.dictionaries {
		total += facts.bytes
	}
	if total > maxBatchBytes {
		return errBatchTooLarge
	}
	return nil
}

// checkBatch returns the size of a batch's buffers once they are decompressed.
func checkBatch(batch flatTable, body []byte, views int) (total int64, err error) {
	const bufferWidth, nodeWidth, countWidth = 16, 16, 8
	buffers := batch.vector(batchBuffers, bufferWidth)
	for rest := buffers; len(rest) > 0; rest = rest[bufferWidth:] {
		start, size := leadingInt64(rest), leadingInt64(rest[8:])
		if size == 0 {
			continue
		}
		if start < 0 || size < 0 || size > int64(len(body))-start {
			return 0, errMalformedArrow("a buffer lies outside its message")
		}
		// A compressed buffer starts with its full size, or with -1 if it was left as it is.
		if batch.has(batchCodec) && leadingInt64(body[start:]) != -1 {
			full := leadingInt64(body[start:])
			if full < 0 || full > size*maxCompression {
				return 0, errMalformedArrow("a compressed buffer claims an impossible size")
			}
			size = full
		}
		if total += size; total > maxBatchBytes {
			return 0, errBatchTooLarge
		}
	}
	// arrow-go reads a count of buffers for each view array, past the end of the counts if need be.
	if batch.has(batchVariadic) && len(batch.vector(batchVariadic, countWidth)) < views*countWidth {
		return 0, errMalformedArrow("a batch does not count the buffers of its view arrays")
	}
	mostValues := max(8*total, maxUnbackedLength)
	if length := batch.int64At(batchLength); length < 0 || length > mostValues ||
		!allWithin(batch.vector(batchNodes, nodeWidth), mostValues) ||
		!allWithin(batch.vector(batchVariadic, countWidth), int64(len(buffers)/bufferWidth)) {
		return 0, errMalformedArrow("a batch claims more values or buffers than it holds")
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
