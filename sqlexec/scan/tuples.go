package scan

import "math"

// tuples numbers the combinations of several values. Without any there is one, which has the number 0.
type tuples struct {
	// parts[i] numbers the values at place i. pairs[i] numbers the combinations up to place i+1.
	parts, pairs   []*numbering
	others, paired []int64

	// sizes is set if the values are codes that can be taken for the digits of one number. That is the
	// combination's own if product is set too, and is otherwise numbered by parts[0].
	sizes   []int64
	product int
	// limit is more than any such number.
	limit int64
}

// manyCodes is from where a batch is likely to have many combinations that are new.
const manyCodes = 1 << 14

// narrowPair is how many numbers the second of a pair may have for the pair to be small.
const narrowPair = 256

func newTuples(width int) *tuples {
	t := &tuples{parts: make([]*numbering, width), pairs: make([]*numbering, max(0, width-1))}
	if width > 1 {
		t.others, t.paired = make([]int64, batchRows), make([]int64, batchRows)
	}
	return t
}

// expect says, after a reset, which vectors are to come, and how many numbers may be left unused.
func (t *tuples) expect(vectors []*vector, unused int) {
	product := int64(1)
	for _, v := range vectors {
		size := v.size()
		if size == 0 || product > math.MaxInt64/size {
			t.sizes = t.sizes[:0]
			return
		}
		t.sizes, product = append(t.sizes, size), product*size
	}
	if t.limit = product; product <= int64(unused) {
		t.product = int(product)
	}
}

func taken(n **numbering) *numbering {
	if *n == nil {
		*n = numberings.Get().(*numbering)
	}
	return *n
}

// assign returns the numbers of the rows of some vectors, of which there is at least one. It may use dst.
func (t *tuples) assign(dst []int64, vectors [][]int64) []int64 {
	numbers := vectors[0]
	dst = dst[:len(numbers)]
	if len(t.sizes) > 0 {
		for i, values := range vectors[1:] {
			for row, size := 0, t.sizes[i+1]; row < len(dst); row++ {
				dst[row] = numbers[row]*size + values[row]
			}
			numbers = dst
		}
		if t.product > 0 {
			return numbers
		} else if t.limit >= manyCodes && t.limit <= maxDirect {
			return taken(&t.parts[0]).assignCodes(dst, numbers, t.limit)
		}
		return taken(&t.parts[0]).assign(dst, numbers)
	}
	taken(&t.parts[0]).assign(dst, numbers)
	for i, values := range vectors[1:] {
		paired := t.paired[:len(dst)]
		for row, second := range taken(&t.parts[i+1]).assign(t.others, values) {
			if first := dst[row]; second < narrowPair {
				paired[row] = first*narrowPair + second
			} else {
				paired[row] = ^(first<<32 | second)
			}
		}
		taken(&t.pairs[i]).assign(dst, paired)
	}
	return dst
}

// count is one more than the greatest number.
func (t *tuples) count() int {
	switch {
	case len(t.parts) == 0:
		return 1
	case t.product > 0:
		return t.product
	case t.parts[0] == nil:
		return 0
	case len(t.pairs) == 0 || len(t.sizes) > 0:
		return len(t.parts[0].values)
	}
	return len(t.pairs[len(t.pairs)-1].values)
}

// value returns the value at a place in a combination.
func (t *tuples) value(number, place int) int64 {
	if len(t.sizes) > 0 {
		digits := int64(number)
		if t.product == 0 {
			digits = t.parts[0].values[number]
		}
		for _, size := range t.sizes[place+1:] {
			digits /= size
		}
		return digits % t.sizes[place]
	}
	for i := len(t.pairs) - 1; i >= 0; i-- {
		pair := t.pairs[i].values[number]
		first, second := pair/narrowPair, pair%narrowPair
		if pair < 0 {
			first, second = ^pair>>32, int64(int32(^pair))
		}
		if number = int(first); place == i+1 {
			return t.parts[place].values[second]
		}
	}
	return t.parts[0].values[number]
}

// reset gives the numberings back.
func (t *tuples) reset() {
	t.sizes, t.product = t.sizes[:0], 0
	for _, list := range [][]*numbering{t.parts, t.pairs} {
		for i, n := range list {
			if n != nil {
				n.reset()
				numberings.Put(n)
				list[i] = nil
			}
		}
	}
}

func (t *tuples) bytes() (total int) {
	for _, list := range [][]*numbering{t.parts, t.pairs} {
		for _, n := range list {
			if n != nil {
				total += n.bytes()
			}
		}
	}
	return total
}
