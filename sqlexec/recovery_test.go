package sqlexec_test

import (
	"bytes"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"tarn/internal/testkit/tarntest"
)

const (
	fillTable = "CREATE TABLE t AS SELECT i, md5(i::VARCHAR) AS s FROM range(50000) r(i)"
	readTable = "SELECT count(DISTINCT s) AS n, sum(i) AS total FROM t"
	wantTable = `[{"n":50000,"total":1249975000}]`
)

const replicaHeaders = 3 << 12

func replicaPath(t *testing.T, server *tarntest.Server) string {
	paths, err := filepath.Glob(filepath.Join(server.Config.Store.Dir, "derived", "sql", "*.duckdb"))
	if err != nil || len(paths) != 1 {
		t.Fatalf("the replica's files are %v: %v", paths, err)
	}
	return paths[0]
}

// damageReplica overwrites the blocks of the replica's file in place, and spares its headers.
func damageReplica(t *testing.T, server *tarntest.Server) {
	file, err := os.OpenFile(replicaPath(t, server), os.O_RDWR, 0)
	check(t, err)
	info, err := file.Stat()
	check(t, err)
	_, err = file.WriteAt(bytes.Repeat([]byte{0x5a}, int(info.Size()-replicaHeaders)), replicaHeaders)
	check(t, err)
	check(t, file.Close())
}

func TestADamagedReplicaIsRebuilt(t *testing.T) {
	for name, damage := range map[string]func(*testing.T, *tarntest.Server){
		"while stopped": func(t *testing.T, server *tarntest.Server) {
			server.Stop()
			damageReplica(t, server)
			server.Restart()
		},
		"cut short while serving": func(t *testing.T, server *tarntest.Server) {
			server.Restart()
			check(t, os.Truncate(replicaPath(t, server), replicaHeaders))
		},
		"while serving": func(t *testing.T, server *tarntest.Server) {
			server.Restart()
			damageReplica(t, server)
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := tarntest.Start(t)
			server.SQL(fillTable + "; " + readTable)
			check(t, server.Executor.CheckpointReplica())
			damage(t, server)
			if got := server.SQL(readTable, "cache=off").Body; got != wantTable {
				t.Errorf("got %s, want %s", got, wantTable)
			}
		})
	}
}

func TestAnInvalidatedReplicaIsReopened(t *testing.T) {
	server := tarntest.Start(t)
	server.SQL(fillTable + "; " + readTable)
	// DuckDB gives up on a database whose checkpoint fails, as it does when no file may grow.
	signal.Ignore(syscall.SIGXFSZ)
	var usual syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1, Max: usual.Max}))
	err := server.Executor.CheckpointReplica()
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
	if err == nil || !strings.Contains(err.Error(), "invalidated") {
		t.Fatalf("the checkpoint gave %v, want it to invalidate the database", err)
	}
	server.SQL("UPDATE t SET i = i WHERE i < 10")
	if got := server.SQL(readTable, "cache=off").Body; got != wantTable {
		t.Errorf("got %s, want %s", got, wantTable)
	}
}

func TestAQueryPastItsMemoryFailsAlone(t *testing.T) {
	server := tarntest.Start(t, func(c *tarntest.Config) { c.Executor.MemoryBytes = 64 << 20 })
	server.SQL(fillTable)
	reply := server.Do("POST", "/sql", "SELECT len(list(s)) FROM t, range(1000)")
	if reply.Status != 400 || !strings.Contains(reply.Body, "--memory-gb") {
		t.Errorf("got %d %s, want a refusal that names the flag", reply.Status, reply.Body)
	}
	if got := server.SQL(readTable).Body; got != wantTable {
		t.Errorf("got %s, want %s", got, wantTable)
	}
}
