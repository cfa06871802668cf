package slice

import "math/bits"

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
	case p.width == 2 && hasSIMD && rows.isSpan():
		data := dataOf[uint16](p)[rows[0]:][:len(rows)]
		return dst[:betweenWords(dst[:len(rows)], data, &allRows[rows[0]], uint16(from), uint16(span))]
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

// maxByteMarks is as many as one register holds.
const maxByteMarks = 64

// Marked is Between for the rows whose code has a 1 in marks, which has only that and 0.
func (p *Packed) Marked(dst, rows Rows, marks []uint8) Rows {
	switch marks = marks[p.base : p.High+1]; {
	case p.width == 1 && hasSIMD && len(marks) <= maxByteMarks && rows.isSpan():
		data := dataOf[uint8](p)[rows[0]:][:len(rows)]
		return dst[:markedBytes(dst[:len(rows)], data, &allRows[rows[0]], marks)]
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
