package systemtest

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

var newFixture = flag.String("new-fixture", "", "write a data directory with this version, as testdata/upgrade/NAME")

// exchange is a request, and in a fixture the answer that the version that wrote it gave.
type exchange struct {
	Path   string `json:"path"`
	Body   string `json:"body,omitempty"`
	Answer string `json:"answer"`
}

func statement(sql string) exchange { return exchange{Path: "/sql", Body: sql} }

const typedValues = `true, -128, -32768, -2147483648, -9223372036854775808, '-170141183460469231731687303715884105727',
	255, 65535, 4294967295, 18446744073709551615, '340282366920938463463374607431768211455', 1.5, -12345.678, 1234567890123456789012.3456,
	'2026-01-02', '03:04:05.5', '2026-01-02 03:04:05.5', '2026-01-02 03:04:05+01', 0.1, 'NaN', 'blå "bær"', '{"a":[1,null]}', '\x00\xFF'::BLOB,
	'0198c0de-0000-7000-8000-000000000001', INTERVAL '1 month 2 days 3 seconds', [1, NULL], {'a': 1, 'b': ['x']}, MAP {'k': 2.5}`

// Nothing here depends on the date. The ttl's rows lie in the year 9000, and the only tombstone
// that a question relies on is in the log, so it starts to age when the copy is opened.
var fixtureWrites = []exchange{
	statement(`CREATE TABLE typed (id INTEGER PRIMARY KEY, b BOOLEAN, i1 TINYINT, i2 SMALLINT, i4 INTEGER, i8 BIGINT, i16 HUGEINT,
		u1 UTINYINT, u2 USMALLINT, u4 UINTEGER, u8 UBIGINT, u16 UHUGEINT, d4 DECIMAL(4,1), d18 DECIMAL(18,3), d38 DECIMAL(38,4),
		day DATE, clock TIME, ts TIMESTAMP, tz TIMESTAMPTZ, f FLOAT, d DOUBLE, s VARCHAR, j JSON, bytes BLOB,
		u UUID, span INTERVAL, l INTEGER[], st STRUCT(a INTEGER, b VARCHAR[]), m MAP(VARCHAR, DOUBLE))`),
	statement("INSERT INTO typed VALUES (1, " + typedValues + "); INSERT INTO typed (id) VALUES (2)"),
	statement("CREATE TABLE altered (id INTEGER, part VARCHAR DEFAULT 'p', gone INTEGER, v INTEGER NOT NULL, PRIMARY KEY (part, id))"),
	{Path: "/append/altered?producer=feed&seq=3", Body: numbered(0, 12, 1)},
	statement("CREATE TABLE plain (id INTEGER, v INTEGER, expires TIMESTAMP DEFAULT '9000-01-01') WITH (ttl_column='expires', ttl='30 days')"),
	{Path: "/append/plain", Body: numbered(0, 12, 1)},
	statement("CREATE TABLE versioned (id INTEGER PRIMARY KEY, v INTEGER) WITH (version_column='v')"),
	{Path: "/append/versioned", Body: numbered(0, 12, 5)},
	statement("CREATE TABLE bulk (id INTEGER PRIMARY KEY, v INTEGER); CREATE TABLE dropped (id INTEGER); CHECKPOINT"),
	statement("ALTER TABLE altered DROP COLUMN gone; ALTER TABLE altered ADD COLUMN added VARCHAR DEFAULT 'fill'"),
	statement("DELETE FROM altered WHERE id = 1; DELETE FROM plain WHERE id = 1"),
	{Path: "/append/versioned", Body: `{"id":1,"v":7,"_deleted":true}`},
	{Path: "/attach/outside", Body: `{"path":"` + attachedMark + `","key":["id"]}`},
	{Path: "/attach/chosen", Body: `{"path":"` + attachedMark + `","key":["id"],"version_column":"page","where":"id > 1","columns":["id","page"]}`},
	{Path: "/attach/scanned", Body: `{"path":"` + attachedMark + `"}`},
	statement("CREATE TABLE parked (id INTEGER PRIMARY KEY, v INTEGER); INSERT INTO parked VALUES (1, 1), (2, 1)"),
	statement("CREATE TABLE repeated AS SELECT i * i AS square, ['a', '', NULL][1 + i % 3] AS word FROM range(600) r(i)"),
	statement("CREATE ENDPOINT stored WITH (claims='id:org.id', optional='v', stale_ms=5, rps=9) AS SELECT id FROM plain WHERE id = $id OR v = $v"),
	statement("CREATE UNIQUE INDEX by_id ON altered (id); CREATE MATERIALIZED VIEW tally WITH (key='v') AS SELECT v, count(*) AS n, max(id) AS last FROM plain GROUP BY v"),
	statement("CREATE TABLE erased (id INTEGER PRIMARY KEY, a INTEGER, b INTEGER) WITH (publish='plain', erase_after='1 year'); INSERT INTO erased VALUES (1, 2, 3), (4, 5, 6)"),
	statement("CHECKPOINT; DELETE FROM erased WHERE id = 4; ALTER TABLE erased DROP a; ALTER TABLE erased RENAME b TO a; VACUUM FULL erased"),
	statement("CREATE VIEW totals AS SELECT count(*) AS n, sum(v) AS total FROM plain; CHECKPOINT"),
	statement("INSERT INTO parked VALUES (3, 2); DELETE FROM parked WHERE id = 1"),
}

