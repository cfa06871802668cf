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
}

// dialCrowd connects one client for each probe. The connections close when ctx ends.
func dialCrowd(ctx context.Context, host string, probes []probe, rate float64) (*crowd, error) {
	c := &crowd{rate: rate, overtime: readerOvertime}
	for _, p := range probes {
		conn, err := dial(ctx, host)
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
		end := s.end()
		for _, cl := range c.clients {
			end = max(end, cl.lastAnswerAt)
		}
		c.elapsed += end.sub(s.start)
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

// forget drops the figures so far.
func (c *crowd) forget() {
	c.elapsed = 0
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
		Requests:   all.TotalCount(),
		PerSecond:  float64(all.TotalCount()) / c.elapsed.Seconds(),
		P50Micros:  microseconds(50),
		P99Micros:  microseconds(99),
		P999Micros: microseconds(99.9),
	}
}
