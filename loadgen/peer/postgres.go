package peer

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"iter"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"tarn/loadgen/drive/process"
	"tarn/loadgen/kv"
	"tarn/loadgen/report"
)

// postgresSettings keep every commit durable, and keep checkpoints, with the whole pages that they
// put into the log, out of the measurements.
var postgresSettings = []string{
	"fsync=on", "synchronous_commit=on", "wal_level=minimal", "max_wal_senders=0", "max_wal_size=32GB",
	"checkpoint_timeout=1d", "maintenance_work_mem=1GB", "jit=off", "unix_socket_directories=",
}

// A Login reaches a server that speaks the Postgres protocol.
type Login struct {
	Addr, Password string
}

// Postgres is a running server on a new cluster.
type Postgres struct {
	Login
	child *process.Child
	dir   string
}

// findPostgres returns a program of Postgres from PATH, or else from Debian's newest version.
func findPostgres(name string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	paths, _ := filepath.Glob("/usr/lib/postgresql/[1-9][0-9]/bin/" + name) // the pattern is well formed
	if len(paths) == 0 {
		return "", fmt.Errorf("%s is not on PATH: install Debian's or conda-forge's package postgresql", name)
	}
	return slices.Max(paths), nil
}

// LogicalSettings let a source follow Postgres.
var LogicalSettings = []string{"wal_level=logical", "max_wal_senders=64", "max_replication_slots=64"}

// StartPostgres makes a cluster and starts it, with some settings in place of the usual ones. The cluster has a temporary
// directory of its own, because it may belong to another user.
func StartPostgres(ctx context.Context, logDir string, bufferBytes int64, settings ...string) (_ *Postgres, err error) {
	initdb, err := findPostgres("initdb")
	if err != nil {
		return nil, err
	}
	p := &Postgres{Login: Login{Password: rand.Text()}}
	if p.Addr, err = process.FreeAddr(); err != nil {
		return nil, err
	}
	if p.dir, err = os.MkdirTemp("", "serve_bench-postgres-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(p.dir))
		}
	}()
	asOwner, err := p.initialise(ctx, initdb)
	if err != nil {
		return nil, err
	}
	if initdb, err = filepath.EvalSymlinks(initdb); err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(p.Addr)
	command := []string{filepath.Join(filepath.Dir(initdb), "postgres"), "-D", "data", "-h", host, "-p", port,
		"-c", fmt.Sprintf("shared_buffers=%dMB", max(128, bufferBytes>>20))}
	for _, setting := range slices.Concat(postgresSettings, settings) {
		command = append(command, "-c", setting)
	}
	p.child, err = process.Start(ctx, process.Spec{
		Name: "Postgres", Dir: logDir, Command: command, Prepare: asOwner,
		StopSignal: syscall.SIGQUIT, // no last checkpoint
		Ready:      func(ctx context.Context) bool { return p.Exec(ctx) == nil },
	})
	return p, err
}

// initialise runs initdb, and returns the way to run a command as the cluster's owner.
func (p *Postgres) initialise(ctx context.Context, initdb string) (asOwner func(*exec.Cmd), err error) {
	passwordFile := filepath.Join(p.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(p.Password), 0o600); err != nil {
		return nil, err
	}
	var owner *syscall.Credential
	if os.Geteuid() == 0 {
		if owner, err = giveToNobody(p.dir, passwordFile); err != nil {
			return nil, fmt.Errorf("find a user for Postgres, which refuses root: %w", err)
		}
	}
	asOwner = func(cmd *exec.Cmd) {
		cmd.Dir, cmd.Env, cmd.SysProcAttr = p.dir, environment(), &syscall.SysProcAttr{Credential: owner}
	}
	cmd := exec.CommandContext(ctx, initdb, "-D", "data", "-U", "postgres", "--pwfile", passwordFile,
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--locale", "C", "--no-sync")
	asOwner(cmd)
	if output, err := cmd.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("run %s in %s: %w\n%s", initdb, p.dir, err, output)
	}
	return asOwner, nil
}

func giveToNobody(paths ...string) (*syscall.Credential, error) {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(nobody.Uid)
	gid, gidErr := strconv.Atoi(nobody.Gid)
	if err := errors.Join(uidErr, gidErr); err != nil {
		return nil, err
	}
	for _, path := range paths {
		err = errors.Join(err, os.Chown(path, uid, gid))
	}
	return &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, err
}

// environment leaves out the variables that would send a program of Postgres to the user's own server.
func environment() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "PG") })
}

// Crash ends the server without a checkpoint, and starts it again.
func (p *Postgres) Crash(ctx context.Context) error { return p.child.Restart(ctx) }

// Stop ends the server and deletes the cluster.
func (p *Postgres) Stop() error {
	return errors.Join(p.child.Stop(nil), os.RemoveAll(p.dir))
}

