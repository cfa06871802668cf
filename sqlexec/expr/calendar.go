package expr

import (
	"math"
	"strings"
	"time"

	"tarn/internal/base/schema"
)

// Lengths of time, in microseconds.
const (
	second = 1_000_000
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour
)

// Moments outside the years 1 to 9999, and the infinities, are left to DuckDB.
const (
	firstMoment = -62_135_596_800 * second
	lastMoment  = 253_402_300_800*second - 1
	// bucketOrigin is Monday, 2000-01-03, from which time_bucket counts and weeks start.
	bucketOrigin = 946_857_600 * second
)

func floorTo(micros, width int64) int64 { return micros - ((micros%width)+width)%width }

func isMoment(kind schema.Kind) bool {
	return kind == schema.Date || kind == schema.Timestamp || kind == schema.TimestampTZ
}

// microsOf gives a DATE, TIMESTAMP or TIMESTAMPTZ in microseconds.
func microsOf(kind schema.Kind, v Value) (micros int64, inRange bool) {
	if kind == schema.Date {
		return v.Whole * day, firstMoment/day <= v.Whole && v.Whole <= lastMoment/day
	}
	return v.Whole, firstMoment <= v.Whole && v.Whole <= lastMoment
}

func withMicros(kind schema.Kind, apply func(f *Frame, micros int64) Value) conversion {
	return func(f *Frame, v Value) Value {
		if micros, inRange := microsOf(kind, v); inRange {
			return apply(f, micros)
		}
		return f.GiveUp()
	}
}

// onMoment applies a function to a moment's microseconds.
func onMoment(kind schema.Kind, arg Expression, apply func(f *Frame, micros int64) Value) Expression {
	return strict(arg, withMicros(kind, apply))
}

// onWallClock is onMoment with a TIMESTAMPTZ as the clock on the wall shows it.
func (c Compiler) onWallClock(kind schema.Kind, arg Expression, apply func(f *Frame, wall int64) Value) Expression {
	return onMoment(kind, arg, func(f *Frame, micros int64) Value { return apply(f, c.wallClock(f, kind, micros)) })
}

func (c Compiler) wallClock(f *Frame, kind schema.Kind, micros int64) int64 {
	if kind == schema.TimestampTZ {
		return micros + c.zone.offset(f, micros)
	}
	return micros
}

// fromWallClock returns a reading of the clock on the wall as a value of kind.
func (c Compiler) fromWallClock(f *Frame, kind schema.Kind, wall int64) Value {
	switch kind {
	case schema.Date:
		return Value{Whole: floorTo(wall, day) / day}
	case schema.TimestampTZ:
		return Value{Whole: c.zone.instant(f, wall)}
	}
	return Value{Whole: wall}
}

func (c Compiler) betweenMoments(from, to schema.Kind) conversion {
	return withMicros(from, func(f *Frame, at int64) Value { return c.fromWallClock(f, to, c.wallClock(f, from, at)) })
}

// epochTicks has the microseconds in the unit that each function counts from 1970.
var epochTicks = map[string]int64{
	"to_timestamp": second, "epoch_ms": 1000, "make_timestamp_ms": 1000, "make_timestamp": 1, "make_timestamptz": 1,
}

// fromEpoch covers the functions that make a moment of a number.
func fromEpoch(t *Term, args []Expression) Expression {
	switch tick, kind := epochTicks[t.Op], t.Args[0].Type.Kind; {
	case tick == 0 || len(args) != 1:
	case kind == schema.Double:
		return strict(args[0], func(f *Frame, v Value) Value {
			if micros := math.RoundToEven(v.Float * float64(tick)); math.Abs(micros) < lastMoment {
				return Value{Whole: int64(micros)}
			}
			return f.GiveUp()
		})
	case kind == schema.BigInt:
		return strict(args[0], func(f *Frame, v Value) Value {
			if !within(v.Whole, lastMoment/tick) {
				return f.GiveUp()
			}
			return Value{Whole: v.Whole * tick}
		})
	}
	return nil
}

var calendarParts = map[string]func(time.Time) int{
	"year": time.Time.Year, "day": time.Time.Day, "hour": time.Time.Hour, "minute": time.Time.Minute,
	"month":     func(t time.Time) int { return int(t.Month()) },
	"quarter":   func(t time.Time) int { return (int(t.Month()) + 2) / 3 },
	"dayofweek": func(t time.Time) int { return int(t.Weekday()) },
	"isodow":    func(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 },
}

