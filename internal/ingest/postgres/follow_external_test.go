//go:build external

package postgres_test

import (
	crypto "crypto/rand"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"tarn/internal/testkit/tarntest"
	"tarn/loadgen/peer"
)

// large is text that Postgres stores out of line, and so leaves out of an update that does not change it.
const large = "(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 100))"

func TestExternalRandomTransactionsLeaveEqualTables(t *testing.T) {
	p := follow(t, `tables='docs, whole, other."Parts" AS parts, indexed'`, `
		CREATE TABLE docs (id int PRIMARY KEY, n int, body text);
		CREATE TABLE whole (LIKE docs INCLUDING ALL); ALTER TABLE whole REPLICA IDENTITY FULL;
		CREATE TABLE indexed (id int NOT NULL, n int, body text); CREATE UNIQUE INDEX i ON indexed (id) INCLUDE (n);
		ALTER TABLE indexed REPLICA IDENTITY USING INDEX i;
		CREATE TABLE child () INHERITS (docs);
		CREATE SCHEMA other; CREATE TABLE other."Parts" (LIKE docs INCLUDING ALL) PARTITION BY RANGE (id); CREATE VIEW parts AS TABLE other."Parts";
		CREATE TABLE low PARTITION OF other."Parts" FOR VALUES FROM (0) TO (10);
		CREATE TABLE high (body text, n int, id int NOT NULL); ALTER TABLE other."Parts" ATTACH PARTITION high DEFAULT;
		INSERT INTO docs SELECT i, i, `+large+` FROM generate_series(0, 9) i; INSERT INTO parts TABLE docs`)
	p.SQL("CREATE INDEX by_n ON docs (n); CREATE MATERIALIZED VIEW sums WITH (key='k') AS SELECT id % 2 AS k, count(*) AS n FROM docs GROUP BY 1")
	before, random := p.copies(), rand.New(rand.NewPCG(1, 1))
	tables := []string{"docs", "whole", `other."Parts"`, "indexed"}
	statement := func() string {
		table, id, other := tables[random.IntN(len(tables))], random.IntN(20), random.IntN(20)
		switch kind := random.IntN(60); {
		case kind == 0:
			return "TRUNCATE " + table
		case kind < 20:
			body := []string{large, large, "NULL", "''"}[random.IntN(4)]
			return fmt.Sprintf("INSERT INTO %s VALUES (%d, 0, %s) ON CONFLICT (id) DO UPDATE SET body = excluded.body", table, id, body)
		case kind < 35:
			return fmt.Sprintf("UPDATE %s SET n = n + 1 WHERE id %% 3 = %d", table, id%3)
		case kind < 50:
			return fmt.Sprintf("UPDATE %s SET id = %d WHERE id = %d AND NOT EXISTS (SELECT FROM %[1]s WHERE id = %[2]d)", table, id, other)
		case kind < 55:
			return fmt.Sprintf("SAVEPOINT s; DELETE FROM %s; ROLLBACK TO s", table)
		}
		return fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, id)
	}
	for round := range 24 {
		// Transactions that have piled up share a commit.
		if round%3 == 0 {
			p.SQL("ALTER SOURCE app PAUSE")
		}
		for range 1 + random.IntN(12) {
			script := "BEGIN"
			for range 1 + random.IntN(30) {
				script += "; " + statement()
			}
			p.exec(script + "; COMMIT")
		}
		switch round % 6 {
		case 0, 3:
			p.SQL("ALTER SOURCE app RESUME")
		case 1:
			p.Restart()
		case 2:
			p.SQL("CHECKPOINT")
		}
		for _, table := range []string{"docs", "whole", "parts", "indexed"} {
			p.awaitEqual(table, "id, n, coalesce(body, 'none')")
		}
	}
	if p.copies() != before {
		t.Error("the tables were copied again")
	}
	p.exec("INSERT INTO child VALUES (99, 1, ''); INSERT INTO docs VALUES (100, -7, '')")
	p.catchUp()
	expectIn(t, p.SQL("SELECT max(id) FILTER (id < 100) IS DISTINCT FROM 99 AS ok FROM docs").Body, "true")
	expectIn(t, p.Must("GET", "/lookup/docs/-7?index=by_n", "").Body, `"id":100`)
	expectIn(t, p.Must("GET", "/check", "").Body, `"findings":[]`)
}

