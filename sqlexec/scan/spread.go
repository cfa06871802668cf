package scan

import (
	"math"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/slice"
)

// moment has the sums of the values and of their squares. ever is that of all the squares that it has had.
type moment struct {
	values, squares compensated
	ever            float64
	count           int64
	// differs is not zero once a value has not been the first.
	first, differs int64
}

type moments struct {
	states[moment]
	frame *expr.Frame
}

// maxSpread keeps every square, and DuckDB's own steps, finite.
const maxSpread = 1e120

func (m *moments) add(to *placing, values []int64) {
	m.finish(to.count)
	of, sign, factor, largest := m.of, to.sign, float64(to.sign), uint64(0)
	for i, v := range values {
		if v == slice.Null {
			continue
		}
		state, x := &of[to.groupOf(i)], slice.Float(v)
		if state.count == 0 {
			*state = moment{first: v}
		}
		signed := factor * x
		square := float64(signed * x)
		squares := state.squares.plus(square)
		squares.lost += math.FMA(signed, x, -square)
		state.values, state.squares, state.ever = state.values.plus(signed), squares, state.ever+factor*square
		state.differs, state.count = state.differs|(v^state.first), state.count+sign
		largest = max(largest, math.Float64bits(math.Abs(x)))
	}
	// DuckDB fails on a result that is not finite, even in a group that the answer leaves out. NaN is largest of all.
	if largest >= math.Float64bits(maxSpread) {
		m.frame.GiveUp()
	}
}

// deviations returns the sum of the squared distances from the mean, and whether enough digits are left of it.
func (m *moment) deviations() (float64, bool) {
	if m.differs == 0 || m.count == 0 {
		return 0, true
	}
	n, sum, squares := float64(m.count), m.values, m.squares
	scaled, squared := float64(n*squares.sum), float64(sum.sum*sum.sum)
	lost := math.FMA(n, squares.sum, -scaled) + n*squares.lost - math.FMA(sum.sum, sum.sum, -squared) -
		(2*sum.sum+sum.lost)*sum.lost
	result := (scaled - squared + lost) / n
	return result, result > 0x1p-45*m.ever && result > 1/maxSpread
}

// spreads says how many of the values each aggregate does not divide by.
var spreads = map[string]int64{"stddev": 1, "stddev_samp": 1, "variance": 1, "var_samp": 1, "stddev_pop": 0,
	"var_pop": 0}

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
