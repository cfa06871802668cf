package scenario

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"tarn/internal/base/sqltext"
	"tarn/loadgen/drive"
	"tarn/loadgen/report"
	"tarn/loadgen/suite"
)

// runSuite loads a user's tables into tarn and DuckDB, and runs the statements on both.
func runSuite(ctx context.Context, t *trial) error {
	m, err := newMatch(ctx, t)
	if err != nil {
		return err
	}
	s := t.config.Suite
	var found []struct{ Name string }
	if err := t.server.CallJSON(ctx, drive.Uncached, "SHOW TABLES", &found); err != nil {
		return err
	}
	wasThere := func(name string) bool {
		return slices.ContainsFunc(found, func(f struct{ Name string }) bool { return strings.EqualFold(f.Name, name) })
	}
	if err := loadSuite(ctx, m, s); err != nil {
		return err
	}
	for i, statement := range s.Statements {
		t.progress(float64(i) / float64(len(s.Statements)))
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case statement.Unreadable != nil:
			failStatement(m, statement, statement.Unreadable)
		case statement.IsQuery:
			timeQuery(ctx, m, statement, i)
		default:
			setUp(ctx, m, statement, wasThere)
		}
	}
	if t.server.Child == nil {
		t.note("a server from --url cannot be restarted, so cold is only the first run of a query")
	}
	m.score(0)
	return ctx.Err()
}

func failStatement(m *match, s suite.Statement, err error) {
	m.Queries = append(m.Queries, report.Query{Name: s.Name, Verdict: report.Failed, Detail: err.Error()})
}

// timeQuery restarts both sides first, so that no query finds its columns read by an earlier one.
func timeQuery(ctx context.Context, m *match, s suite.Statement, round int) {
	var err error
	if m.server.Child != nil {
		// The query before may have had one of them killed for want of memory.
		err = errors.Join(m.server.Child.Revive(ctx), m.duck.Child.Revive(ctx))
	}
	if err == nil {
		err = m.coolDown(ctx)
	}
	if err != nil {
		failStatement(m, s, fmt.Errorf("restart before it: %w", err))
		return
	}
	q := &timedQuery{Statement: s}
	for pass := range 1 + repeats {
		m.ask(ctx, q, round+pass)
	}
	m.judge(ctx, q)
}

// setUp does not give DuckDB what tarn refuses, such as a setting or an index, so that the sides stay alike.
func setUp(ctx context.Context, m *match, s suite.Statement, wasThere func(name string) bool) {
	q := &timedQuery{Statement: s}
	if _, q.own.err = sendSQL(ctx, m.server, "/sql", s.SQL); q.own.err == nil {
		if kind, name := s.Creates(); name != "" && !wasThere(name) {
			m.undoAfter("DROP " + kind + " IF EXISTS " + quoteName(name))
		}
		_, q.theirs.err = sendSQL(ctx, m.duck, "/sql?rows=none", s.SQL)
	}
	if q.own.err != nil || q.theirs.err != nil {
		m.judge(ctx, q)
	}
}

func loadSuite(ctx context.Context, m *match, s *suite.Suite) error {
	var own, theirs float64
	for i, table := range s.Tables {
		var times report.Series // DuckDB's and then tarn's
		rows, err := loadTable(ctx, m, table, m.tempPath(fmt.Sprint("table-", i)), &times)
		if err != nil {
			return fmt.Errorf("load the table %q: %w", table.Name, err)
		}
		theirs, own = theirs+times[0], own+times[1]
		m.note("the table %s has %d rows, which tarn loaded in %s and DuckDB in %s", table.Name, rows,
			report.FormatLatency(1e6*times[1]), report.FormatLatency(1e6*times[0]))
	}
	m.Record("tarn's load", report.Seconds, own)
	m.Record("DuckDB's load", report.Seconds, theirs)
	m.Compare(report.AtMost(0, "the time to load over DuckDB's").With(report.DuckDB), own, theirs)
	return nil
}

func loadTable(ctx context.Context, m *match, table suite.Table, dir string, times *report.Series) (int64, error) {
	names, err := linkPlainly(m.config.Suite.Dir, table.Files, dir)
	if err != nil {
		return 0, err
	}
	// Errors are to name the user's files, and not the links.
	var paths, originals []string
	for i, name := range names {
		link := filepath.Join(dir, name)
		paths, originals = append(paths, sqltext.Quote(link)), append(originals, link, table.Files[i], name, table.Files[i])
	}
	rename := func(err error) error { return errors.New(strings.NewReplacer(originals...).Replace(err.Error())) }
	if err := loadDuckDB(ctx, m, table.Name, paths, times); err != nil {
		return 0, rename(fmt.Errorf("DuckDB: %w", err))
	}
	rows, err := m.copyTable(ctx, table.Name, times, func() (drive.Outcome, error) {
		if len(names) == 1 && path.Dir(names[0]) == "." {
			return m.server.AppendFile(ctx, table.Name, filepath.Join(dir, names[0]))
		}
		return m.server.AppendFiles(ctx, table.Name, dir, names)
	})
	if err != nil {
		return 0, rename(fmt.Errorf("tarn: %w", err))
	}
	return rows, nil
}

// linkPlainly links files into dir under plain names, since DuckDB would take some for patterns. Of their
// folders, it keeps those inside the table's that give a column, such as year=2026.
func linkPlainly(root string, files []string, dir string) (names []string, err error) {
	for i, file := range files {
		folders := slices.DeleteFunc(strings.Split(path.Dir(file), "/")[1:], func(folder string) bool {
			return !strings.Contains(folder, "=")
		})
		name := path.Join(append(folders, fmt.Sprintf("file-%06d.parquet", i))...)
		link := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(link), 0o700), os.Symlink(filepath.Join(root, file), link)); err != nil {
			return nil, err
		}
		names = append(names, name)
	}
	return names, nil
}

// loadDuckDB adds the time that it takes to make a table of the files. It cuts nanoseconds off as tarn does.
func loadDuckDB(ctx context.Context, m *match, name string, quotedPaths []string, times *report.Series) error {
	from := fmt.Sprintf("FROM read_parquet([%s], union_by_name = %t)", strings.Join(quotedPaths, ", "), len(quotedPaths) > 1)
	described, err := m.reference(ctx, "DESCRIBE "+from)
	if err != nil {
		return err
	}
	var columns []duckColumn
	if err := json.Unmarshal(described, &columns); err != nil {
		return err
	}
	values := make([]string, len(columns))
	for i, c := range columns {
		value := quoteName(c.Name)
		if c.Type == "TIMESTAMP_NS" {
			value = "make_timestamp(epoch_ns(" + value + ") // 1000)"
		} else if stored := storedTypes.Replace(c.Type); stored != c.Type {
			value += "::" + stored
		}
		values[i] = value + " AS " + quoteName(c.Name)
	}
	create := fmt.Sprintf("CREATE TABLE %s AS SELECT %s %s; CHECKPOINT", quoteName(name), strings.Join(values, ", "), from)
	return times.Time(func() error {
		_, err := m.reference(ctx, create)
		return err
	})
}

// storedTypes replaces the types that DuckDB finds in Parquet, and that a table of tarn cannot have.
var storedTypes = strings.NewReplacer("TIMESTAMP_NS", "TIMESTAMP", "TIMESTAMPTZ_NS", "TIMESTAMPTZ", "TIME_NS", "TIME")