func TestExternalALargeTransactionIsOneCommit(t *testing.T) {
	p := follow(t, "tables='a, b, c, idle'", `CREATE TABLE a (id int PRIMARY KEY, v text); CREATE TABLE b (LIKE a INCLUDING ALL);
		CREATE TABLE c (LIKE a INCLUDING ALL); CREATE TABLE idle (LIKE a INCLUDING ALL);
		INSERT INTO b VALUES (0, `+large+`), (-5, 'gone'); INSERT INTO c TABLE b; INSERT INTO idle TABLE b`)
	p.SQL("CREATE INDEX by_v ON b (v)")
	p.exec(`INSERT INTO a SELECT i * 7919 % 100003, repeat(md5(i::text), 5) FROM generate_series(1, 30000) i; INSERT INTO b TABLE a;
		UPDATE a SET v = 'x' WHERE id % 2 = 0; DELETE FROM b WHERE id % 3 = 1 OR id = -5; UPDATE b SET id = -1 WHERE id = 0;
		TRUNCATE c; INSERT INTO c VALUES (1, 'new')`)
	p.awaitEqual("c", "id, v")
	p.awaitEqual("idle", "id, v")
	expectIn(t, p.Must("GET", "/check", "").Body, `"findings":[]`)
	p.awaitEqual("a", "id, v")
	p.awaitEqual("b", "id, v")
	if head := p.Store.Head(); head.Find([]byte("a")).Version.Commit != head.Find([]byte("b")).Version.Commit {
		t.Error("the tables have changed in different commits")
	}
}

func TestExternalAKeyThatIsStoredOutOfLineIsFollowed(t *testing.T) {
	p := follow(t, "tables='t'", `CREATE TABLE t (k text PRIMARY KEY, n int); ALTER TABLE t ALTER k SET STORAGE EXTERNAL;
		INSERT INTO t VALUES (repeat('k', 2500), 0), (repeat('j', 2500), 0)`)
	before := p.copies()
	p.exec("UPDATE t SET n = 1", "UPDATE t SET n = n + 1; DELETE FROM t WHERE k LIKE 'j%'")
	if p.awaitEqual("t", "k, n"); p.copies() != before {
		t.Error("the table was copied again")
	}
}

