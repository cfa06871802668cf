package drive

import (
	"math"
	"sync/atomic"
	"time"
)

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
