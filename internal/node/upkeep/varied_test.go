package upkeep_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"tarn/internal/testkit/tarntest"
	"tarn/serve/pgwire"
)

// panels has every kind of query that is to be fast whatever its values.
var panels = []string{
	`SELECT count(*) AS n, sum(amount) AS s, min(amount) AS low, max(amount) AS high, round(avg(ms)) AS mean
		FROM events WHERE tenant = $tenant AND product = $product AND ts >= $since`,
	`SELECT count(DISTINCT person) AS n, median(ms) AS m, round(quantile_cont(ms, 0.95)) AS p,
		quantile_disc(ms, 0.5) AS d, percentile_cont(0.5) WITHIN GROUP (ORDER BY ms) AS c
		FROM events WHERE tenant = $tenant AND ts < $until`,
	`SELECT round(stddev(ms)) AS s, round(variance(ms) / 1e3) AS v, arg_min(id, ms) AS quick, arg_max(id, ms) AS slow,
		bool_and(ms > 9) AS every, bool_or(ms > 99000) AS one FROM events WHERE tenant = $tenant`,
	`SELECT date_trunc('month', ts) AS month, sum(amount) AS s FROM paid
		WHERE tenant = $tenant AND ts BETWEEN $since AND $until AND country IN ($country, 'IS') GROUP BY 1 ORDER BY 1`,
	`SELECT count(*) AS n FROM events WHERE tenant = $tenant AND ($country IS NULL OR country = $country)
		AND ($none IS NULL OR path = $none) AND ts > now() - INTERVAL 50 YEAR`,
	`SELECT region, kind, sum(amount) AS s, max(price) AS dearest FROM events JOIN people USING (person)
		LEFT JOIN products USING (product) WHERE tenant = $tenant GROUP BY ALL ORDER BY ALL`,
	`SELECT lower(path) || '!' AS page, props->>'plan' AS plan, count(*) AS n FROM events
		WHERE tenant = $tenant AND path ILIKE '/page/1%' AND regexp_matches(path, '1[0-2]') GROUP BY ALL ORDER BY ALL`,
	`WITH sold AS (SELECT product, sum(amount) AS s FROM events WHERE tenant = $tenant GROUP BY 1)
		SELECT product, round(100 * s / sum(s) OVER ()) AS share, sum(s) OVER (ORDER BY product) AS running,
		lag(s) OVER (ORDER BY product) AS before, rank() OVER (ORDER BY s) AS place
		FROM sold ORDER BY s DESC, 1 LIMIT 5`,
	`SELECT product, a.n AS earlier, b.n AS later
		FROM (SELECT product, count(*) AS n FROM events WHERE tenant = $tenant AND ts < $until GROUP BY 1) a
		JOIN (SELECT product, count(*) AS n FROM events WHERE tenant = $tenant AND ts >= $until GROUP BY 1) b
		USING (product) ORDER BY 1`,
	`SELECT 'own' AS whose, count(*) AS n FROM events WHERE tenant = $tenant
		UNION ALL SELECT 'all', count(*) FROM events WHERE ts >= $since ORDER BY 1`,
	`SELECT id, ts, path FROM events WHERE tenant = $tenant ORDER BY ts DESC, id LIMIT 5 OFFSET $product`,
	`SELECT DISTINCT country FROM events WHERE tenant = $tenant AND ts >= $since ORDER BY 1`,
}

// valuesOf returns values that no other round has.
func valuesOf(round int) pgx.NamedArgs {
	since := time.Date(2026, 1, 1+round, 0, 0, 0, 0, time.UTC)
	return pgx.NamedArgs{
		"tenant": round, "product": round % 11, "since": since, "until": since.AddDate(0, 1, 0),
		"country": []string{"NO", "SE", "DK"}[round%3], "none": nil,
	}
}

func withLiterals(panel string, round int) string {
	for name, value := range valuesOf(round) {
		literal := fmt.Sprint(value)
		switch value := value.(type) {
		case nil:
			literal = "NULL"
		case string:
			literal = "'" + value + "'"
		case time.Time:
			literal = value.Format("'2006-01-02 15:04:05Z'")
		}
		panel = strings.ReplaceAll(panel, "$"+name, literal)
	}
	return panel
}

const dimensions = `CREATE VIEW paid AS FROM events WHERE amount > 0;
	CREATE TABLE people (person INTEGER PRIMARY KEY, region VARCHAR);
	CREATE TABLE products (product INTEGER PRIMARY KEY, kind VARCHAR, price INTEGER);
	INSERT INTO people SELECT x, 'r' || x % 4 FROM range(50) t(x);
	INSERT INTO products SELECT x, 'k' || x % 2, x FROM range(10) t(x)`