// A change either comes through the stream, or has the tables copied again.
func TestExternalOrdinaryChangesOfSchema(t *testing.T) {
	for name, c := range map[string]struct {
		script, columns string
		copies          bool
	}{
		"column":            {"INSERT INTO t VALUES (5); ALTER TABLE t ADD c int; INSERT INTO t VALUES (6, '', 6)", "c", false},
		"column while idle": {"ALTER TABLE t ADD c int NOT NULL DEFAULT 7", "c", false},
		"column and its default": {
			"INSERT INTO t VALUES (5); ALTER TABLE t ADD c int DEFAULT 7; ALTER TABLE t ALTER c SET DEFAULT 8; INSERT INTO t VALUES (16); UPDATE t SET c = 9 WHERE id = 1", "c", false,
		},
		"varying default":    {"ALTER TABLE t ADD c text DEFAULT md5(random()::text); ALTER TABLE t ALTER c DROP DEFAULT; INSERT INTO t VALUES (5)", "c", true},
		"rewritten default":  {"ALTER TABLE t ADD c int DEFAULT 7; CLUSTER low USING low_pkey; INSERT INTO t VALUES (5)", "c", true},
		"new partition":      {"CREATE TABLE new PARTITION OF t FOR VALUES FROM (20) TO (30); INSERT INTO t VALUES (25)", "v", false},
		"attached partition": {"CREATE TABLE new (LIKE t); INSERT INTO new VALUES (25); ALTER TABLE t ATTACH PARTITION new FOR VALUES FROM (20) TO (30)", "v", true},
		"detached partition": {"ALTER TABLE t DETACH PARTITION low", "v", true},
		"dropped partition":  {"INSERT INTO t VALUES (5); DROP TABLE low", "v", true},
		"emptied partition":  {"TRUNCATE low; INSERT INTO t VALUES (5)", "v", true},
		"attached again":     {"ALTER TABLE t DETACH PARTITION low; DELETE FROM low; ALTER TABLE t ATTACH PARTITION low FOR VALUES FROM (0) TO (10)", "v", true},
		"index and check":    {"CREATE INDEX ON t (length(v)); ALTER TABLE t ADD CHECK (id > 0), ALTER v SET DEFAULT 'd'; ANALYZE t; INSERT INTO t VALUES (5)", "v", false},
	} {
		t.Run(name, func(t *testing.T) {
			p := follow(t, "tables='t'", `CREATE TABLE t (id int PRIMARY KEY, v text) PARTITION BY RANGE (id);
				CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20);
				INSERT INTO t VALUES (1, `+large+`), (11, 'b')`)
			p.SQL("CREATE MATERIALIZED VIEW total AS SELECT sum(id) AS s FROM t; CREATE INDEX by_v ON t (v); ALTER TABLE t SET (cluster_by='v')")
			before := p.copies()
			p.exec(c.script)
			if p.awaitEqual("t", "id, v, "+c.columns); c.copies != (p.copies() != before) {
				t.Errorf("copied again: %v", !c.copies)
			}
			p.Restart()
			p.exec("UPDATE t SET id = id + 1 WHERE id = 11")
			p.awaitEqual("t", "id, v, "+c.columns)
			expectIn(t, p.SQL("FROM total").Body, `"s":`+p.value("SELECT sum(id) FROM t"))
			expectIn(t, p.Must("GET", "/lookup/t/b?index=by_v", "").Body, `"id":12`)
		})
	}
}

func TestExternalWhatCannotBeFollowedStopsTheSourceUntilItsRestart(t *testing.T) {
	const slot = "(SELECT slot_name FROM pg_replication_slots WHERE database = current_database())"
	for words, c := range map[string]struct {
		script, mend string
		isPaused     bool
	}{
		`column "v" was dropped`:         {script: "ALTER TABLE t DROP v; ALTER TABLE t ADD v text; INSERT INTO t (id, v) VALUES (2, 'b')"},
		`renamed to "w"`:                 {script: "ALTER TABLE t RENAME v TO w", mend: "ALTER TABLE t ADD v int"},
		`column "id" has another type`:   {script: "ALTER TABLE t ALTER id TYPE bigint; INSERT INTO t VALUES (1e10, 'b')"},
		`"g" is no longer generated`:     {script: "ALTER TABLE t ALTER g DROP EXPRESSION"},
		"its key is now (v)":             {script: "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v); UPDATE t SET id = 2"},
		"has taken its name":             {script: "ALTER TABLE t RENAME TO old; CREATE TABLE t (LIKE old INCLUDING ALL)"},
		"has no table t":                 {script: "DROP TABLE t", mend: "CREATE TABLE t (id int PRIMARY KEY, v int)"},
		"no usable replica identity":     {script: "ALTER TABLE t REPLICA IDENTITY NOTHING", mend: "ALTER TABLE t REPLICA IDENTITY DEFAULT"},
		"must have all rows of public.t": {script: "DO $$BEGIN EXECUTE format('ALTER PUBLICATION %I DROP TABLE t', " + slot + "); END$$; DELETE FROM t"},
		"no longer has the replication":  {script: "DELETE FROM t; SELECT pg_drop_replication_slot(" + slot + ")", isPaused: true},
		"has moved past":                 {script: "SELECT pg_replication_slot_advance(" + slot + ", pg_current_wal_lsn())", isPaused: true},
	} {
		t.Run(words, func(t *testing.T) {
			p := follow(t, "tables='t'", "CREATE TABLE t (id int PRIMARY KEY, v text, g int GENERATED ALWAYS AS (2) STORED); INSERT INTO t VALUES (1, 'a')")
			if c.isPaused {
				p.SQL("ALTER SOURCE app PAUSE")
				p.await("the slot is idle", func() bool {
					return p.value("SELECT active FROM pg_replication_slots WHERE slot_name = "+slot) == "false"
				})
				p.exec("UPDATE t SET v = 'lost'", c.script)
				p.SQL("ALTER SOURCE app RESUME")
			} else {
				p.exec(c.script)
			}
			p.expectStop(words)
			expectIn(t, p.Must("GET", "/lookup/t/1", "").Body, `{"id":1,"v":"a"}`)
			if p.Metric(`tarn_source_state{source="app",state="stopped"}`) != 1 {
				t.Error("the metrics do not show it")
			}
			p.exec(c.mend)
			p.SQL("ALTER TABLE t SET (erase_after='1 year'); ALTER SOURCE app RESTART")
			p.catchUp()
			p.exec("INSERT INTO t (id, v) VALUES (3, '3')")
			p.awaitEqual("t", "id, v")
			expectIn(t, p.Store.Head().Catalog.Table("t").Options.EraseAfter, "1 year")
		})
	}
}

