package attach_test

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"tarn/internal/testkit/tarntest"
)

func TestADirectoryAsWritersLeaveIt(t *testing.T) {
	l := startLake(t)
	stray := l.parquet("SELECT 99 AS id")
	l.write("t/day=2026-01-01/city=a%2Fb c+d/part-0.snappy.parquet", "SELECT 1::INTEGER AS id, 'x' AS Name, {'a': 1} AS s, 7 AS file_index")
	l.write("t/day=2026-01-02/city=__HIVE_DEFAULT_PARTITION__/000000_0", "SELECT 2::BIGINT AS ID, 1.5::DOUBLE AS extra, {'b': 'y'} AS s")
	l.write("t/day=2026-01-02/city=O'Neil [1]*/it's?.parquet", "SELECT 3 AS id, TIMESTAMP_NS '2026-01-02 03:04:05.000006' AS at")
	l.write("t/day=2026-01-03/city=007/empty.parquet", "SELECT 4 AS id WHERE false")
	for _, name := range []string{"_temporary/0/part-1.parquet", ".spark-staging/a.parquet", ".part-0.parquet.crc", "a.parquet.tmp", "day=2026-01-03/city=007/tmp_empty.parquet"} {
		l.put("t/"+name, stray)
	}
	l.put("t/_SUCCESS", "")
	l.put("t/README.md", "Rows of ours.")
	l.put("t/growing.parquet", stray[:len(stray)/2])
	check(t, os.Symlink(l.path("t"), l.path("t/loop")))
	l.Attach("t", l.path("t"), "id")

	l.expect("FROM t ORDER BY id", `[{"id":1,"Name":"x","s":{"a":1,"b":null},"file_index":7,"at":null,"extra":null,"day":"2026-01-01","city":"a/b c+d"},`+
		`{"id":2,"Name":null,"s":{"a":null,"b":"y"},"file_index":null,"at":null,"extra":1.5,"day":"2026-01-02","city":null},`+
		`{"id":3,"Name":null,"s":null,"file_index":null,"at":"2026-01-02T03:04:05.000006","extra":null,"day":"2026-01-02","city":"O'Neil [1]*"}]`)
	l.expect("/lookup/t/3?columns=city,day", `[{"city":"O'Neil [1]*","day":"2026-01-02"}]`)
	if source := l.table("t").Source; source.Files != 4 || !slices.Equal(source.Unfinished, []string{l.path("t/growing.parquet")}) {
		t.Errorf("got %+v", source)
	}
	l.put("t/growing.parquet", stray)
	l.refresh("t")
	l.expect("/lookup/t/99?columns=id,day", `[{"id":99,"day":null}]`)
}

func TestPartitionTypes(t *testing.T) {
	l := startLake(t)
	l.write("t/n=-5/code=01/flag=true/at=2026-01-02 03%3A04%3A05/_hidden=%/a.parquet", "SELECT 1 AS id")
	l.write("t/n=7/code=12/flag=false/at=__HIVE_DEFAULT_PARTITION__/_hidden=/a.parquet", "SELECT 2 AS id")
	l.Attach("t", l.path("t"), "n", "id")
	l.expect("FROM t ORDER BY id", `[{"id":1,"n":-5,"code":"01","flag":true,"at":"2026-01-02T03:04:05","_hidden":"%"},{"id":2,"n":7,"code":"12","flag":false,"at":null,"_hidden":""}]`)
	l.write("m/month=10/at=2026-01-02 03%3A04%3A05+01/a.parquet", "SELECT 1 AS id")
	l.write("m/month=9/at=2026-01-02 03%3A04%3A05.000Z/a.parquet", "SELECT 1 AS id")
	l.Attach("m", l.path("m"), "id")
	l.expect("/lookup/m/1", `[{"id":1,"month":10,"at":"2026-01-02T02:04:05Z"}]`)
	l.write("t/n=seven/a.parquet", "SELECT 3 AS id")
	l.refresh("t")
	l.expect("/lookup/t/7,2?columns=n", `[{"n":"7"}]`)
}

func TestQueriesSkipFiles(t *testing.T) {
	l := startLake(t)
	for day := range 8 {
		l.write(fmt.Sprintf("t/day=%d/a.parquet", day), fmt.Sprintf("SELECT range + %d AS n FROM range(1000)", 1000*day))
	}
	l.Attach("t", l.path("t"))
	for filter, want := range map[string]string{"day = 0": "1", "day IN (0, 5)": "2", "day < 3": "3", "n < 1500": "2", "true": "8"} {
		plan := l.SQL("EXPLAIN ANALYZE SELECT sum(n) FROM t WHERE " + filter).Body
		if got := regexp.MustCompile(`Row Groups Scanned: (\d+)`).FindStringSubmatch(plan); got == nil || got[1] != want {
			t.Errorf("%s: scanned %v, want %s row groups", filter, got, want)
		}
	}
}

