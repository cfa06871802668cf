package shred

import (
	"unsafe"

	"github.com/parquet-go/parquet-go"
)

// cell is the memory of a parquet.Value, which is all that a column's writer takes. The library's constructors
// store single bytes and then copy whole words, and those stalls were half of the time of a load. A test holds
// cells to the constructors.
type cell struct {
	// data is set for bytes, and bits is then their length.
	data *byte
	bits uint64
	tag  uint64
}

// This does not compile unless the two have one size.
var _ [unsafe.Sizeof(cell{})]byte = [unsafe.Sizeof(parquet.Value{})]byte{}

// nullKind stands for the kind of a NULL.
const nullKind parquet.Kind = -1

func tagOf(kind parquet.Kind, repetition, definition, leaf int) uint64 {
	return uint64(^uint8(kind)) | uint64(uint8(definition))<<8 | uint64(uint8(repetition))<<16 | uint64(^uint16(leaf))<<32
}

func bytesCell(value []byte, tag uint64) cell {
	return cell{unsafe.SliceData(value), uint64(len(value)), tag}
}

func valuesOf(cells []cell) []parquet.Value {
	return unsafe.Slice((*parquet.Value)(unsafe.Pointer(unsafe.SliceData(cells))), len(cells))
}
