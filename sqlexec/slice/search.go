package slice

import "sort"

// Search returns how many values of a sorted field are less than v.
func (p *Packed) Search(v int64) int {
	if v > p.High {
		return int(p.rows)
	} else if v == Null || v <= p.Low && !p.HasNulls {
		return 0
	}
	// Times are about evenly spread, and each look far from the last misses the cache. The answer is from low through
	// high.
	low, high := 0, int(p.rows)-1
	perRow := (float64(p.High) - float64(p.Low) + 1) / float64(p.rows)
	at, found := 0, p.Low
	for guesses := 0; guesses < 3 && low < high; guesses++ {
		guess := float64(at) + (float64(v)-float64(found))/perRow
		at = int(max(float64(low), min(guess, float64(high-1))))
		if found = p.At(at); found < v {
			low = at + 1
		} else {
			high = at
		}
	}
	return p.searchNear(v, at, low, high)
}

// searchNear looks at growing distances from a row that is just outside the range of the answer, or its top.
func (p *Packed) searchNear(v int64, at, low, high int) int {
	for step := 2; low < high; step *= 2 {
		look := max(high-step, low)
		if at < low {
			look = min(low+step, high) - 1
		}
		if p.At(look) < v {
			if low = look + 1; at >= high {
				break
			}
		} else if high = look; at < low {
			break
		}
	}
	return low + sort.Search(high-low, func(i int) bool { return p.At(low+i) >= v })
}
