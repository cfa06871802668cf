package loadgen

import "fmt"

// A Comparison is a ratio of two figures from one run, and the bound that it should keep.
type Comparison struct {
	What   string  `json:"what"`
	Ratio  float64 `json:"ratio"`
	Target float64 `json:"target"`
	// AtMost means that the target is a ceiling.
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
	c.Met = (c.AtMost && c.Ratio <= c.Target) || (!c.AtMost && c.Ratio >= c.Target)
	r.Comparisons = append(r.Comparisons, c)
}

func (c Comparison) summary(counted bool) string {
	bound, verdict := "at least", "MISSED"
	if c.AtMost {
		bound = "at most"
	}
	if !counted {
		verdict = "NOT COUNTED"
	} else if c.Met {
		verdict = "met"
	}
	return fmt.Sprintf("%s is %.3f; target %s %.2f %s", c.What, c.Ratio, bound, c.Target, verdict)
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
