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
