package scenario

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"tarn/internal/base/wait"
	"tarn/loadgen/drive"
	"tarn/loadgen/report"
	"tarn/loadgen/tenants"
)

// varied measures a tenant's board, whose every request is different, and what it costs the writer.
func varied(ctx context.Context, t *trial) error {
	return onPanels(ctx, t, panelPlan{board: tenants.Varied, target: 15, clustered: true}, func(p *panelTrial) error {
		alone, err := p.writeAlone(ctx)
		if err != nil {
			return err
		}
		if err := p.measureAll(ctx); err != nil {
			return err
		}
		p.compareRates(100)
		p.compareTails()
		own, base := p.tarnWriters[0].Figures(), p.baseWriters[0].Figures()
		p.Compare(report.AtMost(1.3, "the writer's median acknowledgement over that beside the base"),
			own.P50Micros, base.P50Micros)
		p.Compare(report.AtMost(0, "the writer's median acknowledgement over that alone"),
			own.P50Micros, alone.P50Micros)
		p.Rivals = append(p.Rivals, report.Rival{Name: "the writer", Figures: own},
			report.Rival{Name: "the writer beside the base", Figures: base},
			report.Rival{Name: "the writer alone", Figures: alone})
		return nil
	})
}

// writeAlone runs before any panel is asked, so that the server has nothing to keep current.
func (p *panelTrial) writeAlone(ctx context.Context) (report.Figures, error) {
	writers, err := p.tarn.writers(ctx)
	if err != nil {
		return report.Figures{}, err
	}
	side := &drive.Side{Crowd: writers[0], Beside: writers[1:]}
	if err := drive.WarmUp(ctx, p.config.Warmup, side); err != nil {
		return report.Figures{}, err
	}
	err = side.Run(ctx, p.config.Duration)
	return side.Figures(), err
}

func sliding(ctx context.Context, t *trial) error {
	return comparePanels(ctx, t, panelPlan{board: tenants.Sliding, target: 3, clustered: true}, 20)
}

func oneText(ctx context.Context, t *trial) error {
	return comparePanels(ctx, t, panelPlan{board: tenants.OneText, target: 0.2, onFloor: true}, 0)
}

func unaided(ctx context.Context, t *trial) error {
	return comparePanels(ctx, t, panelPlan{board: tenants.Unaided, staysCold: true}, 0.95)
}

// variedLarge is varied with more rows than the budget has room for.
func variedLarge(ctx context.Context, t *trial) error {
	const timesLarger, budgetGB = 10, 4
	large := *t.bench
	large.config.Events, large.config.MemoryGB = timesLarger*t.config.events(), cmp.Or(t.config.MemoryGB, budgetGB)
	t.bench = &large
	return onPanels(ctx, t, panelPlan{board: tenants.Varied}, func(p *panelTrial) error {
		if err := p.measureAll(ctx); err != nil {
			return err
		}
		p.compareRates(20)
		budget, err := p.tarn.Metric(ctx, memoryBudgetMetric)
		p.takePeak(p.tarn.Server)
		p.Compare(report.AtMost(1, "peak memory without mapped files over the budget"), float64(p.OwnPeakBytes), budget)
		return err
	})
}

func comparePanels(ctx context.Context, t *trial, plan panelPlan, meanTarget float64) error {
	return onPanels(ctx, t, plan, func(p *panelTrial) error {
		err := p.measureAll(ctx)
		if err == nil {
			p.compareRates(meanTarget)
		}
		return err
	})
}

// compareRates sums up the panels, leaving out their mix.
func (p *panelTrial) compareRates(meanTarget float64) {
	panels := p.Panels[:len(p.Panels)-1]
	var rates, bases, clustered report.Series
	for _, each := range panels {
		rates, bases = append(rates, each.PerSecond), append(bases, each.Base.PerSecond)
		clustered = append(clustered, each.Clustered.PerSecond)
	}
	mean := report.AtLeast(meanTarget, "the geometric mean of the panels over the base")
	p.Compare(mean, geometricMean(rates), geometricMean(bases))
	p.Compare(report.AtLeast(p.target, "the lowest panel over its base"), slices.Min(rates.Over(bases)), 1)
	if p.clusteredTarn != nil {
		p.Compare(report.AtLeast(0, "the geometric mean over the clustered base"),
			geometricMean(rates), geometricMean(clustered))
	}
}

