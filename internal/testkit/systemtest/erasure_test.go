package systemtest

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tarn/internal/testkit/natstest"
	"tarn/internal/testkit/s3test"
)

// The secret repeats nothing, so no compression hides it. Values start otherwise, since an index leaves out a shared start.
const secret = "QJXZ7KW2VY4MB6HF"

// holders lists the files under some directories that have the secret.
func holders(t *testing.T, dirs ...string) (found []string) {
	t.Helper()
	for _, dir := range dirs {
		check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			var content []byte
			if err == nil && entry.Type().IsRegular() {
				content, err = os.ReadFile(path)
			}
			if bytes.Contains(content, []byte(secret)) {
				found = append(found, strings.TrimPrefix(path, dir))
			}
			if errors.Is(err, fs.ErrNotExist) {
				return nil
			}
			return err
		}))
	}
	return found
}

func expectHolders(t *testing.T, found []string, places ...string) {
	t.Helper()
	for _, place := range places {
		if !slices.ContainsFunc(found, func(path string) bool { return strings.Contains(path, place) }) {
			t.Fatalf("the search would not find the value in %s, but only in %v", place, found)
		}
	}
}

func awaitErased(t *testing.T, dirs ...string) {
	t.Helper()
	var found []string
	defer func() {
		if found != nil {
			t.Logf("it is in %v", found)
		}
	}()
	eventually(t, "no file has the value", func() bool {
		found = holders(t, dirs...)
		return found == nil
	})
}

// storeSecrets puts the secret in keys, second keys, bounds of files, groups, joins and a keyless table.
func (s *server) storeSecrets() {
	s.sql(`CREATE TABLE people (name VARCHAR PRIMARY KEY, email VARCHAR, n INTEGER);
		CREATE TABLE notes (name VARCHAR, note VARCHAR);
		INSERT INTO people SELECT 'p' || range, range || '@example.com', 1 FROM range(3000);
		INSERT INTO people VALUES ('z` + secret + `', 'a', 1), ('kept', 'z` + secret + `', 1);
		INSERT INTO notes VALUES ('p1', 'x'), ('kept', 'z` + secret + `')`)
	s.sql("CREATE INDEX by_email ON people (email)")
	s.sql("CREATE MATERIALIZED VIEW emails WITH (key='email') AS SELECT email, max(name) AS last, count(*) AS n FROM people GROUP BY 1")
	s.sql("CREATE MATERIALIZED VIEW noted AS SELECT name, email, note FROM people JOIN notes USING (name)")
	s.sql("CHECKPOINT")
	s.sql("INSERT INTO people VALUES ('late', 'y" + secret + "', 1)")
}

func (s *server) readSecrets() {
	expectIn(s.t, s.must("/sql?cache=off", "SELECT max(name), max(email), (SELECT max(note) FROM noted) FROM people"), secret)
}

func (s *server) deleteSecrets() {
	s.sql("DELETE FROM people WHERE name LIKE 'z%' OR name = 'late'; UPDATE people SET email = 'b' WHERE name = 'kept'; DELETE FROM notes WHERE name = 'kept'")
}

func (s *server) expectTheRest() {
	s.t.Helper()
	const counts = "SELECT (SELECT count(*) FROM people) AS p, (SELECT sum(n) FROM emails) AS e, (SELECT count(*) FROM noted) AS n"
	expectIn(s.t, s.must("/sql?cache=off", counts), `[{"p":3001,"e":3001,"n":1}]`)
	expectIn(s.t, s.must("/lookup/people/b?index=by_email", ""), `"name":"kept"`)
	expectIn(s.t, s.must("/lookup/emails/b", ""), `"last":"kept"`)
	expectIn(s.t, s.must("/check", ""), `"findings":[]`)
}

