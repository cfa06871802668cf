package client

import (
	"context"
	"encoding/json"
	"net/url"
	"path/filepath"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"

	"tarn/internal/base/schema"
	"tarn/internal/base/wait"
)

// Attach is the command that makes a read-only table of files where they lie.
type Attach struct {
	Table         string   `arg:"" name:"name" help:"The name of the new table."`
	Path          string   `arg:"" help:"A Parquet file, a directory of them, or a Delta or Iceberg table, on the server's machine, at s3://bucket/prefix or at iceberg://connection/namespace/table."`
	Key           []string `placeholder:"A,B" help:"Index these columns, for lookups by key."`
	Copy          bool     `help:"Copy the rows into the executor too, which makes SQL faster and takes disk."`
	VersionColumn string   `placeholder:"COLUMN" help:"Of the rows with one key, serve that with the highest value here."`
	Where         string   `placeholder:"CONDITION" help:"Serve only the rows for which this holds."`
	Columns       []string `placeholder:"A,B" help:"Serve only these columns, and those of the key and the version."`
	Snapshot      string   `placeholder:"NAME" help:"Serve this branch, tag or snapshot ID of an Iceberg table."`
	connection
}

// Help gives the examples for --help.
func (*Attach) Help() string {
	return `The server must have been started with --allow-attach, naming a directory or a prefix that holds the path. DROP TABLE detaches.

Examples:

  tarn attach users /data/users --key id
  tarn attach features /data/daily --key user_id --version-column day --where "day >= '2026-01-01'"
  tarn attach events /data/events.delta --copy
  tarn attach orders s3://bucket/orders --key id
  tarn attach sales iceberg://lake/shop/sales --snapshot audited`
}

// Run returns when the table is served.
func (a *Attach) Run() error {
	return interruptible(func(ctx context.Context) error { return a.run(ctx, systemConsole()) })
}

func (a *Attach) run(ctx context.Context, console *console) error {
	server, err := a.connect(console)
	if err != nil {
		return err
	}
	path, err := filepath.Abs(a.Path)
	if strings.HasPrefix(a.Path, "s3://") || strings.HasPrefix(a.Path, "iceberg://") {
		path = a.Path
	} else if err != nil || strings.Contains(a.Path, "://") {
		return fail(exitRefused, "%s is not the path of a local file or directory, nor s3://bucket/prefix, nor iceberg://connection/namespace/table", a.Path)
	}
	body, err := json.Marshal(struct {
		schema.External
		Key []string `json:"key"`
	}{schema.External{Path: path, Copy: a.Copy, Snapshot: a.Snapshot, VersionColumn: a.VersionColumn, Where: a.Where, Columns: a.Columns}, a.Key})
	if err != nil {
		return err
	}
	return server.index(ctx, a.Table, postJSON("/attach/"+url.PathEscape(a.Table), nil, body))
}

// Refresh is the command that has the server look at attached files now.
type Refresh struct {
	Tables []string `arg:"" optional:"" sep:"none" name:"table" help:"The attached tables to refresh. The default is all of them."`
	connection
}

// Help gives the examples for --help.
func (*Refresh) Help() string {
	return `Examples:

  dbt run && tarn refresh users
  tarn refresh`
}

// Run returns when reads see the files as they are now.
func (r *Refresh) Run() error {
	return interruptible(func(ctx context.Context) error { return r.run(ctx, systemConsole()) })
}

func (r *Refresh) run(ctx context.Context, console *console) error {
	server, err := r.connect(console)
	if err != nil {
		return err
	}
	names := r.Tables
	if len(names) == 0 {
		tables, err := server.tables(ctx)
		if err != nil {
			return err
		}
		for _, table := range tables {
			if table.Source != nil {
				names = append(names, table.Name)
			}
		}
	}
	if len(names) == 0 {
		console.note("No table is attached.")
	}
	var last error
	for _, name := range names {
		if err := server.index(ctx, name, postJSON("/refresh/"+url.PathEscape(name), nil, nil)); err != nil {
			if last != nil {
				console.note("tarn: %v", last)
			}
			last = err
		}
	}
	return last
}

// index sends a request that indexes a table, shows its progress and words its outcome.
func (s *server) index(ctx context.Context, table string, r request) error {
	stop := s.showIndexing(ctx, table)
	answer, err := s.fetch(ctx, r)
	if stop(); err != nil {
		return err
	}
	var outcome struct {
		Rows, Files, Commit int64
		DuplicateKeys       int64 `json:"duplicate_keys"`
		NullKeys            int64 `json:"null_keys"`
		Warning             string
		Unfinished          []string
	}
	if err := s.decode(answer, &outcome); err != nil {
		return err
	}
	if outcome.DuplicateKeys > 0 {
		s.console.note("Left out: %s whose key another row holds.", counted(outcome.DuplicateKeys, "row"))
	}
	if outcome.Warning != "" {
		s.console.note("Warning: %s.", outcome.Warning)
	}
	if outcome.NullKeys > 0 {
		s.console.note("Left out: %s with a NULL key.", counted(outcome.NullKeys, "row"))
	}
	for _, path := range outcome.Unfinished {
		s.console.note("Left out until it is a whole Parquet file: %q.", path)
	}
	if !s.console.outTerminal {
		_, err = s.console.out.Write(append(answer, '\n'))
		return err
	}
	s.console.note("Table %s has %s in %s, as of commit %d.", table, counted(outcome.Rows, "row"), counted(outcome.Files, "file"), outcome.Commit)
	return nil
}

const progressEvery = 200 * time.Millisecond

func (s *server) showIndexing(ctx context.Context, table string) (stop func()) {
	if !s.console.errTerminal {
		return func() {}
	}
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		var shown progress
		defer func() { shown.erase() }()
		for wait.For(ctx, progressEvery) == nil {
			rows, read := s.indexed(ctx, table)
			if shown.bar == nil && rows > 0 {
				// One row more keeps the bar up while the server sorts.
				shown.bar = progressbar.NewOptions64(rows+1, progressbar.OptionSetWriter(s.console.err), progressbar.OptionSetDescription("indexing"),
					progressbar.OptionShowCount(), progressbar.OptionClearOnFinish())
			}
			if rows > 0 {
				_ = shown.bar.Set64(read)
			}
		}
	}()
	return func() {
		cancel()
		<-ended
	}
}

// indexed returns zeros if the server does not say.
func (s *server) indexed(ctx context.Context, table string) (rows, read int64) {
	var running []struct {
		Table    string
		Rows     int64
		RowsRead int64 `json:"rows_read"`
	}
	if answer, err := s.fetch(ctx, request{path: "/attach"}); err == nil && json.Unmarshal(answer, &running) == nil {
		for _, each := range running {
			if strings.EqualFold(each.Table, table) {
				return each.Rows, each.RowsRead
			}
		}
	}
	return 0, 0
}
