package s3_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/store"
	"tarn/internal/store/backup"
	"tarn/internal/store/datadir"
	"tarn/internal/testkit/s3test"
	"tarn/internal/testkit/tarntest"
	"tarn/lake"
)

func serveOn(t *testing.T, opener lake.Opener, adjust ...func(*tarntest.Config)) *tarntest.Server {
	t.Helper()
	return tarntest.Start(t, append(adjust, func(c *tarntest.Config) { c.Store.Lake = opener })...)
}

// serveFilled has the ids 1 to 1000 in the lake, each with the value 1.
func serveFilled(t *testing.T, opener lake.Opener, adjust ...func(*tarntest.Config)) *tarntest.Server {
	t.Helper()
	s := serveOn(t, opener, adjust...)
	s.SQL("CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER); INSERT INTO t SELECT i, 1 FROM generate_series(1, 1000) g(i); CHECKPOINT")
	return s
}

func expectTotals(t *testing.T, s *tarntest.Server, rows, sum int) {
	t.Helper()
	if got, want := s.SQL("SELECT count(*) AS n, sum(v) AS s FROM t", "cache=off").Body, fmt.Sprintf(`[{"n":%d,"s":%d}]`, rows, sum); got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func expectReply(t *testing.T, reply tarntest.Reply, status int, part string) {
	t.Helper()
	if reply.Status != status || !strings.Contains(reply.Body, part) {
		t.Fatalf("got %d %s, want %d with %q", reply.Status, reply.Body, status, part)
	}
}

func expectRefusal(t *testing.T, config store.Config, opener lake.Opener, part string) {
	t.Helper()
	config.Lake = opener
	opened, err := store.Open(config)
	if err == nil {
		check(t, opened.Close())
	}
	expectError(t, err, part)
}

func inDir(dir string) func(*tarntest.Config) {
	return func(c *tarntest.Config) { c.Store.Dir = dir }
}

func copyLake(t *testing.T, from, to lake.Opener) {
	source, target := open(t, from), open(t, to)
	names, err := source.List("")
	check(t, err)
	for _, name := range names {
		content, err := get(source, name)
		check(t, errors.Join(err, put(target, name, content)))
	}
}

// serverSuite runs whole servers. Each call of its argument gives another empty place.
var serverSuite = map[string]func(*testing.T, func() lake.Opener){
	"all is rebuilt from the lake and the log": func(t *testing.T, place func() lake.Opener) {
		opener := place()
		s := serveFilled(t, opener, func(c *tarntest.Config) { c.Store.BulkBytes = 100_000 })
		for round := range 6 {
			s.SQL(fmt.Sprintf("UPDATE t SET v = 2 WHERE id %% 10 = %d; CHECKPOINT", round))
			check(t, s.Store.Compactor.Compact(t.Context()))
		}
		s.SQL("INSERT INTO t SELECT i, 1 FROM generate_series(1001, 9000) g(i); DELETE FROM t WHERE id = 9")
		expectReply(t, s.Must("GET", "/tables", ""), 200, fmt.Sprintf(`"location":%q`, open(t, opener).Locate("tables/1")))
		derived := s.Store.DerivedDir()
		s.Stop()
		check(t, os.RemoveAll(derived))
		s.Restart()
		expectTotals(t, s, 8999, 9599)
		expectReply(t, s.Must("GET", "/lookup/t/5", ""), 200, `"v":2`)
		expectReply(t, s.Must("GET", "/check", ""), 200, `"findings":[]`)
	},
	"a check finds what has gone from the store": func(t *testing.T, place func() lake.Opener) {
		opener := place()
		s, other := serveFilled(t, opener), open(t, opener)
		names, err := other.List("tables")
		check(t, err)
		file := names[slices.IndexFunc(names, func(name string) bool { return strings.HasSuffix(name, ".parquet") })]
		check(t, other.Remove(file))
		expectReply(t, s.Must("GET", "/check", ""), 200, file+": stored data is damaged: the file is missing")
	},
	"a Delta log that release 1 damaged is repaired at the start": func(t *testing.T, place func() lake.Opener) {
		opener, dir := place(), t.TempDir()
		check(t, os.CopyFS(dir, os.DirFS("../testdata/damaged_delta_log")))
		copyLake(t, lake.InDirectory(vfs.Default, dir+"/lake"), opener)
		s := serveOn(t, opener, inDir(dir))
		expectReply(t, s.Must("GET", "/check", ""), 200, "62.checkpoint.parquet lacks")
		s.Config.Store.TierEvery, s.Config.Store.Retention = time.Hour, time.Hour
		s.Restart()
		const log = "tables/1/_delta_log"
		other := open(t, opener)
		eventually(t, "the repair has ended", func() bool {
			_, err := get(other, log+"/_last_checkpoint")
			return err == nil
		})
		version := log + "/000000000000000000"
		expectNames(t, other, log, version+"41.json", version+"63.json", version+"64.checkpoint.parquet", version+"64.json", log+"/_last_checkpoint")
		expectReply(t, s.Must("GET", "/check", ""), 200, `"findings":[]`)
		expectTotals(t, s, 938, 939)

		check(t, other.Remove(version+"64.checkpoint.parquet"))
		expectReply(t, s.Must("GET", "/check", ""), 200, "the next tiering round repairs it")
		s.SQL("CHECKPOINT")
		expectReply(t, s.Must("GET", "/check", ""), 200, `"findings":[]`)
	},
	"the wrong lake or none is refused, and a copy is not": func(t *testing.T, place func() lake.Opener) {
		right, foreign, stale, empty := place(), place(), place(), place()
		serveFilled(t, foreign).Stop()
		s := serveFilled(t, right)
		copyLake(t, right, stale)
		s.SQL("UPDATE t SET v = 2; CHECKPOINT")
		s.Restart()
		s.SQL("INSERT INTO t VALUES (0, 5)")
		s.Stop()
		for _, wrong := range []lake.Opener{nil, foreign, stale, empty} {
			expectRefusal(t, s.Config.Store, wrong, "start with --lake "+open(t, right).Locate(""))
		}
		expectNames(t, open(t, empty), "")
		s.Restart()
		expectTotals(t, s, 1001, 2005)
		s.Stop()
		copyLake(t, right, empty)
		s.Config.Store.Lake = empty
		s.Restart()
		expectTotals(t, s, 1001, 2005)
	},
	"a lake moves out of the data directory": func(t *testing.T, place func() lake.Opener) {
		foreign, target := place(), place()
		serveFilled(t, foreign).Stop()
		s := serveFilled(t, nil)
		s.SQL("INSERT INTO t VALUES (0, 5)")
		s.Stop()
		expectRefusal(t, s.Config.Store, foreign, "start without --lake")
		expectRefusal(t, s.Config.Store, target, "start without --lake")
		copyLake(t, lake.InDirectory(vfs.Default, s.Config.Store.Dir+"/lake"), target)
		s.Config.Store.Lake = target
		s.Restart()
		s.SQL("CHECKPOINT")
		expectTotals(t, s, 1001, 1005)
		s.Stop()
		expectRefusal(t, s.Config.Store, nil, "start with --lake")
	},
	"a copy of the data directory cannot write too": func(t *testing.T, place func() lake.Opener) {
		opener, dir := place(), t.TempDir()
		first := serveFilled(t, opener)
		first.Stop()
		check(t, os.CopyFS(dir, os.DirFS(first.Config.Store.Dir)))
		first.Restart()
		second := serveOn(t, opener, inDir(dir))
		second.SQL("INSERT INTO t VALUES (-1, 7); INSERT INTO t VALUES (-2, 7); INSERT INTO t VALUES (-3, 7)")
		first.SQL("INSERT INTO t VALUES (0, 5); CHECKPOINT; DELETE FROM t WHERE id = 1; CHECKPOINT")
		expectReply(t, second.Do("POST", "/sql", "CHECKPOINT"), 503, "another server has written")
		second.Stop()
		expectRefusal(t, second.Config.Store, opener, "another server has written")
		first.Restart()
		expectTotals(t, first, 1000, 1004)
		expectReply(t, first.Must("GET", "/check", ""), 200, `"findings":[]`)
	},
	"a new data directory must take the lake over": func(t *testing.T, place func() lake.Opener) {
		opener := place()
		first := serveFilled(t, opener)
		config := first.Config.Store
		config.Dir = t.TempDir()
		expectRefusal(t, config, opener, "--take-over")
		first.SQL("UPDATE t SET v = 2; CHECKPOINT; DELETE FROM t WHERE id = 1")
		_, err := backup.TakeOver(datadir.Dir{FS: vfs.Default, Path: config.Dir}, opener)
		check(t, err)
		expectReply(t, first.Do("POST", "/sql", "CHECKPOINT"), 503, "another server has written")
		second := serveOn(t, opener, inDir(config.Dir))
		second.SQL("INSERT INTO t VALUES (0, 5); CHECKPOINT")
		expectTotals(t, second, 1001, 2005)
	},
	"a backup is restored into an empty place": func(t *testing.T, place func() lake.Opener) {
		source, target, dir := place(), place(), t.TempDir()
		s := serveFilled(t, source)
		// So many marks are an object of their own.
		for producer := range 65 {
			s.Must("POST", fmt.Sprintf("/append/t?producer=p%d&seq=1", producer), `{"id":1,"v":1}`)
		}
		archive := s.Must("GET", "/backup", "").Body
		restore := func(into lake.Opener, archive string) error {
			_, err := backup.RestoreInto(context.Background(), datadir.Dir{FS: vfs.Default, Path: dir}, into, strings.NewReader(archive))
			return err
		}
		expectError(t, restore(source, archive), "holds a lake already")
		expectError(t, restore(target, archive[:len(archive)-2500]), "cut short")
		check(t, restore(target, archive))
		expectError(t, restore(place(), archive), "not empty")
		restored := serveOn(t, target, inDir(dir))
		restored.SQL("INSERT INTO t VALUES (0, 5); CHECKPOINT")
		expectReply(t, restored.Do("POST", "/append/t?producer=p0&seq=1", `{"id":1,"v":9}`), 200, `"duplicate":true`)
		expectTotals(t, restored, 1001, 1005)
	},
}

func quietly(c *tarntest.Config) { c.Store.Logger = slog.New(slog.NewTextHandler(io.Discard, nil)) }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain until %s", what)
		}
	}
}

