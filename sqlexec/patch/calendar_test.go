package patch_test

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"tarn/internal/base/row"
	"tarn/internal/base/sqltext"
	"tarn/internal/testkit/tarntest"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/patch"
)

var allZones = flag.Bool("all-zones", false, "hold the time functions to DuckDB in every zone, and not only in oddZones")

// oddZones have between them every kind of change: at midnight, off the hour, by half an hour, by
// two hours, by a whole day, from an offset with seconds, and twice within weeks.
var oddZones = []string{
	"America/New_York", "Australia/Lord_Howe", "Pacific/Chatham", "America/St_Johns", "America/Havana", "America/Sao_Paulo",
	"Pacific/Apia", "Pacific/Kwajalein", "Africa/Monrovia", "Asia/Kathmandu", "Antarctica/Troll", "Africa/Casablanca",
	"America/Ojinaga", "America/Santo_Domingo",
}

// timeFunctions lists all that is patched of times, over an instant, a reading of the wall clock and a day.
func timeFunctions(zone string) (list []string) {
	for _, column := range []string{"instant", "wall", "day"} {
		for _, unit := range []string{"second", "minute", "hour", "day", "week", "month", "quarter", "year"} {
			list = append(list, fmt.Sprintf("date_trunc('%s', %s)", unit, column))
		}
		for _, part := range []string{"year", "quarter", "month", "day", "hour", "minute", "dayofweek", "isodow", "epoch", "epoch_us"} {
			list = append(list, part+"("+column+")")
		}
		list = append(list, "time_bucket(INTERVAL 90 MINUTE, "+column+")", "time_bucket(INTERVAL 7 DAY, "+column+")")
	}
	for _, width := range []string{"1 MINUTE", "1 HOUR", "90 MINUTE", "48 HOUR", "1 DAY", "3 DAY"} {
		list = append(list, fmt.Sprintf("time_bucket(INTERVAL %s, instant, '%s')", width, zone))
	}
	return append(list, "instant::DATE", "instant::TIMESTAMP", "wall::DATE", "wall::TIMESTAMPTZ", "day::TIMESTAMP", "day::TIMESTAMPTZ",
		"instant AT TIME ZONE '"+zone+"'", "wall AT TIME ZONE '"+zone+"'", "instant + INTERVAL 90 MINUTE", "instant - INTERVAL 25 HOUR",
		"wall + INTERVAL 1 DAY", "to_timestamp(floor(epoch(instant) / 600) * 600)")
}

// moment is a row for timeFunctions, in microseconds.
type moment struct{ instant, wall int64 }

// aroundChanges returns moments at, beside and some way from each change of a zone from 1970 to 2040.
func aroundChanges(location *time.Location) (moments []moment) {
	const day = 24 * time.Hour
	for at := time.Unix(0, 0).In(location); at.Year() <= 2040; {
		_, before := at.Add(-time.Second).Zone()
		_, after := at.Zone()
		jump := time.Duration(after-before) * time.Second
		for _, distance := range []time.Duration{0, jump, 20 * time.Minute, 50 * time.Minute, 100 * time.Minute, 13 * time.Hour, 2 * day, 20 * day} {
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
	server := tarntest.Start(t)
	server.SQL("CREATE TABLE moments (instant TIMESTAMPTZ, wall TIMESTAMP, day DATE)")
	zones := oddZones
	if *allZones {
		zones = strings.Fields(server.SQL("SELECT name FROM pg_timezone_names() ORDER BY 1", "format=csv").Body)[1:]
	}
	var total calendarTally
	total.compare(t, server, "UTC", calendarEdges())
	for _, zone := range zones {
		// A zone that Go does not know is not patched.
		if location, err := time.LoadLocation(zone); err == nil {
			total.compare(t, server, zone, aroundChanges(location))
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

func (c *calendarTally) compare(t *testing.T, server *tarntest.Server, zone string, moments []moment) {
	functions, settings := timeFunctions(zone), instance.Settings{Zone: strings.TrimPrefix(zone, "UTC")}
	list := strings.Join(functions, ", ")
	statement, err := sqltext.Lex(nil, []byte("SELECT "+list+", count(*) FROM moments GROUP BY ALL"))
	if err != nil {
		t.Fatal(err)
	}
	catalog := server.Store.Head().Catalog
	plan, err := server.Executor.Analyzer.Query(t.Context(), catalog, statement)
	if err != nil {
		t.Fatal(err)
	}
	program, err := patch.NewBuilder(server.Store, server.Executor, 0).Compile(t.Context(), plan, statement, settings)
	if err != nil || program.Refusal != "" {
		t.Fatalf("%s: %v %s", zone, err, program.Refusal)
	}
	var instants, walls []any
	for _, m := range moments {
		instants, walls = append(instants, json.Number(fmt.Sprint(m.instant))), append(walls, json.Number(fmt.Sprint(m.wall)))
	}
	query := "SELECT *, " + list + ` FROM (SELECT make_timestamptz(i) AS instant, make_timestamp(w) AS wall, wall::DATE AS day
		FROM (SELECT unnest($instants) AS i, unnest($walls) AS w))`
	reported := map[int]bool{}
	err = server.Executor.Analyzer.Evaluate(t.Context(), catalog, settings.Zone, func(run instance.Runner) error {
		return run(query, map[string]any{"instants": instants, "walls": walls}, func(fields []byte) error {
			values := row.Split(nil, fields)
			program.EachKey(fields, func(i int, field []byte) {
				if field == nil {
					return
				}
				c.answered[i]++
				if got, want := row.At(field, 0), values[3+i]; !bytes.Equal(got, want) && !reported[i] {
					reported[i] = true
					t.Errorf("%s: %s is %d, and in DuckDB %d, at the instant %s and the wall clock's %s", zone, functions[i], row.Int(got), row.Int(want),
						time.UnixMicro(row.Int(values[0])).UTC().Format(time.RFC3339Nano), time.UnixMicro(row.Int(values[1])).UTC().Format(time.DateTime))
				}
			})
			return nil
		})
	})
	if err != nil {
		t.Fatalf("%s: %v", zone, err)
	}
	c.zones, c.moments = c.zones+1, c.moments+len(moments)
}
