package loadgen

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// longestLatency tops the histograms. Anything slower is recorded as this.
const longestLatency = time.Hour

// newLatencies holds nanoseconds to within 1%, which keeps the histograms of 64 clients small
// enough to leave the processor's cache to the server.
func newLatencies() *hdrhistogram.Histogram {
	return hdrhistogram.New(1, longestLatency.Nanoseconds(), 2)
}

// A client is one connection and the probe that it sends.
type client struct {
	conn         *conn
	probe        probe
	latencies    *hdrhistogram.Histogram
	lastAnswerAt instant
	slice        tally
	paths        pathCounts
}

// run sends requests until the schedule ends or one fails.
func (c *client) run(s *schedule) error {
	var wake *alarm
	if s.rate > 0 {
		var err error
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
		if c.lastAnswerAt, err = c.conn.ask(c.probe, sentAt); err != nil {
			return err
		}
		c.paths.count(c.conn.answer.cache)
		latency := min(c.lastAnswerAt.sub(plannedAt), longestLatency)
		if own := c.conn.answer.elapsed; own > 0 {
			latency = time.Duration(own)
		}
		c.slice.requests++
		c.slice.waited += latency
		if err := c.latencies.RecordValue(latency.Nanoseconds()); err != nil {
			return err
		}
	}
}
