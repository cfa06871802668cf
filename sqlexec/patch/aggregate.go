package patch

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"runtime"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

type aggregateForm uint8

const (
	counting aggregateForm = iota
	exactSumming
	floatSumming
	extreme
)

// aggregate is a compiled count, sum, avg, min or max.
type aggregate struct {
	aggregateTerm
	form aggregateForm
	// input is the argument's type. evaluate and passes may be nil.
	input            schema.Type
	evaluate, passes expression
	// better is the order of a new extreme against the old.
	better int
	fits   func(value) bool
	// asQuotient marks an average that DuckDB computes as a sum over a count, both in DOUBLE.
	asQuotient bool
}

// partial is one aggregate's state in one group.
type partial struct {
	count int64
	// value is the sum or the extreme.
	value value
	// ties is at most the number of rows with the extreme. Below 1, the extreme may have left.
	ties  int64
	float *floatSum
}

func (c compiler) aggregate(t aggregateTerm) (a aggregate, err error) {
	a.aggregateTerm = t
	if t.argument != nil {
		a.input = t.argument.typ
	}
	switch sums := t.name == "sum" || t.name == "avg"; {
	case t.name == "count" || t.name == "count_star":
	case t.name == "sum" && isExact(a.input.Kind) && isExact(t.typ.Kind) && t.typ.Scale == a.input.Scale:
		a.form, a.fits = exactSumming, fitsCheck(t.typ)
	case t.name == "avg" && isExact(a.input.Kind) && a.input.Kind != schema.UHugeInt && t.typ.Kind == schema.Double:
		a.form, a.fits = exactSumming, fitsCheck(of(schema.HugeInt))
	case sums && a.input.Kind == schema.Double:
		a.form = floatSumming
	case (t.name == "min" || t.name == "max") && a.input.Kind != 0 && a.input.Kind.CanBeKey() && a.input.Equal(t.typ):
		if a.form, a.better = extreme, 1; t.name == "min" {
			a.better = -1
		}
	default:
		return a, fmt.Errorf("it has the aggregate %s(%s)", t.name, a.input)
	}
	if t.argument != nil {
		if a.evaluate, err = c.compile(t.argument); err != nil {
			return a, err
		}
	}
	if t.filter != nil {
		a.passes, err = c.compile(t.filter)
	}
	return a, err
}

// columns lists what DuckDB computes for load.
func (a *aggregate) columns() []string {
	argument, filter := "*", "true"
	if a.argument != nil {
		argument = a.argument.sql()
	}
	if a.filter != nil {
		filter = a.filter.sql()
	}
	over := func(function, of, condition string) string {
		if condition == "true" {
			return function + "(" + of + ")"
		}
		return function + "(" + of + ") FILTER (" + condition + ")"
	}
	count := over("count", argument, filter)
	switch a.form {
	case exactSumming:
		return []string{count, over("sum", argument, filter)}
	case extreme:
		return []string{count, over(a.name, argument, filter)}
	case floatSumming:
		finite := filter + " AND isfinite(" + argument + ")"
		return []string{count, over("count", argument, finite), over("fsum", argument, finite), over("sum", "abs("+argument+")", finite),
			over("count", argument, filter+" AND "+argument+" = 'inf'::DOUBLE"), over("count", argument, filter+" AND "+argument+" = '-inf'::DOUBLE")}
	}
	return []string{count}
}

// load reads the columns off the front of fields.
func (a *aggregate) load(p *partial, fields []byte) (rest []byte) {
	next := func(kind schema.Kind) value {
		var data []byte
		data, fields = row.Next(fields)
		return decode(kind, data)
	}
	*p = partial{count: next(schema.BigInt).whole}
	switch a.form {
	case exactSumming:
		p.value = next(schema.HugeInt)
		p.value.null = false
	case extreme:
		p.value, p.ties = next(a.input.Kind), 1
	case floatSumming:
		s := &floatSum{finite: next(schema.BigInt).whole, total: exactSum{next(schema.Double).float}, magnitude: exactSum{next(schema.Double).float}}
		s.above, s.below = next(schema.BigInt).whole, next(schema.BigInt).whole
		if s.nans, p.float = p.count-s.finite-s.above-s.below, s; s.finite > 1 {
			s.rounded = s.magnitude[0]
		}
	}
	return fields
}

// argumentOf returns what a row gives the aggregate. NULL is nothing. DuckDB works the argument out
// for a row that FILTER leaves out too.
func (a *aggregate) argumentOf(f *frame) (argument value) {
	if a.evaluate != nil {
		argument = a.evaluate(f)
	}
	if a.passes != nil && !a.passes(f).isTrue() {
		return null
	}
	return argument
}

