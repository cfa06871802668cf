package differential_test

import (
	"fmt"
	"testing"

	"tarn/internal/testkit/tarntest"
)

// caseTables has tenants 0 to 9. Nothing can fail on these rows.
const caseTables = `
CREATE TABLE e (id BIGINT PRIMARY KEY, tenant INTEGER, item INTEGER, n BIGINT, s VARCHAR, ts TIMESTAMP, day DATE);
CREATE TABLE p (tenant INTEGER, item INTEGER, size BIGINT, PRIMARY KEY (tenant, item));
CREATE VIEW doubled AS SELECT * REPLACE (n * 2 AS n) FROM e;
INSERT INTO e SELECT i, i % 10, i % 3, i, (i % 7)::VARCHAR, TIMESTAMP '2026-06-01' + INTERVAL (i) HOUR,
	DATE '2026-06-01' + i::INTEGER FROM range(60) t(i);
INSERT INTO p SELECT i // 3, i % 3, i FROM range(30) t(i)`

func startCase(t *testing.T) (*tarntest.Server, *subject) {
	server := tarntest.Start(t)
	server.SQL(caseTables)
	return server, newSubject(t, server, 4, server.Config.Node.SliceBytes)
}

// check compares one request, and returns its paths.
func (s *subject) check(r request) paths {
	s.t.Helper()
	got, taken := s.ask(r)
	if want := s.run(r); !got.equals(want) {
		s.t.Errorf("%s, by %v\n got %.300s\nwant %.300s", r, taken, got, want)
	}
	return taken
}

// paramsFor has a tenant, and a list with that and others.
func paramsFor(tenant int) map[string]any {
	return map[string]any{"t": number(tenant), "ts": []any{number(tenant), number(8), number(20)}}
}

// vary asks a query with enough values of $t for it to be answered from slices, and reports whether it was.
func (s *subject) vary(sql, zone string) (sliced bool) {
	s.t.Helper()
	for tenant := range 7 {
		sliced = s.check(request{sql: sql, zone: zone, params: paramsFor(tenant)})[fromSlices]
	}
	return sliced
}

func TestUsualQueriesAreAnsweredFromSlices(t *testing.T) {
	_, s := startCase(t)
	for _, sql := range []string{
		"SELECT sum(size) FROM e JOIN p ON p.tenant = $t AND p.item = e.item WHERE e.tenant = $t",
		"SELECT sum(size) FROM e LEFT JOIN p ON p.item = e.item AND p.tenant = $t WHERE e.tenant = $t",
		"SELECT sum(size) FROM e JOIN p USING (tenant, item) WHERE e.tenant = $t AND size % 2 = 1",
		"SELECT sum(TRY_CAST(s AS INTEGER)) FROM e WHERE tenant = $t",
		"SELECT sum(n) FROM e WHERE tenant = $t AND ts >= TIMESTAMPTZ '2026-06-01 20:00:00+00'",
	} {
		if !s.vary(sql, "Europe/Oslo") {
			t.Errorf("%s was run", sql)
		}
	}
}

func TestAJoinOnAConstantChecksThatTheFilterHasTheSame(t *testing.T) {
	_, s := startCase(t)
	const query = "SELECT sum(size) FROM e JOIN p ON p.tenant = %d AND p.item = e.item WHERE e.tenant = %d"
	for tenant := range 6 {
		s.check(request{sql: fmt.Sprintf(query, tenant, tenant)})
	}
	s.check(request{sql: fmt.Sprintf(query, 1, 2)})
}

func TestAFunctionOfItsArgumentsNameIsLeftToDuckDB(t *testing.T) {
	_, s := startCase(t)
	s.vary("SELECT alias(s) AS k, count(*) FROM e WHERE tenant = $t GROUP BY 1", "")
}

// DuckDB fails on a row that some of these filters leave out, and not on one that others do.
func TestARowThatIsLeftOutFailsAQueryAsInDuckDB(t *testing.T) {
	const truncated = "SELECT ts FROM e WHERE date_trunc('year', ts) < ts AND item <> $t ORDER BY ts DESC LIMIT 1"
	queries := []string{
		truncated, "SELECT ts FROM e WHERE day < ts AND item <> $t ORDER BY ts DESC LIMIT 1",
		"SELECT sum(n) FROM e WHERE n * n > 9 AND tenant = $t",
		"SELECT sum(n) FROM e WHERE n * n > 9 AND tenant IN $ts",
		"SELECT sum(n) FROM e WHERE n * n > 9 AND (s LIKE '%2%' OR tenant = $t)",
		"SELECT sum(n) FROM doubled WHERE tenant = ANY($ts)", "SELECT sum(n) FROM doubled WHERE tenant + item = $t",
		"SELECT sum(n) FROM doubled WHERE s LIKE '%2%' AND tenant + item = $t",
		"SELECT sum(n) FROM doubled JOIN p USING (tenant, item) WHERE size < $t",
		"SELECT count(*) FROM e JOIN p USING (tenant, item) WHERE n * size > 9 AND tenant = ANY($ts)",
		"SELECT tenant FROM e WHERE item <> $t GROUP BY 1 HAVING max(n) * max(n) > 0 AND count(*) < 5 ORDER BY 1",
	}
	const bad = "INSERT INTO e VALUES " +
		"(99, 9, 0, 9223372036854775807, 'x', '290309-12-22 (BC) 00:00:00', '300000-01-01')"
	server, followed := startCase(t)
	patching := newSubject(t, server, 4, server.Config.Node.SliceBytes)
	repeat := func(write string) {
		server.SQL(write)
		for _, sql := range queries {
			patching.check(request{sql: sql, params: paramsFor(1)})
		}
	}
	for id := range 4 {
		repeat(fmt.Sprintf("UPDATE e SET n = n + 1 WHERE id = %d", 1+10*id))
	}
	for _, sql := range queries {
		followed.vary(sql, "")
	}
	repeat(bad)
	failed := 0
	for _, sql := range queries {
		if followed.check(request{sql: sql, params: paramsFor(7)})[failures] {
			failed++
		}
	}
	if 3*failed < len(queries) {
		t.Errorf("only %d queries failed", failed)
	}
	// This one finds the row in its first load.
	newSubject(t, server, 4, server.Config.Node.SliceBytes).vary(truncated, "")
}