func TestExternalTheSlotMovesWhileTheTablesAreIdleAndGoesWithTheSource(t *testing.T) {
	p := follow(t, "tables='t'", "CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE busy (id int); INSERT INTO t VALUES (1)")
	version := p.Store.Head().Find([]byte("t")).Version
	p.exec("INSERT INTO busy SELECT generate_series(1, 1000)")
	end := p.value("pg_current_wal_flush_lsn()")
	const slots = " FROM pg_replication_slots WHERE database = current_database()"
	p.await("the slot has moved", func() bool { return p.value("SELECT confirmed_flush_lsn >= '"+end+"'"+slots) == "true" })
	if p.Store.Head().Find([]byte("t")).Version != version {
		t.Error("an idle table's answers were outdated")
	}
	for _, statement := range []string{"INSERT INTO t VALUES (2)", "TRUNCATE t", "ALTER TABLE t ADD COLUMN c INT", "ALTER TABLE t SET (cluster_by='id', ttl='1 day')"} {
		p.expectRefusal(statement, `follows source \"app\"`)
	}
	expectIn(t, p.Do("POST", "/append/t", `{"id":2}`).Body, "read-only")
	p.expectRefusal("DROP TABLE t", `source \"app\" writes to it`)
	p.SQL("DROP SOURCE app; INSERT INTO t VALUES (2)")
	if left := p.value("SELECT count(*)"+slots) + p.copies(); left != "0" {
		t.Errorf("slots and publications are left: %s", left)
	}
	p.Restart()
	expectIn(t, p.SQL("SELECT sum(id) AS s FROM t").Body+p.Must("GET", "/sources", "").Body, `[{"s":3}]`, "[]")
}

func TestExternalTheListOfTablesCanChange(t *testing.T) {
	p := follow(t, "tables='a'", "CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY); INSERT INTO a VALUES (1); INSERT INTO b VALUES (2)")
	p.SQL("ALTER SOURCE app SET (tables='b')")
	p.catchUp()
	p.exec("INSERT INTO a VALUES (3); INSERT INTO b VALUES (4)")
	p.awaitEqual("b", "id")
	expectIn(t, p.SQL("INSERT INTO a VALUES (10); SELECT sum(id) AS s FROM a").Body, `"s":11`)
	p.expectRefusal("ALTER SOURCE app SET (tables='a, b')", "there is one already")
	p.exec("INSERT INTO b VALUES (5)")
	p.awaitEqual("b", "id")
}

