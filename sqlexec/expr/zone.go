package expr

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"sync"
	"time"

	// A machine need not have a zone database.
	_ "time/tzdata"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/instance"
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
		if candidate := wall - z.offset(f, near); candidate+z.offset(f, candidate) == wall && (matches == 0 || candidate != found) {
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
	if correction := instant - uncorrected; z.offset(f, uncorrected) != wall-instant || max(correction, -correction) >= day/2 {
		f.GiveUp()
	}
	return instant
}

// Zones makes compilers, and remembers the zones that it has checked for them. It is safe for concurrent use.
type Zones struct {
	Analyzer *analyze.Analyzer
	known    sync.Map
}

// ErrZone is the reason for refusing a query's time zone.
var ErrZone = errors.New("its time zone is not spelled as in the IANA database")

// Compiler returns the compiler for a query in a zone. It knows the zones that the terms name.
func (zones *Zones) Compiler(ctx context.Context, catalog *schema.Catalog, zone string, terms []*Term) (c Compiler, err error) {
	if c.zone, err = zones.zoneNamed(ctx, catalog, zone); err == nil {
		c.named, err = zones.zonesIn(ctx, catalog, terms)
	}
	return c, err
}

// zoneNamed compares the two sets of rules once, on both sides of every change that Go knows and
// every ten days between, since they come from different releases of the zone database.
func (zones *Zones) zoneNamed(ctx context.Context, catalog *schema.Catalog, name string) (*zone, error) {
	if name == "" {
		return nil, nil
	}
	if known, ok := zones.known.Load(name); ok {
		return known.(*zone), nil
	}
	location, err := time.LoadLocation(name)
	if err != nil {
		return nil, ErrZone
	}
	first, last := time.Unix(0, 0).In(location), time.Date(2100, 1, 1, 0, 0, 0, 0, location)
	checked, now := &zone{from: first.UnixMicro(), until: last.UnixMicro()}, time.Now().Unix()
	var samples []any
	for at := first; at.Before(last); {
		if _, offset := at.Zone(); at.Equal(first) || int64(offset)*second != checked.offsets[len(checked.offsets)-1] {
			checked.starts, checked.offsets = append(checked.starts, at.UnixMicro()), append(checked.offsets, int64(offset)*second)
		}
		samples = append(samples, json.Number(strconv.FormatInt(at.Unix()-1, 10)), json.Number(strconv.FormatInt(at.Unix(), 10)))
		_, change := at.ZoneBounds()
		if next := at.Add(10 * 24 * time.Hour); change.After(at) && change.Before(next) {
			at = change
		} else {
			at = next
		}
	}
	checked.starts = append(checked.starts, last.UnixMicro())
	err = zones.Analyzer.Evaluate(ctx, catalog, name, func(run instance.Runner) error {
		return run("SELECT s, timezone(to_timestamp(s)) FROM unnest($samples) t(s)", map[string]any{"samples": samples}, func(fields []byte) error {
			at := row.Int(row.At(fields, 0))
			if checked.offsets[checked.stretch(at*second)] == row.Int(row.At(fields, 1))*second {
				return nil
			}
			if at < now {
				checked.from = max(checked.from, at*second+10*day)
			} else {
				checked.until = min(checked.until, at*second-10*day)
			}
			return nil
		})
	})
	if err != nil {
		return nil, err
	}
	zones.known.Store(name, checked)
	return checked, nil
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

// zonesIn leaves out a name that Go or DuckDB does not know, and so its call is not compiled.
func (zones *Zones) zonesIn(ctx context.Context, catalog *schema.Catalog, terms []*Term) (named map[string]*zone, failure error) {
	named = map[string]*zone{"UTC": nil}
	defer pinsOf(terms...)()
	for _, root := range terms {
		root.Visit(func(t *Term) bool {
			var name *Value
			if argument := zoneArgument(t); argument != nil {
				name = argument.Fixed()
			}
			if name != nil && len(name.Bytes) > 0 && string(name.Bytes) != "UTC" {
				z, err := zones.zoneNamed(ctx, catalog, string(name.Bytes))
				if kind, _ := fault.Classify(err); err == nil {
					named[string(name.Bytes)] = z
				} else if kind != fault.Invalid && !errors.Is(err, ErrZone) {
					failure = err
				}
			}
			return failure == nil
		})
	}
	return named, failure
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
		return Compiler{zone: z}.castMoment(from, t.Type.Kind, args[1])
	}
	// Days follow the zone's calendar. Anything shorter is counted from the origin's instant.
	switch months, days, micros := fixedInterval(t.Args[0]); {
	case from != schema.TimestampTZ || bucketWidth(months, days, micros) == 0:
	case micros == 0:
		return onMoment(from, args[1], func(f *Frame, at int64) Value { return Value{Whole: z.bucket(f, at, days*day)} })
	case days == 0:
		return onMoment(from, args[1], func(f *Frame, at int64) Value {
			origin := z.instant(f, bucketOrigin)
			return Value{Whole: origin + floorTo(at-origin, micros)}
		})
	}
	return nil
}
