package pgwire_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
)

const createAccounts = "CREATE TABLE a (id BIGINT PRIMARY KEY, n INTEGER NOT NULL) => CREATE TABLE\nINSERT INTO a VALUES (1, 10), (2, 20) => INSERT 0 2"

func TestCommitRollbackAndSavepoints(t *testing.T) {
	bothWays(t, createAccounts+`
		BEGIN => BEGIN
		INSERT INTO a VALUES (3, 30) RETURNING n => 30
		UPDATE a SET n = n + 1 => UPDATE 3
		SELECT n FROM a WHERE id = 3 => 31
		ROLLBACK => ROLLBACK
		SELECT sum(n) FROM a => 30
		START TRANSACTION ISOLATION LEVEL READ COMMITTED, READ WRITE => START TRANSACTION
		DELETE FROM a WHERE id = 1 => DELETE 1
		SAVEPOINT s => SAVEPOINT
		TRUNCATE a => TRUNCATE TABLE
		SELECT count(*) FROM a => 0
		INSERT INTO a VALUES (4, NULL) => 23502: NULL
		SELECT 1 => 25P02: aborted
		ROLLBACK TO SAVEPOINT s => ROLLBACK
		INSERT INTO a VALUES (5, 50) => INSERT 0 1
		RELEASE s => RELEASE
		COMMIT => COMMIT
		SELECT * FROM a ORDER BY id => 2|20; 5|50
		BEGIN => BEGIN
		DELETE FROM a => DELETE 2
		ROLLBACK TO s => 3B001: does not exist
		COMMIT => ROLLBACK
		SELECT count(*) FROM a => 2`)
}

func TestALoneWriteDoesNotCountRowsThatCameLate(t *testing.T) {
	bothWays(t, `CREATE TABLE v (id INTEGER PRIMARY KEY, n INTEGER) WITH (version_column='n') => CREATE TABLE
		INSERT INTO v VALUES (1, 5) => INSERT 0 1
		INSERT INTO v VALUES (1, 4), (2, 4) => INSERT 0 1
		SELECT * FROM v ORDER BY id => 1|5; 2|4`)
}

func TestWhatATransactionRefuses(t *testing.T) {
	bothWays(t, createAccounts+`
		CREATE TABLE e (id INTEGER, tag UUID DEFAULT uuid()) => CREATE TABLE
		BEGIN ISOLATION LEVEL SERIALIZABLE => 0A000: READ COMMITTED
		SET default_transaction_isolation = 'repeatable read' => 0A000: READ COMMITTED
		SAVEPOINT s => 25P01: transaction blocks
		BEGIN READ ONLY => BEGIN
		DELETE FROM a => 25006: read-only
		ROLLBACK => ROLLBACK
		BEGIN => BEGIN
		CHECKPOINT => 25001: autocommit
		ROLLBACK => ROLLBACK
		BEGIN => BEGIN
		INSERT INTO e (id) VALUES (1) RETURNING id => 1
		SELECT count(tag) FROM e => 1
		SAVEPOINT s => SAVEPOINT
		SELECT tag FROM e => 0A000: settled at COMMIT
		ROLLBACK TO s => ROLLBACK
		INSERT INTO e (id) VALUES (2) RETURNING tag => 0A000: settled at COMMIT
		ROLLBACK TO s => ROLLBACK
		COMMIT => COMMIT
		INSERT INTO e (id) VALUES (3) RETURNING length(tag::VARCHAR) => 36
		SELECT id FROM e ORDER BY id => 1; 3`)
}

func TestATransactionIsUnseenAndInNobodysWay(t *testing.T) {
	f := start(t)
	one, other := f.connect(), f.connect()
	one.script(createAccounts + "\nBEGIN; UPDATE a SET n = n + 1 WHERE id = 1 => UPDATE 1")
	other.script("UPDATE a SET n = n + 100 WHERE id = 1 RETURNING n => 110")
	one.script("COMMIT; SELECT n FROM a WHERE id = 1 => 111\nBEGIN; INSERT INTO a VALUES (3, 0); SELECT count(*) FROM a => 3")
	other.script("INSERT INTO a VALUES (4, 0); SELECT id FROM a WHERE id > 2 => 4")
	one.script("COMMIT; SELECT count(*) FROM a => 4")
}

func TestConcurrentTransactionsLoseNoUpdate(t *testing.T) {
	f := start(t)
	f.connect().script(createAccounts)
	var clients sync.WaitGroup
	for range 4 {
		c := f.connect()
		clients.Go(func() {
			for range 5 {
				c.script("BEGIN; UPDATE a SET n = n + 1 WHERE id = 1 => UPDATE 1\nUPDATE a SET n = n - 1 WHERE id = 2 => UPDATE 1\nCOMMIT => COMMIT")
			}
		})
	}
	clients.Wait()
	f.connect().script("SELECT n FROM a ORDER BY id => 30; 0")
}

