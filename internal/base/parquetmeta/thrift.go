package parquetmeta

import "encoding/binary"

// maxDepth bounds the nesting of Thrift values, and that of the schema.
const maxDepth = 128

// Types in Thrift's compact protocol.
const (
	thriftStop, thriftTrue, thriftFalse, thriftByte   = 0, 1, 2, 3
	thriftInt16, thriftInt32, thriftInt64             = 4, 5, 6
	thriftDouble, thriftBinary, thriftList, thriftSet = 7, 8, 9, 10
	thriftStruct                                      = 12
)

// thriftWalk has no bytes left once it has failed.
type thriftWalk struct {
	rest []byte
	// field starts at the header of the field that was last visited.
	field []byte
	err   error
}

func (w *thriftWalk) require(holds bool, problem string) bool {
	if !holds && w.err == nil {
		w.rest, w.err = nil, Malformed(problem)
	}
	return w.err == nil
}

// take returns the first of the bytes that it steps over.
func (w *thriftWalk) take(count uint64) (first byte) {
	if w.require(count <= uint64(len(w.rest)), "a value runs past the end of the footer") && count > 0 {
		first, w.rest = w.rest[0], w.rest[count:]
	}
	return first
}

func (w *thriftWalk) unsigned() uint64 {
	value, width := binary.Uvarint(w.rest)
	if !w.require(width > 0, "the footer has a bad number") {
		return 0
	}
	w.rest = w.rest[width:]
	return value
}

func (w *thriftWalk) signed() int64 {
	zigzag := w.unsigned()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

func (w *thriftWalk) bytes() []byte {
	size := w.unsigned()
	start := w.rest
	if w.take(size); w.err != nil {
		return nil
	}
	return start[:size]
}

// fields skips the fields of a struct that visit has not read.
func (w *thriftWalk) fields(depth int, visit func(id int16, kind byte) (read bool)) {
	var id int16
	for {
		w.field = w.rest
		header := w.take(1)
		kind := header & 0xf
		if kind == thriftStop {
			return
		}
		if id += int16(header >> 4); header>>4 == 0 {
			id = int16(w.signed())
		}
		if !visit(id, kind) {
			w.skip(kind, depth+1)
		}
	}
}

// structs visits the fields of each struct in a list, and calls done after each struct.
func (w *thriftWalk) structs(visit func(id int16, kind byte) (read bool), done func()) {
	w.elements(func(kind byte) {
		w.require(kind == thriftStruct, "the footer has a list of the wrong type")
		w.fields(0, visit)
		done()
	})
}

func (w *thriftWalk) elements(visit func(kind byte)) {
	header := w.take(1)
	count := uint64(header >> 4)
	if count == 0xf {
		count = w.unsigned()
	}
	kind := header & 0xf
	if kind == thriftTrue || kind == thriftFalse {
		// Only in a list does a boolean take a byte.
		kind = thriftByte
	}
	for ; count > 0 && w.err == nil; count-- {
		visit(kind)
	}
}

func (w *thriftWalk) skip(kind byte, depth int) {
	w.require(depth < maxDepth, "the footer is nested too deep")
	switch kind {
	case thriftTrue, thriftFalse:
	case thriftByte:
		w.take(1)
	case thriftInt16, thriftInt32, thriftInt64:
		w.unsigned()
	case thriftDouble:
		w.take(8)
	case thriftBinary:
		w.bytes()
	case thriftList, thriftSet:
		w.elements(func(kind byte) { w.skip(kind, depth+1) })
	case thriftStruct:
		w.fields(depth, func(int16, byte) bool { return false })
	default:
		w.require(false, "the footer has a value of an unknown type")
	}
}
