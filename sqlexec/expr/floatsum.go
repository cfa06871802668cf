package expr

import "math"

// exactSum is a sum of doubles without rounding: parts that do not overlap, from the smallest
// (Shewchuk's expansion).
type exactSum []float64

func (s *exactSum) add(x float64) {
	parts, kept := *s, 0
	for _, y := range parts {
		if math.Abs(x) < math.Abs(y) {
			x, y = y, x
		}
		high := x + y
		if low := y - (high - x); low != 0 && isFinite(high) {
			parts[kept] = low
			kept++
		}
		x = high
	}
	parts = append(parts[:kept], x)
	*s = parts
}

func (s *exactSum) merge(other exactSum, sign float64) {
	for _, part := range other {
		s.add(sign * part)
	}
}

func (s exactSum) rounded() (total float64) {
	for _, part := range s {
		total += part
	}
	return total
}

// floatSum adds and takes back doubles exactly (E2). Only the start that DuckDB gave is rounded.
type floatSum struct {
	total, magnitude exactSum
	// rounded is the magnitude of the values whose sum DuckDB has rounded.
	rounded                    float64
	finite, nans, above, below int64
}

func (s *floatSum) add(x float64, sign int64) {
	switch {
	case math.IsNaN(x):
		s.nans += sign
	case math.IsInf(x, 1):
		s.above += sign
	case math.IsInf(x, -1):
		s.below += sign
	default:
		s.total.add(float64(sign) * x)
		s.magnitude.add(float64(sign) * math.Abs(x))
		s.count(sign)
	}
}

func (s *floatSum) count(finite int64) {
	if s.finite += finite; s.finite == 0 {
		s.total, s.magnitude, s.rounded = nil, nil, 0
	}
}

func (s *floatSum) merge(other *floatSum, sign int64) {
	s.total.merge(other.total, float64(sign))
	s.magnitude.merge(other.magnitude, float64(sign))
	// Rounding that has come in may stay behind, so it is never taken back.
	if sign > 0 {
		s.rounded = max(s.rounded, other.rounded, min(s.rounded+other.rounded, s.magnitude.rounded()))
	}
	s.nans, s.above, s.below = s.nans+sign*other.nans, s.above+sign*other.above, s.below+sign*other.below
	s.count(sign * other.finite)
}

// maxShrink is by how much the values may shrink before the first rounding shows in more than the
// last digit.
const maxShrink = 8

// result is not sure if the sum may overflow, or if what was rounded has mostly been taken back.
func (s *floatSum) result() (sum float64, sure bool) {
	magnitude := s.magnitude.rounded()
	switch {
	case !isFinite(magnitude):
		return 0, false
	case s.nans > 0 || s.above > 0 && s.below > 0:
		return math.NaN(), true
	case s.above > 0 || s.below > 0:
		return math.Inf(int(s.above - s.below)), true
	}
	return s.total.rounded() + 0, s.rounded == 0 || s.finite > 1 && magnitude*maxShrink >= s.rounded
}