func TestReadsAndAnIdleServerMakeNoRequests(t *testing.T) {
	const tierEvery = 10 * time.Millisecond
	bucket := s3test.Start(t)
	s := serveFilled(t, bucket.Lake("l").Open, func(c *tarntest.Config) { c.Store.TierEvery = tierEvery })
	s.SQL("CHECKPOINT")
	before := bucket.Requests.Load()
	for range 20 {
		expectReply(t, s.Must("GET", "/lookup/t/7", ""), 200, `"v":1`)
		expectReply(t, s.SQL("SELECT sum(v) AS s FROM t"), 200, "1000")
		s.Must("GET", "/tables", "")
		// This is what the background does when its time comes.
		check(t, errors.Join(s.Store.Tiering.Checkpoint(), s.Store.Compactor.Compact(t.Context())))
	}
	if made := bucket.Requests.Load() - before; made != 0 {
		t.Errorf("%d requests were made", made)
	}
	expectReply(t, s.Must("GET", "/metrics", ""), 200, fmt.Sprintf("\ntarn_object_requests_total %d\n", before))
}

func TestOutageStopsWritesOnlyAtAFullBacklog(t *testing.T) {
	bucket := s3test.Start(t)
	s := serveFilled(t, bucket.Lake("l").Open, quietly, func(c *tarntest.Config) { c.Store.TierEvery, c.Store.BacklogRows = 10*time.Millisecond, 1000 })
	bucket.Inject(s3test.Down)
	// The executor has yet to load the file that was just written.
	expectTotals(t, s, 1000, 1000)
	s.SQL("CREATE TABLE other (n INTEGER); UPDATE t SET v = 2 WHERE id <= 10")
	rows, reply := 1000, tarntest.Reply{}
	for ; rows < 3000; rows += 100 {
		if reply = s.Do("POST", "/sql", fmt.Sprintf("INSERT INTO t SELECT %d + i, 1 FROM generate_series(1, 100) g(i)", rows)); reply.Status != 200 {
			break
		}
	}
	if rows != 2000 || reply.Status != http.StatusServiceUnavailable && reply.Status != http.StatusTooManyRequests {
		t.Fatalf("at %d rows: %d %s", rows, reply.Status, reply.Body)
	}
	expectTotals(t, s, 2000, 2010)
	expectReply(t, s.Must("GET", "/lookup/t/7", ""), 200, `"v":2`)
	bucket.Inject(nil)
	eventually(t, "writes resume", func() bool { return s.Do("POST", "/sql", "INSERT INTO t VALUES (0, 5)").Status == 200 })
	s.Restart()
	expectTotals(t, s, 2001, 2015)
}

