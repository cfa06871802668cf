package sqlexec

import (
	"context"
	"fmt"
	"strings"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/base/version"
	"tarn/sqlexec/duck"
)

// Settings are what a request adds to its statements.
type Settings struct {
	// Params holds values as encoding/json decodes them with UseNumber, under folded names.
	Params map[string]any
	// Zone is empty for UTC.
	Zone string
}

// Sink opens the writer that takes a result.
type Sink func(columns []schema.Field) (format.Writer, error)

// Query runs a query that plan was made for, at the newest commit or a later one.
func (e *Executor) Query(ctx context.Context, plan *Plan, query string, settings Settings, sink Sink) (Reading, error) {
	return e.read(ctx, plan, settings.Zone, func(s *session) error {
		e.Executions.Add(1)
		return s.stream(ctx, query, settings.Params, sink)
	})
}

func (e *Executor) read(ctx context.Context, plan *Plan, zone string, use func(*session) error) (Reading, error) {
	release, err := e.admit(ctx, &e.reads)
	if err != nil {
		return Reading{}, err
	}
	defer release()
	return e.readAdmitted(ctx, plan, zone, func(s *session) (err error) {
		e.humbly(func() { err = use(s) })
		return err
	})
}

func (e *Executor) readAdmitted(ctx context.Context, plan *Plan, zone string, use func(*session) error) (Reading, error) {
	if !plan.onCatalog {
		return e.inReplica(ctx, plan.Catalog, plan.Tables, zone, readOnly, use)
	}
	head := e.store.Head()
	if head.Catalog != plan.Catalog {
		return Reading{}, ErrRetry
	}
	return Reading{Commit: head.Commit, Clock: version.Now()}, e.inMirror(ctx, plan.Catalog, zone, func(s *session, _ *declared) error { return use(s) })
}

// stream runs a query again, with casts, if it has a type that only DuckDB can spell.
func (s *session) stream(ctx context.Context, query string, params map[string]any, sink Sink) error {
	rows, err := s.Query(ctx, query, params)
	if err != nil {
		return err
	}
	if rows.Casts != nil {
		list := make([]string, len(rows.Casts))
		for i, cast := range rows.Casts {
			if list[i] = fmt.Sprintf("#%d", i+1); cast != "" {
				list[i] += "::" + cast
			}
			list[i] += " AS " + schema.Quote(rows.Columns[i].Name)
		}
		rows.Close()
		if rows, err = s.Query(ctx, "SELECT "+strings.Join(list, ", ")+" FROM ("+query+")", params); err != nil {
			return withoutExcerpt(err)
		}
	}
	defer rows.Close()
	return drain(rows, sink)
}

func drain(rows *duck.Rows, sink Sink) error {
	writer, err := sink(rows.Columns)
	if err != nil {
		return err
	}
	if err := rows.Each(writer.Write); err != nil {
		return err
	}
	return writer.Close()
}

// Explained returns the query that an EXPLAIN is about.
func Explained(explain sqltext.Statement) (sqltext.Statement, error) {
	start := 1
	if explain.IsAny(start, "ANALYZE", "ANALYSE") {
		start++
	}
	if explain.Is(start, "(") && explain.IsAny(start+1, "ANALYZE", "ANALYSE", "FORMAT") {
		end := explain.Closing(start)
		for start++; start < end; start++ {
			if kind := explain.Kind(start); kind != sqltext.Word && kind != sqltext.String && !explain.Is(start, ",") {
				return explain, fault.Unsupported("EXPLAIN takes only the options ANALYZE and FORMAT")
			}
		}
		start++
	}
	query := explain.From(start)
	if verb, at := query.Verb(); verb != sqltext.Query {
		return explain, fault.Unsupported("EXPLAIN of %s is not supported; explain the query inside it", strings.ToUpper(string(query.Token(at))))
	} else if query.Len() == 0 {
		return explain, fault.Bad(fault.StateSyntax, "EXPLAIN needs a query")
	}
	return query, nil
}

// Explain runs an EXPLAIN of the query that plan was made for, and adds note as one more row.
func (e *Executor) Explain(ctx context.Context, plan *Plan, explain string, settings Settings, note string, sink Sink) (Reading, error) {
	return e.read(ctx, plan, settings.Zone, func(s *session) error {
		return s.stream(ctx, explain, settings.Params, func(columns []schema.Field) (format.Writer, error) {
			writer, err := sink(columns)
			return planWriter{writer, note}, err
		})
	})
}

// planWriter shows tables under their users' names.
type planWriter struct {
	format.Writer
	note string
}

func (w planWriter) Write(fields []byte) error {
	lines := strings.Split(string(row.At(fields, 1)), "\n")
	for i, line := range lines {
		cells := strings.Split(line, "│")
		for j, cell := range cells {
			// A box's right edge stays where it was.
			if cells[j] = hiddenName.ReplaceAllString(cell, ""); j < len(cells)-1 {
				cells[j] += strings.Repeat(" ", len(cell)-len(cells[j]))
			}
		}
		lines[i] = strings.Join(cells, "│")
	}
	return w.Writer.Write(row.AppendBytes(row.AppendValue(nil, row.At(fields, 0)), strings.Join(lines, "\n")))
}

func (w planWriter) Close() error {
	if err := w.Writer.Write(row.AppendBytes(row.AppendBytes(nil, "tarn"), w.note)); err != nil {
		return err
	}
	return w.Writer.Close()
}
