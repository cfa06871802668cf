package node_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"tarn/internal/testkit/tarntest"
)

// Transfers read what they change, while the schema of their table changes under them.
func TestConcurrentTransfersLoseNothing(t *testing.T) {
	const writers, transfers = 4, 15
	server := tarntest.Start(t)
	server.SQL("CREATE TABLE source (id INTEGER PRIMARY KEY, n INTEGER); CREATE TABLE sink (n INTEGER); INSERT INTO source VALUES (1, 1000)")
	var all sync.WaitGroup
	repeat := func(statement func(round int) string, want string) {
		all.Go(func() {
			for round := range transfers {
				if reply := server.Do("POST", "/sql", statement(round)); reply.Status != 200 || !strings.Contains(reply.Body, want) {
					t.Errorf("%s gave %d %s, want %s", statement(round), reply.Status, reply.Body, want)
				}
			}
		})
	}
	for range writers {
		repeat(func(int) string {
			return "BEGIN; UPDATE source SET n = n - 1; INSERT INTO sink (n) SELECT n FROM source; COMMIT"
		}, `"rows":2`)
	}
	repeat(func(round int) string { return fmt.Sprintf("ALTER TABLE sink ADD c%d INTEGER", round) }, "commit")
	repeat(func(int) string { return "SELECT n + (SELECT count(*) FROM sink) AS total FROM source" }, `[{"total":1000}]`)
	all.Wait()
	if got, want := server.SQL("SELECT count(DISTINCT n) AS n FROM sink").Body, fmt.Sprintf(`[{"n":%d}]`, writers*transfers); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestConcurrentAppendsCreateATableOnce(t *testing.T) {
	server := tarntest.Start(t)
	var all sync.WaitGroup
	for id := range 8 {
		all.Go(func() {
			if reply := server.Do("POST", "/append/t?create=true&key=id", fmt.Sprintf(`{"id":%d}`, id)); reply.Status != 200 {
				t.Errorf("got %d %s", reply.Status, reply.Body)
			}
		})
	}
	if all.Wait(); server.SQL("SELECT count(*) AS n FROM t").Body != `[{"n":8}]` {
		t.Error("rows are missing")
	}
}
