package expr_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"tarn/internal/base/row"
	"tarn/sqlexec/expr"
)

var allZones = flag.Bool("all-zones", false, "hold the time functions to DuckDB in every zone, not only in oddZones")

// oddZones have between them every kind of change: at midnight, off the hour, by half an hour, by
// two hours, by a whole day, from an offset with seconds, and twice within weeks.
var oddZones = []string{
	"America/New_York", "Australia/Lord_Howe", "Pacific/Chatham", "America/St_Johns", "America/Havana",
	"America/Sao_Paulo", "Pacific/Apia", "Pacific/Kwajalein", "Africa/Monrovia", "Asia/Kathmandu", "Antarctica/Troll",
	"Africa/Casablanca", "America/Ojinaga", "America/Santo_Domingo",
}

// timeFunctions lists the functions of times, over an instant a, a reading of the wall clock b and a day c.
func timeFunctions(zone string) (list []string) {
	for _, column := range []string{"a", "b", "c"} {
		for _, unit := range []string{"second", "minute", "hour", "day", "week", "month", "quarter", "year"} {
			list = append(list, fmt.Sprintf("date_trunc('%s', %s)", unit, column))
		}
		for _, part := range []string{
			"year", "quarter", "month", "day", "hour", "minute", "dayofweek", "isodow", "epoch", "epoch_us", "epoch_ms",
		} {
			list = append(list, part+"("+column+")")
		}
		list = append(list, "time_bucket(INTERVAL 90 MINUTE, "+column+")", "time_bucket(INTERVAL 7 DAY, "+column+")")
	}
	for _, width := range []string{"1 MINUTE", "1 HOUR", "90 MINUTE", "48 HOUR", "1 DAY", "3 DAY"} {
		list = append(list, fmt.Sprintf("time_bucket(INTERVAL %s, a, '%s')", width, zone))
	}
	return append(list, "a::DATE", "a::TIMESTAMP", "b::DATE", "b::TIMESTAMPTZ", "c::TIMESTAMP", "c::TIMESTAMPTZ",
		"a AT TIME ZONE '"+zone+"'", "b AT TIME ZONE '"+zone+"'", "a + INTERVAL 90 MINUTE", "a - INTERVAL 25 HOUR",
		"b + INTERVAL 1 DAY", "a + INTERVAL 2 DAY", "a - INTERVAL 20 DAY", "a + INTERVAL 1 MONTH",
		"a - INTERVAL 7 MONTH",
		"a + INTERVAL '1 month 2 days 3 hours'", "a - INTERVAL '2 days 13 hours'",
		"to_timestamp(floor(epoch(a) / 600) * 600)")
}

// moment is a row for timeFunctions, in microseconds.
type moment struct{ instant, wall int64 }

// aroundChanges returns moments at, beside and some way from each change of a zone from 1970 to 2040.
func aroundChanges(location *time.Location) (moments []moment) {
	for at := time.Unix(0, 0).In(location); at.Year() <= 2040; {
		_, before := at.Add(-time.Second).Zone()
		_, after := at.Zone()
		jump := time.Duration(after-before) * time.Second
		for _, distance := range []time.Duration{0, jump, 20 * time.Minute, 50 * time.Minute, 100 * time.Minute,
			13 * time.Hour, 2 * oneDay, 20 * oneDay} {
			for _, instant := range []int64{at.Add(distance).UnixMicro(), at.Add(-distance).UnixMicro() - 1} {
				moments = append(moments, moment{instant, instant + int64(before)*1e6})
			}
		}
		_, next := at.ZoneBounds()
		if !next.After(at) {
			break
		}
		at = next
	}
	return moments
}

// calendarEdges returns moments at the ends of years, at Gregory's reform and at the ends of time.
func calendarEdges() (moments []moment) {
	for _, year := range []int{-1, 0, 1, 2, 1582, 1583, 1900, 1969, 1970, 2000, 2038, 2100, 2262, 9999, 10000} {
		for _, days := range []int{1, 60, 283} {
			at := time.Date(year, 1, days, 0, 0, 0, 0, time.UTC).UnixMicro()
			for _, instant := range []int64{at - 1, at, at + 45_296_789_123} {
				moments = append(moments, moment{instant, instant})
			}
		}
	}
	return moments
}

func TestTimeFunctionsEqualDuckDBsAtEveryChangeOfTheClocks(t *testing.T) {
	j := newJudge(t)
	zones := oddZones
	if *allZones {
		zones = strings.Fields(j.server.SQL("SELECT name FROM pg_timezone_names() ORDER BY 1", "format=csv").Body)[1:]
	}
	var total calendarTally
	total.compare(j, "UTC", calendarEdges())
	for _, zone := range zones {
		// A zone that Go does not know is refused.
		if location, err := time.LoadLocation(zone); err == nil {
			total.compare(j, zone, aroundChanges(location))
		}
	}
	t.Logf("%d zones, %d moments", total.zones, total.moments)
	for i, function := range timeFunctions("a zone") {
		if 3*total.answered[i] < total.moments {
			t.Errorf("%s was worked out for only %d of %d moments", function, total.answered[i], total.moments)
		}
	}
}

type calendarTally struct {
	zones, moments int
	answered       [100]int
}

func (c *calendarTally) compare(j judge, zone string, moments []moment) {
	functions := timeFunctions(zone)
	list := strings.Join(functions, ", ")
	terms, _, compiler := j.in(zone).terms(list, "TIMESTAMPTZ", "TIMESTAMP", "DATE")
	compiled, err := compiler.All(terms)
	if err != nil {
		j.Fatalf("%s: %v", zone, err)
	}
	var instants, walls []any
	for _, m := range moments {
		instants, walls = append(instants, json.Number(fmt.Sprint(m.instant))),
			append(walls, json.Number(fmt.Sprint(m.wall)))
	}
	rows, err := j.in(zone).ask("SELECT *, "+list+` FROM (
		SELECT make_timestamptz(i) AS a, make_timestamp(w) AS b, b::DATE AS c
		FROM (SELECT unnest($instants) AS i, unnest($walls) AS w))`,
		map[string]any{"instants": instants, "walls": walls})
	if err != nil {
		j.Fatalf("%s: %v", zone, err)
	}
	reported := map[int]bool{}
	for _, fields := range rows {
		values := row.Split(nil, fields)
		inputs := []expr.Value{{Whole: row.Int(values[0])}, {Whole: row.Int(values[1])}, {Whole: row.Int(values[2])}}
		for i, evaluate := range compiled {
			f, typ := expr.Frame{Values: inputs}, terms[i].Type
			got, want := evaluate(&f), expr.Decode(typ.Kind, values[3+i])
			if f.Unsure {
				continue
			}
			if c.answered[i]++; !got.Same(&want) && !reported[i] {
				reported[i] = true
				j.Errorf("%s: %s is %s, and in DuckDB %s, where a is %s and b is %s", zone, functions[i],
					spell(typ, got), spell(typ, want),
					time.UnixMicro(inputs[0].Whole).UTC().Format(time.RFC3339Nano),
					time.UnixMicro(inputs[1].Whole).UTC().Format(time.DateTime))
			}
		}
	}
	c.zones, c.moments = c.zones+1, c.moments+len(moments)
}