func TestVacuumFullLeavesNoByteOfADeletedRow(t *testing.T) {
	t.Parallel()
	dir, backups := t.TempDir(), t.TempDir()
	s := serve(t, dir, "--retain", "1s")
	s.storeSecrets()
	s.readSecrets()
	s.sql("CREATE TABLE many AS SELECT if(range = 7, '" + secret + "', 'x') AS v FROM range(150000); CHECKPOINT")
	eventually(t, "the executor has saved its copy", func() bool {
		s.must("/sql?cache=off", "SELECT max(v) FROM many")
		return slices.ContainsFunc(holders(t, filepath.Join(dir, "derived")), func(path string) bool { return strings.HasSuffix(path, ".duckdb") })
	})
	s.sql("DELETE FROM many WHERE v <> 'x'")
	s.sql("INSERT INTO people VALUES ('z2" + secret + "', 'c', 1)")
	s.deleteSecrets()
	expectHolders(t, holders(t, dir), "/log/", ".parquet", ".ids", "_delta_log", "derived/index/", ".duckdb")
	s.sql("VACUUM FULL people, notes, many")
	run(t, 0, "backup", filepath.Join(backups, "tarn.tar"), "--url", s.url())
	if found := holders(t, backups, filepath.Join(dir, "derived"), filepath.Join(dir, "log")); found != nil {
		t.Errorf("the value is still in %v", found)
	}
	s.expectTheRest()
	awaitErased(t, dir)
	s.kill()
	s.start()
	s.expectTheRest()
}

func TestVacuumFullOfEverythingReachesDroppedTablesAndTheColumnsOfRewrittenRows(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := serve(t, dir, "--retain", "1s")
	s.sql(fmt.Sprintf(`CREATE TABLE gone (k VARCHAR PRIMARY KEY); INSERT INTO gone VALUES ('z%s');
		CREATE TABLE t (id INTEGER PRIMARY KEY, v VARCHAR); INSERT INTO t VALUES (1, 'z%[1]s'); CHECKPOINT`, secret))
	s.sql("DROP TABLE gone; ALTER TABLE t DROP v; UPDATE t SET id = id")
	expectHolders(t, holders(t, dir), ".parquet", "derived/index/")
	s.sql("VACUUM FULL")
	awaitErased(t, dir)
	expectIn(t, s.must("/lookup/t/1", ""), `{"id":1}`)
}

func TestATableErasesByItselfOnEveryNodeAndInABucket(t *testing.T) {
	t.Parallel()
	bucket := s3test.Start(t)
	c := &cluster{t: t, nats: natstest.Start(t, "always"), env: bucket.Environ(), flags: []string{"--lake", "s3://bucket/l", "--retain", "1s"}}
	c.add(2)
	leader, followers := c.roles()
	leader.storeSecrets()
	inBucket := func() bool {
		return slices.ContainsFunc(bucket.Keys(), func(key string) bool { return bytes.Contains(bucket.Get(key), []byte(secret)) })
	}
	for _, n := range c.nodes {
		n.readSecrets()
		eventually(t, "the index has the value", func() bool { return holders(t, filepath.Join(n.dir, "derived/index")) != nil })
		expectHolders(t, holders(t, n.dir), "derived/lake/")
	}
	if !inBucket() {
		t.Fatal("the search does not find the value in the bucket")
	}
	followers[0].sql("ALTER TABLE people SET (erase_after='2 seconds'); ALTER TABLE notes SET (erase_after='2 seconds')")
	followers[0].deleteSecrets()
	awaitErased(t, leader.dir, followers[0].dir)
	eventually(t, "no object has the value", func() bool { return !inBucket() })
	followers[0].sql("VACUUM FULL people")
	for _, n := range c.nodes {
		n.expectTheRest()
	}
}

func TestVacuumFullOfATableReachesItsDroppedSecondKey(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := serve(t, dir)
	// The second key comes to share a file of the index with tables that are not erased, and none with its own.
	const filler = `CREATE TABLE %s (id INTEGER PRIMARY KEY, v VARCHAR);
		INSERT INTO %[1]s SELECT i, string_agg(sha256(i || ' ' || j)) FROM range(3000) a(i), range(30) b(j) GROUP BY i`
	s.sql("CREATE TABLE t (id INTEGER PRIMARY KEY, v VARCHAR); INSERT INTO t VALUES (1, 'z" + secret + "')")
	s.sql(fmt.Sprintf(filler, "earlier"))
	s.sql("CREATE INDEX by_v ON t (v)")
	s.sql(fmt.Sprintf(filler, "later"))
	s.sql("VACUUM FULL; DROP INDEX by_v; DELETE FROM t")
	expectHolders(t, holders(t, dir), "derived/index/")
	s.sql("VACUUM FULL t")
	awaitErased(t, filepath.Join(dir, "derived"))
}