func geometricMean(figures []float64) float64 {
	var logs float64
	for _, f := range figures {
		logs += math.Log(f)
	}
	return math.Exp(logs / float64(len(figures)))
}

func (p *panelTrial) compareTails() {
	var ratios []float64
	for _, each := range p.Panels {
		ratios = append(ratios, each.P99Micros/each.Base.P50Micros)
	}
	last := len(ratios) - 1
	p.Compare(report.AtMost(1, "the mix's p99 over its base's median"), ratios[last], 1)
	p.Compare(report.AtMost(1, "the worst panel's p99 over its base's median"), slices.Max(ratios[:last]), 1)
}

// variedCold restarts a server that has been serving the board, and watches the rate of the mix recover.
func variedCold(ctx context.Context, t *trial) error {
	const targetSeconds = 5
	return onPanels(ctx, t, panelPlan{board: tenants.Varied}, func(p *panelTrial) (err error) {
		if err := p.readers(ctx, p.board, p.spareWriters).Run(ctx, p.config.Warmup); err != nil {
			return err
		}
		if err := p.tarn.Restart(ctx); err != nil {
			return err
		}
		if p.tarnWriters, err = p.tarn.writers(ctx); err != nil {
			return err
		}
		readers := p.tarn.Readers(ctx, p.board)
		side, counts := readers.HTTP(p.Clients), answerCounts{}
		watch := func(ctx context.Context) error {
			return counts.watch(ctx, readers, p.tarn.Child.StartedAt, p.config.MaxExtension+p.config.Duration)
		}
		if err := drive.RunSlice(ctx, watch, p.tarnWriters[0], p.tarnWriters[1], side.Crowd); err != nil {
			return err
		}
		p.Figures, p.Cache = side.Figures(), side.CacheShares()
		final := counts.rateUpTo(len(counts)-1, p.config.Duration)
		half := counts.timeToReach(final / 2).Seconds()
		p.Record("the final rate", report.PerSecond, final)
		p.Record("from the start of the process to half of that rate", report.Seconds, half)
		p.Compare(report.AtMost(1, "the time to half of the final rate over 5 s"), half, targetSeconds)
		if final == 0 || p.Cache["miss"] > 0.5 {
			p.discount("the board never became warm: most answers were misses, or none came at the end")
		}
		return nil
	})
}

// answerCounts are the answers so far, at times since the start of the server.
type answerCounts []answerCount

type answerCount struct {
	at      time.Duration
	answers int64
}

func (c *answerCounts) watch(ctx context.Context, r *tenants.Readers, start time.Time, length time.Duration) error {
	const interval = 100 * time.Millisecond
	for *c = (answerCounts{{time.Since(start), 0}}); (*c)[len(*c)-1].at-(*c)[0].at < length; {
		if err := wait.For(ctx, min(interval, length)); err != nil {
			return err
		}
		*c = append(*c, answerCount{time.Since(start), r.Answers()})
	}
	return nil
}

// rateUpTo is the rate in the window that ends at a count other than the first.
func (c answerCounts) rateUpTo(last int, window time.Duration) float64 {
	first := last - 1
	for first > 0 && c[last].at-c[first].at < window {
		first--
	}
	return float64(c[last].answers-c[first].answers) / (c[last].at - c[first].at).Seconds()
}

// timeToReach gives the end of the first half second that had the rate.
func (c answerCounts) timeToReach(rate float64) time.Duration {
	last := 1
	for last < len(c)-1 && c.rateUpTo(last, time.Second/2) < rate {
		last++
	}
	return c[last].at
}
