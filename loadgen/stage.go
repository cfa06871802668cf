package loadgen

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
)

// A table is one that a scenario loads for itself. Its rows are a function of the row number i.
type table struct {
	name, columns, values string
	rows                  int64
	options               string // follows the columns
}

// A stage is a scenario's tables and their journal.
type stage struct {
	*bench
	journal journal
}

// onStage loads the tables, plays the scenario within the time limit, and drops them.
func (b *bench) onStage(ctx context.Context, tables []table, play func(context.Context, *stage) (Result, error)) (r Result, err error) {
	return b.withTables(ctx, tables, func() (Result, error) {
		limited, release := b.limitTime(ctx)
		defer release()
		if r, err = play(limited, &stage{bench: b}); err != nil && limited.Err() != nil {
			err = context.Cause(limited) // rather than the closed connection that it led to
		}
		return r, err
	})
}

// withTables keeps the tables loaded for as long as use runs.
func (b *bench) withTables(ctx context.Context, tables []table, use func() (Result, error)) (r Result, err error) {
	for _, t := range tables {
		if err := b.vacate(ctx, t.name); err != nil {
			return r, err
		}
		if _, err := b.server.execute(ctx, fmt.Sprintf("CREATE TABLE %s (%s)%s", t.name, t.columns, t.options)); err != nil {
			return r, err
		}
		defer func() { err = errors.Join(err, b.server.drop(ctx, t.name)) }()
		if t.rows == 0 {
			continue
		}
		inserted, err := b.server.execute(ctx, "INSERT INTO "+t.name+" "+selectRows(t.values, 0, t.rows))
		if err != nil {
			return r, err
		}
		if int64(inserted.Rows) != t.rows {
			return r, fmt.Errorf("the INSERT of %d rows reported %d", t.rows, inserted.Rows)
		}
	}
	if err := b.server.checkpoint(ctx); err != nil {
		return r, err
	}
	if err := b.server.awaitQuiet(ctx, quietBeforeWorkload); err != nil {
		return r, err
	}
	return use()
}

// selectRows is a query for the values of the row numbers from one up to another.
func selectRows(values string, from, to int64) string {
	return fmt.Sprintf("SELECT %s FROM generate_series(%d, %d) t(i)", values, from, to-1)
}

// vacate drops a table that an earlier run left, if that is allowed.
func (b *bench) vacate(ctx context.Context, name string) (err error) {
	if b.config.ReplaceTable {
		_, err = b.server.execute(ctx, "DROP TABLE IF EXISTS "+name)
	}
	return err
}

// drop is tried even after an interruption, so that a running server is left as it was found.
func (s *server) drop(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	_, err := s.execute(ctx, "DROP TABLE "+name)
	return err
}

func (s *stage) newReader(choose func() question) func(*model) probe {
	return func(*model) probe {
		return &questionProbe{journal: &s.journal, choose: choose, interval: sampleInterval}
	}
}

func (s *stage) dial(ctx context.Context, clients int, newProbe func(*model) probe, rate float64) (*crowd, error) {
	return dialCrowd(ctx, s.server.endpoint, makeProbes(clients, newProbe, s.model), rate)
}

func (s *stage) dialFeed(ctx context.Context, f feed) (*crowd, error) {
	writer, err := s.dial(ctx, writerConnections, func(*model) probe { return &feedProbe{journal: &s.journal, feed: f} }, f.rate)
	if err == nil {
		writer.overtime = 0
	}
	return writer, err
}

// alternate runs each side, a set of crowds, for a slice in turn, until the duration is over.
// The last crowd of a side is the measured one. The result is the number of tiering rounds.
func (s *stage) alternate(ctx context.Context, sides ...[]*crowd) (int, error) {
	before, err := s.server.metric(ctx, tieringRoundsMetric)
	if err != nil {
		return 0, err
	}
	for round, spent := 0, time.Duration(0); spent < s.config.Duration; round++ {
		length := min(writerSlice, s.config.Duration)
		for _, side := range inTurn(round, sides) {
			if err := runSlice(ctx, s.model, holdFor(length), side...); err != nil {
				return 0, err
			}
			spent = max(spent, side[len(side)-1].elapsed)
			if len(side) == 1 {
				continue // the floor leaves the server no work
			}
			if err := s.server.awaitQuiet(ctx, quietBetweenSlices); err != nil {
				return 0, err
			}
		}
	}
	after, err := s.server.metric(ctx, tieringRoundsMetric)
	return int(after - before), err
}

// besideFeeds measures readers against the floor while the feeds are written.
func (s *stage) besideFeeds(ctx context.Context, w workload, choose func() question, feeds ...feed) (Result, error) {
	var writers []*crowd
	for _, f := range feeds {
		writer, err := s.dialFeed(ctx, f)
		if err != nil {
			return Result{}, err
		}
		writers = append(writers, writer)
	}
	newReader := s.newReader(choose)
	readers, err := s.dial(ctx, w.clients, newReader, s.config.Rate)
	if err != nil {
		return Result{}, err
	}
	probes := makeProbes(w.clients, func(m *model) probe { return newFloorProbe(newReader(m)) }, s.model)
	floor, err := dialCrowd(ctx, s.floorEndpoint(), probes, s.config.Rate)
	if err != nil {
		return Result{}, err
	}
	side := append(slices.Clone(writers), readers)
	if err := s.warm(ctx, s.config.Warmup, side...); err != nil {
		return Result{}, err
	}
	if err := s.warm(ctx, min(s.config.Warmup, restSlice), floor); err != nil {
		return Result{}, err
	}
	if err := s.server.awaitQuiet(ctx, quietBetweenSlices); err != nil {
		return Result{}, err
	}
	rounds, err := s.alternate(ctx, []*crowd{floor}, side)
	if err != nil {
		return Result{}, err
	}
	r := againstFloor(w, readers, floor)
	r.NotCounted = shortcomings(r.Figures, s.config.Rate, nil)
	r.noteWriters(rounds, writers...)
	return r, nil
}

// warm checks answers without counting them.
func (s *stage) warm(ctx context.Context, length time.Duration, crowds ...*crowd) error {
	err := runSlice(ctx, s.model, holdFor(length), crowds...)
	for _, c := range crowds {
		c.forget()
	}
	return err
}

// noteWriters reports the writer that was furthest behind its plan.
func (r *Result) noteWriters(tieringRounds int, writers ...*crowd) {
	for _, writer := range writers {
		figures := writer.figures()
		if held := figures.PerSecond / writer.rate; r.Writer == nil || held < r.Writer.RateHeld {
			r.Writer = &WriterFigures{Figures: figures, RateHeld: held, TieringRounds: tieringRounds}
		}
	}
	if r.Writer.RateHeld < minRateHeld {
		r.NotCounted = append(r.NotCounted, fmt.Sprintf("the writer held %.3f of its rate, under %.2f", r.Writer.RateHeld, minRateHeld))
	}
}
