package patch

import (
	"math"
	"strings"
	"time"

	"tarn/internal/base/row"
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

// onMoment applies a function to a DATE, TIMESTAMP or TIMESTAMPTZ, in microseconds.
func onMoment(kind schema.Kind, arg expression, apply func(f *frame, micros int64) value) expression {
	scale := int64(1)
	if kind == schema.Date {
		scale = day
	}
	return strict(arg, func(f *frame, v value) value {
		if v.whole < firstMoment/scale || v.whole > lastMoment/scale {
			return f.giveUp()
		}
		return apply(f, v.whole*scale)
	})
}

// onWallClock is onMoment with a TIMESTAMPTZ as the clock on the wall shows it.
func (c compiler) onWallClock(kind schema.Kind, arg expression, apply func(f *frame, wall int64) value) expression {
	return onMoment(kind, arg, func(f *frame, micros int64) value { return apply(f, c.wallClock(f, kind, micros)) })
}

func (c compiler) wallClock(f *frame, kind schema.Kind, micros int64) int64 {
	if kind == schema.TimestampTZ {
		return micros + c.zone.offset(f, micros)
	}
	return micros
}

// fromWallClock returns a reading of the clock on the wall as a value of kind.
func (c compiler) fromWallClock(f *frame, kind schema.Kind, wall int64) value {
	switch kind {
	case schema.Date:
		return value{whole: floorTo(wall, day) / day}
	case schema.TimestampTZ:
		return value{whole: c.zone.instant(f, wall)}
	}
	return value{whole: wall}
}

func (c compiler) castMoment(from, to schema.Kind, arg expression) expression {
	if !isMoment(from) || !isMoment(to) {
		return nil
	}
	return c.onWallClock(from, arg, func(f *frame, wall int64) value { return c.fromWallClock(f, to, wall) })
}

var calendarParts = map[string]func(time.Time) int{
	"year": time.Time.Year, "day": time.Time.Day, "hour": time.Time.Hour, "minute": time.Time.Minute,
	"month":     func(t time.Time) int { return int(t.Month()) },
	"quarter":   func(t time.Time) int { return (int(t.Month()) + 2) / 3 },
	"dayofweek": func(t time.Time) int { return int(t.Weekday()) },
	"isodow":    func(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 },
}

func (c compiler) calendar(t *term, args []expression) expression {
	first, last := t.args[0], t.args[len(args)-1]
	kind, moment := last.typ.Kind, args[len(args)-1]
	switch part := calendarParts[t.op]; {
	case t.op == "to_timestamp" && len(args) == 1 && kind == schema.Double:
		return strict(moment, func(f *frame, v value) value {
			if v.float != math.Trunc(v.float) || math.Abs(v.float) > exactInDouble/second {
				return f.giveUp()
			}
			return value{whole: int64(v.float) * second}
		})
	case len(args) == 2 && (t.op == "+" || t.op == "-") && kind == schema.Interval:
		return c.shift(t, args[0])
	case !isMoment(kind):
	case len(args) == 1 && part != nil:
		return c.onWallClock(kind, moment, func(_ *frame, wall int64) value { return value{whole: int64(part(time.UnixMicro(wall).UTC()))} })
	case len(args) == 1 && t.op == "epoch":
		return onMoment(kind, moment, func(_ *frame, micros int64) value { return epochOf(kind, micros) })
	case len(args) == 1 && t.op == "epoch_us":
		return onMoment(kind, moment, func(_ *frame, micros int64) value { return value{whole: micros} })
	case len(args) != 2 || first.value == nil || first.value.null || !isMoment(t.typ.Kind):
	case t.op == "date_trunc" || t.op == "datetrunc":
		return c.truncate(strings.TrimSuffix(strings.ToLower(string(first.value.bytes)), "s"), kind, t.typ.Kind, moment)
	case t.op == "time_bucket" && first.typ.Kind == schema.Interval && kind == t.typ.Kind:
		months, days, micros := row.Interval(first.value.bytes)
		// Days of a TIMESTAMPTZ are counted in UTC here, whatever the query's zone.
		if width := int64(days)*day + micros; months == 0 && days >= 0 && days < 1<<20 && micros >= 0 && width > 0 && width < lastMoment {
			return onMoment(kind, moment, func(f *frame, at int64) value {
				return compiler{}.fromWallClock(f, kind, bucketOrigin+floorTo(at-bucketOrigin, width))
			})
		}
	}
	return nil
}

// epochOf follows DuckDB, which takes a TIMESTAMPTZ's milliseconds and the rest apart.
func epochOf(kind schema.Kind, micros int64) value {
	if kind != schema.TimestampTZ {
		return value{float: float64(micros) / second}
	}
	millis := floorTo(micros, 1000) / 1000
	return value{float: float64(millis)/1000 + float64(micros-1000*millis)/second}
}

func (c compiler) shift(t *term, moment expression) expression {
	by, kind := t.args[1].value, t.args[0].typ.Kind
	if by == nil || by.null || kind != t.typ.Kind || kind != schema.Timestamp && kind != schema.TimestampTZ {
		return nil
	}
	months, days, micros := row.Interval(by.bytes)
	if months != 0 || max(days, -days) > 1<<20 || max(micros, -micros) > lastMoment || days != 0 && kind == schema.TimestampTZ && c.zone != nil {
		return nil
	}
	if micros += int64(days) * day; t.op == "-" {
		micros = -micros
	}
	return onMoment(kind, moment, func(_ *frame, at int64) value { return value{whole: at + micros} })
}

func (c compiler) truncate(unit string, from, to schema.Kind, moment expression) expression {
	// Below an hour DuckDB keeps the moment's own offset. From there on it goes by the wall clock.
	if width := map[string]int64{"second": second, "minute": minute}[unit]; width != 0 && to != schema.Date {
		return onMoment(from, moment, func(f *frame, at int64) value {
			wall := c.wallClock(f, from, at)
			return value{whole: at - (wall - floorTo(wall, width))}
		})
	}
	widths := map[string]int64{"hour": hour, "day": day, "week": 7 * day}
	if width := widths[unit]; width != 0 {
		return c.onWallClock(from, moment, func(f *frame, wall int64) value {
			return c.fromWallClock(f, to, bucketOrigin+floorTo(wall-bucketOrigin, width))
		})
	}
	months := map[string]time.Month{"month": 1, "quarter": 3, "year": 12}[unit]
	if months == 0 {
		return nil
	}
	return c.onWallClock(from, moment, func(f *frame, wall int64) value {
		year, month, _ := time.UnixMicro(wall).UTC().Date()
		if unit == "quarter" {
			// DuckDB goes by way of the month's first midnight, which a change of the clocks can move.
			c.fromWallClock(f, to, time.Date(year, month, 1, 0, 0, 0, 0, time.UTC).UnixMicro())
		}
		return c.fromWallClock(f, to, time.Date(year, month-(month-1)%months, 1, 0, 0, 0, 0, time.UTC).UnixMicro())
	})
}
