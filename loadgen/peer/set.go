// Package peer starts what tarn is compared with, with fair settings. Its probes speak the protocols of
// Valkey and Postgres without allocating, so that their clients cost no more than the one for HTTP.
package peer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"tarn/loadgen/drive"
	"tarn/loadgen/drive/process"
	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

// DuckDBTokenVariable passes its token to the DuckDB peer.
const DuckDBTokenVariable = "SERVE_BENCH_DUCKDB_TOKEN"

// Names are those that a run can choose from.
var Names = []string{report.Valkey, report.Postgres, report.DuckDB}

// A Set starts each peer, and gives it kv, when a workload first needs that.
type Set struct {
	Dir           string
	DuckDBCommand []string
	Keys          int
	// Report gives tarn's budget, and gets the peers' versions.
	Report *report.Report

	valkey   *Valkey
	postgres *Postgres
	duckDB   *drive.Server
	tables   map[string]Table
}

// A Table is the way to a peer's kv, and its model.
type Table struct {
	drive.Endpoint
	Model *kv.Model
}

// Find names a missing program before any time is spent.
func Find(names []string, pgbench bool) error {
	var errs [3]error
	if slices.Contains(names, report.Valkey) {
		_, errs[0] = findValkey()
	}
	if slices.Contains(names, report.Postgres) {
		_, errs[1] = findPostgres("initdb")
	}
	if pgbench {
		_, errs[2] = findPostgres("pgbench")
	}
	return errors.Join(errs[:]...)
}

// Stop ends the peers. They speak up only if they fail to start, since their output is mostly noise.
func (s *Set) Stop() (err error) {
	if s.valkey != nil {
		err = s.valkey.Stop(nil)
	}
	if s.postgres != nil {
		err = errors.Join(err, s.postgres.Stop())
	}
	if s.duckDB != nil {
		err = errors.Join(err, s.duckDB.Close(nil))
	}
	s.valkey, s.postgres, s.duckDB, s.tables = nil, nil, nil, nil
	return err
}

func (s *Set) noteVersion(version string) {
	if known := &s.Report.Versions.Peers; !slices.Contains(*known, version) {
		*known = append(*known, version)
	}
}

// Valkey is started if it is not running.
func (s *Set) Valkey(ctx context.Context) (*Valkey, error) {
	if s.valkey != nil {
		return s.valkey, nil
	}
	v, err := startValkey(ctx, s.Dir)
	if err != nil {
		return nil, err
	}
	s.valkey = v
	version, err := v.version(ctx)
	s.noteVersion(version)
	return v, err
}

// Postgres has buffers as large as tarn's whole budget.
func (s *Set) Postgres(ctx context.Context) (*Postgres, error) {
	if s.postgres != nil {
		return s.postgres, nil
	}
	p, err := StartPostgres(ctx, s.Dir, s.Report.BudgetBytes)
	if err != nil {
		return nil, err
	}
	s.postgres = p
	version, err := p.Value(ctx, "SHOW server_version")
	s.noteVersion("Postgres " + version)
	return p, err
}

// DuckDB is a process that runs duckpeer.Serve.
func (s *Set) DuckDB(ctx context.Context) (_ *drive.Server, err error) {
	if s.duckDB != nil {
		return s.duckDB, nil
	}
	token := rand.Text()
	// Its time zone is tarn's default, so that the answers can agree.
	setEnvironment := func(cmd *exec.Cmd) { cmd.Env = append(os.Environ(), "TZ=UTC", DuckDBTokenVariable+"="+token) }
	spec := process.Spec{Name: "DuckDB", Dir: s.Dir, Prepare: setEnvironment}
	s.duckDB, err = drive.StartServer(ctx, spec, token, func(duck *drive.Server) []string {
		return append(slices.Clone(s.DuckDBCommand), filepath.Join(duck.DataDir, "peer.duckdb"), duck.Addr)
	})
	if err != nil {
		return nil, err
	}
	var rows []struct{ Version string }
	err = s.duckDB.CallJSON(ctx, "/sql", "SELECT version() AS version", &rows)
	for _, r := range rows {
		s.noteVersion("DuckDB " + r.Version)
	}
	return s.duckDB, err
}

// Table returns the named peer's kv.
func (s *Set) Table(ctx context.Context, name string) (Table, error) {
	if table, loaded := s.tables[name]; loaded {
		return table, nil
	}
	load := map[string]func(context.Context) (drive.Endpoint, error){
		report.Valkey: s.loadValkey, report.Postgres: s.loadPostgres, report.DuckDB: s.loadDuckDB,
	}[name]
	to, err := load(ctx)
	if err != nil {
		return Table{}, fmt.Errorf("load %s: %w", name, err)
	}
	if s.tables == nil {
		s.tables = map[string]Table{}
	}
	s.tables[name] = Table{to, kv.NewModel(s.Keys, 0)}
	return s.tables[name], nil
}

func (s *Set) loadValkey(ctx context.Context) (to drive.Endpoint, err error) {
	const keysAtOnce = 1000
	v, err := s.Valkey(ctx)
	if err != nil {
		return to, err
	}
	var sets []drive.Probe
	for from := 0; from < s.Keys; from += keysAtOnce {
		sets = append(sets, multiSetProbe{int64(from), int64(min(s.Keys, from+keysAtOnce))})
	}
	return v.Endpoint, v.AskEach(ctx, sets...)
}

func (s *Set) loadPostgres(ctx context.Context) (to drive.Endpoint, err error) {
	p, err := s.Postgres(ctx)
	if err != nil {
		return to, err
	}
	return p.Preparing(postgresStatements), p.LoadLikeKV(ctx, "kv", int64(s.Keys))
}

func (s *Set) loadDuckDB(ctx context.Context) (to drive.Endpoint, err error) {
	duck, err := s.DuckDB(ctx)
	if err != nil {
		return to, err
	}
	columns := strings.Replace(kv.Columns, " PRIMARY KEY", "", 1) // an index would not help a scan
	return duck.Endpoint, duck.Execute(ctx, "CREATE TABLE kv ("+columns+"); "+insertSQL("kv", int64(s.Keys))+"; CHECKPOINT")
}

func insertSQL(table string, keys int64) string {
	return fmt.Sprintf("INSERT INTO %s SELECT %s FROM generate_series(0, %d::BIGINT) t(i)", table, kv.ValuesSQL, keys-1)
}
