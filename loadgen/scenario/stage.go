package scenario

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"tarn/loadgen/drive"
)

const (
	// primingRounds is how often a query is outdated and asked again before it must be patched.
	primingRounds  = 5
	primingClients = 4
)

// A stage is a trial on tables of its own, and their journal.
type stage struct {
	*trial
	journal journal
}

// onStage loads the tables, and plays within the time limit.
func onStage(ctx context.Context, t *trial, tables []table, play func(context.Context, *stage) error) error {
	if err := t.loadTables(ctx, t.bench, tables...); err != nil {
		return err
	}
	s := &stage{trial: t}
	if err := play(t.limitTime(ctx), s); err != nil {
		return err
	}
	return s.journal.Audit()
}

func (s *stage) readers(clients int, choose func() question, rate float64) *drive.Side {
	return s.server.Side(drive.Probes(clients, s.journal.reader, choose), rate)
}

func (s *stage) writer(f feed) *drive.Crowd {
	return s.server.Writer(drive.Probes(writerConnections, s.journal.writer, f), f.rate)
}

// alternate has two sides take turns until one has run for the duration, and reports the writer
// that was furthest behind its plan.
func (s *stage) alternate(ctx context.Context, a, b *drive.Side, writers ...*drive.Crowd) error {
	tiered := s.server.Counter(ctx, tieringRoundsMetric)
	more := func() bool { return max(a.Elapsed(), b.Elapsed()) < s.config.Duration }
	if err := drive.TakeTurns(ctx, min(writerSlice, s.config.Duration), more, a, b); err != nil {
		return err
	}
	rounds, err := tiered()
	for _, w := range writers {
		figures := writerFigures(w, int(rounds))
		if s.Writer == nil || figures.RateHeld < s.Writer.RateHeld {
			s.Writer = figures
		}
	}
	s.discount(writerBehindPlan(s.Writer)...)
	return err
}

// besideFeeds measures readers against the floor while the feeds are written.
func (s *stage) besideFeeds(ctx context.Context, choose func() question, feeds ...feed) error {
	readers := s.readers(s.Clients, choose, s.config.Rate)
	readers.After = s.quiet
	for _, f := range feeds {
		readers.Beside = append(readers.Beside, s.writer(f))
	}
	floor := s.floor(drive.Probes(s.Clients, s.journal.reader, choose), s.config.Rate)
	if err := drive.WarmUp(ctx, s.config.Warmup, readers); err != nil {
		return err
	}
	if err := drive.WarmUp(ctx, min(s.config.Warmup, restSlice), floor); err != nil {
		return err
	}
	err := s.alternate(ctx, floor, readers, readers.Beside...)
	s.setFigures(readers, floor)
	return err
}

// prime asks every question, and then, primingRounds times, writes to each feed and asks them all
// again. It may use up the extension; if that is too short, the run does not count.
func (s *stage) prime(ctx context.Context, questions []question, feeds ...feed) (err error) {
	conns := make([]*drive.Conn, primingClients)
	for i := range conns {
		if conns[i], err = s.server.Dial(ctx); err != nil {
			return err
		}
	}
	deadline := drive.Now().Add(s.config.MaxExtension)
	for round := 0; ; round++ {
		finished, err := s.askAll(conns, questions, deadline)
		if !finished {
			s.discount(fmt.Sprintf("the warm-up ran out of time after %d of %d rounds: raise --max-extension",
				max(0, round-1), primingRounds))
		}
		if err != nil || !finished || round == primingRounds {
			return err
		}
		for _, f := range feeds {
			if _, err := conns[0].Ask(s.journal.writer(f)); err != nil {
				return err
			}
		}
	}
}

// askAll asks each question once, and judges every answer.
func (s *stage) askAll(conns []*drive.Conn, questions []question, deadline drive.Instant) (finished bool, err error) {
	var taken atomic.Int64
	var clients errgroup.Group
	for _, c := range conns {
		clients.Go(func() (err error) {
			for err == nil && drive.Now() < deadline {
				n := int(taken.Add(1)) - 1
				if n >= len(questions) {
					break
				}
				_, err = c.Ask(s.journal.judged(questions[n]))
			}
			return err
		})
	}
	if err := clients.Wait(); err != nil {
		return false, err
	}
	return int(taken.Load()) >= len(questions), s.journal.Audit()
}
