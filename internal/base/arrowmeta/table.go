// Package arrowmeta reads Arrow's metadata in place. Unlike arrow-go, it allocates nothing on the
// word of a count, so it can look at what has not been checked.
package arrowmeta

import flatbuffers "github.com/google/flatbuffers/go"

// Slots of the tables in Arrow's Message.fbs, Schema.fbs and File.fbs.
const (
	MessageHeaderType  = 1
	MessageHeader      = 2
	MessageBodyLength  = 3
	MessageMetadata    = 4
	SchemaFields       = 1
	SchemaMetadata     = 2
	FieldName          = 0
	FieldTypeType      = 2
	FieldType          = 3
	FieldChildren      = 5
	FieldMetadata      = 6
	FieldDictionary    = 4
	EncodingID         = 0
	PairKey            = 0
	PairValue          = 1
	TimestampZone      = 1
	BatchLength        = 0
	BatchNodes         = 1
	BatchBuffers       = 2
	BatchCodec         = 3
	BatchVariadic      = 4
	DictionaryID       = 0
	DictionaryData     = 1
	DictionaryIsDelta  = 2
	FooterSchema       = 1
	FooterDictionaries = 2
	FooterBatches      = 3
)

// Members of the union Type in Schema.fbs.
const (
	TypeTimestamp  = 10
	TypeUnion      = 14
	typeDuration   = 18
	TypeBinaryView = 23
	TypeStringView = 24
)

// Table reads a table of a flatbuffer by slot. It panics on an offset out of range.
type Table struct{ flatbuffers.Table }

// Root returns the table with which a flatbuffer starts.
func Root(data []byte) Table {
	return Table{flatbuffers.Table{Bytes: data, Pos: flatbuffers.GetUOffsetT(data)}}
}

func vtableOffset(slot int) flatbuffers.VOffsetT { return flatbuffers.VOffsetT(4 + 2*slot) }

func (t Table) offset(slot int) flatbuffers.UOffsetT {
	return flatbuffers.UOffsetT(t.Offset(vtableOffset(slot)))
}

// Has reports whether a slot is filled.
func (t Table) Has(slot int) bool { return t.offset(slot) != 0 }

// ByteAt returns 0 for an empty slot.
func (t Table) ByteAt(slot int) byte { return t.GetByteSlot(vtableOffset(slot), 0) }

// Int64At returns 0 for an empty slot.
func (t Table) Int64At(slot int) int64 { return t.GetInt64Slot(vtableOffset(slot), 0) }

func (t Table) follow(pos flatbuffers.UOffsetT) Table {
	return Table{flatbuffers.Table{Bytes: t.Bytes, Pos: t.Indirect(pos)}}
}

// Child returns a table that must be there.
func (t Table) Child(slot int) Table {
	if !t.Has(slot) {
		panic("a required table is missing")
	}
	return t.follow(t.Pos + t.offset(slot))
}

// Vector returns the bytes of a string, or of a vector whose elements have this width.
func (t Table) Vector(slot, width int) []byte {
	if !t.Has(slot) {
		return nil
	}
	rest := t.Bytes[t.Table.Vector(t.offset(slot)):len(t.Bytes):len(t.Bytes)]
	return rest[:t.VectorLen(t.offset(slot))*width]
}

// EachChild visits a vector of tables until the first error.
func (t Table) EachChild(slot int, visit func(Table) error) error {
	for at := 0; at < len(t.Vector(slot, flatbuffers.SizeUOffsetT)); at += flatbuffers.SizeUOffsetT {
		if err := visit(t.follow(t.Table.Vector(t.offset(slot)) + flatbuffers.UOffsetT(at))); err != nil {
			return err
		}
	}
	return nil
}