// add adds a value, or takes it back if sign is -1.
func (a *aggregate) add(p *partial, v value, sign int64) {
	switch {
	case v.null:
	case a.form == floatSumming:
		p.count += sign
		p.floatSum().add(v.float, sign)
	default:
		a.merge(p, &partial{count: 1, value: v, ties: 1}, sign)
	}
}

func (p *partial) floatSum() *floatSum {
	if p.float == nil {
		p.float = &floatSum{}
	}
	return p.float
}

// merge adds the rows of another partial, or takes them back.
func (a *aggregate) merge(p, other *partial, sign int64) {
	if other.count == 0 {
		return
	}
	switch {
	case a.form == exactSumming && sign > 0:
		p.value = add(p.value, other.value)
	case a.form == exactSumming:
		p.value = subtract(p.value, other.value)
	case a.form == floatSumming:
		p.floatSum().merge(other.float, sign)
	case a.form == extreme:
		a.mergeExtreme(p, other, sign)
	}
	if p.count += sign * other.count; p.count == 0 {
		*p = partial{}
	}
}

// mergeExtreme keeps value as a bound that no row passes, even once it has left.
func (a *aggregate) mergeExtreme(p, other *partial, sign int64) {
	order := a.better
	if p.count > 0 {
		order = compare(a.input.Kind, other.value, p.value)
	}
	switch {
	case order == a.better && sign > 0:
		p.value, p.ties = other.value, other.ties
		p.value.bytes = bytes.Clone(other.value.bytes)
	case order == 0 && sign > 0:
		p.ties = max(p.ties, 0) + max(other.ties, 0)
	case order == 0 && other.count == 1:
		p.ties--
	case order == 0 || order == a.better:
		// How many of those rows have the extreme is not known.
		p.ties -= other.count
	}
	if order == 0 && other.value.isNegativeZero() != p.value.isNegativeZero() {
		p.ties = -p.count
	}
}

func (a *aggregate) result(f *frame, p *partial) value {
	switch {
	case a.form == counting:
		return value{whole: p.count}
	case p.count == 0:
		return null
	case a.form == extreme && p.ties < 1, a.form == exactSumming && !a.fits(p.value):
		return f.giveUp()
	case a.form == floatSumming:
		sum, sure := p.float.result()
		if f.unsure = f.unsure || !sure; a.name == "avg" {
			sum /= float64(p.count)
		}
		return value{float: sum}
	case a.name == "avg":
		return a.average(f, p)
	}
	return p.value
}

// longDoubleBits is the precision of C's long double, in which DuckDB divides a wide sum.
func longDoubleBits() uint {
	switch {
	case runtime.GOARCH == "amd64":
		return 64
	case runtime.GOOS == "linux":
		return 113
	}
	return 53
}

// splitsAverage follows DuckDB's optimiser, which splits an average where that lets it share work.
// The two ways differ at most in the last digit.
func (g *grouping) splitsAverage(average int) bool {
	own := g.aggregates[average]
	for i, other := range g.aggregates {
		if i != average && other.filter == nil && (other.name == "avg" || other.name == "count_star" ||
			(other.name == "sum" || other.name == "count") && other.argument != nil && other.argument.op == opColumn && other.argument == own.argument) {
			return own.filter == nil
		}
	}
	return own.filter == nil && len(g.keys) == 0
}

func (a *aggregate) average(f *frame, p *partial) value {
	if sum := p.value; a.asQuotient && sum.large == nil && max(sum.whole, -sum.whole) <= exactInDouble && a.input.Scale <= 22 {
		return value{float: float64(sum.whole) / math.Pow10(int(a.input.Scale)) / float64(p.count)}
	}
	divisor := multiply(value{whole: p.count}, powersOfTen[a.input.Scale])
	if p.value.large != nil || divisor.large != nil || divisor.whole > exactInDouble {
		return f.giveUp()
	}
	if narrow := a.input.Kind == schema.SmallInt || a.input.Kind == schema.Decimal && a.input.Precision <= 4; narrow {
		return value{float: float64(p.value.whole) / float64(divisor.whole)}
	}
	var sum, count big.Float
	sum.SetPrec(longDoubleBits()).SetInt64(p.value.whole)
	mean, _ := sum.Quo(&sum, count.SetInt64(divisor.whole)).Float64()
	return value{float: mean}
}