// URL leads to a database.
func (l Login) URL(database string) string {
	return fmt.Sprintf("postgres://postgres:%s@%s/%s?sslmode=disable", l.Password, l.Addr, database)
}

// Connect opens a connection to the database postgres.
func (l Login) Connect(ctx context.Context) (*pgconn.PgConn, error) {
	return pgconn.Connect(ctx, l.URL("postgres"))
}

// Exec runs each statement in a transaction of its own.
func (l Login) Exec(ctx context.Context, statements ...string) error {
	conn, err := l.Connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	for _, statement := range statements {
		if err := conn.Exec(ctx, statement).Close(); err != nil {
			return fmt.Errorf("%s: %w", statement, err)
		}
	}
	return nil
}

// Value runs a query that gives one value.
func (l Login) Value(ctx context.Context, query string) (string, error) {
	conn, err := l.Connect(ctx)
	if err != nil {
		return "", err
	}
	defer func() { _ = conn.Close(ctx) }()
	results, err := conn.Exec(ctx, query).ReadAll()
	if err != nil {
		return "", fmt.Errorf("%s: %w", query, err)
	}
	if len(results) != 1 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) != 1 {
		return "", fmt.Errorf("%s: want one value", query)
	}
	return string(results[0].Rows[0][0]), nil
}

// LoadLikeKV makes the one table of the cluster that has kv's rows, and warms it.
func (p *Postgres) LoadLikeKV(ctx context.Context, table string, keys int64) error {
	err := p.Exec(ctx,
		"CREATE FUNCTION to_seconds(n BIGINT) RETURNS INTERVAL LANGUAGE SQL AS $$SELECT n * INTERVAL '1 second'$$",
		// Room in each page lets an update leave the index alone.
		"CREATE TABLE "+table+" ("+kv.Columns+") WITH (fillfactor = 90)", insertSQL(table, keys))
	if err != nil {
		return err
	}
	return p.Warm(ctx, table)
}

// Warm vacuums a table, and reads it and its primary key into the server's buffers.
func (p *Postgres) Warm(ctx context.Context, table string) error {
	return p.Exec(ctx, "VACUUM (FREEZE, ANALYZE) "+table, "CREATE EXTENSION IF NOT EXISTS pg_prewarm",
		fmt.Sprintf("SELECT pg_prewarm('%s'), pg_prewarm('%[1]s_pkey')", table))
}

// WriteCopy writes generation 0 of the keys for a binary COPY.
func WriteCopy(path string, keys iter.Seq[int64]) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(file) // it keeps its first error for Flush
	_, _ = w.WriteString(copyHeader)
	for key := range keys {
		_, _ = w.Write(appendRow(kv.Row{Key: key}, w.AvailableBuffer()))
	}
	_, _ = w.WriteString(copyTrailer)
	return errors.Join(w.Flush(), file.Close())
}

// A Copy is the load of such a file.
type Copy struct {
	Table, Path string
	Keys        int64
	// KeyLast adds the primary key after the rows, so that its index is built by one sort.
	KeyLast bool
}

// TimeCopy loads the file into a new table, checks the table and drops it. It creates and fills it
// in one transaction, which spares Postgres its log.
func (p *Postgres) TimeCopy(ctx context.Context, c Copy, times *report.Series) error {
	table, keys, columns, finish := c.Table, c.Keys, kv.Columns, "COMMIT"
	if c.KeyLast {
		columns = strings.Replace(columns, " PRIMARY KEY", "", 1)
		finish = "ALTER TABLE " + table + " ADD PRIMARY KEY (id); COMMIT"
	}
	conn, err := p.Connect(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	file, err := os.Open(c.Path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	err = times.Time(func() error {
		if err := conn.Exec(ctx, "BEGIN; CREATE TABLE "+table+" ("+columns+")").Close(); err != nil {
			return err
		}
		if _, err := conn.CopyFrom(ctx, file, "COPY "+table+" FROM STDIN (FORMAT binary, FREEZE)"); err != nil {
			return err
		}
		return conn.Exec(ctx, finish).Close()
	})
	if err != nil {
		return err
	}
	const query = "SELECT (SELECT count(*) FROM %s) || ' ' || row_to_json(t) FROM %[1]s t WHERE id = %d"
	got, err := p.Value(ctx, fmt.Sprintf(query, table, keys-1))
	if want := fmt.Sprintf("%d %s", keys, kv.Row{Key: keys - 1}.AppendJSON(nil)); err == nil && got != want {
		err = fmt.Errorf("wrong count and last row in Postgres: got %s, want %s", got, want)
	}
	return errors.Join(err, p.Exec(ctx, "DROP TABLE "+table))
}
