package serve_test

import (
	"bytes"
	"fmt"
	"net"
	"runtime"
	"testing"
	"time"

	"tarn/internal/testkit/tarntest"
)

func endless(variant int) string {
	return fmt.Sprintf("SELECT count(*) FROM range(1000000000000000) r(i) WHERE hash(i) = %d", variant)
}

func askWithoutWaiting(t *testing.T, server *tarntest.Server, query string) *net.TCPConn {
	return sendRaw(t, server.Addr, post("/sql", fmt.Sprint("Content-Length: ", len(query)))+query)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("it never came about that %s", what)
		}
	}
}

func fillTheQueue(t *testing.T, server *tarntest.Server) []*net.TCPConn {
	var clients []*net.TCPConn
	for i := range 257 + max(4, 2*runtime.GOMAXPROCS(0)) {
		clients = append(clients, askWithoutWaiting(t, server, endless(i)))
	}
	eventually(t, "a query is refused", func() bool { return server.Executor.Refusals.Load() > 0 })
	return clients
}

func TestAStatementStopsAtItsTimeLimit(t *testing.T) {
	server := tarntest.Start(t)
	server.SQL("CREATE TABLE t (n BIGINT)")
	expect(t, server.Do("POST", "/sql?timeout_ms=100", endless(0)), 504, "timeout_ms")
	expect(t, server.Do("POST", "/sql?timeout_ms=100", "BEGIN; INSERT INTO t VALUES (1); INSERT INTO t "+endless(0)+"; COMMIT"), 504, "timeout_ms")
	expect(t, server.Do("POST", "/sql?timeout_ms=100", "CREATE OR REPLACE TABLE t AS "+endless(0)), 504, "timeout_ms")
	expect(t, server.SQL("INSERT INTO t VALUES (2); FROM t"), 200, `[{"n":2}]`)
	server.Config.Node.QueryTimeout = 100 * time.Millisecond
	server.Restart()
	expect(t, server.Do("POST", "/sql?timeout_ms=600000", endless(0)), 504, "--query-timeout")
}

func TestAFullQueueTurnsQueriesAwayUntilTheirClientsLeave(t *testing.T) {
	server := tarntest.Start(t)
	server.SQL("CREATE TABLE t (id INTEGER PRIMARY KEY); CREATE TABLE other (n INTEGER); INSERT INTO t VALUES (1); SELECT count(*) FROM t")
	clients := fillTheQueue(t, server)
	refused := server.Do("POST", "/sql", endless(len(clients)))
	if expect(t, refused, 429, "waiting"); refused.Header.Get("Retry-After") == "" {
		t.Error("the refusal has no Retry-After")
	}
	expect(t, server.Do("GET", "/lookup/t/1", ""), 200, `"id":1`)
	expect(t, server.Do("POST", "/sql", "SELECT count(*) FROM t"), 200, ":1}")
	expect(t, server.Do("POST", "/sql", "INSERT INTO other SELECT id FROM t"), 200, `"rows":1`)
	for _, client := range clients {
		check(t, client.Close())
	}
	// The time limit is longer than this waits.
	eventually(t, "the queries stop", server.Executor.Idle)
	expect(t, server.Do("POST", "/sql", "SELECT 6 * 7"), 200, "42")
}

// waitingForRuns counts the requests that wait in the result cache.
func waitingForRuns() int {
	stacks := make([]byte, 4<<20)
	return bytes.Count(stacks[:runtime.Stack(stacks, true)], []byte("resultcache.(*Cache[...]).Fetch("))
}

func TestASharedRunOutlivesTheClientThatStartedIt(t *testing.T) {
	server := tarntest.Start(t)
	first := askWithoutWaiting(t, server, endless(0))
	eventually(t, "the query runs", func() bool { return server.Executor.Executions.Load() == 1 })
	second := askWithoutWaiting(t, server, endless(0))
	eventually(t, "both wait for the run", func() bool { return waitingForRuns() == 2 })
	check(t, first.Close())
	eventually(t, "the first has left", func() bool { return waitingForRuns() == 1 })
	// A run that had been stopped would have failed the second, or been started again for the third.
	expect(t, server.Do("POST", "/sql?timeout_ms=300", endless(0)), 504, "timeout_ms")
	if runs := server.Executor.Executions.Load(); runs != 1 || waitingForRuns() != 1 {
		t.Errorf("the query ran %d times, and %d requests wait", runs, waitingForRuns())
	}
	check(t, second.Close())
}
