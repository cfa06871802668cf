package loadgen

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"tarn/loadgen/peer"
	"tarn/loadgen/process"
)

// The names of the peers, and that of the floor where it stands in a peer's place.
const (
	Valkey   = "valkey"
	Postgres = "postgres"
	DuckDB   = "duckdb"
	Floor    = "floor"
)

// DuckDBTokenVariable passes its token to the DuckDB peer.
const DuckDBTokenVariable = "SERVE_BENCH_DUCKDB_TOKEN"

var peerNames = []string{Valkey, Postgres, DuckDB}

// peers are started, and given kv, when a workload first needs them.
type peers struct {
	valkey   *peer.Valkey
	postgres *peer.Postgres
	duckDB   *server
	models   map[string]*model
}

// findPeers names a missing program before any time is spent.
func findPeers(c Config) error {
	var errs [3]error
	if c.hasPeer(Valkey) {
		_, errs[0] = peer.FindValkey()
	}
	if c.hasPeer(Postgres) {
		_, errs[1] = peer.FindPostgres("initdb")
	}
	if c.chose(pgbenchWorkload) {
		_, errs[2] = peer.FindPostgres("pgbench")
	}
	return errors.Join(errs[:]...)
}

// stop ends the peers. They speak up only if they fail to start, since their output is mostly noise.
func (p *peers) stop(runErr error) error {
	if p.valkey != nil {
		runErr = errors.Join(runErr, p.valkey.Stop(nil))
	}
	if p.postgres != nil {
		runErr = errors.Join(runErr, p.postgres.Stop(nil))
	}
	if p.duckDB != nil {
		runErr = errors.Join(runErr, p.duckDB.close(nil))
	}
	*p = peers{}
	return runErr
}

func (b *bench) noteVersion(version string) {
	if known := &b.report.Versions.Peers; !slices.Contains(*known, version) {
		*known = append(*known, version)
	}
}

func (b *bench) valkey(ctx context.Context) (*peer.Valkey, error) {
	if b.peers.valkey != nil {
		return b.peers.valkey, nil
	}
	v, err := peer.StartValkey(ctx, b.config.Dir)
	if err != nil {
		return nil, err
	}
	b.peers.valkey = v
	version, err := v.Version(ctx)
	b.noteVersion(version)
	return v, err
}

// postgres has buffers as large as tarn's whole budget.
func (b *bench) postgres(ctx context.Context) (*peer.Postgres, error) {
	if b.peers.postgres != nil {
		return b.peers.postgres, nil
	}
	p, err := peer.StartPostgres(ctx, b.config.Dir, b.report.BudgetBytes)
	if err != nil {
		return nil, err
	}
	b.peers.postgres = p
	version, err := p.Value(ctx, "SHOW server_version")
	b.noteVersion("Postgres " + version)
	return p, err
}

func (b *bench) duckDB(ctx context.Context) (*server, error) {
	if b.peers.duckDB != nil {
		return b.peers.duckDB, nil
	}
	addr, err := process.FreeAddr()
	if err != nil {
		return nil, err
	}
	s := newServer(addr, rand.Text(), nil)
	if s.dataDir, err = os.MkdirTemp(b.config.Dir, "duckdb-"); err != nil {
		return nil, err
	}
	s.child, err = process.Start(ctx, process.Spec{
		Name: "DuckDB", Dir: b.config.Dir, Ready: process.AnswersReady(addr),
		Command: append(slices.Clone(b.config.DuckDB), filepath.Join(s.dataDir, "peer.duckdb"), addr),
		Prepare: func(cmd *exec.Cmd) { cmd.Env = append(os.Environ(), DuckDBTokenVariable+"="+s.token) },
	})
	if err != nil {
		return nil, err
	}
	b.peers.duckDB = s
	var rows []struct{ Version string }
	err = s.callJSON(ctx, "/sql", "SELECT version() AS version", &rows)
	for _, r := range rows {
		b.noteVersion("DuckDB " + r.Version)
	}
	return s, err
}

// loadedPeer returns the way to a peer that has kv, and the model of that table.
func (b *bench) loadedPeer(ctx context.Context, name string) (to endpoint, m *model, err error) {
	m, loaded := b.peers.models[name]
	switch name {
	case Valkey:
		to, err = b.valkeyWithKV(ctx, loaded)
	case Postgres:
		to, err = b.postgresWithKV(ctx, loaded)
	case DuckDB:
		to, err = b.duckDBWithKV(ctx, loaded)
	}
	if err != nil {
		return to, nil, fmt.Errorf("load %s: %w", name, err)
	}
	if !loaded {
		if b.peers.models == nil {
			b.peers.models = map[string]*model{}
		}
		m = newModel(b.config.Keys, 0)
		b.peers.models[name] = m
	}
	return to, m, nil
}

func (b *bench) valkeyWithKV(ctx context.Context, loaded bool) (endpoint, error) {
	v, err := b.valkey(ctx)
	if err != nil {
		return endpoint{}, err
	}
	to := endpoint{addr: v.Addr, readReply: peer.ReadValkeyReply}
	if loaded {
		return to, nil
	}
	const keysAtOnce = 1000
	var sets []probe
	for from, keys := int64(0), int64(b.config.Keys); from < keys; from += keysAtOnce {
		sets = append(sets, multiSetProbe{from, min(keys, from+keysAtOnce)})
	}
	return to, askEach(ctx, to, sets...)
}

func (b *bench) postgresWithKV(ctx context.Context, loaded bool) (endpoint, error) {
	p, err := b.postgres(ctx)
	if err != nil {
		return endpoint{}, err
	}
	to := endpoint{
		addr: p.Addr, readReply: peer.ReadPostgresReply,
		connect: func(ctx context.Context) (net.Conn, error) { return p.DialPrepared(ctx, postgresStatements) },
	}
	if loaded {
		return to, nil
	}
	insert := fmt.Sprintf("INSERT INTO kv SELECT i, 'n' || i, i * %d %% %d, TIMESTAMP '%s' + i %% %d * INTERVAL '1 second' FROM generate_series(0, %d::BIGINT) t(i)",
		amountKeyStep, amounts, rowDate, secondsPerDay, b.config.Keys-1)
	// Room in each page lets an update leave the index alone.
	if err := p.Exec(ctx, createTableSQL+" WITH (fillfactor = 90)", insert); err != nil {
		return to, err
	}
	return to, p.Warm(ctx, "kv")
}

func (b *bench) duckDBWithKV(ctx context.Context, loaded bool) (endpoint, error) {
	s, err := b.duckDB(ctx)
	if err != nil {
		return endpoint{}, err
	}
	if !loaded {
		// An index would not help a scan.
		create := strings.Replace(createTableSQL, " PRIMARY KEY", "", 1)
		_, err = s.call(ctx, "/sql", create+"; "+insertRowsSQL(b.config.Keys)+"; CHECKPOINT")
	}
	return s.endpoint, err
}

func (b *bench) weighAgainstValkey(ctx context.Context, r *Result, page metrics) error {
	own, err := page.value(residentMemoryMetric)
	if err != nil {
		return err
	}
	theirs, err := b.peers.valkey.ResidentBytes(ctx)
	r.record("resident memory of tarn", Bytes, own)
	r.record("resident memory of Valkey", Bytes, theirs)
	r.compare(Comparison{What: "resident memory over Valkey's", Peer: Valkey, Target: 1, AtMost: true}, own, theirs)
	return err
}