// changeEvents adds late rows, moves some to another tenant, and deletes others.
func (s server) changeEvents(round int) {
	s.SQL(fmt.Sprintf(`INSERT INTO events %s; UPDATE events SET tenant = %d WHERE id %% 97 = %[2]d;
		DELETE FROM events WHERE id %% 89 = %[2]d`, eventsFrom(1000*round, 1000*round+100), round))
}

func TestNewValuesArePatchedOnEveryKindOfTable(t *testing.T) {
	files := t.TempDir()
	addFile := func(s server, round int) {
		s.SQL("CREATE OR REPLACE TABLE part AS " + eventsFrom(1000*round, 1000*round+2000/(1+round)))
		content := s.Must("GET", "/export/part", "").Body
		check(t, os.WriteFile(filepath.Join(files, fmt.Sprint(round, ".parquet")), []byte(content), 0o600))
	}
	for name, kind := range map[string]struct {
		create func(server)
		change func(server, int)
	}{
		"keyless": {func(s server) { s.SQL("CREATE TABLE events AS " + eventsFrom(0, 2000)) }, server.changeEvents},
		"keyed": {func(s server) {
			s.SQL(`CREATE TABLE events (id BIGINT PRIMARY KEY, tenant INTEGER, ts TIMESTAMPTZ, country VARCHAR,
				person INTEGER, product INTEGER, amount DECIMAL(9,2), ms DOUBLE, path VARCHAR, props JSON);
				INSERT INTO events ` + eventsFrom(0, 2000))
		}, server.changeEvents},
		"attached": {func(s server) {
			addFile(s, 0)
			s.Attach("events", files)
		}, func(s server, round int) {
			addFile(s, round)
			if round > newTexts {
				check(t, os.Remove(filepath.Join(files, fmt.Sprint(round-1, ".parquet"))))
			}
			s.Must("POST", "/refresh/events", "")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			s := start(t, tarntest.Attaching(t, files), func(c *tarntest.Config) { c.Node.ChunkRows = 16 })
			kind.create(s)
			s.SQL(dimensions)
			for _, panel := range panels {
				for round := range newTexts {
					s.SQL(withLiterals(panel, round))
				}
			}
			for round := newTexts; round < newTexts+2; round++ {
				kind.change(s, round)
				s.SQL(fmt.Sprintf("UPDATE people SET region = 'new' WHERE person %% 9 = %d; CHECKPOINT", round))
				for _, panel := range panels {
					s.expect("patched", withLiterals(panel, round))
				}
			}
		})
	}
}

func (s server) connect() *pgx.Conn {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(s.t, err)
	shared := s.Config.Serve
	door := pgwire.New(pgwire.Config{MaxMessageBytes: 1 << 20, Memory: shared.Memory, Logger: shared.Logger})
	door.Ready(s.Node)
	served := make(chan error, 1)
	go func() { served <- door.Serve(listener) }()
	conn, err := pgx.Connect(s.t.Context(), "postgres://anyone@"+listener.Addr().String()+"/tarn?sslmode=disable")
	check(s.t, err)
	s.t.Cleanup(func() {
		check(s.t, errors.Join(conn.Close(context.Background()), door.Shutdown(context.Background()), <-served))
	})
	return conn
}

func TestNewParametersArePatchedOverPostgres(t *testing.T) {
	s := withEvents(t, 2000)
	s.SQL(dimensions)
	conn := s.connect()
	rowsOf := func(sql string, values pgx.NamedArgs) [][]any {
		rows, _ := conn.Query(t.Context(), strings.ReplaceAll(sql, "$", "@"), values)
		all, err := pgx.CollectRows(rows, pgx.CollectableRow.Values)
		if err != nil {
			t.Fatalf("%s: %v", sql, err)
		}
		return all
	}
	const lists = "SELECT count(*) FROM events WHERE tenant = ANY($tenants) AND country = ANY($countries)"
	for _, panel := range append([]string{lists}, panels...) {
		for round := range newTexts + 1 {
			values := valuesOf(round)
			values["tenants"] = []int{1, 2, 3, 5, 8}[round:]
			values["countries"] = []string{"NO", "it's", "SE", "FI", "DE"}[:round+1]
			before := s.Metric(`tarn_queries_total{outcome="patched"}`)
			got := rowsOf(panel, values)
			if round < newTexts {
				continue
			}
			if s.Metric(`tarn_queries_total{outcome="patched"}`) != before+1 {
				t.Errorf("%s was not patched: %s", panel, s.Must("GET", "/queries", "").Body)
			}
			// Under another shape it is new, so DuckDB answers.
			if want := rowsOf("FROM ("+panel+")", values); !reflect.DeepEqual(got, want) {
				t.Errorf("%s\n got %v\nwant %v", panel, got, want)
			}
		}
	}
}

