package tenants

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"tarn/internal/testkit/tarntest"
	"tarn/loadgen/drive"
)

const testEvents = 20_000

// A fixture is a server with the tables, and a connection to it.
type fixture struct {
	*testing.T
	*History
	conn *drive.Conn
}

func load(t *testing.T) fixture {
	server := drive.NewServer(tarntest.Start(t).Addr, "", nil)
	if err := Load(t.Context(), server, testEvents, false); err != nil {
		t.Fatal(err)
	}
	conn, err := server.Dial(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return fixture{t, NewHistory(server, testEvents), conn}
}

// write changes a product and an account, and then appends events.
func (f fixture) write() {
	h := f.History
	for _, p := range []drive.Probe{&changeProbe{history: h}, &changeProbe{history: h}, &eventProbe{history: h}} {
		if _, err := f.conn.Ask(p); err != nil {
			f.Fatal(err)
		}
	}
}

// ask returns the sample that a reader keeps of its first answer.
func (f fixture) ask(b Board) *sample {
	r := f.Readers(f.Context(), b)
	if _, err := f.conn.Ask(r.Probes(1)[0]); err != nil {
		f.Fatal(err)
	}
	return r.samples[0]
}

// ofLargestTenant draws values that many events match.
func ofLargestTenant(b Board) Board {
	draw := b.draw
	b.draw = func(v *values) {
		draw(v)
		v.tenant, v.offset, v.to, v.kind, v.search = 1, 0, uniqueNow(), "view", "%shop%"
		v.from, v.country, v.countries[0] = v.to.Add(-30*day), "", "US"
	}
	return b
}

func TestEveryPanelIsJudgedAtItsCommit(t *testing.T) {
	f := load(t)
	f.write()
	var samples []*sample
	for _, b := range []Board{Varied, Sliding, OneText, Unaided} {
		for _, p := range b.Panels {
			samples = append(samples, f.ask(ofLargestTenant(b).Only(p.Name)))
		}
	}
	f.write()
	for _, s := range samples {
		if err := f.judge(t.Context(), s); err != nil {
			t.Error(err)
		}
		// This changes the last value of the last row.
		end := bytes.LastIndexByte(s.Body, ':')
		if end < 0 {
			t.Fatalf("%s has no rows", s.panel.Name)
		}
		s.Body = append(s.Body[:end], ":-1}]"...)
		if err := f.judge(t.Context(), s); !errors.Is(err, errWrong) {
			t.Errorf("%s: got %v for %s", s.panel.Name, err, s.Body)
		}
	}
}

func boardOf(sql string) Board {
	return Board{draw: drawSliding, Panels: []*Panel{panel("test", literals, sql)}}
}

func TestAnswerOfAnotherCommitIsCaught(t *testing.T) {
	f := load(t)
	for _, sql := range []string{
		"SELECT count(*) AS n FROM events",
		"SELECT category, count(*) AS n FROM sales GROUP BY 1 ORDER BY 1",
		"SELECT category, count(*) AS n FROM products GROUP BY 1 ORDER BY 1",
		"WITH a AS (FROM accounts) SELECT plan, sum(id) AS n FROM a GROUP BY 1 ORDER BY 1",
	} {
		f.write()
		s := f.ask(boardOf(sql))
		f.write()
		earlier, right, later := s.due-3, s.due, f.acknowledged.Load()
		for _, c := range []struct {
			commit, due int64
			isRight     bool
		}{
			{right, earlier, true}, {right, right, true},
			{earlier, earlier, false}, {later, right, false}, {right, later, false},
		} {
			s.Commit, s.due = c.commit, c.due
			if err := f.judge(t.Context(), s); c.isRight && err != nil || !c.isRight && !errors.Is(err, errWrong) {
				t.Errorf("%s, true at %d, with %+v: got %v", sql, right, c, err)
			}
		}
	}

	t.Run("without a commit", func(t *testing.T) {
		s := f.ask(boardOf("SELECT count(*) AS n FROM events"))
		count := testEvents + f.batches.Load()*batchEvents
		f.write()
		s.Commit, s.AnsweredAt = -1, drive.Now()
		f.write()
		for batches, isRight := range map[int64]bool{-1: false, 0: true, 1: true, 2: false} {
			text := fmt.Sprint(count + batches*batchEvents)
			s.Body = append(binary.BigEndian.AppendUint32([]byte{0, 1}, uint32(len(text))), text+"SELECT 1"...)
			if err := f.judge(t.Context(), s); isRight && err != nil || !isRight && !errors.Is(err, errWrong) {
				t.Errorf("with %d more batches: got %v", batches, err)
			}
		}
	})

	t.Run("by the clock", func(t *testing.T) {
		s := f.ask(boardOf("SELECT count(*) AS n FROM events WHERE ts > now() - INTERVAL $hours HOUR"))
		s.SentAt = s.SentAt.Add(-time.Hour)
		if err := f.judge(t.Context(), s); err != nil {
			t.Errorf("an instant between the request and the answer: %v", err)
		}
		s.AnsweredAt = s.SentAt
		if err := f.judge(t.Context(), s); !errors.Is(err, errWrong) {
			t.Errorf("an instant after the answer: got %v", err)
		}
	})
}

func TestAuditJudgesTheSamples(t *testing.T) {
	f := load(t)
	r := f.Readers(t.Context(), boardOf("SELECT count(*) AS n FROM events"))
	p := r.Probes(1)[0]
	p.Next(&drive.Request{})
	if err := p.Check(&drive.Answer{Commit: 1, Body: []byte(`[{"n":1}]`)}); err != nil {
		t.Fatal(err)
	}
	if err := r.Audit(); err == nil || !strings.Contains(err.Error(), fmt.Sprint("want n = ", testEvents)) {
		t.Errorf("got %v", err)
	}
}

func TestOnlyRoundedColumnsMayDiffer(t *testing.T) {
	for _, c := range []struct {
		got, want string
		equal     bool
	}{
		{`[{"avg_ms":1.0000000000001}]`, `[{"avg_ms":1}]`, true},
		{`[{"avg_ms":1.0001}]`, `[{"avg_ms":1}]`, false},
		{`[{"avg_ms":null}]`, `[{"avg_ms":0}]`, false},
		{`[{"p95":1.0000000000001}]`, `[{"p95":1}]`, false},
		{`[{"n":1.50}]`, `[{"n":1.5}]`, false},
		{`[{"m":1}]`, `[{"n":1}]`, false},
		{`[{"n":2},{"n":1}]`, `[{"n":1},{"n":2}]`, false},
		{`[]`, `[{"n":1}]`, false},
	} {
		got, errGot := readJSON([]byte(c.got))
		want, errWant := readJSON([]byte(c.want))
		if err := errors.Join(errGot, errWant); err != nil || (got.equal(want) == nil) != c.equal {
			t.Errorf("%+v: got %v (error %v)", c, got.equal(want), err)
		}
	}
}

func TestRequestsDoNotRepeatOrAllocate(t *testing.T) {
	for _, b := range []Board{Varied, Sliding, Unaided} {
		// The clock makes these different.
		b.Panels = slices.DeleteFunc(slices.Clone(b.Panels), (*Panel).readsClock)
		p, req, seen := NewHistory(nil, 0).Readers(t.Context(), b).Probes(1)[0], &drive.Request{}, map[string]bool{}
		next := func() {
			req.Target, req.Body = req.Target[:0], req.Body[:0]
			p.Next(req)
		}
		for range 20_000 {
			if next(); seen[string(req.Body)] {
				t.Fatalf("got this twice: %s", req.Body)
			}
			seen[string(req.Body)] = true
		}
		if allocations := testing.AllocsPerRun(100, next); allocations > 0 {
			t.Errorf("a request takes %v allocations", allocations)
		}
	}
}

func TestLargestTenantHasATenth(t *testing.T) {
	if skewed(0.1, tenantCount) != 1 || skewed(0.101, tenantCount) != 2 || skewed(0.99999, tenantCount) != tenantCount {
		t.Error("want tenant 1 for a tenth of the requests, and the last tenant for some")
	}
	const query = `SELECT round(avg((tenant = 1)::INTEGER), 2) AS share, count(DISTINCT country) AS countries,
		count(DISTINCT tenant) > 900 AS most, round(epoch(max(ts) - min(ts)) / 86400)::INTEGER AS days FROM events`
	const want = `{"share":0.1,"countries":20,"most":true,"days":90}`
	if err := load(t).server.ExpectRow(t.Context(), query, want); err != nil {
		t.Error(err)
	}
}

func BenchmarkRequest(b *testing.B) {
	p, req := NewHistory(nil, 0).Readers(b.Context(), Varied).Probes(1)[0], &drive.Request{}
	for b.Loop() {
		req.Target, req.Body = req.Target[:0], req.Body[:0]
		p.Next(req)
	}
}
