package client

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"tarn/internal/base/hive"
)

// Load is the command that sends files to a table, as one commit.
type Load struct {
	Paths         []verbatim `arg:"" name:"file" sep:"none" help:"CSV, TSV, JSON, Arrow or Parquet files, plain, gzip or zstd; directories of them; or - for standard input."`
	Table         string     `short:"t" placeholder:"NAME" help:"The table, which is created if it is missing. The default is the file's or the directory's name."`
	Key           []string   `short:"k" placeholder:"A,B" help:"The primary key of a table that is created."`
	Replace       bool       `xor:"mode" help:"Make the files the whole table."`
	Mode          string     `xor:"mode" placeholder:"merge|update" help:"With merge, a column that is left out keeps its value. So it does with update, which also skips absent keys."`
	SkipErrors    bool       `help:"Load the good rows and report the others. Without it, one bad row refuses the load."`
	IgnoreUnknown bool       `help:"Drop the columns that the table does not have."`
	Option        []verbatim `short:"o" sep:"none" placeholder:"NAME=VALUE" help:"Settle how CSV is read: dates, decimal, delimiter, encoding, header or null. Repeatable."`
	Omit          []verbatim `sep:"none" placeholder:"ROWS" help:"Leave rows of CSV or JSON out: a line's number, row7 in JSON, last, or headers for repeats of the header. FILE: before one limits it to that file. Repeatable."`
	Epoch         []verbatim `sep:"none" placeholder:"[COLUMN:]UNIT" help:"Read numbers as times since 1970, in s, ms, us or ns. A new table needs the column's name. Repeatable."`
	Partitions    string     `placeholder:"known|all|ignore" help:"Which folders such as shop=north fill a column: those that the table or --key names (the default), all, or none."`
	Debezium      bool       `help:"Read the files as Debezium's change events in JSON."`
	Again         bool       `help:"Add the rows to a table without a key even if the same files were loaded before."`
	connection
}

// Help gives the examples for --help.
func (*Load) Help() string {
	return `All the files are one commit, and repeating a load never doubles its rows.

Examples:

  tarn load users.csv --key id
  tarn load exports/orders/ --replace
  tarn load sales.csv --option dates=dmy --skip-errors
  tarn load report.csv --omit last --epoch created:ms
  tarn load tills/ --partitions all
  producer | tarn load - --table events`
}

// Run loads the files and reports what became of their rows.
func (l *Load) Run() error { return l.run(context.Background(), systemConsole()) }

func (l *Load) run(ctx context.Context, console *console) error {
	query, err := l.query()
	if err != nil {
		return err
	}
	server, err := l.connect(console)
	if err != nil {
		return err
	}
	name, err := l.tableName()
	if err != nil {
		return err
	}
	// Asked before a pipe is drained, so that nothing is lost if there is no server.
	table, err := l.prepareTable(ctx, server, name, query)
	if err != nil {
		return err
	}
	var files inputs
	defer files.close()
	for _, path := range l.Paths {
		if err := files.add(string(path), console); err != nil {
			return fail(exitRefused, "%w", err)
		}
	}
	partitioned := !strings.EqualFold(query.Get("partitions"), "ignore") && slices.ContainsFunc(files, input.isPartitioned)
	if partitioned && !query.Has("partitions") {
		query.Set("partitions", "known")
	}
	// Folders, and the FILE of omit=FILE:5, reach the server in the names of parts.
	body, err := newUpload(files, partitioned || strings.Contains(query.Get("omit"), ":"))
	if err != nil {
		return err
	}
	if len(table.Key) == 0 && !l.Replace {
		if err := l.markAsProducer(console, body, table, query); err != nil {
			return err
		}
	}
	return server.load(ctx, name, query, body)
}

// ownParameters are those of /append that the flags decide.
var ownParameters = []string{"create", "key", "mode", "on_error", "unknown", "producer", "seq", "prev_seq"}

func (l *Load) query() (url.Values, error) {
	query := url.Values{}
	for _, option := range l.Option {
		name, value, err := splitAssignment("--option", option)
		if err != nil {
			return nil, err
		}
		if slices.Contains(ownParameters, name) {
			return nil, fail(exitRefused, "--option cannot set %s, which the other flags decide; see --help", name)
		}
		query.Add(name, value)
	}
	setList(query, "omit", l.Omit)
	setList(query, "epoch", l.Epoch)
	if l.Partitions != "" {
		query.Add("partitions", l.Partitions)
	}
	switch {
	case l.Replace:
		query.Set("mode", "replace")
	case l.Mode == "merge", l.Mode == "update":
		query.Set("mode", l.Mode)
	case l.Mode != "":
		return nil, fail(exitRefused, "--mode is merge or update, not %q", l.Mode)
	}
	if l.SkipErrors {
		query.Set("on_error", "skip")
	}
	if l.IgnoreUnknown {
		query.Set("unknown", "ignore")
	}
	if l.Debezium {
		query.Set("format", "debezium")
	}
	return query, nil
}

