package scan

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/store"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/slice"
)

// mapping has a function's result for each value of a column. DuckDB works it out, unless package expr can.
type mapping struct {
	derivedState
	term *expr.Term
	from schema.Type
	// evaluate is nil if DuckDB is needed.
	evaluate expr.Expression
	analyzer *analyze.Analyzer
	zone     string
}

var errFunction = errors.New("a function in it cannot be worked out apart from the query")

// maxMapping bounds the work that one query can leave behind.
const maxMapping = 20 * time.Second

var errSlowFunction = errors.New("a function in it takes too long for all the values of its column")

// mapped compiles a term without variables that reads one column.
func (r *runner) mapped(t, column *expr.Term, coded bool) (*vector, error) {
	codes, err := r.column(column, true)
	if err != nil {
		return nil, err
	}
	t = overFirst(t)
	evaluate, err := r.compiler.Compile(t)
	if err != nil && !hasExactText(column.Type.Kind) {
		return nil, err
	}
	name := fmt.Sprintf("%p %s %q %t %s %s", codes.dictionary, column.Type, r.zone, coded, t.Type, signature(t))
	table := r.table.Derive(name, func(output *slice.Dictionary) slice.Derived {
		m := &mapping{term: t, from: column.Type, evaluate: evaluate, analyzer: r.engine.analyzer, zone: r.zone}
		if m.input = codes.dictionary; coded {
			m.output = output
		}
		return m
	})
	v := r.through(table.(derived), -1, codes)
	if v.typ = t.Type; t.Type.Kind == schema.Boolean && !coded {
		v.keep = r.keepMapped(v, codes, r.use(table.(derived), -1))
	}
	return v, nil
}

// keepMapped makes marks of a mapping of conditions, which only ever grows.
func (r *runner) keepMapped(v, codes *vector, index int) filter {
	var marks []uint8
	byValues := v.filter()
	return func(dst, rows slice.Rows) slice.Rows {
		entries := &r.view.pages[index]
		if entries.failures > 0 || entries.len-len(marks) > r.view.rows {
			return byValues(dst, rows)
		}
		for len(marks) < entries.len {
			marks = append(marks, uint8(entries.at(len(marks))&1))
		}
		return r.marked(dst, rows, codes, marks)
	}
}

func (m *mapping) behind(*store.Snapshot) int {
	entries := m.input.Entries()
	return entries.Len() - m.pages.len
}

// The most that DuckDB is given at once.
const (
	maxAskedValues = 8192
	maxAskedBytes  = 4 << 20
)

func (m *mapping) refresh(ctx context.Context, snapshot *store.Snapshot) error {
	ctx, cancel := context.WithTimeoutCause(ctx, maxMapping, errSlowFunction)
	defer cancel()
	entries, encode := m.input.Entries(), encoder(m.term.Type.Kind, m.output)
	f := expr.Frame{Values: make([]expr.Value, 1)}
	for m.pages.len < entries.Len() {
		// Go gives up on some values that DuckDB can do, such as text beyond ASCII.
		var results []int64
		var asked []any
		var places []int
		end := min(entries.Len(), m.pages.len+maxAskedValues)
		for code, bytes := m.pages.len, 0; code < end && bytes < maxAskedBytes; code++ {
			value := entries.Value(int64(code))
			if f.Values[0], f.Unsure = expr.Decode(m.from.Kind, value), m.evaluate == nil; !f.Unsure {
				if result := m.evaluate(&f); !f.Unsure {
					results = append(results, encode(result))
					continue
				}
			}
			if results = append(results, failed); hasExactText(m.from.Kind) {
				asked, places, bytes = append(asked, m.text(value)), append(places, len(results)-1), bytes+len(value)
			}
		}
		err := m.ask(ctx, snapshot.Catalog, asked, func(i int, v expr.Value) { results[places[i]] = encode(v) })
		if errors.Is(context.Cause(ctx), errSlowFunction) {
			m.failure = errSlowFunction
		}
		if err != nil {
			return err
		}
		for _, result := range results {
			m.pages.add(result)
		}
	}
	return nil
}

// hasExactText reports whether a value's text leads back to it in DuckDB.
func hasExactText(kind schema.Kind) bool {
	return kind == schema.Varchar || kind == schema.JSON || kind == schema.UUID || kind.IsInteger()
}

func (m *mapping) text(value []byte) any {
	switch {
	case value == nil:
		return nil
	case m.from.Kind == schema.JSON:
		return string(value)
	}
	return string(row.AppendText(nil, &m.from, value))
}

// ask has DuckDB work out the term for some values, and visits those for which it does not fail.
// The row with such a value may be one that a query leaves out.
func (m *mapping) ask(ctx context.Context, catalog *schema.Catalog, values []any, visit func(int, expr.Value)) error {
	if len(values) == 0 {
		return ctx.Err()
	}
	const query = "SELECT i, try([CAST(%s AS %s)]) " +
		"FROM (SELECT i, CAST(v AS %s) AS x FROM unnest($values::VARCHAR[]) WITH ORDINALITY t(v, i))"
	text := fmt.Sprintf(query, m.term.SQL(func(*expr.Term) string { return "x" }), m.term.Type, m.from)
	return m.analyzer.Evaluate(ctx, catalog.Part(nil, nil), m.zone, func(run instance.Runner) error {
		return run(text, map[string]any{"values": values}, func(fields []byte) error {
			if list := row.At(fields, 1); list != nil {
				visit(int(row.Int(row.At(fields, 0)))-1, expr.Decode(m.term.Type.Kind, row.At(list, 0)))
			}
			return nil
		})
	})
}
