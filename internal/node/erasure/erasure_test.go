package erasure_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tarn/internal/testkit/tarntest"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/replica"
)

func expectIn(t *testing.T, reply tarntest.Reply, want string) {
	t.Helper()
	if !strings.Contains(reply.Body, want) {
		t.Errorf("got %d %.300s, want %s", reply.Status, reply.Body, want)
	}
}

func TestBadStatementsAndOptionsAreNamed(t *testing.T) {
	s := tarntest.Start(t)
	s.SQL("CREATE TABLE t (id INTEGER); CREATE VIEW v AS FROM t")
	for statement, want := range map[string]string{
		"VACUUM FULL":                                `"commit"`,
		"vacuum full verbose analyze main.T":         `"commit"`,
		"VACUUM FULL t,":                             "write VACUUM FULL [table",
		"VACUUM FULL t (id)":                         "write VACUUM FULL [table",
		"VACUUM (FULL":                               "42601",
		"VACUUM FULL nothing":                        "42P01",
		"VACUUM FULL v":                              "name the tables that it reads",
		"BEGIN; VACUUM FULL; COMMIT":                 "between BEGIN and COMMIT",
		"ALTER TABLE t SET (erase_after='soon')":     "is not a length of time",
		"ALTER TABLE t SET (publish='iceberg')":      "write publish='plain'",
		"ALTER TABLE t RESET (publish, erase_after)": `"commit"`,
	} {
		expectIn(t, s.Do("POST", "/sql", statement), want)
	}
}

// startTransfers keeps moving amounts between accounts whose total is 2000, until stop.
func startTransfers(t *testing.T, options string) (s *tarntest.Server, stop func()) {
	s = tarntest.Start(t, func(c *tarntest.Config) { c.Store.TierEvery, c.Store.Retention = 10*time.Millisecond, time.Hour })
	s.SQL("CREATE TABLE t (id INTEGER PRIMARY KEY, v INTEGER) " + options + "; INSERT INTO t SELECT range, 1 FROM range(2000); CHECKPOINT")
	var writer sync.WaitGroup
	var isOver atomic.Bool
	writer.Go(func() {
		for i := 0; !isOver.Load(); i++ {
			expectIn(t, s.Do("POST", "/sql", fmt.Sprintf("UPDATE t SET v = v + if(id < 1000, 1, -1) WHERE id %% 1000 = %d", i*7%1000)), `"rows":2`)
		}
	})
	return s, func() {
		isOver.Store(true)
		writer.Wait()
	}
}

const totals, wholeTotals = "SELECT count(*) AS n, sum(v) AS total FROM t", `[{"n":2000,"total":2000}]`

func TestReadsAndWritesGoOnDuringAnErasure(t *testing.T) {
	s, stop := startTransfers(t, "")
	defer stop()
	s.SQL("CREATE MATERIALIZED VIEW kept AS " + totals)
	erased := make(chan struct{})
	go func() {
		defer close(erased)
		for range 3 {
			expectIn(t, s.Do("POST", "/sql", "VACUUM FULL t"), `"commit"`)
		}
	}()
	for isOver := false; !isOver; {
		select {
		case <-erased:
			isOver = true
		default:
		}
		expectIn(t, s.Do("POST", "/sql?cache=off", totals), wholeTotals)
		expectIn(t, s.Do("POST", "/sql", totals), wholeTotals)
		expectIn(t, s.Do("POST", "/sql", "FROM kept"), wholeTotals)
		expectIn(t, s.Do("GET", "/lookup/t/7", ""), `"id":7`)
	}
	expectIn(t, s.Do("GET", "/check", ""), `"findings":[]`)
}

func TestAPlainTableIsPublishedWholeWhileItsRowsAreReplaced(t *testing.T) {
	s, stop := startTransfers(t, "WITH (publish='plain')")
	defer stop()
	location := s.Store.Location(s.Store.Head().Catalog.Table("t").ID)
	reader := tarntest.Start(t, tarntest.Attaching(t, location))
	reader.Attach("t", location)
	seen := map[string]bool{}
	for deadline := time.Now().Add(time.Minute); len(seen) < 4; {
		if time.Now().After(deadline) {
			t.Fatalf("only %d versions were published", len(seen))
		}
		reader.Must("POST", "/refresh/t", "")
		expectIn(t, reader.SQL(totals), wholeTotals)
		seen[reader.SQL("SELECT sum(abs(v - 1)) FROM t").Body] = true
	}
	commits, _ := filepath.Glob(filepath.Join(location, "_delta_log", "*.json"))
	for _, path := range commits {
		if text, err := os.ReadFile(path); err != nil || strings.Contains(string(text), "deletionVector") {
			t.Errorf("%s has %s (%v)", path, text, err)
		}
	}
}

func TestAnErasureIsRefusedWhileAViewMayHoldTheRows(t *testing.T) {
	s := tarntest.Start(t)
	s.SQL("CREATE TABLE t (v VARCHAR); INSERT INTO t VALUES ('1')")
	s.SQL("CREATE MATERIALIZED VIEW numbers WITH (refresh='1 day') AS SELECT v::INTEGER AS n FROM t")
	s.SQL("UPDATE t SET v = 'word'")
	expectIn(t, s.Do("POST", "/sql", "VACUUM FULL t"), `\"numbers\" may still hold deleted rows`)
	s.SQL("UPDATE t SET v = '2'; VACUUM FULL t")
	expectIn(t, s.SQL("FROM numbers"), `[{"n":2}]`)
}

func TestATableThatCannotBeErasedHoldsUpNoOther(t *testing.T) {
	s := tarntest.Start(t)
	s.SQL("CREATE TABLE stuck (v VARCHAR); CREATE TABLE t (v VARCHAR); INSERT INTO stuck VALUES ('1')")
	s.SQL("CREATE MATERIALIZED VIEW numbers WITH (refresh='1 day') AS SELECT v::INTEGER AS n FROM stuck")
	s.SQL("UPDATE stuck SET v = 'word'")
	s.SQL("BEGIN; ALTER TABLE stuck SET (erase_after='1 day'); ALTER TABLE t SET (erase_after='1 day'); COMMIT")
	id := s.Store.Head().Catalog.Table("t").ID
	for deadline := time.Now().Add(20 * time.Second); s.Store.Head().Erasures()[id].At == 0; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("the table was not erased")
		}
	}
}

func TestAnErasureEndsThoughLongQueriesOverlap(t *testing.T) {
	s := tarntest.Start(t)
	ctx, end := context.WithTimeout(t.Context(), 20*time.Second)
	var queries sync.WaitGroup
	// Each query lasts until the next has begun, or for over a second.
	var begin func(begun chan struct{})
	begin = func(begun chan struct{}) {
		queries.Go(func() {
			_, _ = s.Executor.Replica.Use(ctx, replica.Request{Catalog: s.Store.Head().Catalog}, func(*instance.Session) error {
				if close(begun); ctx.Err() != nil {
					return nil
				}
				next := make(chan struct{})
				begin(next)
				select {
				case <-next:
				case <-ctx.Done():
				case <-time.After(1100 * time.Millisecond):
				}
				return nil
			})
		})
	}
	first := make(chan struct{})
	begin(first)
	<-first
	if err := s.Executor.Replica.StartAnew(ctx); err != nil {
		t.Error(err)
	}
	end()
	queries.Wait()
}
