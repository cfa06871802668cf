package loadgen

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"testing"
	"time"
)

func TestRowJSON(t *testing.T) {
	const want = `[{"id":90061,"name":"n90061","amount":733,"ts":"2026-01-02T01:01:03"}]`
	if got := string(row{key: 90061, generation: 2}.appendAnswer(nil)); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestLookupAcceptsOnlyGenerationsThatOverlapTheRequest(t *testing.T) {
	m := newModel(1, 1)
	m.endWrite([]row{m.beginWrite()}, 2, 0)
	p := newLookupProbe(m)
	p.next(&request{})
	m.endWrite([]row{m.beginWrite()}, 3, 0)
	m.beginWrite()
	for generation, allowed := range []bool{false, true, true, true, false} {
		err := p.check(&answer{body: row{generation: int64(generation)}.appendAnswer(nil)}, 0, 0)
		if (err == nil) != allowed {
			t.Errorf("generation %d: got %v, want allowed %t", generation, err, allowed)
		}
	}
}

func TestFloorLeavesTheModelAlone(t *testing.T) {
	m := newModel(1, 1)
	var req request
	newFloorProbe(newOneRowProbe(m)).next(&req)
	if len(req.body) == 0 || m.lastSent(0).generation != 0 {
		t.Errorf("after %s, the last generation sent is %d", &req, m.lastSent(0).generation)
	}
}

func TestProbesDoNotAllocate(t *testing.T) {
	const rowZero = `[{"id":0,"name":"n0","amount":0,"ts":"2026-01-02T00:00:00"}]`
	for name, c := range map[string]struct {
		probe probe
		body  string
	}{
		"lookup":    {newLookupProbe(newModel(1, 1)), rowZero},
		"point SQL": {newPointQueryProbe(newModel(1, 1)), rowZero},
		"dashboard": {newStaleDashboardProbe(newModel(1, 1)), `[{"a":1,"b":2}]`},
		"upsert":    {newOneRowProbe(newModel(1, 1)), `{"rows":1,"commit":2,"duplicate":false}`},
		"floor":     {newFloorProbe(newLookupProbe(newModel(1, 1))), string(floorBody)},
	} {
		response := fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nTarn-Commit: 1\r\nTarn-Cache: lookup\r\nContent-Length: %d\r\n\r\n%s", len(c.body), c.body)
		socket := &cannedSocket{response: response}
		conn := &conn{socket: socket, reader: bufio.NewReader(&socket.pending)}
		allocations := testing.AllocsPerRun(200, func() {
			if _, err := conn.ask(c.probe, now()); err != nil {
				t.Fatal(err)
			}
		})
		if allocations > 0 {
			t.Errorf("%s: %g allocations a request", name, allocations)
		}
	}
}

// A cannedSocket answers every write with the same response.
type cannedSocket struct {
	net.Conn
	response []byte
	pending  bytes.Reader
}

func (s *cannedSocket) Write(p []byte) (int, error) {
	s.pending.Reset(s.response)
	return len(p), nil
}

func (*cannedSocket) SetDeadline(time.Time) error { return nil }
