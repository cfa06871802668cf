package ingest

import (
	"encoding/binary"
	"fmt"
	"io"

	"tarn/internal/fault"
)

// arrow-go allocates and recurses as a Parquet footer tells it to, and running out of memory or
// stack cannot be recovered. So the footer's Thrift is walked here first.

// maxFooterBytes is enough for thousands of row groups of hundreds of columns.
const maxFooterBytes = 64 << 20

// Types in Thrift's compact protocol.
const (
	thriftStop, thriftTrue, thriftFalse, thriftByte   = 0, 1, 2, 3
	thriftInt16, thriftInt32, thriftInt64             = 4, 5, 6
	thriftDouble, thriftBinary, thriftList, thriftSet = 7, 8, 9, 10
	thriftStruct                                      = 12
)

// Field numbers in parquet.thrift.
const footerSchemaField, typeLengthField, childCountField = 2, 2, 5

func checkParquetFooter(file *io.SectionReader) error {
	var trailer [4 + len(parquetMagic)]byte
	end := file.Size() - int64(len(trailer))
	if end >= 0 {
		if _, err := file.ReadAt(trailer[:], end); err != nil {
			return fmt.Errorf("read the spooled Parquet file: %w", err)
		}
	}
	length := int64(binary.LittleEndian.Uint32(trailer[:]))
	switch {
	case string(trailer[4:]) != parquetMagic || length > end:
		return errMalformedParquet("it has no footer: it was cut short, or its writer was not closed")
	case length > maxFooterBytes:
		return fault.New(fault.TooLarge, fault.StateLimit, "the Parquet footer is larger than the limit of %d MiB; write larger row groups", maxFooterBytes>>20)
	}
	walk := footerWalk{rest: make([]byte, length)}
	if _, err := file.ReadAt(walk.rest, end-length); err != nil {
		return fmt.Errorf("read the spooled Parquet file: %w", err)
	}
	walk.fields(func(id int64, kind byte) {
		if id == footerSchemaField && kind == thriftList {
			walk.schema()
		} else {
			walk.skip(kind, 0)
		}
	})
	return walk.err
}

// footerWalk has no bytes left once it has failed.
type footerWalk struct {
	rest []byte
	err  error
}

func (w *footerWalk) require(holds bool, problem string) bool {
	if !holds && w.err == nil {
		w.rest, w.err = nil, errMalformedParquet(problem)
	}
	return w.err == nil
}

// take returns the first of the bytes that it steps over.
func (w *footerWalk) take(count uint64) (first byte) {
	if w.require(count <= uint64(len(w.rest)), "a value runs past the end of the footer") && count > 0 {
		first, w.rest = w.rest[0], w.rest[count:]
	}
	return first
}

func (w *footerWalk) unsigned() uint64 {
	value, width := binary.Uvarint(w.rest)
	if !w.require(width > 0, "the footer has a bad number") {
		return 0
	}
	w.rest = w.rest[width:]
	return value
}

func (w *footerWalk) signed() int64 {
	zigzag := w.unsigned()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

func (w *footerWalk) fields(visit func(id int64, kind byte)) {
	var id int64
	for header := w.take(1); header&0xf != thriftStop; header = w.take(1) {
		if id += int64(header >> 4); header>>4 == 0 {
			id = w.signed()
		}
		visit(id, header&0xf)
	}
}

func (w *footerWalk) elements(visit func(kind byte)) {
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

func (w *footerWalk) skip(kind byte, depth int) {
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
		w.take(w.unsigned())
	case thriftList, thriftSet:
		w.elements(func(kind byte) { w.skip(kind, depth+1) })
	case thriftStruct:
		w.fields(func(_ int64, kind byte) { w.skip(kind, depth+1) })
	default:
		w.require(false, "the footer has a value of an unknown type")
	}
}

// schema walks a tree that is stored as a list, in which each node counts its children.
func (w *footerWalk) schema() {
	const maxNodes, maxFixedBytes = 1 << 16, 1 << 20
	var nodes int
	// open holds how many children each ancestor of the next node still lacks.
	var open []int64
	w.elements(func(kind byte) {
		nodes++
		w.require(kind == thriftStruct && nodes <= maxNodes, "the schema has too many fields")
		if len(open) > 0 {
			open[len(open)-1]--
		}
		w.fields(func(id int64, kind byte) {
			if kind != thriftInt32 {
				w.skip(kind, 0)
				return
			}
			switch value := w.signed(); id {
			case typeLengthField:
				w.require(value >= 0 && value <= maxFixedBytes, "a type's length is out of range")
			case childCountField:
				open = append(open, value)
				w.require(value >= 0 && value <= maxNodes && len(open) <= maxDepth, "the schema is too wide or too deep")
			}
		})
		for len(open) > 0 && open[len(open)-1] == 0 {
			open = open[:len(open)-1]
		}
	})
}
