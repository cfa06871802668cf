package attach_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"tarn/internal/testkit/s3test"
	"tarn/internal/testkit/tarntest"
	"tarn/lake/delta"
	"tarn/lake/s3"
)

// bucketLake is a server that may attach what is under s3://bucket/in.
type bucketLake struct {
	*lake
	bucket *s3test.Server
	copies string
}

func startBucketLake(t *testing.T, cacheBytes int64, adjust ...func(*tarntest.Config, *s3test.Server)) bucketLake {
	t.Parallel()
	bucket := s3test.Start(t)
	sources, err := s3.Attachable{Settings: bucket.Settings(), Prefixes: []string{"s3://bucket/in/"}, CacheBytes: cacheBytes}.Open(t.TempDir(), new(atomic.Int64))
	check(t, err)
	server := tarntest.Start(t, func(c *tarntest.Config) {
		c.Executor.AttachDirs, c.Executor.Buckets, c.Node.Attach.Buckets = sources.Dirs(), sources, sources
		for _, change := range adjust {
			change(c, bucket)
		}
	})
	return bucketLake{&lake{Server: server, t: t}, bucket, sources.Dirs()[0]}
}

func (l bucketLake) upload(key, query string) { l.bucket.Put(key, []byte(l.parquet(query))) }

func (l bucketLake) requestsOf(work func()) int64 {
	before := l.bucket.Requests.Load()
	work()
	return l.bucket.Requests.Load() - before
}

func TestAPrefixIsAttachedAsADirectoryIs(t *testing.T) {
	l := startBucketLake(t, 1<<20)
	l.upload("in/t/day=2026-01-01/a [*] +%41é.parquet", "SELECT 1 AS id, 'a' AS v")
	l.upload("in/t/day=2026-01-02/000_0", "SELECT 2 AS id, 'b' AS v, 5 AS more")
	l.upload("in/t/_temporary/a.parquet", "SELECT 8 AS id")
	l.upload("in/t2/a.parquet", "SELECT 9 AS id")
	for key, content := range map[string]string{"in/t/": "", "in/t/day=2026-01-01": "", "in/t/_SUCCESS": "", "in/t/notes": "not Parquet"} {
		l.bucket.Put(key, []byte(content))
	}
	l.Attach("t", "s3://bucket/in/t/", "id")
	l.Attach("one", "s3://bucket/in/t2/a.parquet")
	reads := func() {
		l.expect("/lookup/t/2", `[{"id":2,"v":"b","more":5,"day":"2026-01-02"}]`)
		l.expect("SELECT sum(id) AS s FROM (SELECT id FROM t UNION ALL FROM one)", `[{"s":12}]`)
	}
	if poll, read := l.requestsOf(func() { l.refresh("t") }), l.requestsOf(reads); poll != 1 || read != 0 {
		t.Errorf("a refresh without a change took %d requests, and reads %d", poll, read)
	}
	l.bucket.Inject(s3test.Down)
	l.refused(l.Do("POST", "/refresh/t", ""), 503, "s3://bucket/in/t")
	reads()
	l.bucket.Inject(nil)

	// This has the size of the old one, and most likely its second.
	l.upload("in/t/day=2026-01-02/000_0", "SELECT 2 AS id, 'c' AS v, 5 AS more")
	l.bucket.Delete("in/t/day=2026-01-01/a [*] +%41é.parquet")
	l.refresh("t")
	l.restartWithoutDerived()
	l.expect("/lookup/t/1", `[]`)
	l.expect("SELECT id, v FROM t", `[{"id":2,"v":"c"}]`)
}

func TestTableLargerThanTheCache(t *testing.T) {
	const room = 40_000
	l := startBucketLake(t, room)
	var total int
	for i := range 20 {
		content := l.parquet(fmt.Sprintf("SELECT range AS id, hash(range) AS h FROM range(%d, %d)", 1000*i, 1000*i+1000))
		l.bucket.Put(fmt.Sprintf("in/t/%d/%d.parquet", i/2, i), []byte(content))
		total += len(content)
	}
	l.Attach("t", "s3://bucket/in/t", "id")
	l.expect("/lookup/t/19999?columns=id", `[{"id":19999}]`)
	l.refused(l.Do("POST", "/sql", "SELECT count(*) FROM t"), 400, "raise --file-cache-gb, or attach with --copy")
	l.Must("POST", "/attach/copied", `{"path":"s3://bucket/in/t","copy":true}`)
	l.expect("SELECT count(DISTINCT id) AS d, count(*) AS n FROM copied", `[{"d":20000,"n":20000}]`)

	// Each of these fits the cache, but no two do.
	for i := range 4 {
		l.Attach(fmt.Sprint("part", i), fmt.Sprint("s3://bucket/in/t/", i))
	}
	var readers sync.WaitGroup
	for i := range 12 {
		readers.Go(func() {
			if reply := l.Do("POST", "/sql?cache=off", fmt.Sprintf("SELECT min(id) AS m FROM part%d", i%4)); reply.Body != fmt.Sprintf(`[{"m":%d}]`, i%4*2000) {
				t.Errorf("part %d gave %s", i%4, reply.Body)
			}
		})
	}
	readers.Wait()
	var held int64
	check(t, filepath.Walk(l.copies, func(_ string, info fs.FileInfo, err error) error {
		if err == nil && !info.IsDir() {
			held += info.Size()
		}
		return err
	}))
	if total/5 <= room || held > room {
		t.Errorf("the table has %d bytes, and the cache %d", total, held)
	}

	// An object that has changed, and has no copy, is noticed by the query that needs it.
	l.expect("SELECT count(*) AS n FROM part1", `[{"n":2000}]`)
	l.upload("in/t/0/0.parquet", "SELECT -1::BIGINT AS id, 0::UBIGINT AS h")
	l.bucket.Delete("in/t/0/1.parquet")
	l.expect("SELECT list(id) AS ids FROM part0", `[{"ids":[-1]}]`)
}

