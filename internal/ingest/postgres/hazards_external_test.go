//go:build external

package postgres_test

import (
	"context"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"tarn/internal/base/schema"
	"tarn/internal/ingest/source"
	"tarn/internal/testkit/tarntest"
	"tarn/loadgen/peer"
)

const partitioned = `CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE rest PARTITION OF t DEFAULT; INSERT INTO t VALUES (1), (11), (12);`

// inBackground runs a script on a connection of its own, which stays open.
func (p *pair) inBackground(script string) (wait func()) {
	conn, err := pgx.Connect(p.t.Context(), p.url)
	check(p.t, err)
	p.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	ended := make(chan error, 1)
	go func() {
		_, err := conn.Exec(context.Background(), script)
		ended <- err
	}()
	return func() { check(p.t, <-ended) }
}

func TestExternalRowsThatWereNotPublishedAreCopied(t *testing.T) {
	for name, scripts := range map[string][2]string{
		"unlogged":    {"ALTER TABLE low SET UNLOGGED", "ALTER TABLE low SET LOGGED"},
		"unpublished": {"ALTER PUBLICATION p DROP TABLE t", "ALTER PUBLICATION p ADD TABLE t"},
		"no inserts":  {"ALTER PUBLICATION p SET (publish = 'update')", "ALTER PUBLICATION p SET (publish = 'insert, update, delete, truncate')"},
	} {
		t.Run(name, func(t *testing.T) {
			p := follow(t, "tables='t', publication='p'", partitioned+"CREATE PUBLICATION p FOR TABLE t")
			p.exec(scripts[0], "INSERT INTO t VALUES (2)")
			p.expectStop()
			p.exec(scripts[1])
			p.SQL("ALTER SOURCE app RESUME")
			p.awaitEqual("t", "id")
		})
	}
}

func TestExternalRowsThatMoveToANewPartitionNeverGoMissing(t *testing.T) {
	p := follow(t, "tables='t'", partitioned)
	p.exec("INSERT INTO t VALUES (13)")
	p.awaitEqual("t", "id")
	p.SQL("CREATE MATERIALIZED VIEW n AS SELECT count(*) AS n FROM t")
	before := p.copies()
	p.exec(`CREATE TABLE high (LIKE t); WITH moved AS (DELETE FROM rest RETURNING *) INSERT INTO high TABLE moved;
		ALTER TABLE t ATTACH PARTITION high FOR VALUES FROM (10) TO (20)`)
	p.await("the table is copied", func() bool {
		expectIn(t, p.SQL("FROM n").Body, `"n":4`)
		return t.Failed() || p.copies() != before && p.status().State == "following"
	})
}

func TestExternalACommitThatWaitsForAStandbyIsTakenOnceItShows(t *testing.T) {
	t.Parallel()
	settings := append(slices.Clip(peer.LogicalSettings), "synchronous_commit=local")
	server, err := peer.StartPostgres(t.Context(), t.TempDir(), 0, settings...)
	check(t, err)
	t.Cleanup(func() { check(t, server.Stop()) })
	p := pairWith(t, server.URL("postgres"), partitioned)
	nameStandby := func(name string) {
		p.exec("ALTER SYSTEM SET synchronous_standby_names = '"+name+"'", "SELECT pg_reload_conf()")
		p.await("it is named", func() bool { return p.value("current_setting('synchronous_standby_names')") == name })
		p.exec("CHECKPOINT") // the checkpointer is the one that makes commits wait
	}
	nameStandby("ANY 1 (other, *)")
	p.expectRefusal("CREATE SOURCE app FROM shop WITH (tables='t')", "synchronous standby")
	nameStandby("other")
	p.SQL("CREATE SOURCE app FROM shop WITH (tables='t')")
	p.catchUp()
	wait := p.inBackground("SET synchronous_commit = on; CREATE TABLE high PARTITION OF t FOR VALUES FROM (20) TO (30); INSERT INTO t VALUES (21)")
	const waiting = " FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
	p.await("the commit waits", func() bool { return p.value("EXISTS (SELECT"+waiting+")") == "true" })
	end := p.value("pg_current_wal_flush_lsn()")
	p.await("the commit has been sent, or the sender waits for its locks, as in Postgres 13", func() bool {
		return p.value("EXISTS (SELECT FROM pg_stat_replication JOIN pg_stat_activity USING (pid) WHERE sent_lsn >= '"+end+"' OR wait_event_type = 'Lock')") == "true"
	})
	p.exec("SELECT pg_cancel_backend(pid)" + waiting)
	wait()
	p.awaitEqual("t", "id")
}

func TestExternalAColumnOfAnIdleTableArrivesBesideOtherWrites(t *testing.T) {
	p := follow(t, "tables='t'", "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); CREATE TABLE busy (id int)")
	p.exec("ALTER TABLE t ADD c int DEFAULT 7")
	p.await("the column is there", func() bool {
		p.exec("INSERT INTO busy VALUES (1)")
		return strings.Contains(p.Must("GET", "/lookup/t/1", "").Body, `"c":7`)
	})
}

// stalling is a sink whose first copy gets no memory, and so keeps its locks in Postgres.
type stalling struct {
	source.Sink
	stalled chan struct{}
}

func (s stalling) Begin(ctx context.Context, bytes int64) (source.Tx, error) {
	if bytes == math.MaxInt64 {
		select {
		case s.stalled <- struct{}{}:
			<-ctx.Done()
		default:
		}
	}
	return s.Sink.Begin(ctx, bytes)
}

type stallingConnection struct {
	source.Connection
	stalled chan struct{}
}

func (c stallingConnection) Follow(ctx context.Context, definition *schema.Source, sink source.Sink) error {
	return c.Connection.Follow(ctx, definition, stalling{sink, c.stalled})
}

func TestExternalACopyGivesWayToTheApplication(t *testing.T) {
	p, stalled := newPair(t, "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)"), make(chan struct{})
	p.Config.Node.Connections["shop"] = stallingConnection{p.Config.Node.Connections["shop"], stalled}
	p.Restart()
	created := make(chan tarntest.Reply)
	go func() { created <- p.Do("POST", "/sql", "CREATE SOURCE app FROM shop WITH (tables='t')") }()
	<-stalled
	p.exec("SET lock_timeout = '1min'; ALTER TABLE t ADD c int DEFAULT 7")
	expectIn(t, (<-created).Body, "commit")
	p.awaitEqual("t", "id, c")
}

func TestExternalACopyThatStopsLeavesNoSlot(t *testing.T) {
	p := newPair(t, "CREATE TABLE t (id int PRIMARY KEY, n numeric); INSERT INTO t VALUES (1, 1 / 3.0)")
	p.SQL("CREATE SOURCE app FROM shop WITH (tables='t')")
	p.expectStop("as_text")
	if left := p.value("SELECT count(*) FROM pg_replication_slots WHERE database = current_database()"); left != "0" {
		t.Errorf("%s slots are left", left)
	}
}
