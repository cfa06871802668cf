package expr_test

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"tarn/internal/base/schema"
	"tarn/sqlexec/expr"
)

// stepFunctions has how long each one's usual span is.
var stepFunctions = map[string]time.Duration{
	"date_trunc('second', a)": time.Second, "date_trunc('minute', a)": time.Minute, "date_trunc('hour', a)": time.Hour,
	"date_trunc('day', a)": oneDay, "date_trunc('week', a)": 7 * oneDay, "date_trunc('month', a)": 28 * oneDay,
	"date_trunc('quarter', a)": 28 * oneDay, "date_trunc('year', a)": 28 * oneDay, "a::DATE": oneDay,
	"a::DATE + 1": oneDay,
	"minute(a)":   time.Minute, "hour(a)": time.Hour, "day(a)": oneDay, "dayofweek(a)": oneDay, "isodow(a)": oneDay,
	"month(a)": 28 * oneDay, "quarter(a)": 28 * oneDay, "year(a)": 28 * oneDay,
	"time_bucket(INTERVAL 90 MINUTE, a)": 90 * time.Minute, "time_bucket(INTERVAL 7 DAY, a)": 7 * oneDay,
	"time_bucket(INTERVAL 3 DAY, a::TIMESTAMPTZ, 'there')":  oneDay,
	"time_bucket(INTERVAL 7 HOUR, a::TIMESTAMPTZ, 'there')": time.Hour,
	"hour(a AT TIME ZONE 'there')":                          15 * time.Minute,
	"date_trunc('day', a AT TIME ZONE 'there')":             time.Hour,
	"date_trunc('day', a::TIMESTAMP)::TIMESTAMPTZ":          oneDay,
	"time_bucket(INTERVAL 1 HOUR, a::TIMESTAMPTZ)":          15 * time.Minute,
	"(a - INTERVAL 90 MINUTE)::DATE":                        oneDay, "floor(epoch(a))": 999 * time.Millisecond,
	"to_timestamp(floor(epoch(a) / 300) * 300)": 299 * time.Second, "floor(epoch(a) / 7)": 6 * time.Second,
	"epoch_ms(a) // 60000": time.Minute, "epoch_us(a) // 1000": time.Millisecond,
	"CASE WHEN hour(a) < 12 THEN dayofweek(a) ELSE month(a) END": time.Hour,
}

const oneDay = 24 * time.Hour

func TestATermStaysTheSameThroughoutItsStep(t *testing.T) {
	j, s := newJudge(t), newSource()
	for _, zone := range []string{"UTC", "America/Havana", "Australia/Lord_Howe", "Pacific/Apia", "Africa/Monrovia"} {
		location, err := time.LoadLocation(zone)
		if err != nil {
			t.Fatal(err)
		}
		points := []int64{math.MinInt64, math.MaxInt64}
		for _, m := range slices.Concat(aroundChanges(location), calendarEdges()) {
			points = append(points, m.instant, m.wall, s.Int64N(4e15))
		}
		s.Shuffle(len(points)-2, func(a, b int) { points[a+2], points[b+2] = points[b+2], points[a+2] })
		for _, typ := range []string{"TIMESTAMPTZ", "TIMESTAMP", "DATE"} {
			for text, usual := range stepFunctions {
				if typ == "DATE" && strings.Contains(text, "AT TIME ZONE") {
					// DuckDB goes by way of nanoseconds, which are outside the closed set.
					continue
				}
				terms, columns, c := j.in(zone).terms(strings.ReplaceAll(text, "there", zone), typ)
				evaluate, err := c.Compile(terms[0])
				steps, unit := c.Steps(terms[0]), int64(1)
				if err != nil || steps == nil {
					t.Fatalf("%s of %s has no steps: %v", text, typ, err)
				}
				if columns[0].Type.Kind == schema.Date {
					unit = oneDay.Microseconds()
				}
				outcome := func(at int64) (v expr.Value, unsure bool) {
					f := expr.Frame{Values: []expr.Value{{Whole: at}}}
					v = evaluate(&f)
					return v, f.Unsure
				}
				whole, tried := 0, points[:min(len(points), 1500)]
				for _, at := range tried {
					at /= unit
					first, last := steps(at)
					want, wantUnsure := outcome(at)
					for _, other := range []int64{first, last, first + s.Int64N(last-first+1)} {
						if got, unsure := outcome(other); at < first || at > last || unsure != wantUnsure ||
							!got.Same(&want) {
							t.Fatalf("%s: %s of %s differs at %d and %d, in the span %d to %d", zone, text, typ, at,
								other, first, last)
						}
					}
					if (last-first+1)*unit >= usual.Microseconds() {
						whole++
					}
				}
				if 3*whole < len(tried) {
					t.Errorf("%s: %s of %s has whole steps at only %d of %d points", zone, text, typ, whole, len(tried))
				}
			}
		}
	}
}

func TestOtherTermsHaveNoSteps(t *testing.T) {
	j := newJudge(t)
	for _, text := range []string{
		"a", "epoch(a)", "hour(a) + hour(b)", "hour(a) + c", "c // 10", "a > date_trunc('day', a)", "cos(hour(a))",
	} {
		if terms, _, c := j.terms(text, "TIMESTAMP", "TIMESTAMP", "BIGINT"); c.Steps(terms[0]) != nil {
			t.Errorf("%s has steps", text)
		}
	}
}

func TestATermKeepsItsDistanceThroughoutItsShift(t *testing.T) {
	j := newJudge(t)
	for _, zone := range []string{"America/Havana", "Australia/Lord_Howe", "Pacific/Apia"} {
		location, err := time.LoadLocation(zone)
		if err != nil {
			t.Fatal(err)
		}
		for text, typ := range map[string]string{
			"a::TIMESTAMPTZ": "TIMESTAMP", "a::TIMESTAMP": "TIMESTAMPTZ", "a + INTERVAL 90 MINUTE": "TIMESTAMPTZ",
			"a AT TIME ZONE 'Europe/Oslo'": "TIMESTAMP",
		} {
			terms, _, c := j.in(zone).terms(text, typ)
			evaluate, err := c.Compile(terms[0])
			shifts := c.Shifts(terms[0])
			if err != nil || shifts == nil {
				t.Fatalf("%s of %s has no shifts: %v", text, typ, err)
			}
			distance := func(at int64) int64 {
				f := expr.Frame{Values: []expr.Value{{Whole: at}}}
				if v := evaluate(&f); !f.Unsure {
					return v.Whole - at
				}
				return math.MinInt64
			}
			for _, m := range slices.Concat(aroundChanges(location), calendarEdges()) {
				for _, at := range []int64{m.instant, m.wall} {
					if first, last := shifts(at); distance(first) != distance(at) || distance(last) != distance(at) {
						t.Fatalf("%s: %s of %s differs around %d, from %d to %d", zone, text, typ, at, first, last)
					}
				}
			}
		}
	}
}
