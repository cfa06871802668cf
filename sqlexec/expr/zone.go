package expr

import (
	"slices"

	"tarn/internal/base/schema"
)

// zone is a time zone, for the span in which Go's rules for it agree with DuckDB's. nil is UTC.
type zone struct {
	// offsets[i] holds from starts[i] on, until the next start. There is one more of those, which ends the last.
	starts, offsets []int64
	from, until     int64
}

// stretch returns the place of the offset that holds at an instant, or else of the nearest.
func (z *zone) stretch(micros int64) int {
	after, _ := slices.BinarySearch(z.starts[1:len(z.offsets)], micros+1)
	return after
}

func (z *zone) offset(f *Frame, micros int64) int64 {
	if z == nil {
		return 0
	}
	if micros < z.from || micros >= z.until {
		f.GiveUp()
	}
	return z.offsets[z.stretch(micros)]
}

// wallSlope is the slope of the wall clock against the instant.
func (z *zone) wallSlope(at int64) (int64, reach) {
	if z == nil {
		return at, everywhere
	}
	i := z.stretch(at)
	return at + z.offsets[i], between(at, max(z.from, z.starts[i]), min(z.until, z.starts[i+1])-1)
}

// instantSlope is the slope of instant. It ends where any offset that instant looks at changes.
func (z *zone) instantSlope(wall int64) (int64, reach) {
	r := everywhere
	for _, near := range [...]int64{wall - day, wall + day} {
		shown, around := z.wallSlope(near)
		_, aroundCandidate := z.wallSlope(wall - (shown - near))
		r = r.and(around).and(aroundCandidate)
	}
	return z.instant(&Frame{}, wall), r
}

// instant gives up on a reading of the clock that occurs twice or never.
func (z *zone) instant(f *Frame, wall int64) int64 {
	var found, matches int64
	for _, near := range []int64{wall - day, wall + day} {
		if candidate := wall - z.offset(f, near); candidate+z.offset(f, candidate) == wall &&
			(matches == 0 || candidate != found) {
			found = candidate
			matches++
		}
	}
	if matches != 1 {
		f.GiveUp()
	}
	return found
}

// bucket returns the start of an instant's time_bucket, for a width of whole days. DuckDB finds both
// ends of the bucket by adding days to the origin, and before the origin steps back from the later.
func (z *zone) bucket(f *Frame, at, width int64) int64 {
	origin := z.instant(f, bucketOrigin)
	start := bucketOrigin + floorTo(at+z.offset(f, at)-bucketOrigin, width)
	end := z.addDays(f, origin, start+width)
	if start < bucketOrigin {
		z.addDays(f, end, start)
	}
	return z.addDays(f, origin, start)
}

// addDays returns the instant of wall, which is whole days from another instant. DuckDB adds 24 hours
// for each and corrects once, by the offset that it finds there and by less than a day. This gives up
// where that goes astray.
func (z *zone) addDays(f *Frame, from, wall int64) int64 {
	instant, uncorrected := z.instant(f, wall), wall-z.offset(f, from)
	if correction := instant - uncorrected; z.offset(f, uncorrected) != wall-instant ||
		max(correction, -correction) >= day/2 {
		f.GiveUp()
	}
	return instant
}

// add adds months and days by the wall clock. DuckDB adds the rest first if any part is negative, and otherwise last.
func (z *zone) add(f *Frame, at int64, by interval) int64 {
	if by.months < 0 || by.days < 0 || by.micros < 0 {
		at, by.micros = at+by.micros, 0
	}
	if by.months != 0 {
		at = z.instant(f, addMonths(at+z.offset(f, at), by.months))
	}
	if by.days != 0 {
		at = z.addDays(f, at, at+z.offset(f, at)+by.days*day)
	}
	return at + by.micros
}

// zoneArgument returns the argument that names a call's zone, or nil.
func zoneArgument(t *Term) *Term {
	var name *Term
	if t.Op == "timezone" && len(t.Args) == 2 {
		name = t.Args[0]
	} else if t.Op == "time_bucket" && len(t.Args) == 3 {
		name = t.Args[2]
	}
	if name == nil || t.Value != nil || name.Type.Kind != schema.Varchar {
		return nil
	}
	return name
}

// zoneOf returns the zone that a call names.
func (c Compiler) zoneOf(t *Term) (z *zone, known bool) {
	if name := zoneArgument(t); name != nil && name.Fixed() != nil {
		z, known = c.named[string(name.Fixed().Bytes)]
	}
	return z, known
}

// inNamedZone covers AT TIME ZONE, and time_bucket with a zone.
func (c Compiler) inNamedZone(t *Term, args []Expression) Expression {
	z, known := c.zoneOf(t)
	if !known {
		return nil
	}
	from := t.Args[1].Type.Kind
	switch {
	case from != schema.Timestamp && from != schema.TimestampTZ:
		return nil
	case t.Op == "timezone":
		return strict(args[1], Compiler{zone: z}.betweenMoments(from, t.Type.Kind))
	}
	// Days follow the zone's calendar. Anything shorter is counted from the origin's instant.
	switch by := fixedInterval(t.Args[0]); {
	case from != schema.TimestampTZ || by.width() == 0:
	case by.micros == 0:
		return onMoment(from, args[1], func(f *Frame, at int64) Value {
			return Value{Whole: z.bucket(f, at, by.days*day)}
		})
	case by.days == 0:
		return onMoment(from, args[1], func(f *Frame, at int64) Value {
			origin := z.instant(f, bucketOrigin)
			return Value{Whole: origin + floorTo(at-origin, by.micros)}
		})
	}
	return nil
}
