package drive

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"tarn/loadgen/report"
)

// longestLatency tops the histograms. Anything slower is recorded as this.
const longestLatency = time.Hour

// Latencies holds nanoseconds to within 1%, which keeps the histograms of 64 clients small
// enough to leave the processor's cache to the server.
type Latencies struct{ *hdrhistogram.Histogram }

// NewLatencies is empty.
func NewLatencies() Latencies { return Latencies{hdrhistogram.New(1, longestLatency.Nanoseconds(), 2)} }

// Figures needs the time that the requests took in all.
func (l Latencies) Figures(elapsed time.Duration) report.Figures {
	micros := func(percentile float64) float64 { return float64(l.ValueAtPercentile(percentile)) / 1e3 }
	return report.Figures{
		Requests: l.TotalCount(), PerSecond: quotient(float64(l.TotalCount()), elapsed.Seconds()),
		P50Micros: micros(50), P99Micros: micros(99), P999Micros: micros(99.9),
	}
}

// Paths counts answers by their Tarn-Cache. There are so few values that a list beats a map.
type Paths []pathCount

type pathCount struct {
	path    string
	answers int64
}

// Count adds an answer.
func (p *Paths) Count(path []byte) {
	if len(path) == 0 {
		return
	}
	for i := range *p {
		if c := &(*p)[i]; c.path == string(path) {
			c.answers++
			return
		}
	}
	*p = append(*p, pathCount{string(path), 1})
}

// Shares add up to 1.
func (p *Paths) Shares() map[string]float64 {
	var total int64
	for _, c := range *p {
		total += c.answers
	}
	shares := map[string]float64{}
	for _, c := range *p {
		shares[c.path] += float64(c.answers) / float64(total)
	}
	return shares
}

// A tally is what happened in one slice, or in several.
type tally struct {
	requests        int64
	elapsed, waited time.Duration
}

func (t tally) plus(other tally) tally {
	return tally{t.requests + other.requests, t.elapsed + other.elapsed, t.waited + other.waited}
}

func (t tally) perSecond() float64 { return quotient(float64(t.requests), t.elapsed.Seconds()) }

func (t tally) meanSeconds() float64 { return quotient(t.waited.Seconds(), float64(t.requests)) }

// quotient is 0 when there is nothing to divide by.
func quotient(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

// Compare adds to r the comparison of two crowds whose slices alternated: by their mean time
// if lower is better, and otherwise by their rate.
func Compare(r *report.Result, c report.Comparison, measured, base *Crowd) {
	figure := tally.perSecond
	if c.AtMost {
		figure = tally.meanSeconds
	}
	c.Spread = measured.bySlice(figure).Over(base.bySlice(figure)).Spread()
	r.Compare(c, figure(measured.total), figure(base.total))
}

// An Instant is a reading of the monotonic clock. It costs half as much to take as a time.Time
// and fits in an atomic.
type Instant time.Duration

var epoch = time.Now()

// Now reads the clock.
func Now() Instant { return Instant(time.Since(epoch)) }

// Add returns t+d.
func (t Instant) Add(d time.Duration) Instant { return t + Instant(d) }

// Sub returns t-earlier.
func (t Instant) Sub(earlier Instant) time.Duration { return time.Duration(t - earlier) }

// Time gives the wall clock's reading.
func (t Instant) Time() time.Time { return epoch.Add(time.Duration(t)) }