func TestFileThatIsOutOfReachGives503(t *testing.T) {
	bucket := s3test.Start(t)
	place := bucket.Lake("l")
	place.CacheBytes = 0
	s := serveFilled(t, place.Open)
	s.SQL("INSERT INTO t VALUES (0, 5); CHECKPOINT")
	bucket.Inject(s3test.Down)
	expectReply(t, s.Do("POST", "/sql", "SELECT sum(v) FROM t"), 503, "s3://bucket/l/tables/1/")
	expectReply(t, s.Must("GET", "/lookup/t/7", ""), 200, `"v":1`)
	bucket.Inject(nil)
	expectTotals(t, s, 1001, 1005)
}

// The store goes down at each request of a round in turn, having carried that request out.
func TestRoundSurvivesAnOutageAtEveryRequest(t *testing.T) {
	bucket := s3test.Start(t)
	s := serveFilled(t, bucket.Lake("l").Open, quietly)
	sum := 1000
	for at, reached := int64(1), true; reached; at++ {
		s.SQL(fmt.Sprintf("UPDATE t SET v = 2 WHERE id = %d", at))
		sum++
		var seen atomic.Int64
		bucket.Inject(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			switch n := seen.Add(1); {
			case n < at:
				store.ServeHTTP(w, r)
			case n == at:
				s3test.LoseAnswer(w, r, store)
			default:
				s3test.Down(w, r, store)
			}
		})
		_ = s.Store.Tiering.Checkpoint()
		bucket.Inject(nil)
		if reached = seen.Load() >= at; at%2 == 0 {
			s.SQL("CHECKPOINT")
		}
		s.Restart()
		expectReply(t, s.Must("GET", "/check", ""), 200, `"findings":[]`)
		expectTotals(t, s, 1000, sum)
		s.SQL("CHECKPOINT")
	}
}