// setList joins a flag's values, and those that --option gave it, as the server takes one list.
func setList(query url.Values, name string, values []verbatim) {
	for _, value := range values {
		query.Add(name, string(value))
	}
	if query.Has(name) {
		query.Set(name, strings.Join(query[name], ","))
	}
}

func (l *Load) tableName() (string, error) {
	name := l.Table
	for _, path := range l.Paths {
		derived, err := tableNameOf(string(path))
		switch {
		case err != nil:
			return "", fail(exitRefused, "%w", err)
		case l.Table != "":
		case derived == "", name != "" && derived != name:
			return "", fail(exitRefused, "say which table to load into, with --table")
		default:
			name = derived
		}
	}
	return name, nil
}

// prepareTable asks for a missing table to be created, which only then needs the admin token.
// It returns the table as it is or will be.
func (l *Load) prepareTable(ctx context.Context, server *server, name string, query url.Values) (*tableInfo, error) {
	tables, err := server.tables(ctx)
	switch table := findTable(tables, name); {
	case err != nil:
		return nil, err
	case table == nil && l.Mode == "update":
		return nil, fail(exitRefused, "there is no table %q to update; name one with --table", name)
	case table == nil:
		if query.Set("create", "true"); len(l.Key) > 0 {
			query.Set("key", strings.Join(l.Key, ","))
		}
		return &tableInfo{Key: l.Key}, nil
	case len(l.Key) > 0 && !slices.EqualFunc(l.Key, table.Key, strings.EqualFold):
		return nil, fail(exitRefused, "table %s exists with the key (%s), not (%s); leave out --key, or choose another --table",
			table.Name, strings.Join(table.Key, ", "), strings.Join(l.Key, ", "))
	default:
		return table, nil
	}
}

// markAsProducer makes these contents a producer of their own, so the server takes them once.
func (l *Load) markAsProducer(console *console, body *upload, table *tableInfo, query url.Values) error {
	progress := console.startProgress("reading", body.size)
	defer progress.erase()
	contents, withFolders, err := body.fingerprints(progress, func(folder hive.Partition) bool {
		return fillsColumn(folder, table, query)
	})
	if err != nil {
		return err
	}
	producer := "load-" + withFolders
	// The table may have these files from a load that did not read their folders.
	if _, known := table.Producers["load-"+contents]; known {
		producer = "load-" + contents
	}
	seq := int64(1)
	if l.Again {
		// Above every earlier load's, and the same for each attempt of this one.
		seq = time.Now().UnixMicro()
	}
	query.Set("producer", producer)
	query.Set("seq", strconv.FormatInt(seq, 10))
	return nil
}

var wordJoiner = strings.NewReplacer("-", " ", "_", " ")

// fillsColumn reports whether a folder can give values to a table without a key. It matches names
// at least as loosely as the server does.
func fillsColumn(folder hive.Partition, table *tableInfo, query url.Values) bool {
	switch mode := strings.ToLower(query.Get("partitions")); {
	case mode == "ignore":
		return false
	case query.Has("create"):
		return mode == "all"
	}
	words := func(name string) []string { return strings.Fields(wordJoiner.Replace(name)) }
	for _, column := range table.Columns {
		if slices.EqualFunc(words(column.Name), words(folder.Name), strings.EqualFold) {
			return true
		}
	}
	return false
}

func (s *server) load(ctx context.Context, table string, query url.Values, body *upload) error {
	var bar progress
	attempts := 0
	answer, err := s.fetch(ctx, request{
		path: "/append/" + url.PathEscape(table), query: query, contentType: body.contentType, repeatable: true,
		body: func() (io.ReadCloser, int64) {
			attempts++
			bar.erase()
			bar = s.console.startProgress("loading", body.size)
			return body.open(bar), body.size
		},
	})
	if bar.erase(); err != nil {
		return fail(ExitCode(err), "load into %s: %s", table, printable(err.Error()))
	}
	var reply loadReply
	if err := s.decode(answer, &reply); err != nil {
		return err
	}
	reply.note(s.console, table)
	switch {
	case reply.Duplicate && attempts > 1:
		s.console.note("Table %s has these rows from an earlier attempt or load.", table)
	case reply.Duplicate:
		s.console.note("The same contents were loaded into %s before, so nothing was added. Pass --again to add them once more.", table)
	}
	switch {
	case !s.console.outTerminal:
		_, err = fmt.Fprintf(s.console.out, "%s\n", answer)
	case reply.Duplicate:
	case query.Has("create"):
		_, err = fmt.Fprintf(s.console.out, "Created table %s and loaded %s (commit %d).\n", table, counted(reply.Rows, "row"), reply.Commit)
	default:
		_, err = fmt.Fprintf(s.console.out, "Loaded %s into %s (commit %d).\n", counted(reply.Rows, "row"), table, reply.Commit)
	}
	return err
}