func (c Compiler) calendar(t *Term, args []Expression) Expression {
	first, last := t.Args[0], t.Args[len(args)-1]
	kind, moment := last.Type.Kind, args[len(args)-1]
	switch part := calendarParts[t.Op]; {
	case !isMoment(kind):
	case len(args) == 1 && part != nil:
		return c.onWallClock(kind, moment, func(_ *Frame, wall int64) Value {
			return Value{Whole: int64(part(time.UnixMicro(wall).UTC()))}
		})
	case len(args) == 1 && t.Op == "epoch":
		return onMoment(kind, moment, func(_ *Frame, micros int64) Value { return epochOf(kind, micros) })
	case len(args) == 1 && t.Op == "epoch_us":
		return onMoment(kind, moment, func(_ *Frame, micros int64) Value { return Value{Whole: micros} })
	case len(args) == 1 && t.Op == "epoch_ms":
		return onMoment(kind, moment, func(_ *Frame, micros int64) Value { return rescale(Value{Whole: micros}, 6, 3) })
	case len(args) != 2 || !isMoment(t.Type.Kind):
	case t.Op == "date_trunc" || t.Op == "datetrunc":
		return c.truncate(unitOf(first), kind, t.Type.Kind, moment)
	case t.Op == "time_bucket" && first.Type.Kind == schema.Interval && kind == t.Type.Kind:
		// Days of a TIMESTAMPTZ are counted in UTC here, whatever the query's zone.
		if width := fixedInterval(first).width(); width > 0 {
			return onMoment(kind, moment, func(f *Frame, at int64) Value {
				return Compiler{}.fromWallClock(f, kind, bucketOrigin+floorTo(at-bucketOrigin, width))
			})
		}
	}
	return nil
}

// unitOf returns the unit that a term names, in the singular. It is empty unless the term is fixed.
func unitOf(t *Term) string {
	if name := t.Fixed(); name != nil {
		return strings.TrimSuffix(strings.ToLower(string(name.Bytes)), "s")
	}
	return ""
}

// The units of date_trunc have a width, or a number of months.
var (
	unitWidths = map[string]int64{"second": second, "minute": minute, "hour": hour, "day": day, "week": 7 * day}
	unitMonths = map[string]time.Month{"month": 1, "quarter": 3, "year": 12}
)

func monthStart(year int, month time.Month) int64 {
	return time.Date(year, month, 1, 0, 0, 0, 0, time.UTC).UnixMicro()
}

// epochOf follows DuckDB, which takes a TIMESTAMPTZ's milliseconds and the rest apart.
func epochOf(kind schema.Kind, micros int64) Value {
	if kind != schema.TimestampTZ {
		return Value{Float: float64(micros) / second}
	}
	millis := floorTo(micros, 1000) / 1000
	return Value{Float: float64(millis)/1000 + float64(micros-1000*millis)/second}
}

func (c Compiler) truncate(unit string, from, to schema.Kind, moment Expression) Expression {
	// Below an hour DuckDB keeps the moment's own offset. From there on it goes by the wall clock.
	if width := unitWidths[unit]; width != 0 && width < hour && to != schema.Date {
		return onMoment(from, moment, func(f *Frame, at int64) Value {
			wall := c.wallClock(f, from, at)
			return Value{Whole: at - (wall - floorTo(wall, width))}
		})
	}
	if width := unitWidths[unit]; width >= hour {
		return c.onWallClock(from, moment, func(f *Frame, wall int64) Value {
			return c.fromWallClock(f, to, bucketOrigin+floorTo(wall-bucketOrigin, width))
		})
	}
	months := unitMonths[unit]
	if months == 0 {
		return nil
	}
	return c.onWallClock(from, moment, func(f *Frame, wall int64) Value {
		year, month, _ := time.UnixMicro(wall).UTC().Date()
		if unit == "quarter" {
			// DuckDB goes by way of the month's first midnight, which a change of the clocks can move.
			c.fromWallClock(f, to, monthStart(year, month))
		}
		return c.fromWallClock(f, to, monthStart(year, month-(month-1)%months))
	})
}
