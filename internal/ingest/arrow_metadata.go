package ingest

import (
	"encoding/binary"

	"github.com/apache/arrow-go/v18/arrow/ipc"

	"tarn/internal/base/arrowmeta"
	"tarn/internal/base/fault"
)

// arrow-go allocates and recurses as the metadata of a message tells it to, and running out of
// memory or stack cannot be recovered. So every count and size is checked here first.

const (
	// maxCompression is zstd's best ratio, 128 KiB from 4 bytes. LZ4's is lower.
	maxCompression = 1 << 15
	// maxUnbackedLength bounds an array that takes next to no bytes, such as one of the null type.
	maxUnbackedLength = 1 << 24
)

func leadingInt64(data []byte) int64 { return int64(binary.LittleEndian.Uint64(data)) }

func messageBodyBytes(metadata []byte) (size int64, err error) {
	defer catchMalformed(&err)
	return arrowmeta.Root(metadata).Int64At(arrowmeta.MessageBodyLength), nil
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
	message := arrowmeta.Root(metadata)
	walk := schemaWalk{checker: c, budget: 4 * len(metadata)}
	if err := walk.pairs(message, arrowmeta.MessageMetadata); err != nil {
		return err
	}
	header := message.Child(arrowmeta.MessageHeader)
	switch ipc.MessageType(message.ByteAt(arrowmeta.MessageHeaderType)) {
	case ipc.MessageSchema:
		if err := walk.pairs(header, arrowmeta.SchemaMetadata); err != nil {
			return err
		}
		return walk.fields(header, arrowmeta.SchemaFields, 1, &c.views)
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

func (w *schemaWalk) pairs(owner arrowmeta.Table, slot int) error {
	return owner.EachChild(slot, func(pair arrowmeta.Table) error {
		return w.charge(len(pair.Vector(arrowmeta.PairKey, 1)) + len(pair.Vector(arrowmeta.PairValue, 1)))
	})
}

// fields adds the view arrays to views, except those that are in a dictionary.
func (w *schemaWalk) fields(owner arrowmeta.Table, slot, depth int, views *int) error {
	return owner.EachChild(slot, func(field arrowmeta.Table) error {
		views := views
		if field.Has(arrowmeta.FieldDictionary) {
			views = &w.checker.dictionary(field.Child(arrowmeta.FieldDictionary).Int64At(arrowmeta.EncodingID)).views
		}
		name := field.Vector(arrowmeta.FieldName, 1)
		textBytes := len(name)
		switch kind := field.ByteAt(arrowmeta.FieldTypeType); {
		case depth > maxDepth:
			return fault.Bad(fault.StateLimit, "the Arrow schema is nested deeper than the limit of %d", maxDepth)
		case kind == arrowmeta.TypeUnion:
			return fault.Unsupported("%q is an Arrow union, which is not supported", fault.Excerpt(name))
		case kind == arrowmeta.TypeBinaryView, kind == arrowmeta.TypeStringView:
			*views++
		case kind == arrowmeta.TypeTimestamp:
			textBytes += len(field.Child(arrowmeta.FieldType).Vector(arrowmeta.TimestampZone, 1))
		}
		if err := w.charge(textBytes); err != nil {
			return err
		}
		if err := w.pairs(field, arrowmeta.FieldMetadata); err != nil {
			return err
		}
		return w.fields(field, arrowmeta.FieldChildren, depth+1, views)
	})
}

func (c *messageChecker) checkDictionary(dictionary arrowmeta.Table, body []byte) error {
	facts := c.dictionary(dictionary.Int64At(arrowmeta.DictionaryID))
	size, err := checkBatch(dictionary.Child(arrowmeta.DictionaryData), body, facts.views)
	if err != nil {
		return err
	}
	if dictionary.ByteAt(arrowmeta.DictionaryIsDelta) == 0 {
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
func checkBatch(batch arrowmeta.Table, body []byte, views int) (total int64, err error) {
	const bufferWidth, nodeWidth, countWidth = 16, 16, 8
	buffers := batch.Vector(arrowmeta.BatchBuffers, bufferWidth)
	for rest := buffers; len(rest) > 0; rest = rest[bufferWidth:] {
		start, size := leadingInt64(rest), leadingInt64(rest[8:])
		if size == 0 {
			continue
		}
		if start < 0 || size < 0 || size > int64(len(body))-start {
			return 0, errMalformedArrow("a buffer lies outside its message")
		}
		// A compressed buffer starts with its full size, or with -1 if it was left as it is.
		if batch.Has(arrowmeta.BatchCodec) && leadingInt64(body[start:]) != -1 {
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
	if batch.Has(arrowmeta.BatchVariadic) && len(batch.Vector(arrowmeta.BatchVariadic, countWidth)) < views*countWidth {
		return 0, errMalformedArrow("a batch does not count the buffers of its view arrays")
	}
	mostValues := max(8*total, maxUnbackedLength)
	if length := batch.Int64At(arrowmeta.BatchLength); length < 0 || length > mostValues ||
		!allWithin(batch.Vector(arrowmeta.BatchNodes, nodeWidth), mostValues) ||
		!allWithin(batch.Vector(arrowmeta.BatchVariadic, countWidth), int64(len(buffers)/bufferWidth)) {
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