func TestCommitFailsIfAnOutcomeHasChanged(t *testing.T) {
	f := start(t)
	one, other := f.connect(), f.connect()
	one.script(createAccounts)
	for _, told := range []string{
		"UPDATE a SET n = 0 WHERE n = 10 => UPDATE 1", "UPDATE a SET n = n + 1 WHERE id = 1 RETURNING n => 11",
		"UPDATE a SET n = n + 1; SELECT n FROM a WHERE id = 1 => 11",
	} {
		one.script("UPDATE a SET n = 10 WHERE id = 1 => UPDATE 1\nBEGIN; INSERT INTO a VALUES (7, 7); " + told)
		other.script("UPDATE a SET n = 50 WHERE id = 1 => UPDATE 1")
		one.script("COMMIT => 40001: run the transaction again\nSELECT * FROM a ORDER BY id => 1|50; 2|20")
	}
}

func TestCommitFailsIfANameHasComeToMeanSomethingElse(t *testing.T) {
	f := start(t)
	one, other := f.connect(), f.connect()
	for told, meanwhile := range map[string]string{
		"DROP TABLE a":                          "ALTER TABLE a RENAME TO c; ALTER TABLE b RENAME TO a",
		"DROP TABLE IF EXISTS c":                "CREATE TABLE c (n INTEGER)",
		"CREATE TABLE IF NOT EXISTS c (n TEXT)": "CREATE TABLE c (n INTEGER)",
		"INSERT INTO a VALUES (1, 2)":           "ALTER TABLE a DROP x; ALTER TABLE a ADD x INTEGER",
		"DROP VIEW v":                           "CREATE OR REPLACE VIEW v AS SELECT 2",
	} {
		one.script(`DROP TABLE IF EXISTS a, b, c; CREATE TABLE a (x INTEGER, y INTEGER); CREATE TABLE b AS FROM a => SELECT 0
			CREATE OR REPLACE VIEW v AS SELECT 1; BEGIN => BEGIN`)
		one.simple(told)
		other.script(meanwhile + "; SELECT 1 => 1")
		one.script("COMMIT => 40001: created, dropped or altered")
	}
	one.script("BEGIN; CREATE OR REPLACE TABLE d (x INTEGER); COMMIT; BEGIN; INSERT INTO d (x) VALUES (1) => INSERT 0 1")
	other.script("ALTER TABLE d ADD y INTEGER DEFAULT 2 => ALTER TABLE")
	one.script("COMMIT; FROM d => 1|2")
}

func TestATransactionThatIsAloneCommits(t *testing.T) {
	start(t).connect().script(createAccounts + `
		BEGIN; UPDATE a SET n = 0 WHERE id = 1 => UPDATE 1
		SELECT id FROM a LIMIT 1 => 2
		COMMIT => COMMIT
		CREATE TABLE v (id INTEGER PRIMARY KEY, n INTEGER) WITH (version_column='n'); BEGIN; INSERT INTO v VALUES (1, 5) => INSERT 0 1
		INSERT INTO v VALUES (1, 3) => INSERT 0 1
		SELECT * FROM v WHERE id = 1 => 1|5
		COMMIT; FROM v => 1|5`)
}

func TestANewColumnKeepsTheValueThatWasShown(t *testing.T) {
	f := start(t)
	one := f.connect()
	one.script(createAccounts + "\nBEGIN; ALTER TABLE a ADD since TIMESTAMPTZ DEFAULT now() => ALTER TABLE")
	shown := one.simple("SELECT max(since) FROM a")
	f.connect().script("CREATE TABLE other (n INTEGER) => CREATE TABLE")
	one.script("COMMIT; SELECT max(since) FROM a => " + shown)
}

func TestAScriptIsOneTransactionUpToItsDefinitions(t *testing.T) {
	start(t).connect().script(createAccounts + `
		DELETE FROM a; SELECT error('stop') => 22000: stop
		SELECT count(*) FROM a => 2
		DELETE FROM a WHERE id = 1; CREATE TABLE b (id INTEGER); DELETE FROM a; SELECT error('stop') => 22000: stop
		SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b) => 1|0
		DELETE FROM a; BEGIN; ROLLBACK; SELECT count(*) FROM a => 1
		BEGIN; INSERT INTO a VALUES (9, NULL); COMMIT => 23502: NULL
		SELECT 1 => 25P02: aborted`)
}

func TestInTheDialectPostgresAScriptIsOneTransaction(t *testing.T) {
	start(t).connect("tarn.dialect=postgres").script(createAccounts + `
		DELETE FROM a; CREATE TABLE b (id INTEGER); INSERT INTO b VALUES (1); SELECT 1 / 0 => 22012: zero
		SELECT count(*) FROM a => 2
		SELECT count(*) FROM b => 42P01: does not exist
		CREATE TABLE b (id INTEGER); INSERT INTO b VALUES (1); SELECT relname FROM pg_class WHERE relname = 'b' => b
		SELECT count(*) FROM public.b => 1`)
}

