package slice

import (
	"math"
	"unsafe"
)

// Null is NULL among numbers. Among codes that is 0.
const Null = math.MinInt64

// Rows lists places in a chunk, in ascending order.
type Rows []uint16

// MaxChunkRows is as many as Rows can name.
const MaxChunkRows = 1 << 16

// allRows has a few more, which the loops in assembly may read.
var allRows = func() (rows [MaxChunkRows + 32]uint16) {
	for i := range rows {
		rows[i] = uint16(i)
	}
	return rows
}()

// Span returns the rows from one up to but not including another. They must not be changed.
func Span(from, to int) Rows { return allRows[from:to] }

// isSpan is for rows that are not empty.
func (r Rows) isSpan() bool { return int(r[len(r)-1]-r[0]) == len(r)-1 }

// Packed is one field of a chunk. A value is stored as its distance from base, in as few bytes as will do.
type Packed struct {
	// Low and High bound the values that are not Null. Low is the greater if there are none.
	Low, High int64
	base      int64
	data      unsafe.Pointer
	rows      int32
	// width is 0 if all the values are base. Below 8, a Null is stored as 0, and base is less than Low.
	width    uint8
	HasNulls bool
}

type stored interface {
	uint8 | uint16 | uint32 | uint64
}

func dataOf[T stored](p *Packed) []T { return unsafe.Slice((*T)(p.data), p.rows) }

// element finds one without a check of bounds, which would be a third of the work of a scan's inner loops.
// Its callers check the last of their rows, which ascend, and the greatest of their codes.
func element[T any](list []T, index int) *T {
	return (*T)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(list)), uintptr(index)*unsafe.Sizeof(list[0])))
}

// Bounds returns the least and the greatest of some values, of which there must be one.
func Bounds(values []int64) (low, high int64) {
	low, high = values[0], values[0]
	// Four at a time shortens the chains of steps that wait for each other.
	for ; len(values) >= 4; values = values[4:] {
		a, b, c, d := values[0], values[1], values[2], values[3]
		low, high = min(low, min(min(a, b), min(c, d))), max(high, max(max(a, b), max(c, d)))
	}
	for _, v := range values {
		low, high = min(low, v), max(high, v)
	}
	return low, high
}

func pack(values []int64) Packed {
	p := Packed{rows: int32(len(values))}
	p.Low, p.High = Bounds(values)
	if p.HasNulls = p.Low == Null; p.HasNulls {
		p.Low = math.MaxInt64
		for _, v := range values {
			if v != Null {
				p.Low = min(p.Low, v)
			}
		}
	}
	if p.base = p.Low; p.HasNulls {
		p.base--
	}
	switch span := uint64(p.High - p.base); {
	case p.Low > p.High:
		p.base = Null
	case span == 0:
	case span <= math.MaxUint8:
		fill[uint8](&p, values)
	case span <= math.MaxUint16:
		fill[uint16](&p, values)
	case span <= math.MaxUint32:
		fill[uint32](&p, values)
	default:
		p.base = Null
		fill[uint64](&p, values)
	}
	return p
}

func fill[T stored](p *Packed, values []int64) {
	data, base := make([]T, len(values)), p.base
	for i, v := range values {
		data[i] = T(max(v, base) - base)
	}
	p.data, p.width = unsafe.Pointer(&data[0]), uint8(unsafe.Sizeof(data[0]))
}

func (p *Packed) bytes() int { return int(unsafe.Sizeof(*p)) + int(p.rows)*int(p.width) }

// At returns one value.
func (p *Packed) At(row int) int64 {
	var distance uint64
	switch p.width {
	case 0:
		return p.base
	case 1:
		distance = uint64(dataOf[uint8](p)[row])
	case 2:
		distance = uint64(dataOf[uint16](p)[row])
	case 4:
		distance = uint64(dataOf[uint32](p)[row])
	default:
		distance = dataOf[uint64](p)[row]
	}
	if distance == 0 && p.HasNulls {
		return Null
	}
	return p.base + int64(distance)
}

// Gather returns the values of some rows, in dst. There must be at least one.
func (p *Packed) Gather(dst []int64, rows Rows) []int64 {
	dst = dst[:len(rows)]
	switch p.width {
	case 0:
		for i := range dst {
			dst[i] = p.base
		}
		return dst
	case 1:
		gather(dst, dataOf[uint8](p), rows, p.base)
	case 2:
		gather(dst, dataOf[uint16](p), rows, p.base)
	case 4:
		gather(dst, dataOf[uint32](p), rows, p.base)
	default:
		gather(dst, dataOf[uint64](p), rows, p.base)
	}
	if base := p.base; p.HasNulls && base != Null {
		for i, v := range dst {
			if v == base {
				v = Null
			}
			dst[i] = v
		}
	}
	return dst
}

func gather[T stored](dst []int64, data []T, rows Rows, base int64) {
	dst = dst[:len(rows)]
	if rows.isSpan() {
		data = data[rows[0]:][:len(dst)]
		for i := range dst {
			dst[i] = base + int64(data[i])
		}
		return
	}
	_ = data[rows[len(rows)-1]]
	for i, row := range rows {
		dst[i] = base + int64(*element(data, int(row)))
	}
}
