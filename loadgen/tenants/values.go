package tenants

import (
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	mostCountries = 6
	pageRows      = 50
)

// The values are what a user has chosen for one request. A panel uses some of them.
type values struct {
	tenant, offset int
	from, to       time.Time
	step           time.Duration // of a chart over a sliding range
	kind, search   string
	country        string // empty for all
	countries      [mostCountries]string
	countryCount   int
}

var searches = []string{"%docs%", "%shop%", "%pricing%", "/blog/%", "%page-1%", "%help%", "%api%"}

// lastMicros is the latest result of uniqueNow.
var lastMicros atomic.Int64

// uniqueNow never gives a time twice, so no request that names it is repeated.
func uniqueNow() time.Time {
	for now := time.Now().UnixMicro(); ; {
		last := lastMicros.Load()
		if next := max(now, last+1); lastMicros.CompareAndSwap(last, next) {
			return time.UnixMicro(next).UTC()
		}
	}
}

// drawVaried chooses a tenant as often as it has events, and a range of days that mostly ends now.
func drawVaried(v *values) {
	*v = values{
		tenant: skewed(rand.Float64(), tenantCount), offset: pageRows * (skewed(rand.Float64(), 5) - 1),
		kind: kinds[rand.IntN(len(kinds))], search: searches[rand.IntN(len(searches))], to: uniqueNow(),
	}
	days := 7 + rand.IntN(24)
	if rand.IntN(5) == 0 {
		days = 1 + rand.IntN(keptDays)
	}
	if rand.IntN(3) == 0 {
		v.to = v.to.Add(-day * time.Duration(rand.IntN(keptDays-days+1)))
	}
	v.from = v.to.Add(-day * time.Duration(days))
	for wanted := 1 + rand.IntN(mostCountries); v.countryCount < wanted; {
		if c := pick(countries, rand.Float64()); !slices.Contains(v.countries[:], c) {
			v.countries[v.countryCount] = c
			v.countryCount++
		}
	}
	if rand.IntN(2) == 0 {
		v.country = v.countries[0]
	}
}

var slidingRanges = []struct{ span, step time.Duration }{
	{time.Hour, time.Minute}, {3 * time.Hour, time.Minute}, {6 * time.Hour, 5 * time.Minute},
	{12 * time.Hour, 5 * time.Minute}, {day, 10 * time.Minute}, {2 * day, 30 * time.Minute}, {7 * day, time.Hour},
}

// drawSliding chooses one of the ranges that Grafana offers, up to now.
func drawSliding(v *values) {
	r := slidingRanges[rand.IntN(len(slidingRanges))]
	v.to, v.step = uniqueNow(), r.step
	v.from = v.to.Add(-r.span)
}

func (v *values) span() time.Duration { return v.to.Sub(v.from) }

// A notation is a way to write values. None of them needs escaping.
type notation struct{ quote, null, openList, closeList string }

var (
	inSQL      = &notation{"'", "NULL", "(", ")"}
	inJSON     = &notation{`"`, "null", "[", "]"}
	inPostgres = &notation{"", "", "{", "}"}
)

func (n *notation) text(dst []byte, s string) []byte {
	if s == "" {
		return append(dst, n.null...)
	}
	return append(append(append(dst, n.quote...), s...), n.quote...)
}

func (n *notation) time(dst []byte, t time.Time) []byte {
	return append(t.AppendFormat(append(dst, n.quote...), time.RFC3339Nano), n.quote...)
}

func (n *notation) list(dst []byte, items []string) []byte {
	dst = append(dst, n.openList...)
	for i, item := range items {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = n.text(dst, item)
	}
	return append(dst, n.closeList...)
}

// append appends the value that a panel calls $name.
func (v *values) append(dst []byte, name string, n *notation) []byte {
	switch name {
	case "tenant":
		return strconv.AppendInt(dst, int64(v.tenant), 10)
	case "offset":
		return strconv.AppendInt(dst, int64(v.offset), 10)
	case "days":
		return strconv.AppendInt(dst, int64(v.span()/day), 10)
	case "hours":
		return strconv.AppendInt(dst, int64(v.span()/time.Hour), 10)
	case "step":
		return strconv.AppendInt(dst, int64(v.step/time.Second), 10)
	case "from":
		return n.time(dst, v.from)
	case "to":
		return n.time(dst, v.to)
	case "kind":
		return n.text(dst, v.kind)
	case "search":
		return n.text(dst, v.search)
	case "country":
		return n.text(dst, v.country)
	case "countries":
		return n.list(dst, v.countries[:v.countryCount])
	}
	panic("a panel names the unknown value $" + name)
}
