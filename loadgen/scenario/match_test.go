package scenario

import (
	"math"
	"testing"
)

func TestSuiteIsScoredColdAndHot(t *testing.T) {
	own := suiteTimes{{1, 0.07, 0.07, 0.5}, {1, 0.01, 0.01, 0.01}}
	theirs := suiteTimes{{0.5, 0.01, 0.01, 0.01}, {0.5, 0.03, 0.03, 0.03}}
	r := match{trial: new(trial), own: own, theirs: theirs}
	r.score(1)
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
