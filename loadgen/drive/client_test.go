package drive

import (
	"bufio"
	"net"
	"strings"
	"testing"
	"time"

	"tarn/loadgen/report"
)

type okProbe struct{}

func (okProbe) Next(req *Request) { req.Target = append(req.Target, "/"...) }

func (okProbe) Check(ans *Answer) error { return ans.WantBody([]byte("ok")) }

// cannedSocket answers every request alike.
type cannedSocket struct {
	net.Conn
	pending strings.Reader
}

func (s *cannedSocket) Write(p []byte) (int, error) {
	s.pending.Reset("HTTP/1.1 200 OK\r\nTarn-Cache: hit\r\nContent-Length: 2\r\n\r\nok")
	return len(p), nil
}

func (*cannedSocket) SetDeadline(time.Time) error { return nil }

func cannedClient() *client {
	socket := &cannedSocket{}
	conn := &Conn{socket: socket, reader: bufio.NewReader(&socket.pending)}
	return &client{conn: conn, probe: okProbe{}, latencies: NewLatencies()}
}

func TestLateClientSendsOneRequestAndDoesNotAllocate(t *testing.T) {
	const runs = 100
	c, s := cannedClient(), newSchedule(0, 0)
	s.finish()
	allocations := testing.AllocsPerRun(runs, func() {
		s.turns.Store(0)
		if err := c.run(s); err != nil {
			t.Fatal(err)
		}
	})
	// AllocsPerRun warms up with one more run.
	if allocations > 0 || c.slice.requests != runs+1 {
		t.Errorf("%d runs sent %d requests, with %g allocations each", runs+1, c.slice.requests, allocations)
	}
}

func TestCrowdsAreComparedByRateOrByTime(t *testing.T) {
	crowdOf := func(a, b tally) *Crowd { return &Crowd{slices: []tally{a, b}, total: a.plus(b)} }
	own := crowdOf(tally{100, time.Second, time.Second}, tally{300, time.Second, time.Second})
	other := crowdOf(tally{100, time.Second, time.Second / 2}, tally{100, time.Second, time.Second / 2})
	var r report.Result
	Compare(&r, report.AtLeast(2, ""), own, other)
	Compare(&r, report.AtMost(0.9, ""), own, other)
	want := report.Comparison{Ratio: 2, Spread: report.Spread{Low: 1, High: 3}, Target: 2, Met: true}
	if got := r.Comparisons[0]; got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := r.Comparisons[1]; got.Ratio != 1 || got.Spread.High != 2 || got.Met {
		t.Errorf("got %+v, want an equal time, which misses", got)
	}
}

func TestFixedRateLatencyCountsFromThePlannedTime(t *testing.T) {
	c := cannedClient()
	// Ten requests were due, one a second, in a slice that ended 100 seconds ago.
	s := newSchedule(1, time.Hour)
	s.start = Now().Add(-110 * time.Second)
	s.endAt.Store(int64(s.start.Add(10 * time.Second)))
	if err := c.run(s); err != nil {
		t.Fatal(err)
	}
	latencies := c.latencies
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
		offset := plannedAt.Sub(s.start).Round(time.Microsecond)
		if !ok || offset != time.Duration(turn)*2*time.Millisecond || sentAt < plannedAt {
			t.Fatalf("turn %d: planned at %s, sent %s later, ok %t, error %v", turn, offset, sentAt.Sub(plannedAt), ok, err)
		}
	}
}

func TestScheduleGivesUpAfterItsOvertime(t *testing.T) {
	s := newSchedule(1, time.Second)
	s.start = Now().Add(-time.Minute)
	s.endAt.Store(int64(s.start.Add(10 * time.Second)))
	if _, _, ok, err := s.awaitTurn(nil); ok || err != nil {
		t.Errorf("got ok %t and error %v, want no more turns", ok, err)
	}
}
