package loadgen

import (
	"math"
	"testing"
	"time"
)

func TestCrowdsAreComparedByRateOrByTime(t *testing.T) {
	own := &crowd{slices: []tally{{100, time.Second, time.Second}, {300, time.Second, time.Second}}}
	other := &crowd{slices: []tally{{100, time.Second, time.Second / 2}, {100, time.Second, time.Second / 2}}}
	var r Result
	r.compareCrowds(Comparison{Target: 2}, own, other)
	r.compareCrowds(Comparison{Target: 0.9, AtMost: true}, own, other)
	if got, want := r.Comparisons[0], (Comparison{Ratio: 2, Spread: Spread{1, 3}, Target: 2, Met: true}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := r.Comparisons[1]; got.Ratio != 1 || got.Spread.High != 2 || got.Met {
		t.Errorf("got %+v, want an equal time, which misses", got)
	}
}

func TestSuiteIsScoredColdAndHot(t *testing.T) {
	own := suiteTimes{{1, 0.07, 0.07, 0.5}, {1, 0.01, 0.01, 0.01}}
	theirs := suiteTimes{{0.5, 0.01, 0.01, 0.01}, {0.5, 0.03, 0.03, 0.03}}
	var r Result
	r.scoreSuite(own, theirs)
	got := map[string]float64{"hot": r.Comparisons[0].Ratio, "cold": r.Comparisons[1].Ratio}
	for _, m := range r.Measurements {
		got[m.What] = m.Value
	}
	for what, want := range map[string]float64{
		"hot": 2, "cold": 2, "tarn's hot score": 2, "DuckDB's hot score": math.Sqrt2, "tarn's cold score": 1.01 / 0.51, "DuckDB's cold score": 1,
	} {
		if math.Abs(got[what]-want) > 1e-9 {
			t.Errorf("%s: got %g, want %g", what, got[what], want)
		}
	}
}
