package slice

import (
	"math"
	"math/bits"
	"sort"
	"unsafe"
)

// Null is NULL among numbers. Among codes that is 0.
const Null = math.MinInt64

// Rows lists places in a chunk, in ascending order.
type Rows []uint16

// MaxChunkRows is as many as Rows can name.
const MaxChunkRows = 1 << 16

var allRows = func() (rows [MaxChunkRows]uint16) {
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

// Search returns how many values of a sorted field are less than v.
func (p *Packed) Search(v int64) int {
	if v > p.High {
		return int(p.rows)
	} else if v == Null || v <= p.Low && !p.HasNulls {
		return 0
	}
	return sort.Search(int(p.rows), func(row int) bool { return p.At(row) >= v })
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

// Between returns those of the rows whose value is from low through high, which are not Null. It may use
// dst, which may be where the rows are.
func (p *Packed) Between(dst, rows Rows, low, high int64) Rows {
	low, high = max(low, p.Low), min(high, p.High)
	from, span := uint64(low-p.base), uint64(high-low)
	switch {
	case low > high:
		return nil
	case low == p.Low && high == p.High && !p.HasNulls:
		return rows
	case p.width == 1:
		return between(dst, dataOf[uint8](p), rows, from, span)
	case p.width == 2:
		return between(dst, dataOf[uint16](p), rows, from, span)
	case p.width == 4:
		return between(dst, dataOf[uint32](p), rows, from, span)
	}
	return between(dst, dataOf[uint64](p), rows, from, span)
}

// between and marked store every row and count only those that pass, since a branch would be mispredicted.
func between[T stored](dst Rows, data []T, rows Rows, from, span uint64) Rows {
	dst, kept := dst[:len(rows)], 0
	_ = data[rows[len(rows)-1]]
	for _, row := range rows {
		*element(dst, kept) = row
		_, outside := bits.Sub64(span, uint64(*element(data, int(row)))-from, 0)
		kept += int(outside ^ 1)
	}
	return dst[:kept]
}

// Marked is Between for the rows whose code has a 1 in marks, which has only that and 0.
func (p *Packed) Marked(dst, rows Rows, marks []uint8) Rows {
	switch marks = marks[p.base : p.High+1]; {
	case p.width == 1:
		return marked(dst, dataOf[uint8](p), rows, marks)
	case p.width == 2:
		return marked(dst, dataOf[uint16](p), rows, marks)
	case p.width == 4:
		return marked(dst, dataOf[uint32](p), rows, marks)
	case marks[0] == 1:
		return rows
	}
	return nil
}

func marked[T stored](dst Rows, data []T, rows Rows, marks []uint8) Rows {
	dst, kept := dst[:len(rows)], 0
	_ = data[rows[len(rows)-1]]
	if rows.isSpan() {
		row := rows[0]
		for data = data[row:][:len(rows)]; len(data) >= 4; data, row = data[4:], row+4 {
			*element(dst, kept) = row
			kept += int(*element(marks, int(data[0])))
			*element(dst, kept) = row + 1
			kept += int(*element(marks, int(data[1])))
			*element(dst, kept) = row + 2
			kept += int(*element(marks, int(data[2])))
			*element(dst, kept) = row + 3
			kept += int(*element(marks, int(data[3])))
		}
		for i, code := range data {
			dst[kept] = row + uint16(i)
			kept += int(marks[code])
		}
		return dst[:kept]
	}
	for _, row := range rows {
		*element(dst, kept) = row
		kept += int(*element(marks, int(*element(data, int(row)))))
	}
	return dst[:kept]
}
