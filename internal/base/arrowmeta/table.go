// Package arrowmeta reads and checks Arrow's metadata in place. Unlike arrow-go, it allocates
// nothing on the word of a count. A message that a [Stream] has read is safe to give arrow-go.
package arrowmeta

import flatbuffers "github.com/google/flatbuffers/go"

// Slots of the tables in Arrow's Message.fbs, Schema.fbs and File.fbs.
const (
	messageHeaderType  = 1
	messageHeader      = 2
	messageBodyLength  = 3
	messageMetadata    = 4
	schemaFields       = 1
	schemaMetadata     = 2
	fieldName          = 0
	fieldTypeType      = 2
	fieldType          = 3
	fieldChildren      = 5
	fieldMetadata      = 6
	fieldDictionary    = 4
	encodingID         = 0
	pairKey            = 0
	pairValue          = 1
	timestampZone      = 1
	batchLength        = 0
	batchNodes         = 1
	batchBuffers       = 2
	batchCodec         = 3
	batchVariadic      = 4
	dictionaryID       = 0
	dictionaryData     = 1
	dictionaryIsDelta  = 2
	footerSchema       = 1
	footerDictionaries = 2
	footerBatches      = 3
)

// Members of the union Type in Schema.fbs.
const (
	typeTimestamp  = 10
	typeUnion      = 14
	typeDuration   = 18
	typeBinaryView = 23
	typeStringView = 24
)

// Members of the union MessageHeader in Message.fbs, and of MetadataVersion in Schema.fbs.
const headerSchema, headerDictionary, headerBatch, metadataV5 = 1, 2, 3, 4

// maxDepth bounds the recursion over a schema.
const maxDepth = 128

// table reads a table of a flatbuffer by slot. It panics on an offset out of range.
type table struct{ flatbuffers.Table }

// rootOf returns the table with which a flatbuffer starts.
func rootOf(data []byte) table {
	return table{flatbuffers.Table{Bytes: data, Pos: flatbuffers.GetUOffsetT(data)}}
}

func vtableOffset(slot int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*slot) }

func (t table) offset(slot int) flatbuffers.UOffsetT {
	return flatbuffers.UOffsetT(t.Offset(vtableOffset(slot)))
}

// has reports whether a slot is filled.
func (t table) has(slot int) bool { return t.offset(slot) != 0 }

// byteAt returns 0 for an empty slot.
func (t table) byteAt(slot int) byte { return t.GetByteSlot(vtableOffset(slot), 0) }

// int64At returns 0 for an empty slot.
func (t table) int64At(slot int) int64 { return t.GetInt64Slot(vtableOffset(slot), 0) }

func (t table) follow(pos flatbuffers.UOffsetT) table {
	return table{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(pos)}}
}

// child returns a table that must be there.
func (t table) child(slot int) table {
	if !t.has(slot) {
		panic("a required table is missing")
	}
	return t.follow(t.Pos + t.offset(slot))
}

// vector returns the bytes of a string, or of a vector whose elements have this width.
func (t table) vector(slot, width int) []byte {
	if !t.has(slot) {
		return nil
	}
	rest := t.Bytes[t.Vector(t.offset(slot)):len(t.Bytes):len(t.Bytes)]
	return rest[:t.VectorLen(t.offset(slot))*width]
}

// eachChild visits a vector of tables until the first error.
func (t table) eachChild(slot int, visit func(table) error) error {
	for at := 0; at < len(t.vector(slot, flatbuffers.SizeUOffsetT)); at += flatbuffers.SizeUOffsetT {
		if err := visit(t.follow(t.Vector(t.offset(slot)) + flatbuffers.UOffsetT(at))); err != nil {
			return err
		}
	}
	return nil
}
