package drive

import "time"

// An Instant is a reading of the monotonic clock. It costs half as much to take as a time.Time
// and fits in an atomic.
type Instant time.Duration

var epoch = time.Now()

// Now reads the clock.
func Now() Instant { return Instant(time.Since(epoch)) }

// Add returns t+d.
func (t Instant) Add(d time.Duration) Instant { return t + Instant(d) }

// Sub returns t-earlier.
func (t Instant) Sub(earlier Instant) time.Duration { return time.Duration(t - earlier) }

// Time gives the wall clock's reading.
func (t Instant) Time() time.Time { return epoch.Add(time.Duration(t)) }