// manyProducers is more than a part holds itself.
const manyProducers = 70

// fixtureLogWrites stay in the log.
var fixtureLogWrites = []exchange{
	{Path: "/append/loads?producer=p1&seq=3", Body: numbered(1, 2, 2)},
	statement("INSERT INTO typed VALUES (3, " + typedValues + ")"),
	{Path: "/append/altered?producer=late&seq=9", Body: numbered(10, 14, 2)},
	statement("ALTER TABLE altered ALTER COLUMN v TYPE BIGINT; ALTER TABLE altered RENAME COLUMN added TO renamed"),
	statement("DELETE FROM altered WHERE id = 2; DELETE FROM plain WHERE id = 2; DROP TABLE dropped"),
	{Path: "/append/versioned", Body: `{"id":2,"v":7,"_deleted":true}`},
	{Path: "/append/bulk?mode=replace", Body: numbered(0, 5, 4)},
	{Path: "/append/bulk", Body: numbered(4, 6, 6)},
	statement("CREATE VIEW keys (k) AS SELECT id FROM bulk"),
	statement("CREATE ENDPOINT logged AS SELECT count(*) AS n FROM keys WHERE k IN $keys"),
}

var fixtureQuestions = []exchange{
	statement("FROM typed ORDER BY id"), {Path: "/lookup/typed", Body: `{"keys":[1,2,3,4]}`},
	statement("FROM altered ORDER BY id"), {Path: "/lookup/altered/p?prefix=true"},
	statement("FROM plain ORDER BY id"), statement("FROM totals"), statement("FROM keys ORDER BY k"), {Path: "/lookup/bulk", Body: `{"keys":[0,4,5]}`},
	{Path: "/lookup/outside", Body: `{"keys":[1,2,3,4]}`}, statement("FROM outside ORDER BY id"), statement("FROM scanned ORDER BY ALL"),
	{Path: "/q/stored?p.id=3"}, {Path: "/q/logged?p.keys=1&p.keys=5"},
	statement("FROM parked ORDER BY id"), statement("SELECT word, sum(square) FROM repeated GROUP BY ALL ORDER BY ALL"),
	statement("SELECT table_name FROM information_schema.tables ORDER BY ALL"),
	statement("INSERT INTO versioned VALUES (2, 6), (3, 4), (4, 6); FROM versioned ORDER BY id"),
	{Path: "/append/altered?producer=feed&seq=3", Body: numbered(0, 1, 99)},
	{Path: "/append/altered?producer=late&seq=9", Body: numbered(0, 1, 99)},
	statement("INSERT INTO altered (id, v) VALUES (20, 3); CHECKPOINT; FROM altered ORDER BY id"),
	{Path: "/append/loads?producer=p0&seq=2", Body: numbered(0, 1, 99)},
	{Path: "/append/loads?producer=p1&seq=3", Body: numbered(0, 1, 99)},
	statement("SELECT count(*), sum(v) FROM loads"),
	statement("DELETE FROM plain WHERE id = 11; FROM tally"), {Path: "/lookup/altered/20?index=by_id"},
	statement("FROM chosen ORDER BY id"), {Path: "/lookup/chosen/2"},
	statement("FROM erased"), statement("FROM stored_topic ORDER BY id"), statement("FROM logged_topic ORDER BY id"), {Path: "/sources"},
}

// ask leaves out what else is in the replies to appends and in the list of sources, which later versions may add to.
func ask(s *server, question exchange) string {
	answer := s.must(question.Path, question.Body)
	var appended struct{ Duplicate bool }
	if json.Unmarshal([]byte(answer), &appended) == nil && appended.Duplicate {
		return "duplicate"
	} else if question.Path == "/sources" {
		var sources []struct{ Name, State, Position any }
		check(s.t, json.Unmarshal([]byte(answer), &sources))
		return fmt.Sprint(sources)
	}
	return answer
}

