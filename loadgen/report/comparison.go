package report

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

// AtLeast is a comparison in which higher is better.
func AtLeast(target float64, what string) Comparison { return Comparison{What: what, Target: target} }

// AtMost is a comparison in which lower is better.
func AtMost(target float64, what string) Comparison {
	return Comparison{What: what, Target: target, AtMost: true}
}

// With names the peer.
func (c Comparison) With(peer string) Comparison {
	c.Peer = peer
	return c
}

// Compare adds the comparison of figure with base. One that lacks either does not count.
func (r *Result) Compare(c Comparison, figure, base float64) {
	if figure <= 0 || base <= 0 {
		r.NotCounted = append(r.NotCounted, "too few answers to give "+c.What)
		return
	}
	c.Ratio = figure / base
	c.Met = c.Target == 0 || (c.AtMost && c.Ratio <= c.Target) || (!c.AtMost && c.Ratio >= c.Target)
	r.Comparisons = append(r.Comparisons, c)
}

// CompareRepeats compares the medians of figures that were taken in pairs.
func (r *Result) CompareRepeats(c Comparison, figures, bases Series) {
	c.Spread = figures.Over(bases).Spread()
	r.Compare(c, figures.Median(), bases.Median())
}

// Record adds a measurement. It needs at least one repeat.
func (r *Result) Record(what string, unit Unit, repeats ...float64) {
	s := Series(repeats)
	r.Measurements = append(r.Measurements, Measurement{what, s.Median(), unit, s.Spread()})
}

// A Series is one figure, taken again and again.
type Series []float64

// Median needs at least one figure.
func (s Series) Median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// Spread is zero without repeats.
func (s Series) Spread() Spread {
	if len(s) < 2 {
		return Spread{}
	}
	return Spread{slices.Min(s), slices.Max(s)}
}

// Over divides pair by pair.
func (s Series) Over(bases Series) (ratios Series) {
	for i := range min(len(s), len(bases)) {
		if bases[i] > 0 {
			ratios = append(ratios, s[i]/bases[i])
		}
	}
	return ratios
}

// Time adds the seconds that work takes.
func (s *Series) Time(work func() error) error {
	start := time.Now()
	err := work()
	*s = append(*s, time.Since(start).Seconds())
	return err
}