func TestAChangeIsOneCommit(t *testing.T) {
	l := startLake(t)
	l.write("t/a.parquet", "SELECT 1 AS id, 10 AS n")
	l.Attach("t", l.path("t"), "id")
	const total = "SELECT sum(n) AS n FROM t"
	l.expect(total, `[{"n":10}]`)
	before := l.refresh("t").Commit
	l.write("t/b.parquet", "SELECT 2 AS id, 5 AS n")
	l.write("t/c.parquet", "SELECT 1 AS id, 20 AS n")
	if reply := l.SQL(total); reply.Cache() != "hit" {
		t.Errorf("a refresh that found nothing left the answer a %s", reply.Cache())
	}
	l.expect(total, `[{"n":10}]`)
	l.expect("/lookup/t/2", `[]`)
	if after := l.refresh("t"); after.Commit != before+1 || after.Rows != 2 || after.DuplicateKeys != 1 {
		t.Errorf("got %+v %+v after commit %d", after, after.Status, before)
	}
	l.expect(total, `[{"n":25}]`)
	if reply := l.SQL("SELECT n FROM t WHERE id = 1"); reply.Cache() != "lookup" || reply.Body != `[{"n":20}]` {
		t.Errorf("got %s %s", reply.Cache(), reply.Body)
	}
}

func TestOnlyTheDifferenceIsRead(t *testing.T) {
	l := startLake(t)
	l.write("t/a.parquet", "SELECT 1 AS id")
	l.Attach("t", l.path("t"), "id")
	// The old file becomes unreadable, in a way that its size and time do not show.
	info, err := os.Stat(l.path("t/a.parquet"))
	check(t, err)
	check(t, os.WriteFile(l.path("t/a.parquet"), make([]byte, info.Size()), 0o600))
	check(t, os.Chtimes(l.path("t/a.parquet"), info.ModTime(), info.ModTime()))
	l.write("t/b.parquet", "SELECT 2 AS id")
	l.refresh("t")
	l.expect("/lookup/t?prefix=true", `[{"id":1},{"id":2}]`)
}

func TestFilesThatChangeUnderAQuery(t *testing.T) {
	for _, copied := range []string{"false", "true"} {
		t.Run("copy="+copied, func(t *testing.T) {
			l := startLake(t)
			l.write("t/a.parquet", "SELECT 1 AS id")
			l.write("t/b.parquet", "SELECT 2 AS id")
			l.write("t/c.parquet", "SELECT 3 AS id")
			l.Must("POST", "/attach/t", `{"path":"`+l.path("t")+`","key":["id"],"copy":`+copied+`}`)
			l.remove("t/a.parquet")
			// Declaring a view reads no file.
			l.SQL("CREATE VIEW v AS SELECT sum(id) AS n FROM t; CREATE TABLE sink (n INTEGER)")
			l.write("t/b.parquet", "SELECT 20 AS id")
			if copied == "true" {
				l.expect("FROM v", `[{"n":6}]`)
				l.refresh("t")
			}
			l.SQL("INSERT INTO sink FROM v")
			l.expect("FROM sink", `[{"n":23}]`)
			l.expect("/lookup/t?prefix=true", `[{"id":3},{"id":20}]`)

			l.put("t/c.parquet", "PAR1 and no more yet")
			l.refused(l.Do("POST", "/refresh/t", ""), 503, "c.parquet is being written again")
			l.expect("/lookup/t/3", `[{"id":3}]`)
			if copied == "true" {
				l.expect("FROM v", `[{"n":23}]`)
			} else {
				l.refused(l.Do("POST", "/sql?cache=off", "FROM v"), 503, "c.parquet of attached table")
			}
			if failure := l.table("t").Source.Error; !strings.Contains(failure, "being written") {
				t.Errorf("the table's error is %q", failure)
			}
		})
	}
}

func TestPolling(t *testing.T) {
	l := startLake(t, func(c *tarntest.Config) { c.Node.Attach.PollEvery = 10 * time.Millisecond })
	l.write("a.parquet", "SELECT 1 AS id")
	l.Attach("t", l.path("a.parquet"), "id")
	commit := l.Store.Head().Commit
	l.write("a.parquet", "SELECT 2 AS id, 'new' AS more")
	l.expect(fmt.Sprintf("/lookup/t?prefix=true&after=%d", commit+1), `[{"id":2,"more":"new"}]`)
}