func TestExternalASourceThatCannotWorkIsRefusedAtOnce(t *testing.T) {
	p := newPair(t, `CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE bare (id int); CREATE VIEW v AS TABLE t;
		CREATE TABLE late (id int PRIMARY KEY DEFERRABLE); CREATE UNLOGGED TABLE quick (id int PRIMARY KEY);
		CREATE SCHEMA s; CREATE TABLE s.t (id int PRIMARY KEY); CREATE TABLE taken (id int PRIMARY KEY);
		CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY HASH (id); CREATE TABLE part PARTITION OF parts FOR VALUES WITH (modulus 1, remainder 0);
		CREATE PUBLICATION filtered FOR TABLE t WHERE (id > 1); CREATE PUBLICATION inserts FOR TABLE t WITH (publish = 'insert');
		CREATE PUBLICATION narrow FOR TABLE t (id);
		CREATE PUBLICATION roots FOR TABLE parts WITH (publish_via_partition_root)`)
	p.SQL("CREATE TABLE taken (id INT)")
	for options, words := range map[string]string{
		"tables='t, missing'": "has no table missing", "tables='bare'": "give it a primary key", "tables='late'": "not deferrable",
		"tables='v'": "is a view", "tables='quick'": "SET LOGGED", "tables='t, s.t'": "another name with AS",
		"tables='parts, part'": "twice", "tables='t, taken'": "there is one already", "tables='t; DROP TABLE t'": "a list such as",
		"tables='t', as_text='t.x'": "no column", "tables='t', as_double='t.id'": "round the key", "topic='t'": "there are tables, publication",
		"tables='t', publication='none'": "does not exist", "tables='t', publication='filtered'": "must have all rows",
		"tables='t', publication='narrow'": "rows and columns", "tables='t', publication='inserts'": "must publish", "tables='parts', publication='roots'": "publish_via_partition_root",
	} {
		p.expectRefusal("CREATE SOURCE app FROM shop WITH ("+options+")", words)
	}
	p.exec("INSERT INTO bare VALUES (1); UPDATE bare SET id = 2")
	expectIn(t, p.Must("GET", "/sources", "").Body+p.SQL("SELECT count(*) AS n FROM information_schema.tables").Body, `[][{"n":1}]`)
}

func TestExternalARoleWithFewRightsIsToldWhatItLacks(t *testing.T) {
	role := "r" + strings.ToLower(crypto.Text())
	p := newPair(t, "CREATE ROLE "+role+" LOGIN PASSWORD 'secret'; CREATE TABLE t (id int PRIMARY KEY); CREATE TABLE other (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
	connecting(t, strings.Replace(p.url, "postgres:"+shared.Password, role+":secret", 1))(&p.Config)
	p.Restart()
	for _, step := range [][2]string{
		{"ALTER ROLE … REPLICATION", "ALTER ROLE " + role + " REPLICATION"},
		{"GRANT SELECT", "GRANT SELECT ON t TO " + role + "; ALTER TABLE t ENABLE ROW LEVEL SECURITY"},
		{"BYPASSRLS", "ALTER ROLE " + role + " BYPASSRLS"},
		{"CREATE PUBLICATION name FOR TABLE ONLY public.t", `CREATE PUBLICATION "it's, all" FOR ALL TABLES`},
	} {
		p.expectRefusal("CREATE SOURCE app FROM shop WITH (tables='t')", step[0])
		p.exec(step[1])
	}
	p.SQL("CREATE SOURCE app FROM shop WITH (tables='t', publication='it''s, all')")
	p.catchUp()
	p.exec("INSERT INTO other VALUES (1); TRUNCATE other; INSERT INTO t VALUES (2)")
	p.awaitEqual("t", "id")
	if p.SQL("DROP SOURCE app"); p.copies() == "" {
		t.Error("the owner's publication is gone")
	}
}

func TestExternalAWrongWalLevelAndAWrongPasswordAreNamed(t *testing.T) {
	t.Parallel()
	plain, err := peer.StartPostgres(t.Context(), t.TempDir(), 0)
	check(t, err)
	t.Cleanup(func() { check(t, plain.Stop()) })
	for url, words := range map[string]string{
		plain.URL("postgres"): "ALTER SYSTEM SET wal_level = logical",
		peer.Login{Addr: plain.Addr, Password: "wrong"}.URL("postgres"): "password authentication failed",
	} {
		refusal := tarntest.Start(t, connecting(t, url)).Do("POST", "/sql", "CREATE SOURCE app FROM shop WITH (tables='t')").Body
		if expectIn(t, refusal, words); strings.Contains(refusal, "127.0.0.1") || strings.Contains(refusal, "wrong") {
			t.Errorf("the URL shows in %s", refusal)
		}
	}
}
