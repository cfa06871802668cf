package scan

import (
	"math"
	"math/big"
	"math/bits"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// exactSum has 128 bits.
type exactSum struct {
	low         uint64
	high, count int64
}

type exactSums struct{ states[exactSum] }

func (s *exactSum) add(v, count int64) {
	var carry uint64
	s.low, carry = bits.Add64(s.low, uint64(v), 0)
	s.high, s.count = s.high+int64(carry)+v>>63, s.count+count
}

func (s *exactSums) add(to *placing, values []int64) {
	s.finish(to.count)
	of, sign := s.of, to.sign
	if to.groups != nil {
		for i, group := range to.groups[:len(values)] {
			if v := values[i]; v != slice.Null {
				of[group].add(v*sign, sign)
			}
		}
		return
	}
	// The halves of a batch of numbers can be summed without a carry. A Null adds only to the upper.
	var upper, lower, nulls int64
	for _, v := range values {
		upper, lower, nulls = upper+v>>32, lower+int64(uint32(v)), nulls+truth(v == slice.Null)
	}
	sum := &of[to.one]
	upper = sign * (upper - nulls*(slice.Null>>32))
	var carry uint64
	sum.low, carry = bits.Add64(sum.low, uint64(upper<<32), 0)
	sum.high += upper>>32 + int64(carry)
	sum.add(sign*lower, sign*(int64(len(values))-nulls))
}

func (*exactSums) empty() merger { return &exactSums{} }

func (s *exactSums) merge(to *placing, from merger, places slice.Rows) {
	s.finish(to.count)
	others := from.(*exactSums).of
	for i, place := range places {
		sum, other := &s.of[to.groupOf(i)], &others[place]
		var carry uint64
		sum.low, carry = bits.Add64(sum.low, other.low, 0)
		sum.high, sum.count = sum.high+other.high+int64(carry), sum.count+other.count
	}
}

func (s *exactSum) value() expr.Value {
	if s.high == int64(s.low)>>63 {
		return expr.Value{Whole: int64(s.low)}
	}
	large := big.NewInt(s.high)
	return expr.Value{Large: large.Lsh(large, 64).Add(large, new(big.Int).SetUint64(s.low))}
}

func (g *groups) exactSum(t *expr.AggregateTerm, asQuotient bool) (output, error) {
	// Package expr judges the types, and divides an average as DuckDB does.
	plain := expr.AggregateTerm{Name: t.Name, Type: t.Type, Argument: expr.Column(t.Argument.Type, 0, 0)}
	if t.Argument.Type.Kind == schema.Boolean && t.Name != "avg" {
		plain.Name, plain.Argument.Type = "sum", expr.Of(schema.TinyInt)
	}
	scalar, err := g.r.compiler.Aggregate(plain)
	if err != nil || !expr.IsExact(plain.Argument.Type.Kind) {
		return output{}, t.Refusal()
	}
	scalar.AsQuotient = asQuotient
	sums, err := accumulate(g, "sum", t, g.r.number, func(*vector) *exactSums { return &exactSums{} })
	column := output{from: sums, value: func(group int) expr.Value {
		return scalar.Result(&g.r.frame, &expr.Partial{Count: sums.of[group].count, Value: sums.of[group].value()})
	}}
	if t.Name != "avg" {
		column.number = func(group int) int64 {
			sum := &sums.of[group]
			if sum.count == 0 {
				return slice.Null
			} else if sum.high == int64(sum.low)>>63 {
				return max(int64(sum.low), slice.Null+1)
			}
			return rankOf(t.Type.Kind, sum.value())
		}
	}
	return column, err
}

// compensated is a sum of doubles with what has been rounded off it, which makes about 30 digits.
type compensated struct{ sum, lost float64 }

func (c compensated) plus(x float64) compensated {
	sum := c.sum + x
	virtual := sum - c.sum
	return compensated{sum, c.lost + ((c.sum - (sum - virtual)) + (x - virtual))}
}

// floatSum keeps, besides the sum, that of the sizes of the values that it has and of all that it ever had.
type floatSum struct {
	compensated
	size, ever float64
	count      int64
}

// maxShrink is by how much the values may shrink before what was lost on those taken back could show.
const maxShrink = 1 << 20

func (s *floatSum) isSure() bool { return s.ever <= maxShrink*s.size && s.ever <= math.MaxFloat64 }

type floatSums struct{ states[floatSum] }

func (s *floatSums) add(to *placing, values []int64) {
	s.finish(to.count)
	of, sign, factor := s.of, to.sign, float64(to.sign)
	if to.groups == nil {
		var sum compensated
		var size float64
		var count int64
		for _, v := range values {
			if x := slice.Float(v); v != slice.Null {
				sum, size, count = sum.plus(x), size+math.Abs(x), count+1
			}
		}
		of[to.one].lost += factor * sum.lost
		of[to.one].add(factor*sum.sum, factor*size, sign*count)
		return
	}
	for i, group := range to.groups[:len(values)] {
		if v := values[i]; v != slice.Null {
			x := slice.Float(v)
			of[group].add(factor*x, factor*math.Abs(x), sign)
		}
	}
}

func (s *floatSum) add(x, size float64, count int64) {
	s.compensated, s.size, s.ever = s.plus(x), s.size+size, s.ever+math.Abs(size)
	if s.count += count; s.count == 0 {
		*s = floatSum{}
	}
}

func (*floatSums) empty() merger { return &floatSums{} }

func (s *floatSums) merge(to *placing, from merger, places slice.Rows) {
	s.finish(to.count)
	others := from.(*floatSums).of
	for i, place := range places {
		sum, other := &s.of[to.groupOf(i)], &others[place]
		sum.lost += other.lost
		sum.add(other.sum, other.size, other.count)
	}
}

func (g *groups) floatSum(t *expr.AggregateTerm) (output, error) {
	sums, err := accumulate(g, "float sum", t, g.r.number, func(*vector) *floatSums { return &floatSums{} })
	return output{from: sums, value: func(group int) expr.Value {
		switch sum := &sums.of[group]; {
		case sum.count == 0:
			return expr.Null
		case !sum.isSure():
			return g.r.frame.GiveUp()
		case t.Name == "avg":
			return expr.Value{Float: (sum.sum + sum.lost) / float64(sum.count)}
		default:
			return expr.Value{Float: sum.sum + sum.lost}
		}
	}}, err
}

// moment has the sums of the values and of their squares. ever is that of all the squares that it has had.
type moment struct {
	values, squares compensated
	ever            float64
	count           int64
	// differs is set once a value has not been the first.
	first   int64
	differs bool
}

type moments struct {
	states[moment]
	frame *expr.Frame
}

// maxSpread keeps every square, and DuckDB's own steps, finite.
const maxSpread = 1e120

func (m *moments) add(to *placing, values []int64) {
	m.finish(to.count)
	of, sign, factor := m.of, to.sign, float64(to.sign)
	for i, v := range values {
		if v == slice.Null {
			continue
		}
		state, x := &of[to.groupOf(i)], slice.Float(v)
		// DuckDB fails on a result that is not finite, even in a group that the answer leaves out.
		if !(math.Abs(x) < maxSpread) {
			m.frame.GiveUp()
		}
		if state.count == 0 {
			state.first = v
		}
		square := float64(x * x)
		state.values, state.squares = state.values.plus(factor*x), state.squares.plus(factor*square)
		state.squares.lost += factor * math.FMA(x, x, -square)
		state.ever, state.differs = state.ever+square, state.differs || v != state.first
		if state.count += sign; state.count == 0 {
			*state = moment{}
		}
	}
}

// deviations returns the sum of the squared distances from the mean, and whether enough digits are left of it.
func (m *moment) deviations() (float64, bool) {
	if !m.differs {
		return 0, true
	}
	n, sum, squares := float64(m.count), m.values, m.squares
	scaled, squared := float64(n*squares.sum), float64(sum.sum*sum.sum)
	lost := math.FMA(n, squares.sum, -scaled) + n*squares.lost - math.FMA(sum.sum, sum.sum, -squared) - (2*sum.sum+sum.lost)*sum.lost
	result := (scaled - squared + lost) / n
	return result, result > 0x1p-45*m.ever && result > 1/maxSpread
}

// spreads says how many of the values each aggregate does not divide by.
var spreads = map[string]int64{"stddev": 1, "stddev_samp": 1, "variance": 1, "var_samp": 1, "stddev_pop": 0, "var_pop": 0}

func (g *groups) spread(t *expr.AggregateTerm) (output, error) {
	fewer, known := spreads[t.Name]
	if !known || t.Argument.Type.Kind != schema.Double {
		return output{}, t.Refusal()
	}
	all, err := accumulate(g, "moments", t, g.r.number, func(*vector) *moments { return &moments{frame: &g.r.frame} })
	return output{from: all, value: func(group int) expr.Value {
		state := &all.of[group]
		deviations, sure := state.deviations()
		switch {
		case state.count <= fewer:
			return expr.Null
		case !sure:
			return g.r.frame.GiveUp()
		case t.Name[0] == 's':
			return expr.Value{Float: math.Sqrt(deviations / float64(state.count-fewer))}
		}
		return expr.Value{Float: deviations / float64(state.count-fewer)}
	}}, err
}
