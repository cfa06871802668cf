package expr

import (
	"math"
	"time"

	"tarn/internal/base/schema"
)

// Steps returns, for a value of a column, a span around it in which a term has one value and one Unsure.
// The span includes both its ends, and may be shorter than it could be.
type Steps func(at int64) (first, last int64)

// Steps returns nil unless a term compiles and is a step function of one DATE, TIMESTAMP or TIMESTAMPTZ column.
func (c Compiler) Steps(t *Term) Steps { return c.steps(t, c.plateau) }

// Shifts is Steps for the distance of a term from its column, as when a TIMESTAMP is cast to a TIMESTAMPTZ.
func (c Compiler) Shifts(t *Term) Steps {
	return c.steps(t, func(t *Term) plateau {
		if t.Type.Kind == schema.Date {
			return nil
		}
		return c.slope(t).until(func(int64) reach { return everywhere })
	})
}

func (c Compiler) steps(t *Term, plateauOf func(*Term) plateau) Steps {
	column, unpin := onlyColumn(t), pinsOf(t)
	if column == nil || !isMoment(column.Type.Kind) {
		return nil
	}
	flat := plateauOf(t)
	if _, err := c.Compile(t); err != nil || flat == nil {
		unpin()
		return nil
	}
	kind := column.Type.Kind
	return func(at int64) (first, last int64) {
		micros, inRange := microsOf(kind, Value{Whole: at})
		if !inRange {
			return at, at
		}
		r := flat(micros).and(between(micros, firstMoment, lastMoment))
		if kind == schema.Date {
			return at - r.back/day, at + r.ahead/day
		}
		return at - r.back, at + r.ahead
	}
}

// onlyColumn returns nil if a term reads no column, or several.
func onlyColumn(t *Term) (column *Term) {
	several := false
	t.Visit(func(part *Term) bool {
		if part.Op == OpColumn {
			several = several || column != nil && (column.Source != part.Source || column.Position != part.Position)
			column = part
		}
		return part.Sources != 0
	})
	if several {
		return nil
	}
	return column
}

// reach is how many microseconds a moment can move each way while something stays true.
type reach struct{ back, ahead int64 }

var everywhere = reach{math.MaxInt64, math.MaxInt64}

func (r reach) and(other reach) reach {
	return reach{min(r.back, other.back), min(r.ahead, other.ahead)}
}

// between keeps a moment from first through last. One that is outside cannot move.
func between(at, first, last int64) reach {
	if at < first || at > last {
		return reach{}
	}
	return reach{at - first, last - at}
}

func inBucket(at, origin, width int64) reach {
	start := origin + floorTo(at-origin, width)
	return between(at, start, start+width-1)
}

func inMonths(wall int64, months time.Month) reach {
	year, month, _ := time.UnixMicro(wall).UTC().Date()
	month -= (month - 1) % months
	return between(wall, monthStart(year, month), monthStart(year, month+months)-1)
}

// A plateau says how far the column can move without changing a term. A slope gives a term that is a moment,
// and how far that moves in step with the column.
type (
	plateau func(at int64) reach
	slope   func(at int64) (int64, reach)
)

// until returns the plateau that ends where the slope does, or where its moment leaves a bucket.
func (s slope) until(bucket func(moment int64) reach) plateau {
	if s == nil {
		return nil
	}
	return func(at int64) reach {
		moment, r := s(at)
		return r.and(bucket(moment))
	}
}

func (s slope) untilEvery(origin, width int64) plateau {
	return s.until(func(moment int64) reach { return inBucket(moment, origin, width) })
}

// then moves a slope's moment on.
func (s slope) then(move slope) slope {
	if s == nil {
		return nil
	}
	return func(at int64) (int64, reach) {
		moment, r := s(at)
		moved, further := move(moment)
		return moved, r.and(further).and(between(moved, firstMoment, lastMoment))
	}
}

func (c Compiler) plateau(t *Term) plateau {
	if t.Sources == 0 {
		return func(int64) reach { return everywhere }
	}
	if own := c.bucketing(t); own != nil {
		return own
	}
	var parts []plateau
	for _, arg := range t.Args {
		if arg.Sources == 0 {
			continue
		}
		part := c.plateau(arg)
		if part == nil {
			return nil
		}
		parts = append(parts, part)
	}
	switch len(parts) {
	case 0:
		return nil
	case 1:
		return parts[0]
	}
	return func(at int64) reach {
		r := everywhere
		for _, part := range parts {
			r = r.and(part(at))
		}
		return r
	}
}

// partUnits has the unit of date_trunc within which each of calendarParts stays the same.
var partUnits = map[string]string{"dayofweek": "day", "isodow": "day"}

