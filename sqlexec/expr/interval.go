package expr

import (
	"bytes"
	"math"
	"strings"
	"time"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

type interval struct{ months, days, micros int64 }

func intervalOf(v Value) interval {
	months, days, micros := row.Interval(v.Bytes)
	return interval{int64(months), int64(days), micros}
}

// fixedInterval gives zero for NULL, and for a term that is not fixed.
func fixedInterval(t *Term) interval {
	if t.Type.Kind != schema.Interval || t.Fixed() == nil || t.Fixed().Null {
		return interval{}
	}
	return intervalOf(*t.Fixed())
}

func (i interval) value() Value {
	const fieldBytes = 17
	field := row.AppendInterval(make([]byte, 0, fieldBytes), int32(i.months), int32(i.days), i.micros)
	return Value{Bytes: row.At(field, 0)}
}

// Intervals of more than some thousands of years are left to DuckDB, so that nothing here overflows.
const (
	maxMonths = 1 << 16
	maxDays   = 1 << 20
)

func within(n, bound int64) bool { return -bound <= n && n <= bound }

func (i interval) isModest() bool {
	return within(i.months, maxMonths) && within(i.days, maxDays) && within(i.micros, lastMoment)
}

func (i interval) plus(other interval) interval {
	return interval{i.months + other.months, i.days + other.days, i.micros + other.micros}
}

// times reports false unless the product is modest.
func (i interval) times(n int64) (product interval, ok bool) {
	product = interval{i.months * n, i.days * n, i.micros * n}
	largest := max(i.months, -i.months, i.days, -i.days, i.micros, -i.micros, 1)
	return product, i.isModest() && within(n, math.MaxInt64/largest) && product.isModest()
}

// width is 0 for an interval that is no fixed length of time above zero.
func (i interval) width() int64 {
	if i.months != 0 || i.days < 0 || i.micros < 0 || !i.isModest() {
		return 0
	}
	return i.days*day + i.micros
}

var intervalUnits = map[string]interval{
	"year": {months: 12}, "quarter": {months: 3}, "month": {months: 1}, "week": {days: 7}, "day": {days: 1},
	"hour": {micros: hour}, "minute": {micros: minute}, "second": {micros: second},
	"millisecond": {micros: 1000}, "microsecond": {micros: 1},
}

var shortUnits = map[string]string{
	"y": "year", "mon": "month", "mons": "month", "w": "week", "d": "day", "h": "hour", "hr": "hour", "hrs": "hour",
	"m": "minute", "min": "minute", "mins": "minute", "s": "second", "sec": "second", "secs": "second",
	"ms": "millisecond", "us": "microsecond",
}

// intervalUnit looks up a name of ASCII letters, in any case.
func intervalUnit(name []byte) (unit interval, known bool) {
	lower := make([]byte, 0, 16)
	for _, char := range name {
		lower = append(lower, lowerASCII(char))
	}
	if unit, known = intervalUnits[shortUnits[string(lower)]]; !known {
		unit, known = intervalUnits[string(bytes.TrimSuffix(lower, []byte("s")))]
	}
	return unit, known
}

// intervals covers what gives an INTERVAL.
func intervals(t *Term, args []Expression) Expression {
	first, last := t.Args[0].Type.Kind, t.Args[len(args)-1].Type.Kind
	name, makes := strings.CutPrefix(t.Op, "to_")
	switch unit, known := intervalUnits[strings.TrimSuffix(name, "s")]; {
	case t.Type.Kind != schema.Interval || len(args) > 2:
	case makes && known && first == schema.Double:
		return strict(args[0], func(f *Frame, v Value) Value {
			return scaled(f, interval{micros: 1}, Value{Float: math.RoundToEven(v.Float * float64(unit.micros))})
		})
	case makes && known && first.IsInteger():
		return strict(args[0], func(f *Frame, v Value) Value { return scaled(f, unit, v) })
	case t.Op == "-" && len(args) == 1:
		return strict(args[0], func(f *Frame, v Value) Value { return scaled(f, intervalOf(v), Value{Whole: -1}) })
	case t.Op == "*" && first == schema.Interval:
		return strictPair(args, multiplied)
	case t.Op == "*" && last == schema.Interval:
		return strictPair(args, func(f *Frame, a, b Value) Value { return multiplied(f, b, a) })
	case signs[t.Op] != 0 && len(args) == 2 && first == schema.Interval && last == schema.Interval:
		sign := signs[t.Op]
		return strictPair(args, func(f *Frame, a, b Value) Value {
			if other, ok := intervalOf(b).times(sign); ok && intervalOf(a).isModest() {
				return intervalOf(a).plus(other).value()
			}
			return f.GiveUp()
		})
	}
	return nil
}

var signs = map[string]int64{"+": 1, "-": -1}

// multiplied follows DuckDB, which wants an INTEGER to multiply months and days by, even if there are none.
func multiplied(f *Frame, i, by Value) Value {
	if !within(by.Whole, math.MaxInt32) {
		return f.GiveUp()
	}
	return scaled(f, intervalOf(i), by)
}

// scaled multiplies by an integer, or by a DOUBLE as long as that stays exact.
func scaled(f *Frame, i interval, by Value) Value {
	product, ok := i.times(by.Whole + int64(by.Float))
	inexact := by.Float != math.Trunc(by.Float) || math.Abs(by.Float) > exactInDouble ||
		by.Float != 0 && !within(product.micros, exactInDouble)
	if !ok || by.Large != nil || inexact {
		return f.GiveUp()
	}
	return product.value()
}

// shift covers sums and differences of moments, intervals and numbers of days.
func (c Compiler) shift(t *Term, args []Expression) Expression {
	sign := signs[t.Op]
	if sign == 0 || len(args) != 2 {
		return nil
	}
	kind, other := t.Args[0].Type.Kind, t.Args[1].Type.Kind
	if sign > 0 && isMoment(other) {
		kind, other, args = other, kind, []Expression{args[1], args[0]}
	}
	switch {
	case kind == schema.Date && (other == schema.Integer || other == schema.Date):
		return strictPair(args, func(f *Frame, a, b Value) Value {
			if !within(a.Whole, lastMoment/day) || !within(b.Whole, lastMoment/day) {
				return f.GiveUp()
			}
			return Value{Whole: a.Whole + sign*b.Whole}
		})
	case isMoment(kind) && other == schema.Interval && t.Type.Kind != schema.Date:
		return strictPair(args, func(f *Frame, a, b Value) Value {
			at, inRange := microsOf(kind, a)
			by, modest := intervalOf(b).times(sign)
			if !inRange || !modest {
				return f.GiveUp()
			} else if kind == schema.TimestampTZ {
				return Value{Whole: c.zone.add(f, at, by)}
			}
			return Value{Whole: addMonths(at, by.months) + by.days*day + by.micros}
		})
	}
	return nil
}

// addMonths stops at the last day of a month that is too short.
func addMonths(wall, months int64) int64 {
	if months == 0 {
		return wall
	}
	year, month, date := time.UnixMicro(wall).UTC().Date()
	month += time.Month(months)
	return min(monthStart(year, month)+int64(date-1)*day, monthStart(year, month+1)-day) + wall - floorTo(wall, day)
}
