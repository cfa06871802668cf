package expr

import (
	"math"
	"math/big"

	"tarn/internal/base/schema"
	"tarn/sqlexec/analyze"
)

// Quantile is one fraction of median, quantile_cont or quantile_disc.
type Quantile struct {
	// fraction is digits over scaling, if that is not 0.
	fraction        float64
	digits, scaling int64
	descending      bool
	discrete        bool
}

// readQuantiles returns nil for any other aggregate, and for fractions of a type that it does not know.
func readQuantiles(node analyze.Node) (all []Quantile) {
	name, details := node.Function(), node.Child("function_data")
	discrete := name == "quantile_disc" || name == "quantile"
	if !discrete && name != "quantile_cont" && name != "median" {
		return nil
	}
	for _, given := range details.Children("quantiles") {
		q, literal := Quantile{descending: details["desc"] == true, discrete: discrete}, ReadLiteral(given)
		switch v, typ := literal.Value, literal.Type; {
		case v == nil || v.Null || v.Large != nil:
			return nil
		case typ.Kind == schema.Decimal && typ.Scale <= maxRoundedDigits:
			q.digits, q.scaling = v.Whole, powersOfTen[typ.Scale].Whole
			q.fraction = float64(q.digits) / float64(q.scaling)
		case typ.Kind == schema.Double:
			q.fraction = v.Float
		case typ.Kind.IsInteger():
			q.fraction = float64(v.Whole)
		default:
			return nil
		}
		all = append(all, q)
	}
	return all
}

// Supports reports whether Between can give a result of one type from values of another.
func (q *Quantile) Supports(input, result schema.Type) bool {
	switch {
	case q.discrete:
		return input.Equal(result)
	case input.Kind == schema.Decimal:
		// DuckDB has a third way for wider ones.
		return input.Equal(result) && input.Precision <= 18
	case input.Kind == schema.Date:
		return result.Kind == schema.Timestamp
	case input.Kind.IsInteger():
		return result.Kind == schema.Double
	}
	return input.Equal(result) && (IsFloat(input.Kind) || isMoment(input.Kind))
}

// Ranks returns the places, from 0 in ascending order, of the two values among count that the quantile
// lies between, and its share of the way from the first to the second. DuckDB's steps are followed to the bit.
func (q *Quantile) Ranks(count int64) (first, second int64, share float64) {
	switch {
	case !q.discrete:
		place := float64(float64(count-1) * q.fraction)
		first, second, share = int64(place), int64(math.Ceil(place)), place-math.Floor(place)
	case q.scaling != 0:
		above := big.NewInt(count)
		above.Mul(above, big.NewInt(q.scaling-q.digits)).Quo(above, big.NewInt(q.scaling))
		first = max(1, count-above.Int64()) - 1
		second = first
	default:
		first = max(1, count-int64(float64(count)-float64(float64(count)*q.fraction))) - 1
		second = first
	}
	if q.descending {
		return count - 1 - first, count - 1 - second, share
	}
	return first, second, share
}

// Between returns the quantile from the values at its Ranks.
func (q *Quantile) Between(f *Frame, input schema.Kind, first, second Value, share float64) Value {
	switch {
	case q.discrete:
		return first
	case isMoment(input):
		return betweenTimes(f, input, first, second, share)
	case input == schema.Decimal:
		return betweenDecimals(f, first, second, share)
	case input.IsInteger():
		convert := exactToFloat(Of(input), schema.Double)
		first, second = convert(f, first), convert(f, second)
	}
	switch a, b := first.Float, second.Float; {
	case share == 0:
		return first
	case input == schema.Float:
		return Value{Float: float64(float32(partWay(a, b, share)))}
	default:
		return Value{Float: weighted(a, b, share)}
	}
}

// weighted and partWay are DuckDB's two ways to interpolate. It fuses these steps, and no others.
func weighted(a, b, share float64) float64 { return math.FMA(a, 1-share, b*share) }
func partWay(a, b, share float64) float64  { return math.FMA(b-a, share, a) }

func betweenTimes(f *Frame, kind schema.Kind, first, second Value, share float64) Value {
	a, firstInRange := microsOf(kind, first)
	b, secondInRange := microsOf(kind, second)
	switch {
	case !firstInRange || !secondInRange:
		return f.GiveUp()
	case share == 0:
		return Value{Whole: a}
	}
	return Value{Whole: int64(math.Round(weighted(float64(a), float64(b), share)))}
}

func betweenDecimals(f *Frame, first, second Value, share float64) Value {
	switch {
	case share == 0:
		return first
	case first.Large != nil || second.Large != nil || !within(first.Whole, exactInDouble) ||
		!within(second.Whole, exactInDouble):
		return f.GiveUp()
	}
	return Value{Whole: int64(partWay(float64(first.Whole), float64(second.Whole), share))}
}
