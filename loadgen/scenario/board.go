package scenario

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"tarn/loadgen/report"
)

// board measures six panels over events and users, beside a writer to both.
func board(ctx context.Context, t *trial) error {
	m := newBoardModel(t.config.Keys)
	shared := m.sharedPanels()
	choose := func() question {
		if i := rand.IntN(len(shared) + 1); i < len(shared) {
			return shared[i]
		}
		return m.userPanel()
	}
	return onStage(ctx, t, m.tables(), func(ctx context.Context, s *stage) error {
		uncached, err := timeUncached(ctx, s, append(slices.Clone(shared), m.userPanel()))
		if err != nil {
			return err
		}
		if err := s.prime(ctx, shared, m.feeds()...); err != nil {
			return err
		}
		err = s.besideFeeds(ctx, choose, m.feeds()...)
		t.Compare(report.AtMost(1, "p99 over the time of the six panels with cache=off"), t.P99Micros, uncached)
		t.note("one client at rest runs the six panels with cache=off in %s, the best of three",
			report.FormatLatency(uncached))
		return err
	})
}

// timeUncached gives the microseconds that one client needs for the questions. It takes the best
// pass, because a cold one would loosen the target.
func timeUncached(ctx context.Context, s *stage, questions []question) (float64, error) {
	c, err := s.server.Dial(ctx)
	if err != nil {
		return 0, err
	}
	passes := make([]float64, repeats)
	for i := range passes {
		start := time.Now()
		for _, q := range questions {
			p := s.journal.judged(q)
			p.uncached = true
			if _, err := c.Ask(p); err != nil {
				return 0, err
			}
		}
		passes[i] = float64(time.Since(start).Microseconds())
	}
	return slices.Min(passes), s.journal.Audit()
}
