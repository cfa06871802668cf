package upkeep_test

import (
	"fmt"
	"strings"
	"testing"

	"tarn/internal/testkit/tarntest"
)

// server holds every answer that it is asked for to that of cache=off.
type server struct {
	*tarntest.Server
	t *testing.T
}

func start(t *testing.T, adjust ...func(*tarntest.Config)) server {
	return server{tarntest.Start(t, adjust...), t}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// ask checks a query's answer, and returns its outcome.
func (s server) ask(sql string, parameters ...string) string {
	s.t.Helper()
	runs := s.Executor.Executions.Load()
	got := s.SQL(sql, parameters...)
	if ran := s.Executor.Executions.Load() > runs; ran != (got.Cache() == "miss") {
		s.t.Errorf("%.500s\nsays %s (run in full: %v)", sql, got.Cache(), ran)
	}
	if want := s.SQL(sql, append(parameters, "cache=off")...); got.Body != want.Body {
		s.t.Errorf("%.500s %.200s (%s)\n got %.500s\nwant %.500s", sql, parameters, got.Cache(), got.Body, want.Body)
	}
	return got.Cache()
}

// expect checks a query's outcome and its answer.
func (s server) expect(outcome, sql string, parameters ...string) {
	s.t.Helper()
	if got := s.ask(sql, parameters...); got != outcome {
		s.t.Errorf("%.500s\ngave %s, not %s\n%s", sql, got, outcome, s.explain(sql, parameters...))
	}
}

// explain returns what EXPLAIN adds to DuckDB's plan.
func (s server) explain(sql string, parameters ...string) string {
	s.t.Helper()
	_, own, _ := strings.Cut(s.SQL("EXPLAIN "+sql, parameters...).Body, "path: ")
	return own
}

func (s server) expectExplained(sql string, words ...string) {
	s.t.Helper()
	plan := s.explain(sql)
	for _, each := range words {
		if !strings.Contains(plan, each) {
			s.t.Errorf("the plan of %s lacks %q: %s", sql, each, plan)
		}
	}
}

// newTexts is how many texts of a shape DuckDB runs. The last of them loads a small table's slices.
const newTexts = 4

// vary asks a query with each of the first values, so that slices answer the next.
func (s server) vary(query string, parameters ...string) {
	s.t.Helper()
	for value := range newTexts {
		s.SQL(fmt.Sprintf(query, value), parameters...)
	}
}

// eventsFrom spells some events of 20 tenants, who have one each hour between them from the start of 2026.
func eventsFrom(first, end int) string {
	return fmt.Sprintf(`SELECT x AS id, (x %% 20)::INTEGER AS tenant,
		TIMESTAMPTZ '2026-01-01' + to_hours(x %% 2000) AS ts,
		['NO', 'SE', 'DK', NULL, 'FI', 'IS', 'DE'][x %% 7 + 1] AS country, (x %% 53)::INTEGER AS person,
		(x %% 11)::INTEGER AS product, ((x * 37) %% 1009 / 4)::DECIMAL(9,2) AS amount,
		((x * 7919) %% 100003)::DOUBLE AS ms,
		'/Page/' || x %% 13 AS path, json_object('plan', x %% 3) AS props FROM range(%d, %d) t(x)`, first, end)
}

// withEvents starts a server with a table of events that has no key.
func withEvents(t *testing.T, rows int, adjust ...func(*tarntest.Config)) server {
	s := start(t, adjust...)
	s.SQL("CREATE TABLE events AS " + eventsFrom(0, rows))
	return s
}
