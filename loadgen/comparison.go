package loadgen

import (
	"slices"
	"time"
)

// A Comparison is a ratio of two figures from one run, and the bound that it should keep.
// Without a Target it is only reported.
type Comparison struct {
	What string `json:"what"`
	// Peer is the name of the peer that gave the second figure, or Floor, or empty if tarn gave both.
	Peer   string  `json:"peer,omitempty"`
	Ratio  float64 `json:"ratio"`
	Spread Spread  `json:"spread,omitzero"`
	Target float64 `json:"target"`
	// AtMost means that lower is better, so that the target is a ceiling.
	AtMost bool `json:"at_most,omitempty"`
	Met    bool `json:"met"`
}

// compare adds the comparison of figure with base. One that lacks either does not count.
func (r *Result) compare(c Comparison, figure, base float64) {
	if figure <= 0 || base <= 0 {
		r.NotCounted = append(r.NotCounted, "too few answers to give "+c.What)
		return
	}
	c.Ratio = figure / base
	c.Met = c.Target == 0 || (c.AtMost && c.Ratio <= c.Target) || (!c.AtMost && c.Ratio >= c.Target)
	r.Comparisons = append(r.Comparisons, c)
}

// compareRepeats compares the medians of figures that were taken in pairs.
func (r *Result) compareRepeats(c Comparison, figures, bases series) {
	c.Spread = figures.over(bases).spread()
	r.compare(c, figures.median(), bases.median())
}

// compareCrowds compares two crowds whose slices alternated: by their mean time if lower is better,
// and otherwise by their rate.
func (r *Result) compareCrowds(c Comparison, measured, base *crowd) {
	figure := tally.perSecond
	if c.AtMost {
		figure = tally.meanSeconds
	}
	c.Spread = measured.bySlice(figure).over(base.bySlice(figure)).spread()
	r.compare(c, figure(measured.total()), figure(base.total()))
}

func (r *Result) addRival(name string, c *crowd) {
	r.Rivals = append(r.Rivals, Rival{name, c.figures()})
}

// record adds a measurement. It needs at least one repeat.
func (r *Result) record(what string, unit Unit, repeats ...float64) {
	r.Measurements = append(r.Measurements, Measurement{what, series(repeats).median(), unit, series(repeats).spread()})
}

// A series is one figure, taken again and again.
type series []float64

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

func (s series) spread() Spread {
	if len(s) < 2 {
		return Spread{}
	}
	return Spread{slices.Min(s), slices.Max(s)}
}

func (s series) over(bases series) (ratios series) {
	for i := range min(len(s), len(bases)) {
		if bases[i] > 0 {
			ratios = append(ratios, s[i]/bases[i])
		}
	}
	return ratios
}

// time adds the seconds that work takes.
func (s *series) time(work func() error) error {
	start := time.Now()
	err := work()
	*s = append(*s, time.Since(start).Seconds())
	return err
}

func compareWithStale(r *Result, earlier []Result) {
	for _, stale := range earlier {
		if r.Name != exactDashboard || stale.Name != staleDashboard || r.Ratio == 0 {
			continue
		}
		what := "the rate over that of " + staleDashboard
		if len(stale.NotCounted) > 0 {
			what += " (which does not count)"
		}
		r.compare(Comparison{What: what, Target: exactOverStale}, r.PerSecond, stale.PerSecond)
	}
}
