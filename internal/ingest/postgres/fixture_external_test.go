//go:build external

package postgres_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"tarn/internal/ingest/postgres"
	"tarn/internal/ingest/source"
	"tarn/internal/node"
	"tarn/internal/testkit/tarntest"
	"tarn/loadgen/peer"
)

var shared *peer.Postgres

// The server's own settings are those that would give other text for values.
var hostile = []string{"fsync=off", "DateStyle=SQL,DMY", "IntervalStyle=sql_standard", "TimeZone=America/St_Johns", "bytea_output=escape", "extra_float_digits=-3"}

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "tarn-postgres")
	if err == nil {
		shared, err = peer.StartPostgres(context.Background(), dir, 0, slices.Concat(peer.LogicalSettings, hostile)...)
	}
	if err != nil {
		panic(err)
	}
	status := m.Run()
	if errors.Join(shared.Stop(), os.RemoveAll(dir)) != nil {
		status = 1
	}
	os.Exit(status)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// pair is a new database, and a server whose connection shop leads to it.
type pair struct {
	*tarntest.Server
	t   *testing.T
	pg  *pgx.Conn
	url string
}

func newPair(t *testing.T, setup string) *pair {
	t.Parallel()
	database := "d" + strings.ToLower(rand.Text())
	check(t, shared.Exec(t.Context(), "CREATE DATABASE "+database))
	return pairWith(t, shared.URL(database), setup)
}

func pairWith(t *testing.T, url, setup string) *pair {
	p := &pair{t: t, url: url}
	var err error
	p.pg, err = pgx.Connect(t.Context(), p.url)
	check(t, err)
	t.Cleanup(func() { _ = p.pg.Close(context.Background()) })
	p.exec(setup)
	p.Server = tarntest.Start(t, connecting(t, p.url))
	return p
}

func connecting(t *testing.T, url string) func(*tarntest.Config) {
	connection, err := postgres.Open(url)
	check(t, err)
	return func(c *tarntest.Config) {
		c.Node.Connections, c.Store.BulkBytes = map[string]source.Connection{"shop": connection}, 64<<10
	}
}

// follow starts a pair whose source app has these options.
func follow(t *testing.T, options, setup string) *pair {
	p := newPair(t, setup)
	p.SQL("CREATE SOURCE app FROM shop WITH (" + options + ")")
	p.catchUp()
	return p
}

// exec runs each script as one transaction.
func (p *pair) exec(scripts ...string) {
	p.t.Helper()
	for _, script := range scripts {
		_, err := p.pg.Exec(p.t.Context(), script)
		check(p.t, err)
	}
}

func (p *pair) value(query string) (text string) {
	p.t.Helper()
	check(p.t, p.pg.QueryRow(p.t.Context(), "SELECT coalesce(("+query+")::text, '')").Scan(&text))
	return text
}

func (p *pair) status() node.SourceStatus {
	p.t.Helper()
	var list []node.SourceStatus
	check(p.t, json.Unmarshal([]byte(p.Must("GET", "/sources", "").Body), &list))
	return list[0]
}

func (p *pair) await(what string, holds func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("waited in vain until %s: %s", what, p.Must("GET", "/sources", "").Body)
		}
	}
}

// catchUp waits until the stored position has all that has been committed so far.
func (p *pair) catchUp() {
	p.t.Helper()
	end := p.value("pg_current_wal_flush_lsn()")
	p.await("the source is at "+end, func() bool {
		s := p.status()
		if s.State == "stopped" {
			p.t.Fatalf("the source has stopped: %s", s.Error)
		}
		return s.Position != nil && s.State == "following" && p.value("'"+strings.Trim(string(s.Position), `"`)+"'::pg_lsn >= '"+end+"'") == "true"
	})
}

// digestSQL is the same text in Postgres and in DuckDB, for columns of integers and text.
func digestSQL(table, columns string) string {
	return fmt.Sprintf("SELECT count(*) || ' ' || coalesce(md5(string_agg(r, '' ORDER BY r)), '') FROM (SELECT md5(concat_ws('|', %s)) AS r FROM %s) d", columns, table)
}

func (p *pair) awaitEqual(table, columns string) {
	p.t.Helper()
	want := p.value(digestSQL(table, columns))
	p.await(table+" has "+want, func() bool {
		if s := p.status(); s.State == "stopped" {
			p.t.Fatalf("the source has stopped: %s", s.Error)
		}
		return strings.Contains(p.Do("POST", "/sql", digestSQL(table, columns)).Body, `:"`+want+`"`)
	})
}

// copies tells one copy from the next, since each makes the publication anew.
func (p *pair) copies() string {
	return p.value("SELECT string_agg(oid::text, ',') FROM pg_publication")
}

func (p *pair) expectStop(words ...string) {
	p.t.Helper()
	p.await("the source stops", func() bool { return p.status().State == "stopped" })
	expectIn(p.t, p.status().Error, words...)
}

func (p *pair) expectRefusal(statement string, words ...string) {
	p.t.Helper()
	reply := p.Do("POST", "/sql", statement)
	if reply.Status == 200 {
		p.t.Errorf("%s is taken", statement)
	}
	expectIn(p.t, reply.Body, words...)
}

func expectIn(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, each := range words {
		if !strings.Contains(text, each) {
			t.Errorf("%q is not in %s", each, text)
		}
	}
}
