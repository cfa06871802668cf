package drive

import (
	"context"
	"slices"
	"time"

	"tarn/internal/base/wait"
)

// RunSlice drives the crowds together until hold returns or a request fails, then audits
// their answers. They stop last to first.
func RunSlice(ctx context.Context, hold func(context.Context) error, crowds ...*Crowd) error {
	var probes []Probe
	for _, c := range crowds {
		if err := c.Connect(ctx); err != nil {
			return err
		}
		probes = append(probes, c.probes...)
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	stops := make([]func(), len(crowds))
	for i, c := range crowds {
		stops[i] = c.start(fail)
	}
	if err := hold(ctx); err != nil {
		fail(err)
	}
	for _, stop := range slices.Backward(stops) {
		stop()
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	return audit(probes)
}

// A Side is a crowd that takes turns with others.
type Side struct {
	*Crowd
	// Beside run whenever the crowd does.
	Beside []*Crowd
	// After, if not nil, ends the work that a slice left behind, before it can slow another side.
	After func(context.Context) error
	// Slice, if not nil, replaces Run, though not in the warm-up.
	Slice func(context.Context, time.Duration) error
}

// Side is a new crowd that runs alone.
func (e Endpoint) Side(probes []Probe, rate float64) *Side {
	return &Side{Crowd: e.Crowd(probes, rate)}
}

func (s *Side) crowds() []*Crowd { return append(slices.Clone(s.Beside), s.Crowd) }

// Run is one slice.
func (s *Side) Run(ctx context.Context, length time.Duration) error {
	hold := func(ctx context.Context) error { return wait.For(ctx, length) }
	if err := RunSlice(ctx, hold, s.crowds()...); err != nil || s.After == nil {
		return err
	}
	return s.After(ctx)
}

// WarmUp has each side check answers without counting them.
func WarmUp(ctx context.Context, length time.Duration, sides ...*Side) error {
	for _, s := range sides {
		if err := s.Run(ctx, length); err != nil {
			return err
		}
		for _, c := range s.crowds() {
			c.forget()
		}
	}
	return nil
}

// reread checks each client's last write.
func (s *Side) reread(ctx context.Context) error {
	var probes []Probe
	for _, p := range s.probes {
		if r, ok := p.(rereader); ok {
			probes = append(probes, r.Reread())
		}
	}
	return s.to.AskEach(ctx, probes...)
}

// InTurn reverses the order in every other round, so that nobody is always first.
func InTurn[T any](round int, all ...T) []T {
	ordered := slices.Clone(all)
	if round%2 == 1 {
		slices.Reverse(ordered)
	}
	return ordered
}

// TakeTurns gives each side a slice in each round, for as long as more says so.
func TakeTurns(ctx context.Context, length time.Duration, more func() bool, sides ...*Side) error {
	for round := 0; more(); round++ {
		for _, s := range InTurn(round, sides...) {
			run := s.Run
			if s.Slice != nil {
				run = s.Slice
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
