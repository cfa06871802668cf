package patch_test

import (
	"errors"
	"fmt"
	"testing"

	"tarn/internal/base/sqltext"
	"tarn/internal/testkit/tarntest"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/patch"
)

func build(t *testing.T, s *tarntest.Server, sql string, maxStateBytes int) (*patch.Query, error) {
	t.Helper()
	statement, err := sqltext.Lex(nil, []byte(sql))
	if err != nil {
		t.Fatal(err)
	}
	plan, err := s.Executor.Analyzer.Query(t.Context(), s.Store.Head().Catalog, statement)
	if err != nil {
		t.Fatal(err)
	}
	builder := patch.NewBuilder(s.Store, s.Executor, maxStateBytes)
	program, err := builder.Compile(t.Context(), plan, statement, instance.Settings{})
	if err != nil || program.Refusal != "" {
		t.Fatalf("%s: %v %s", sql, err, program.Refusal)
	}
	builder.Watch(program)
	return builder.Build(t.Context(), program)
}

func mustBuild(t *testing.T, s *tarntest.Server, sql string, maxStateBytes int) *patch.Query {
	t.Helper()
	q, err := build(t, s, sql, maxStateBytes)
	if err != nil {
		t.Fatalf("%s: %v", sql, err)
	}
	return q
}

func advance(s *tarntest.Server, q *patch.Query, stop func() bool) (pending int, outcome patch.Outcome) {
	snapshot := s.Store.Acquire()
	defer snapshot.Release()
	pending = q.Pending(snapshot)
	return pending, q.Advance(snapshot, stop)
}

func never() bool { return false }

// P3
func TestStateCountsItsText(t *testing.T) {
	s := tarntest.Start(t)
	s.SQL(`CREATE TABLE notes (id INTEGER PRIMARY KEY, body VARCHAR); CREATE TABLE links (note INTEGER);
		INSERT INTO links FROM range(10)`)
	const text = 10 * 10_000
	for sql, copies := range map[string]int{
		"SELECT id, max(body) IS NULL FROM notes GROUP BY 1":                       1,
		"SELECT id, min(body) FROM notes GROUP BY 1":                               2,
		"SELECT id, min(body) FROM notes GROUP BY 1 ORDER BY 2":                    3,
		"SELECT count(*) FROM links JOIN notes ON note = id GROUP BY body LIMIT 1": 3,
	} {
		limit := copies*text - 1
		roomy, tight := mustBuild(t, s, sql, 10*text), mustBuild(t, s, sql, limit)
		empty := roomy.Bytes()
		s.SQL("INSERT INTO notes SELECT x, repeat('a', 9999) || x FROM range(10) t(x)")
		if _, outcome := advance(s, roomy, never); outcome != patch.Patched || roomy.Bytes() < copies*text {
			t.Errorf("%s is %s, and counts %d bytes", sql, outcome, roomy.Bytes())
		}
		if _, outcome := advance(s, tight, never); outcome != patch.Rerun {
			t.Errorf("%s is %s past its limit", sql, outcome)
		}
		if _, err := build(t, s, sql, limit); !errors.Is(err, expr.ErrUnsure) {
			t.Errorf("%s is built past its limit: %v", sql, err)
		}
		s.SQL("DELETE FROM notes WHERE id >= 0")
		if _, outcome := advance(s, roomy, never); outcome != patch.Patched || roomy.Bytes() != empty {
			t.Errorf("without its rows %s is %s, and counts %d bytes, not %d", sql, outcome, roomy.Bytes(), empty)
		}
	}
}

func TestAdvanceStopsWheneverItIsTold(t *testing.T) {
	s := tarntest.Start(t)
	s.SQL("CREATE TABLE events (id INTEGER PRIMARY KEY)")
	// Two change sets, 320 rows and 320 groups.
	const askings = 2 + 10 + 10
	var queries [askings + 1]*patch.Query
	for i := range queries {
		queries[i] = mustBuild(t, s, "SELECT id, count(*) FROM events GROUP BY 1", 1<<20)
	}
	s.SQL("INSERT INTO events FROM range(20)")
	s.SQL("INSERT INTO events FROM range(20, 320)")
	for allowed, q := range queries {
		asked := 0
		pending, outcome := advance(s, q, func() bool {
			asked++
			return asked > allowed
		})
		if pending != 320 || (outcome == patch.Rerun) != (allowed < askings) || asked != min(allowed+1, askings) {
			t.Errorf("allowed %d askings, it made %d and is %s, with %d changes pending", allowed, asked, outcome,
				pending)
		}
	}
}

func TestSmallDeletesWithoutAKeyAreReadTogether(t *testing.T) {
	s := tarntest.Start(t)
	s.SQL("CREATE TABLE events AS SELECT x AS id FROM range(400000) t(x)")
	s.SQL("CHECKPOINT")
	const sql = "SELECT sum(id) FROM events"
	remove := func(ids ...int) {
		for _, id := range ids {
			s.SQL(fmt.Sprintf("DELETE FROM events WHERE id = %d", id))
		}
	}
	early := mustBuild(t, s, sql, 1<<20)
	s.SQL("INSERT INTO events VALUES (-1)")
	remove(5, 70_000, -1, 6, 399_000)
	if _, outcome := advance(s, early, never); outcome != patch.Patched {
		t.Errorf("after deletes in a few places it is %s", outcome)
	}
	remove(10, 35_000, 70_010, 105_000, 140_010, 175_000, 210_010, 245_000)
	late := mustBuild(t, s, sql, 1<<20)
	remove(280_010, 350_010)
	if _, outcome := advance(s, early, never); outcome != patch.Rerun {
		t.Errorf("after deletes all over the lake it is %s", outcome)
	}
	if _, outcome := advance(s, late, never); outcome != patch.Patched {
		t.Errorf("after only the last of those it is %s", outcome)
	}
}