// bucketing covers the functions that make steps of a slope.
func (c Compiler) bucketing(t *Term) plateau {
	switch args := t.Args; {
	case t.Op == OpColumn && t.Type.Kind == schema.Date:
		return c.slope(t).untilEvery(0, day)
	case t.Op == OpCast && t.Type.Kind == schema.Date:
		return c.wallSlope(args[0]).untilEvery(0, day)
	case len(args) == 1 && calendarParts[t.Op] != nil:
		if unit, differs := partUnits[t.Op]; differs {
			return c.inUnit(unit, args[0])
		}
		return c.inUnit(t.Op, args[0])
	case len(args) == 2 && (t.Op == "date_trunc" || t.Op == "datetrunc"):
		return c.inUnit(unitOf(args[0]), args[1])
	case len(args) == 2 && t.Op == "time_bucket":
		if width := fixedInterval(args[0]).width(); width > 0 {
			return c.slope(args[1]).untilEvery(bucketOrigin, width)
		}
	case len(args) == 3 && t.Op == "time_bucket":
		return c.inZonedBucket(t)
	case len(args) == 1 && t.Op == "floor":
		return c.inSeconds(args[0])
	case len(args) == 2 && t.Op == "//":
		return c.inTicks(args[0], args[1])
	}
	return nil
}

func (c Compiler) inUnit(unit string, moment *Term) plateau {
	if width := unitWidths[unit]; width != 0 {
		return c.wallSlope(moment).untilEvery(bucketOrigin, width)
	}
	months := unitMonths[unit]
	if months == 0 {
		return nil
	} else if unit == "quarter" && c.zone != nil {
		// Whether truncate is sure depends on the month.
		months = 1
	}
	return c.wallSlope(moment).until(func(wall int64) reach { return inMonths(wall, months) })
}

func (c Compiler) inZonedBucket(t *Term) plateau {
	z, known := c.zoneOf(t)
	switch by := fixedInterval(t.Args[0]); {
	case !known || by.width() == 0:
		return nil
	case by.days > 0:
		return c.slope(t.Args[1]).then(z.wallSlope).untilEvery(bucketOrigin, by.days*day)
	default:
		return c.slope(t.Args[1]).untilEvery(z.instant(&Frame{}, bucketOrigin), by.micros)
	}
}

// inSeconds covers the floor of epoch(moment), or of that over a whole number.
func (c Compiler) inSeconds(t *Term) plateau {
	epoch, seconds := t, 1.0
	if t.Op == "/" && len(t.Args) == 2 {
		epoch = t.Args[0]
	}
	if epoch.Op != "epoch" || len(epoch.Args) != 1 {
		return nil
	}
	if epoch != t {
		divisor := t.Args[1].Fixed()
		if divisor == nil {
			return nil
		}
		seconds = divisor.Float
	}
	if seconds != math.Trunc(seconds) || seconds < 1 || seconds > lastMoment/second {
		return nil
	}
	width := int64(seconds) * second
	return c.slope(epoch.Args[0]).until(func(moment int64) reach {
		// Three roundings, each by one part in 2^53, can carry a bucket's last microseconds into the next.
		start := floorTo(moment, width)
		return between(moment, start, start+width-1-max(start+width, -start)>>51)
	})
}

// inTicks covers epoch_us(moment) // n, and the same of epoch_ms, which rounds to the nearest.
func (c Compiler) inTicks(ticks, divisor *Term) plateau {
	tick := map[string]int64{"epoch_us": 1, "epoch_ms": 1000}[ticks.Op]
	if tick == 0 || len(ticks.Args) != 1 {
		return nil
	}
	n := divisor.Fixed()
	if n == nil || n.Whole < 1 || n.Whole > lastMoment/tick {
		return nil
	}
	width := n.Whole * tick
	return c.slope(ticks.Args[0]).until(func(moment int64) reach {
		return inBucket(moment, -tick/2, width).and(between(moment, 0, lastMoment))
	})
}

// slope returns nil for a term that does not move in step with the column.
func (c Compiler) slope(t *Term) slope {
	switch kind := t.Type.Kind; {
	case t.Op == OpColumn && isMoment(kind):
		return func(at int64) (int64, reach) { return at, everywhere }
	case kind != schema.Timestamp && kind != schema.TimestampTZ:
	case t.Op == OpCast:
		return c.castSlope(t.Args[0], kind)
	case t.Op == "timezone" && len(t.Args) == 2:
		if z, known := c.zoneOf(t); known && kind == schema.Timestamp {
			return c.slope(t.Args[1]).then(z.wallSlope)
		} else if known {
			return c.slope(t.Args[1]).then(z.instantSlope)
		}
	case signs[t.Op] != 0 && len(t.Args) == 2 && t.Args[0].Type.Kind == kind:
		return c.shiftSlope(t)
	}
	return nil
}

func (c Compiler) wallSlope(t *Term) slope {
	if t.Type.Kind == schema.TimestampTZ && c.zone != nil {
		return c.slope(t).then(c.zone.wallSlope)
	}
	return c.slope(t)
}

func (c Compiler) castSlope(from *Term, to schema.Kind) slope {
	switch {
	case from.Type.Kind == schema.Date:
		// The column's days become moments that stay the same all day, so they are steps already.
		return nil
	case to == schema.TimestampTZ:
		return c.wallSlope(from).then(c.zone.instantSlope)
	}
	return c.wallSlope(from)
}

func (c Compiler) shiftSlope(t *Term) slope {
	moment := c.slope(t.Args[0])
	if moment == nil || t.Args[1].Fixed() == nil {
		return nil
	}
	by, modest := fixedInterval(t.Args[1]).times(signs[t.Op])
	if !modest || by.months != 0 || by.days != 0 && t.Type.Kind == schema.TimestampTZ && c.zone != nil {
		return nil
	}
	return moment.then(func(at int64) (int64, reach) { return at + by.days*day + by.micros, everywhere })
}
