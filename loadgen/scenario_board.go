package loadgen

import (
	"context"
	"math/rand/v2"
	"slices"
)

// board measures six panels over events and users, beside a writer to both.
func (b *bench) board(ctx context.Context, w workload) (Result, error) {
	m := newBoardModel(b.config.Keys)
	shared := m.sharedPanels()
	choose := func() question {
		if i := rand.IntN(len(shared) + 1); i < len(shared) {
			return shared[i]
		}
		return m.userPanel()
	}
	return b.onStage(ctx, m.tables(), func(ctx context.Context, s *stage) (Result, error) {
		uncached, err := s.timeUncached(ctx, append(slices.Clone(shared), m.userPanel()))
		if err != nil {
			return Result{}, err
		}
		unprimed, err := s.prime(ctx, shared, m.feeds()...)
		if err != nil {
			return Result{}, err
		}
		r, err := s.besideFeeds(ctx, w, choose, m.feeds()...)
		r.NotCounted = append(r.NotCounted, unprimed...)
		r.compare(Comparison{What: "p99 over the time of the six panels with cache=off", Target: 1, AtMost: true}, r.P99Micros, uncached)
		r.Notes = []string{"one client at rest runs the six panels with cache=off in " + FormatLatency(uncached) + ", the best of three"}
		return r, err
	})
}

// timeUncached gives the microseconds that one client needs for the questions. It takes the best
// pass, because a cold one would loosen the target.
func (s *stage) timeUncached(ctx context.Context, questions []question) (float64, error) {
	c, err := dial(ctx, s.server.endpoint)
	if err != nil {
		return 0, err
	}
	passes := make([]float64, 3)
	for i := range passes {
		start := now()
		for _, q := range questions {
			p := s.askOnce(q)
			p.uncached = true
			if _, err := c.ask(p, now()); err != nil {
				return 0, err
			}
		}
		passes[i] = float64(now().sub(start).Microseconds())
	}
	return slices.Min(passes), s.journal.audit()
}
