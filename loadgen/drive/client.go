package drive

import "time"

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
