package loadgen

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"tarn/loadgen/peer"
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

const jsonZero = `{"id":0,"name":"n0","amount":0,"ts":"2026-01-02T00:00:00"}`

func TestProbesDoNotAllocate(t *testing.T) {
	const rowZero = "[" + jsonZero + "]"
	for name, c := range map[string]struct {
		probe probe
		body  string
	}{
		"lookup":    {newLookupProbe(newModel(1, 1)), rowZero},
		"point SQL": {newPointQueryProbe(newModel(1, 1)), rowZero},
		"dashboard": {newStaleDashboardProbe(newModel(1, 1)), `[{"a":1,"b":2}]`},
		"upsert":    {newOneRowProbe(newModel(1, 1)), `{"rows":1,"commit":2,"duplicate":false}`},
		"insert":    {newInsertProbe(newModel(1, 1)), `{"rows":1,"commit":2}`},
		"update":    {newUpdateProbe(newModel(1, 1)), `{"rows":1,"commit":2}`},
		"batch":     {newBatchProbe(newModel(1, 1)), "[" + strings.Repeat(jsonZero+",", batchKeys-1) + jsonZero + "]"},
		"floor":     {newFloorProbe(newLookupProbe(newModel(1, 1))), string(floorBody)},
	} {
		response := fmt.Appendf(nil, "HTTP/1.1 200 OK\r\nTarn-Commit: 1\r\nTarn-Cache: lookup\r\nContent-Length: %d\r\n\r\n%s", len(c.body), c.body)
		wantNoAllocation(t, name, cannedConn(endpoint{}, string(response)), c.probe)
	}
}

func TestPeersProbesCheckAnswersWithoutAllocating(t *testing.T) {
	const ready = "Z\x00\x00\x00\x05I"
	valkey, postgres := endpoint{readReply: peer.ReadValkeyReply}, endpoint{readReply: peer.ReadPostgresReply}
	message := func(kind, body string) string {
		return kind + "\x00\x00\x00" + string([]byte{byte(4 + len(body))}) + body
	}
	value := fmt.Sprintf("$%d\r\n%s\r\n", len(jsonZero), jsonZero)
	for name, c := range map[string]struct {
		to           endpoint
		probe        probe
		reply, wrong string // the reply is wrong without this part
	}{
		"GET":    {valkey, newGetProbe(newModel(1, 1)), value, "n0"},
		"MGET":   {valkey, newMultiGetProbe(newModel(1, 1)), "*100\r\n" + strings.Repeat(value, batchKeys), "n0"},
		"SELECT": {postgres, newSelectProbe(newModel(1, 1)), message("2", "") + message("D", string(row{}.appendTuple(nil))) + message("C", "SELECT 1\x00") + ready, "n0"},
		"upsert": {postgres, newPostgresUpsertProbe(newModel(1, 1)), message("C", "INSERT 0 1\x00") + ready, " 1"},
		"UPDATE": {postgres, newPostgresUpdateProbe(newModel(1, 1)), message("C", "UPDATE 1\x00") + ready, " 1"},
	} {
		wantNoAllocation(t, name, cannedConn(c.to, c.reply), c.probe)
		_, err := cannedConn(c.to, strings.Replace(c.reply, c.wrong, " 0", 1)).ask(c.probe, now())
		wantError(t, err, "wrong answer")
	}
}

func cannedConn(to endpoint, response string) *conn {
	socket := &cannedSocket{response: []byte(response)}
	return &conn{endpoint: to, socket: socket, reader: bufio.NewReader(&socket.pending)}
}

func wantNoAllocation(t *testing.T, name string, c *conn, p probe) {
	t.Helper()
	allocations := testing.AllocsPerRun(200, func() {
		if _, err := c.ask(p, now()); err != nil {
			t.Fatal(err)
		}
	})
	if allocations > 0 {
		t.Errorf("%s: %g allocations a request", name, allocations)
	}
}

func TestZipfKeysAreSkewed(t *testing.T) {
	const keys, draws = 10_000, 100_000
	m, counts := newModel(keys, 1), make([]int, keys)
	for range draws {
		counts[m.zipfKey()]++
	}
	slices.Sort(counts)
	hottest := 0
	for _, n := range counts[keys-100:] {
		hottest += n
	}
	// ln(101) / ln(10,001) is a half.
	if share := float64(hottest) / draws; share < 0.47 || share > 0.53 {
		t.Errorf("the hottest 1%% of the keys got %.2f of the draws, want a half", share)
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
