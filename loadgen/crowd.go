package loadgen

import (
	"context"
	"sync"
	"time"
)

// readerOvertime lets a fixed-rate slice finish its overdue requests, which are the slowest ones.
// It is bounded for the sake of a rate that the server cannot hold.
const readerOvertime = time.Second

// A crowd is a set of clients that share a schedule. Its figures add up over slices.
type crowd struct {
	clients  []*client
	rate     float64
	overtime time.Duration
	elapsed  time.Duration
	slices   []tally
	coldRate float64 // during the warm-up
}

// A tally is what happened in one slice.
type tally struct {
	requests        int64
	elapsed, waited time.Duration
}

func (t tally) perSecond() float64 { return quotient(float64(t.requests), t.elapsed.Seconds()) }

func (t tally) meanSeconds() float64 { return quotient(t.waited.Seconds(), float64(t.requests)) }

// quotient is 0 when there is nothing to divide by.
func quotient(a, b float64) float64 {
	if b == 0 {
		return 0
	}
	return a / b
}

func (c *crowd) total() (all tally) {
	for _, t := range c.slices {
		all = tally{all.requests + t.requests, all.elapsed + t.elapsed, all.waited + t.waited}
	}
	return all
}

func (c *crowd) bySlice(figure func(tally) float64) series {
	s := make(series, len(c.slices))
	for i, t := range c.slices {
		s[i] = figure(t)
	}
	return s
}

// dialCrowd connects one client for each probe. The connections close when ctx ends.
func dialCrowd(ctx context.Context, to endpoint, probes []probe, rate float64) (*crowd, error) {
	c := &crowd{rate: rate, overtime: readerOvertime}
	for _, p := range probes {
		conn, err := dial(ctx, to)
		if err != nil {
			return nil, err
		}
		c.clients = append(c.clients, &client{conn: conn, probe: p, latencies: newLatencies()})
	}
	return c, nil
}

// start sets the clients going, and passes their errors to fail. The returned function tells them
// to stop and waits for the requests in flight.
func (c *crowd) start(fail func(error)) (stop func()) {
	s := newSchedule(c.rate, c.overtime)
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
			end = max(end, cl.lastAnswerAt)
			slice.requests += cl.slice.requests
			slice.waited += cl.slice.waited
			cl.slice = tally{}
		}
		slice.elapsed = end.sub(s.start)
		c.elapsed += slice.elapsed
		c.slices = append(c.slices, slice)
	}
}

func (c *crowd) audit() error {
	for _, cl := range c.clients {
		if a, ok := cl.probe.(auditor); ok {
			if err := a.audit(); err != nil {
				return err
			}
		}
	}
	return nil
}

// forget drops the figures so far, which were those of the warm-up, except their rate.
func (c *crowd) forget() {
	c.coldRate, c.elapsed, c.slices = c.total().perSecond(), 0, nil
	for _, cl := range c.clients {
		cl.latencies.Reset()
		cl.paths = nil
	}
}

func (c *crowd) figures() Figures {
	all := newLatencies()
	for _, cl := range c.clients {
		all.Merge(cl.latencies)
	}
	microseconds := func(percentile float64) float64 {
		return float64(all.ValueAtPercentile(percentile)) / float64(time.Microsecond)
	}
	return Figures{
		Requests:      all.TotalCount(),
		PerSecond:     quotient(float64(all.TotalCount()), c.elapsed.Seconds()),
		Spread:        c.bySlice(tally.perSecond).spread(),
		ColdPerSecond: c.coldRate,
		P50Micros:     microseconds(50),
		P99Micros:     microseconds(99),
		P999Micros:    microseconds(99.9),
	}
}