func TestDefinitionsOfTwoTransactionsMeetOnlyAtTheCommit(t *testing.T) {
	f := start(t)
	one, other := f.connect(), f.connect()
	one.script(createAccounts + `
		BEGIN; CREATE TABLE mine AS FROM a; ALTER TABLE a ADD x INTEGER DEFAULT 1; UPDATE a SET x = n WHERE id = 1 => UPDATE 1`)
	other.script(`
		BEGIN; CREATE TABLE theirs (id INTEGER); ALTER TABLE a ADD y INTEGER DEFAULT 2; INSERT INTO a VALUES (3, 30, 3) => INSERT 0 1
		SELECT * FROM mine => 42P01: mine
		ROLLBACK; ALTER TABLE a ADD y INTEGER DEFAULT 2; INSERT INTO a VALUES (3, 30, 3) => INSERT 0 1`)
	one.script(`
		COMMIT; SELECT * FROM a ORDER BY id => 1|10|2|10; 2|20|2|1; 3|30|3|1
		SELECT count(*) FROM mine => 3
		BEGIN; CREATE TABLE same (id INTEGER); INSERT INTO same VALUES (1) => INSERT 0 1`)
	other.script("CREATE TABLE same AS SELECT 2 AS id => SELECT 1")
	one.script("SELECT * FROM same => 42P07: already exists")
	if got := one.extended("ROLLBACK") + one.simple("FROM same"); got != "ROLLBACK2" {
		t.Error(got)
	}
}

// Slices and patches follow a table by its rows, which must not reach them twice.
func TestAnAnswerFollowsACommitThatAltersATableAndWritesIt(t *testing.T) {
	c := start(t).connect()
	c.script("CREATE TABLE e (tenant INTEGER, n INTEGER, ts TIMESTAMP) => CREATE TABLE")
	for round := 1; round <= 12; round++ {
		c.script(fmt.Sprintf(`BEGIN; ALTER TABLE e SET (ttl_column = 'ts', ttl = '%d days'); INSERT INTO e VALUES (1, 1, NULL); COMMIT => COMMIT
			SELECT sum(n) FROM e => %d
			INSERT INTO e VALUES (1, 1, NULL) => INSERT 0 1
			SELECT sum(n) FROM e => %d
			SELECT sum(n) FROM e WHERE tenant IN (1, -%[1]d) => %[3]d`, round, 2*round-1, 2*round))
	}
}

func TestATransactionOfManyStatements(t *testing.T) {
	c := start(t).connect()
	c.script(createAccounts + "\nCREATE TABLE wide (s VARCHAR); BEGIN => BEGIN")
	inserts := func(first int) *pgx.Batch {
		batch := &pgx.Batch{}
		for id := range 12_000 {
			batch.Queue("INSERT INTO a VALUES ($1, 1)", first+id)
		}
		return batch
	}
	check(t, c.SendBatch(t.Context(), inserts(3)).Close())
	for n := range 20 {
		c.script(fmt.Sprintf("UPDATE a SET n = n * 1 + 1 WHERE id = 7 => UPDATE 1\nSELECT n FROM a WHERE id = 7 => %d", n+2))
	}
	c.script("SAVEPOINT s; SELECT sum(n) FROM a => 12050")
	// These take more than the transaction may keep in memory.
	for range 8 {
		c.script("INSERT INTO wide VALUES " + strings.Repeat("('"+strings.Repeat("x", 9000)+"'), ", 99) + "('') => INSERT 0 100")
		check(t, c.SendBatch(t.Context(), inserts(20_000)).Close())
	}
	c.script("SELECT count(*) FROM wide => 800\nROLLBACK TO s; COMMIT; SELECT sum(n), (SELECT count(*) FROM wide) FROM a => 12050|0")
}

func TestDefinitionsThatPostgresToolsSend(t *testing.T) {
	bothWays(t, `
		CREATE TABLE public.a (id int NOT NULL, filler char(8), doc jsonb) WITH (fillfactor=100) => CREATE TABLE
		CREATE TABLE "public"."b" AS SELECT 1 AS id => SELECT 1
		INSERT INTO tarn.public.a (id) VALUES (1), (1), (2) => INSERT 0 3
		ALTER TABLE public.a ADD PRIMARY KEY (id) => 23505: id = 1
		ALTER TABLE a ADD PRIMARY KEY (filler) => 23505: two rows
		DELETE FROM public.a WHERE public.a.id = 1 => DELETE 2
		ALTER TABLE a ADD PRIMARY KEY (filler) => 23502: filler
		ALTER TABLE a ADD CONSTRAINT k PRIMARY KEY (id) => ALTER TABLE
		INSERT INTO a (id, filler) VALUES (2, 'new') => INSERT 0 1
		SELECT public.id, filler FROM public.a AS public => 2|new
		VACUUM ANALYZE a => VACUUM
		VACUUM FULL public.a, b => VACUUM
		VACUUM (ANALYZE, FULL) missing => 42P01: missing
		VACUUM (FULL false) missing => VACUUM
		TRUNCATE TABLE a, missing => 42P01: missing
		DROP TABLE a, missing => 42P01: missing
		SELECT count(*) FROM a => 1
		TRUNCATE a, public.b RESTART IDENTITY CASCADE => TRUNCATE TABLE
		SELECT count(*) FROM (SELECT id FROM a UNION ALL SELECT id FROM b) => 0
		DROP TABLE IF EXISTS a, missing, public.b => DROP TABLE
		SHOW TABLES => SHOW`)
}
