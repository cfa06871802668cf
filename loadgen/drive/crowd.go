package drive

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"tarn/loadgen/report"
)

// readerOvertime lets a fixed-rate slice finish its overdue requests, which are the slowest ones.
// It is bounded for the sake of a rate that the server cannot hold.
const readerOvertime = time.Second

// A Crowd is a set of clients that share a schedule. Its figures add up over slices.
type Crowd struct {
	// Rate is the fixed number of requests a second, or 0.
	Rate float64

	to       Endpoint
	probes   []Probe
	clients  []*client
	overtime time.Duration
	slices   []tally
	total    tally
	coldRate float64 // during the warm-up
}

// Crowd has a client for each probe. They connect before its first slice, until that slice's context ends.
func (e Endpoint) Crowd(probes []Probe, rate float64) *Crowd {
	return &Crowd{Rate: rate, to: e, probes: probes, overtime: readerOvertime}
}

// Writer is a crowd without overtime: a batch sent after the readers have stopped was not written beside them.
func (e Endpoint) Writer(probes []Probe, rate float64) *Crowd {
	return &Crowd{Rate: rate, to: e, probes: probes}
}

// Connect opens the connections that are not yet open. They close when ctx ends.
func (c *Crowd) Connect(ctx context.Context) error {
	for _, p := range c.probes[len(c.clients):] {
		conn, err := c.to.Dial(ctx)
		if err != nil {
			return err
		}
		c.clients = append(c.clients, &client{conn: conn, probe: p, latencies: NewLatencies()})
	}
	return nil
}

// start sets the clients going, and passes their errors to fail. The returned function tells them
// to stop and waits for the requests in flight.
func (c *Crowd) start(fail func(error)) (stop func()) {
	s := newSchedule(c.Rate, c.overtime)
	var running sync.WaitGroup
	for _, cl := range c.clients {
		running.Go(func() {
			if err := cl.run(s); err != nil {
				fail(err)
			}
		})
	}
	return func() {
		s.finish()
		running.Wait()
		end, slice := s.end(), tally{}
		for _, cl := range c.clients {
			end = max(end, cl.conn.answer.AnsweredAt)
			slice, cl.slice = slice.plus(cl.slice), tally{}
		}
		slice.elapsed = end.Sub(s.start)
		c.total, c.slices = c.total.plus(slice), append(c.slices, slice)
	}
}

// forget drops the figures so far, which were those of the warm-up, except their rate.
func (c *Crowd) forget() {
	c.coldRate, c.total, c.slices = c.total.perSecond(), tally{}, nil
	for _, cl := range c.clients {
		cl.latencies.Reset()
		cl.paths = nil
	}
}

func (c *Crowd) bySlice(figure func(tally) float64) (s report.Series) {
	for _, t := range c.slices {
		s = append(s, figure(t))
	}
	return s
}

// Elapsed is the length of all slices.
func (c *Crowd) Elapsed() time.Duration { return c.total.elapsed }

// Rates has that of each slice.
func (c *Crowd) Rates() report.Series { return c.bySlice(tally.perSecond) }

// Figures cover all slices.
func (c *Crowd) Figures() report.Figures {
	all := NewLatencies()
	for _, cl := range c.clients {
		all.Merge(cl.latencies.Histogram)
	}
	figures := all.Figures(c.total.elapsed)
	figures.Spread, figures.ColdPerSecond = c.Rates().Spread(), c.coldRate
	return figures
}

// CacheShares is the share of the answers with each Tarn-Cache.
func (c *Crowd) CacheShares() map[string]float64 {
	var all Paths
	for _, cl := range c.clients {
		all = append(all, cl.paths...)
	}
	return all.Shares()
}

// A client is one connection and the probe that it sends.
type client struct {
	conn      *Conn
	probe     Probe
	latencies Latencies
	slice     tally
	paths     Paths
}

// run sends requests until the schedule ends or one fails.
func (c *client) run(s *schedule) (err error) {
	var wake *alarm
	if s.rate > 0 {
		if wake, err = newAlarm(); err != nil {
			return err
		}
		defer wake.close()
	}
	for {
		plannedAt, sentAt, ok, err := s.awaitTurn(wake)
		if !ok {
			return err
		}
		if err := c.conn.ask(c.probe, sentAt); err != nil {
			return err
		}
		ans := &c.conn.answer
		c.paths.Count(ans.Cache)
		latency := min(ans.AnsweredAt.Sub(plannedAt), longestLatency)
		if ans.Elapsed > 0 {
			latency = time.Duration(ans.Elapsed)
		}
		c.slice.requests++
		c.slice.waited += latency
		if err := c.latencies.RecordValue(latency.Nanoseconds()); err != nil {
			return err
		}
	}
}

// A schedule tells the clients of a crowd when to send during one slice.
type schedule struct {
	start    Instant
	rate     float64       // requests a second over all clients; 0 sends each as soon as the last is answered
	overtime time.Duration // how long past the end overdue requests may still be sent
	turns    atomic.Int64
	endAt    atomic.Int64
}

func newSchedule(rate float64, overtime time.Duration) *schedule {
	s := &schedule{start: Now(), rate: rate, overtime: overtime}
	s.endAt.Store(math.MaxInt64)
	return s
}

func (s *schedule) finish() { s.endAt.Store(int64(Now())) }

func (s *schedule) end() Instant { return Instant(s.endAt.Load()) }

// awaitTurn waits until the next request is due. At a fixed rate the plan does not move when
// clients fall behind, so a stall counts against every request that it delayed.
func (s *schedule) awaitTurn(a *alarm) (plannedAt, sentAt Instant, ok bool, err error) {
	if s.rate == 0 {
		sentAt = Now()
		// One client sends however late it starts, so that a busy machine leaves no slice empty.
		first := s.turns.Load() == 0 && s.turns.Add(1) == 1
		return sentAt, sentAt, first || sentAt < s.end(), nil
	}
	// A client whose turn is far off still has to notice the end of the slice.
	const longestSleep = 50 * time.Millisecond
	turn := s.turns.Add(1) - 1
	plannedAt = s.start.Add(time.Duration(float64(turn) / s.rate * float64(time.Second)))
	for {
		sentAt = Now()
		if end := s.end(); plannedAt >= end || sentAt.Sub(end) > s.overtime {
			return 0, 0, false, nil
		}
		if sentAt >= plannedAt {
			return plannedAt, sentAt, true, nil
		}
		if err := a.sleep(min(plannedAt.Sub(sentAt), longestSleep)); err != nil {
			return 0, 0, false, err
		}
	}
}