func TestAttachedTablesAreReadOnly(t *testing.T) {
	l := startLake(t)
	content := l.parquet("SELECT 1 AS id, 2 AS n")
	l.put("t/a.parquet", content)
	l.Attach("t", l.path("t"), "id")
	for _, statement := range []string{"INSERT INTO t VALUES (2, 2)", "UPDATE t SET n = 3 WHERE id = 1", "DELETE FROM t", "TRUNCATE t", "ALTER TABLE t ADD x INTEGER"} {
		l.refused(l.Do("POST", "/sql", statement), 400, "read-only")
	}
	l.refused(l.Do("POST", "/append/t", `{"id":2}`), 400, "read-only")
	l.refused(l.Do("POST", "/sql", "FROM read_parquet('"+l.path("t/a.parquet")+"')"), 400, "not allowed")
	l.refused(l.Do("POST", "/sql", "FROM '"+l.path("t/a.parquet")+"'"), 400, "cannot read files")
	if got := l.table("t").Bytes; got != int64(len(content)) {
		t.Errorf("the table has %d bytes, and its file %d", got, len(content))
	}
	l.SQL("CREATE TABLE own AS FROM t; DROP TABLE t; CHECKPOINT")
	l.expect("FROM own", `[{"id":1,"n":2}]`)
	l.refused(l.Do("POST", "/refresh/own", ""), 400, "not attached")
	if kept, err := os.ReadFile(l.path("t/a.parquet")); err != nil || string(kept) != content {
		t.Errorf("detaching changed the file: %v", err)
	}
}

func TestRefusals(t *testing.T) {
	l, outside := startLake(t), t.TempDir()
	rows := l.parquet("SELECT 1 AS id, [1] AS list")
	check(t, os.WriteFile(outside+"/a.parquet", []byte(rows), 0o600))
	check(t, os.Symlink(outside, l.path("out")))
	for _, dir := range []string{"good", "linked", "nested", "iceberg", "broken", "mixed"} {
		l.put(dir+"/a.parquet", rows)
	}
	check(t, os.Symlink(outside+"/a.parquet", l.path("linked/b.parquet")))
	l.put("nested/inner/_delta_log/x", "")
	l.put("iceberg/metadata/v1.metadata.json", "{}")
	l.put("broken/b.parquet", "PAR1 nothing but its ends are right PAR1")
	l.write("mixed/b.parquet", "SELECT {'a': 1} AS list")
	l.write("dates/a.parquet", "SELECT DATE '2026-01-01' AS v")
	l.write("dates/b.parquet", "SELECT 1 AS v")
	l.put("nested/inner/p=1/a.parquet", rows)
	l.put("text/a.csv", "id\n1\n")
	for _, path := range []string{outside, outside + "/missing", l.path("out"), l.path("linked"), l.dir + "/../", l.dir + "x"} {
		l.refused(l.tryAttach(path, ""), 403, "--allow-attach")
	}
	for name, words := range map[string]string{
		"missing": "no such file", "nested": "Delta table inside", "iceberg": "Iceberg", "broken": "b.parquet", "mixed": "b.parquet has it as STRUCT",
		"dates": "in other files, and", "nested/inner/p=1": "a part of the Delta table", "text": "holds no Parquet file", "text/a.csv": "not a whole Parquet file",
	} {
		l.refused(l.tryAttach(l.path(name), ""), 400, words)
	}
	l.refused(l.tryAttach("good", ""), 400, "absolute")
	l.refused(l.tryAttach(l.path("good"), `,"key":["nope"]`), 400, "not among the columns")
	l.refused(l.tryAttach(l.path("good"), `,"key":["list"]`), 400, "cannot be part of a primary key")
	l.refused(l.tryAttach(l.path("good"), `,"keys":["id"]`), 400, "unknown field")
	l.expect("/tables", "[]")

	l.Attach("refused", l.path("good"))
	l.refused(l.tryAttach(l.path("good"), ""), 400, "already exists")
	tarntest.Attaching(t)(&l.Config)
	l.Restart()
	l.refused(l.Do("POST", "/sql", "FROM refused"), 400, "--allow-attach")
	l.refused(l.Do("POST", "/refresh/refused", ""), 403, "--allow-attach")
}