func writeFixture(t *testing.T, dir string) {
	check(t, os.Mkdir(dir, 0o750))
	writeAttachedFiles(t, filepath.Join(dir, "attached"))
	attached := copyAttachedFiles(t, dir)
	s := serve(t, t.TempDir(), "--allow-attach", attached, "--connection", "bus=kafka://"+startTopic(t))
	s.readTopic("stored_topic")
	for producer := range manyProducers {
		s.must(fmt.Sprintf("/append/loads?create=true&producer=p%d&seq=2", producer), numbered(producer, producer+1, 1))
	}
	for _, write := range fixtureWrites {
		s.must(write.Path, strings.ReplaceAll(write.Body, attachedMark, attached))
	}
	damaged := park(t, s, "parked")
	for _, write := range fixtureLogWrites {
		s.must(write.Path, write.Body)
	}
	s.readTopic("logged_topic")
	flip(t, damaged, damagedByte)
	for _, part := range []string{"lake", "log"} {
		check(t, os.CopyFS(filepath.Join(dir, "data", part), os.DirFS(filepath.Join(s.dir, part))))
	}
	relocate(t, filepath.Join(dir, "data"), attached, attachedMark)
	s.sql("CHECKPOINT")
	for i, question := range fixtureQuestions {
		fixtureQuestions[i].Answer = ask(s, question)
	}
	answers, err := json.MarshalIndent(fixtureQuestions, "", "\t")
	check(t, err)
	check(t, os.WriteFile(filepath.Join(dir, "answers.json"), append(answers, '\n'), 0o600))
}

const damagedByte = 20

// park has a table's unflushed writes parked, and returns the file that it has damaged for that.
func park(t *testing.T, s *server, table string) (damaged string) {
	var tables []struct{ Name, Location, Error string }
	list := func() int {
		answer, _ := s.send("/tables", "") // It fails until the indexes are rebuilt or have failed.
		if tables = nil; json.Unmarshal([]byte(answer.body), &tables) != nil {
			return -1
		}
		return slices.IndexFunc(tables, func(listed struct{ Name, Location, Error string }) bool { return listed.Name == table })
	}
	at := list()
	damaged = filesLike(t, tables[at].Location, "*.parquet")[0]
	s.kill()
	flip(t, damaged, damagedByte)
	check(t, os.RemoveAll(filepath.Join(s.dir, "derived")))
	s.start()
	eventually(t, "the table is listed as damaged", func() bool { return list() == at && tables[at].Error != "" })
	refusal, _ := s.send("/sql", "CHECKPOINT") // It does what it can, and then names the file.
	expectIn(t, refusal.body, filepath.Base(damaged))
	return damaged
}

func TestADamagedTableIsListedBesideTheOthers(t *testing.T) {
	s := serve(t, t.TempDir())
	s.sql("CREATE TABLE a (id INTEGER PRIMARY KEY); CREATE TABLE b AS FROM range(3); INSERT INTO a VALUES (1); CHECKPOINT; INSERT INTO a VALUES (2)")
	damaged := park(t, s, "a")
	listed := s.must("/tables", "")
	for _, part := range []string{`"rows":null`, filepath.Base(damaged), `"rows":3`} {
		expectIn(t, listed, part)
	}
	expectIn(t, run(t, 0, "tables", "--url", s.url()), filepath.Base(damaged))
}

// A fixture is never changed. A version that stores something new adds one with -new-fixture.
func TestDataOfEveryVersionOpens(t *testing.T) {
	if *newFixture != "" {
		writeFixture(t, filepath.Join("testdata", "upgrade", *newFixture))
	}
	for _, fixture := range filesLike(t, "testdata", "upgrade/*") {
		var questions []exchange
		answers, err := os.ReadFile(filepath.Join(fixture, "answers.json"))
		check(t, err)
		check(t, json.Unmarshal(answers, &questions))
		dir := t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS(filepath.Join(fixture, "data"))))
		attached := copyAttachedFiles(t, fixture)
		relocate(t, dir, attachedMark, attached)
		s := serve(t, dir, "--allow-attach", attached)
		run(t, 0, "check", "--url", s.url())
		for _, question := range questions {
			if got := ask(s, question); got != question.Answer {
				t.Errorf("%s: %s %s gives\n%s, not\n%s", fixture, question.Path, question.Body, got, question.Answer)
			}
		}
		s.stop()
		run(t, 0, "check", "--data", dir)
		// The marks are now as this version stores them.
		s.start()
		for _, question := range questions {
			if question.Answer == "duplicate" && ask(s, question) != "duplicate" {
				t.Errorf("%s: after a restart %s is written again", fixture, question.Path)
			}
		}
	}
}
