package loadgen

import (
	"context"
	"slices"
	"time"
)

// A side is a crowd that takes turns with others.
type side struct {
	*crowd
	to    endpoint
	model *model
	// after, if not nil, ends the work that a slice left behind, before it can slow another side.
	after func(context.Context) error
	// slice, if not nil, replaces a plain slice, though not in the warm-up.
	slice func(context.Context, time.Duration) error
}

func dialSide(ctx context.Context, to endpoint, m *model, clients int, newProbe func(*model) probe, rate float64) (*side, error) {
	c, err := dialCrowd(ctx, to, makeProbes(clients, newProbe, m), rate)
	return &side{crowd: c, to: to, model: m}, err
}

func (s *side) run(ctx context.Context, length time.Duration) error {
	if err := runSlice(ctx, s.model, holdFor(length), s.crowd); err != nil || s.after == nil {
		return err
	}
	return s.after(ctx)
}

// warmUp checks answers without counting them.
func (s *side) warmUp(ctx context.Context, length time.Duration) error {
	defer s.forget()
	return s.run(ctx, length)
}

// reread checks each client's last write.
func (s *side) reread(ctx context.Context) error {
	var probes []probe
	for _, c := range s.clients {
		if r, ok := c.probe.(rereader); ok {
			probes = append(probes, r.reread())
		}
	}
	return askEach(ctx, s.to, probes...)
}

// inTurn reverses the order in every other round, so that nobody is always first.
func inTurn[T any](round int, all []T) []T {
	ordered := slices.Clone(all)
	if round%2 == 1 {
		slices.Reverse(ordered)
	}
	return ordered
}

// takeTurns gives each side a slice in each round, for as long as more says so.
func takeTurns(ctx context.Context, sides []*side, length time.Duration, more func() bool) error {
	for round := 0; more(); round++ {
		for _, s := range inTurn(round, sides) {
			run := s.run
			if s.slice != nil {
				run = s.slice
			}
			if err := run(ctx, length); err != nil {
				return err
			}
		}
	}
	for _, s := range sides {
		if err := s.reread(ctx); err != nil {
			return err
		}
	}
	return nil
}

// contest warms the sides up, and has them take turns until the first has run for the duration.
func (b *bench) contest(ctx context.Context, sides ...*side) error {
	for _, s := range sides {
		if err := s.warmUp(ctx, b.config.Warmup); err != nil {
			return err
		}
	}
	return takeTurns(ctx, sides, min(restSlice, b.config.Duration), func() bool { return sides[0].elapsed < b.config.Duration })
}