const tenantTotal = "SELECT count(DISTINCT person) AS n, sum(amount) AS s FROM events WHERE tenant = %d"

func TestOnlyATenantsOwnWritesChangeItsAnswer(t *testing.T) {
	s := withEvents(t, 2000, func(c *tarntest.Config) { c.Store.BulkBytes = 100 << 10 })
	s.vary(tenantTotal)
	own := fmt.Sprintf(tenantTotal, 7)
	s.expect("patched", own)
	s.expect("hit", own)
	for _, step := range [][2]string{
		{"UPDATE events SET amount = 0 WHERE tenant = 8", "hit"},
		{"UPDATE events SET path = '' WHERE tenant = 7", "hit"},
		{"UPDATE events SET tenant = 7 WHERE id = 9", "patched"},
		{"INSERT INTO events " + eventsFrom(2000, 23_000), "patched"},
		{"DELETE FROM events WHERE tenant <> 7", "hit"},
		{"TRUNCATE events", "patched"},
	} {
		commit := s.SQL(step[0]).Header.Get("Tarn-Commit")
		// This brings the slices to the commit, so that the next request need not look at them.
		s.SQL(fmt.Sprintf(tenantTotal, 9))
		s.expect(step[1], own)
		if reply := s.SQL(own); reply.Cache() != "hit" || reply.Header.Get("Tarn-Commit") != commit {
			t.Errorf("after commit %s it is answered again with %v", commit, reply.Header)
		}
	}
}

// Each of these would be answered with an earlier request's names or numbers, if its literals were taken for slots.
func TestATemplateIsOnlyUsedWhereItHolds(t *testing.T) {
	s := withEvents(t, 500)
	for _, query := range []string{
		"SELECT count(*) FILTER (product > %d) FROM events WHERE tenant = 1",
		"SELECT (SELECT count(*) FROM events WHERE tenant = %d)",
		"FROM (SELECT sum(CASE WHEN country = 'N%d' THEN 1 ELSE 0 END) FROM events)",
		"SELECT id FROM events WHERE tenant = 1 ORDER BY id LIMIT %d + 2 OFFSET 1",
		"SELECT id FROM events WHERE tenant = 1 ORDER BY id LIMIT 1%d - 1",
		"SELECT id FROM events WHERE tenant = 1 ORDER BY id LIMIT 2 OFFSET (%d) * 2",
		"SELECT id FROM events WHERE tenant = 1 ORDER BY id LIMIT CAST(%d AS BIGINT)",
		"SELECT count(*) AS n FROM events WHERE amount > 1%d.5 AND product IN (1, -%[1]d, 300000000%[1]d)",
	} {
		for value := range newTexts + 3 {
			s.ask(fmt.Sprintf(query, value))
		}
	}
}

func TestLongListsCostLittleToCompile(t *testing.T) {
	s := withEvents(t, 500)
	const query = "SELECT count(*) AS n FROM events WHERE id = ANY($ids) OR path = ANY($paths)"
	ask := func(first int, parameters ...string) tarntest.Reply {
		var ids, paths []string
		for id := first; id < first+15_000; id++ {
			ids, paths = append(ids, fmt.Sprint(3*id)), append(paths, fmt.Sprintf(`"/Page/%d"`, id+7))
		}
		const body = `{"sql":%q,"params":{"ids":[null,%s],"paths":["it's \"a\\",%s]}}`
		sent := fmt.Sprintf(body, query, strings.Join(ids, ","), strings.Join(paths, ","))
		return s.Must("POST", "/sql?"+strings.Join(parameters, "&"), sent, "Content-Type: application/json")
	}
	for first := range newTexts {
		ask(first)
	}
	if got, want := ask(newTexts), ask(newTexts, "cache=off"); got.Cache() != "patched" || got.Body != want.Body {
		t.Errorf("got %s (%s), want %s", got.Body, got.Cache(), want.Body)
	}
	literals := "SELECT median(ms) FROM events WHERE id IN (" + strings.Repeat("1, ", 4000) + "2)"
	s.expectExplained(literals, "pass a long list as a parameter")
}

