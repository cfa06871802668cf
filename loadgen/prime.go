package loadgen

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
)

const (
	// primingRounds is how often a query is outdated and asked again before it must be patched.
	primingRounds  = 5
	primingClients = 4
)

// prime asks every question, and then, primingRounds times, writes to each feed and asks them all
// again. It may use up the extension; if that is too short, it says why the run does not count.
func (s *stage) prime(ctx context.Context, questions []question, feeds ...feed) (notCounted []string, err error) {
	conns := make([]*conn, primingClients)
	for i := range conns {
		if conns[i], err = dial(ctx, s.server.endpoint); err != nil {
			return nil, err
		}
	}
	deadline := now().add(s.config.MaxExtension)
	for round := 0; ; round++ {
		finished, err := s.askAll(conns, questions, deadline)
		if err != nil {
			return nil, err
		}
		if !finished {
			return []string{fmt.Sprintf("the warm-up ran out of time after %d of %d rounds: raise --max-extension", max(0, round-1), primingRounds)}, nil
		}
		if round == primingRounds {
			return nil, nil
		}
		for _, f := range feeds {
			if _, err := conns[0].ask(&feedProbe{journal: &s.journal, feed: f}, now()); err != nil {
				return nil, err
			}
		}
	}
}

// askAll asks each question once, and judges every answer.
func (s *stage) askAll(conns []*conn, questions []question, deadline instant) (finished bool, err error) {
	var taken, answered atomic.Int64
	var running sync.WaitGroup
	errs := make([]error, len(conns))
	for i, c := range conns {
		running.Go(func() {
			for errs[i] == nil && now() < deadline {
				n := int(taken.Add(1)) - 1
				if n >= len(questions) {
					return
				}
				_, errs[i] = c.ask(s.askOnce(questions[n]), now())
				answered.Add(1)
			}
		})
	}
	running.Wait()
	if err := errors.Join(errs...); err != nil {
		return false, err
	}
	return int(answered.Load()) == len(questions), s.journal.audit()
}

func (s *stage) askOnce(q question) *questionProbe {
	return &questionProbe{journal: &s.journal, choose: func() question { return q }}
}
