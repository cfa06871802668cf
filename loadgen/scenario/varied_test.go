package scenario

import (
	"math"
	"testing"
	"time"

	"tarn/loadgen/report"
)

func TestPanelsAreSummedUpWithoutTheirMix(t *testing.T) {
	row := func(rate, p99 float64) report.Panel {
		base := report.Rival{Figures: report.Figures{PerSecond: 10, P50Micros: 1000}}
		return report.Panel{Figures: report.Figures{PerSecond: rate, P99Micros: p99}, Base: base}
	}
	p := &panelTrial{trial: &trial{}, panelPlan: panelPlan{target: 15}}
	p.Panels = []report.Panel{row(100, 2000), row(40_000, 100), row(1, 500)}
	p.compareRates(100)
	p.compareTails()
	wanted := []report.Comparison{{Ratio: 200, Met: true}, {Ratio: 10}, {Ratio: 0.5, Met: true}, {Ratio: 2}}
	for i, want := range wanted {
		if got := p.Comparisons[i]; math.Abs(got.Ratio-want.Ratio) > 1e-9 || got.Met != want.Met {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestColdStartIsTimedFromTheStartOfTheProcess(t *testing.T) {
	counts := answerCounts{
		{time.Second, 0}, {2 * time.Second, 10}, {3 * time.Second, 410}, {4 * time.Second, 1010},
		{5 * time.Second, 1910}, {6 * time.Second, 3010},
	}
	final := counts.rateUpTo(len(counts)-1, 2*time.Second)
	if half := counts.timeToReach(final / 2); final != 1000 || half != 4*time.Second {
		t.Errorf("got %v a second, and half of it at %s; want 1000 and 4s", final, half)
	}
}