// The binder folds the clock into constants, which must not outlive their request.
func TestAnExactClockNeverFreezes(t *testing.T) {
	s := start(t)
	s.SQL("CREATE TABLE one AS SELECT TIMESTAMPTZ '2026-01-01' AS ts")
	zone := "tz=" + url.QueryEscape("Asia/Tokyo")
	for i, c := range []struct {
		clock   string
		patched bool
	}{
		{"now()", true}, {`"NOW"()`, true}, {"current_timestamp", true}, {"get_current_timestamp()", true},
		{"transaction_timestamp()", true}, {"localtimestamp", true}, {"current_localtimestamp()", true},
		{"ago(INTERVAL 1 HOUR)", true}, {"now()::TIMESTAMP::TIMESTAMPTZ - INTERVAL 20 SECOND", true},
		{"main.now()", false}, {"system.main.now()", false}, {"(INTERVAL 1 HOUR).ago()", false},
		{"current_time", false}, {"localtime", false}, {"get_current_time()", false}, {"current_localtime()", false},
		{"pg_postmaster_start_time()", false}, {"pg_conf_load_time()", false},
	} {
		query := fmt.Sprintf("SELECT %s AS c, count(*) AS n FROM one", c.clock)
		s.SQL(fmt.Sprintf("CREATE VIEW v%d AS %s", i, query))
		for _, sql := range []string{query, fmt.Sprint("FROM v", i)} {
			seen, outcome := map[string]bool{}, ""
			for range newTexts {
				reply := s.SQL(sql, zone)
				if seen[reply.Body] {
					t.Errorf("%s gave %s twice, with %s", sql, reply.Body, c.clock)
				}
				// DuckDB reads the clock to the millisecond.
				seen[reply.Body], outcome = true, reply.Cache()
				time.Sleep(time.Millisecond)
			}
			if (outcome == "patched") != c.patched {
				t.Errorf("%s is %s, with %s", sql, outcome, c.clock)
			}
		}
	}
}

func TestAListKeepsThePlacesOfItsDecimals(t *testing.T) {
	s := withEvents(t, 2000)
	s.vary("SELECT DISTINCT amount FROM events WHERE amount IN (1, 2.5, 3, 1%d) ORDER BY 1")
	s.ask("SELECT DISTINCT amount FROM events WHERE amount IN (1, 2, 3.5, 14) ORDER BY 1")
	s.vary("SELECT count(*) AS n FROM events WHERE amount IN (1%d, 2.5) AND tenant IN (4, 5)")
	s.ask("SELECT count(*) AS n FROM events WHERE amount IN (37, 74) AND tenant IN (3.5, 4)")
}

func TestASearchBoxIsPatched(t *testing.T) {
	s := withEvents(t, 500)
	for _, filter := range []string{
		"path ILIKE '%%' || 'e/%d' || '%%'", "path LIKE concat('%%', 'e/%d', '%%')", "contains(lower(path), 'e/%d')",
		"starts_with(path, '/Page/%d')", "lower(path) = lower('/PAGE/%d')", "'/Page/%d' = path",
		"path IS DISTINCT FROM '/Page/%d'", "ts > timestamp with time zone '2026-01-1%d 00:00:00+01'",
		"ms // 50 > %d",
	} {
		query := "SELECT count(*) FILTER (ms > 109) FROM events WHERE " + filter
		s.vary(query)
		s.expect("patched", fmt.Sprintf(query, 9))
	}
}

// In each of these one row makes Go unsure. The later requests meet it in a summary.
func TestGivingUpIsNeverForgotten(t *testing.T) {
	s := start(t)
	s.SQL(`CREATE TABLE t AS SELECT (x % 4)::INTEGER AS k, '1' AS a, if(x = 500, '.5e1', '2') AS b,
		x::DECIMAL(38,2) AS wide, if(x = 500, 0, 2)::DECIMAL(9,3) AS divisor FROM range(2000) t(x)`)
	for value := range 2 * newTexts {
		s.ask(fmt.Sprintf("SELECT sum((a || b)::INTEGER) AS s FROM t WHERE k < 1%d", value))
		reply := s.Do("POST", "/sql", fmt.Sprintf("SELECT count(*) FROM t WHERE k < 1%d AND wide %% divisor = 1",
			value))
		if !strings.Contains(reply.Body, "Division by zero") {
			t.Errorf("a remainder by zero gave %s (%s)", reply.Body, reply.Cache())
		}
	}
}