func TestDownloadOutlastsAQueryThatGivesUp(t *testing.T) {
	l := startBucketLake(t, 1<<20)
	l.upload("in/t/a.parquet", "SELECT 1 AS id")
	l.Attach("t", "s3://bucket/in/t")
	sources, err := s3.Attachable{Settings: l.bucket.Settings(), Prefixes: []string{"s3://bucket"}, CacheBytes: 1 << 20}.Open(l.copies, new(atomic.Int64))
	check(t, err)
	l.Config.Executor.Buckets = sources
	l.Restart()
	arrived, slow := make(chan struct{}, 10), make(chan struct{})
	l.bucket.Inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		arrived <- struct{}{}
		<-slow
		store.ServeHTTP(w, r)
	})
	for len(arrived) == 0 {
		l.refused(l.Do("POST", "/sql?timeout_ms=200", "FROM t"), 504, "")
	}
	close(slow)
	if l.expect("FROM t", `[{"id":1}]`); len(arrived) != 1 {
		t.Errorf("one file took %d requests", len(arrived))
	}
}

func TestOwnTableInABucketIsAttachedAsDelta(t *testing.T) {
	l := startBucketLake(t, 1<<20, func(c *tarntest.Config, bucket *s3test.Server) {
		c.Store.Lake, c.Store.Retention = bucket.Lake("in/lake").Open, 1<<50
	})
	l.SQL("CREATE TABLE t (id BIGINT PRIMARY KEY, v INTEGER); INSERT INTO t SELECT range, 0 FROM range(100); CHECKPOINT")
	l.Attach("d", l.table("t").Location, "id")
	// This many versions bring a checkpoint.
	for round := range 23 {
		l.SQL(fmt.Sprintf("UPDATE t SET v = 1 WHERE id = %d; CHECKPOINT", round))
	}
	if status := l.refresh("d"); status.Format != "delta" || status.Path != "s3://bucket/in/lake/tables/1" {
		t.Errorf("got %+v", status.Status)
	}
	l.expect("SELECT count(*) AS n, sum(v) AS s FROM d", `[{"n":100,"s":23}]`)
	l.expect("/lookup/d/22", `[{"id":22,"v":1}]`)
}

func TestRefusalsInABucket(t *testing.T) {
	l := startBucketLake(t, 1<<20)
	l.upload("inner/a.parquet", "SELECT 1 AS id")
	for _, path := range []string{"s3://bucket", "s3://bucket/inner", "s3://other/in"} {
		l.refused(l.tryAttach(path, ""), 403, "--allow-attach")
	}
	l.refused(l.tryAttach("s3://bucket/in/../inner", ""), 400, "has a part")
	if made := l.bucket.Requests.Load(); made != 0 {
		t.Errorf("%d requests were made", made)
	}
	l.refused(l.tryAttach(l.copies, ""), 403, "--allow-attach")
	l.refused(l.tryAttach("s3://bucket/in/none", ""), 400, "holds no Parquet file")
	l.bucket.Put("in/bad/a.parquet", []byte("this is not Parquet at all"))
	l.refused(l.tryAttach("s3://bucket/in/bad", ""), 400, "s3://bucket/in/bad/a.parquet")
	l.bucket.Put("in/odd//a.parquet", nil)
	l.refused(l.tryAttach("s3://bucket/in/odd", ""), 400, "rename or remove it")

	l.upload("in/d/part/a.parquet", "SELECT 1 AS id")
	commit := func(path string) {
		actions := []string{protocol(""), metadata("none", "", field("id", "", `"long"`)), fmt.Sprintf(`{"add":{"path":%q}}`, path)}
		l.bucket.Put("in/d/_delta_log/"+delta.CommitName(0), []byte(strings.Join(actions, "\n")))
	}
	for path, want := range map[string]struct {
		status int
		words  string
	}{
		"s3://bucket/inner/a.parquet": {403, "--allow-attach"}, "../../inner/a.parquet": {400, "has a part"},
		os.DevNull: {400, "not in a bucket"}, "missing.parquet": {400, "cannot be read"},
	} {
		commit(path)
		l.refused(l.tryAttach("s3://bucket/in/d", ""), want.status, want.words)
	}
	commit("s3a://bucket/in/d/part/a.parquet")
	l.refused(l.tryAttach("s3://bucket/in/d/part", ""), 400, "a part of the Delta table s3://bucket/in/d,")
	l.Attach("d", "s3://bucket/in/d")
	l.expect("FROM d", `[{"id":1}]`)

	l.Config.Executor.Buckets, l.Config.Node.Attach.Buckets = nil, nil
	l.Restart()
	l.refused(l.Do("POST", "/sql", "FROM d"), 403, "--allow-attach")
	l.refused(l.Do("POST", "/refresh/d", ""), 403, "--allow-attach")
}
