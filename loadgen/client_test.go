package loadgen

import (
	"testing"
	"time"
)

func TestFixedRateLatencyCountsFromThePlannedTime(t *testing.T) {
	c, err := dialCrowd(t.Context(), endpoint{addr: startFloor(t)}, []probe{newFloorProbe(newLookupProbe(newModel(minKeys, 1)))}, 0)
	if err != nil {
		t.Fatal(err)
	}
	// Ten requests were due, one a second, in a slice that ended 100 seconds ago.
	s := newSchedule(1, time.Hour)
	s.start = now().add(-110 * time.Second)
	s.endAt.Store(int64(s.start.add(10 * time.Second)))
	if err := c.clients[0].run(s); err != nil {
		t.Fatal(err)
	}
	latencies := c.clients[0].latencies
	if n, least := latencies.TotalCount(), time.Duration(latencies.Min()); n != 10 || least < 100*time.Second {
		t.Errorf("got %d requests, the quickest in %s; want 10, each 100 s late or more", n, least)
	}
}

func TestScheduleWaitsForThePlannedTime(t *testing.T) {
	wake, err := newAlarm()
	if err != nil {
		t.Fatal(err)
	}
	defer wake.close()
	s := newSchedule(500, 0)
	for turn := range 5 {
		plannedAt, sentAt, ok, err := s.awaitTurn(wake)
		offset := plannedAt.sub(s.start).Round(time.Microsecond)
		if !ok || offset != time.Duration(turn)*2*time.Millisecond || sentAt < plannedAt {
			t.Fatalf("turn %d: planned at %s, sent %s later, ok %t, error %v", turn, offset, sentAt.sub(plannedAt), ok, err)
		}
	}
}

func TestScheduleGivesUpAfterItsOvertime(t *testing.T) {
	s := newSchedule(1, time.Second)
	s.start = now().add(-time.Minute)
	s.endAt.Store(int64(s.start.add(10 * time.Second)))
	if _, _, ok, err := s.awaitTurn(nil); ok || err != nil {
		t.Errorf("got ok %t and error %v, want no more turns", ok, err)
	}
}
