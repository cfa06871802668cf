package row

import "encoding/binary"

// Cut is Next for bytes that may be malformed. It reports whether they start with a whole field.
func Cut(fields []byte) (value, rest []byte, whole bool) {
	size, width := binary.Uvarint(fields)
	if width <= 0 || size > uint64(len(fields)-width)+1 || size == 0 && width > 1 {
		return nil, nil, false
	}
	value, rest = Next(fields)
	return value, rest, true
}
