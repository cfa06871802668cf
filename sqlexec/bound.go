package sqlexec

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
)

// ErrUnbindable means that DuckDB cannot show a query's plan.
var ErrUnbindable = errors.New("DuckDB cannot show its plan")

// Bind hands use a query that plan was made for, as DuckDB's binder leaves it: views expanded, every
// cast explicit, and nothing optimised, so that it holds for any rows. Numbers are json.Number.
// The binder may have folded the clock into any constant, and run reads the same clock.
func (e *Executor) Bind(ctx context.Context, plan *Plan, query sqltext.Statement, settings Settings, use func(root Node, run Runner) error) error {
	text, ok := withLiterals(plan, query, settings.Params)
	if !ok || plan.onCatalog {
		return ErrUnbindable
	}
	return e.Evaluate(ctx, plan.Catalog, settings.Zone, func(run Runner) error {
		var serialised Node
		err := run("SELECT json_serialize_plan($text::VARCHAR, skip_null := true, skip_empty := true, optimize := false)", map[string]any{"text": text}, func(fields []byte) error {
			decoder := json.NewDecoder(bytes.NewReader(row.At(fields, 0)))
			decoder.UseNumber()
			if decoder.Decode(&serialised) != nil || len(serialised.Children("plans")) != 1 {
				return ErrUnbindable
			}
			return nil
		})
		if err != nil {
			return err
		}
		return use(serialised.Children("plans")[0], run)
	})
}

// Describe returns the columns of a query that reads nothing but tables, by running it on empty ones.
func (e *Executor) Describe(ctx context.Context, plan *Plan, query string, settings Settings) (columns []schema.Field, err error) {
	err = e.inMirror(ctx, plan.Catalog, settings.Zone, func(s *session, _ *declared) error {
		rows, err := s.Query(ctx, query, settings.Params)
		if err == nil {
			columns = rows.Columns
			rows.Close()
		}
		return err
	})
	return columns, err
}

// withLiterals spells out the parameters, which json_serialize_plan cannot take.
func withLiterals(plan *Plan, query sqltext.Statement, params map[string]any) (string, bool) {
	if len(params) == 0 {
		return query.String(), true
	}
	// Beside a FLOAT, a bound fraction is rounded once, and a spelled one by way of a DECIMAL.
	fractions := !slices.ContainsFunc(plan.Tables, func(id schema.TableID) bool {
		position, _ := plan.Catalog.Position(id)
		return slices.ContainsFunc(plan.Catalog.Tables[position].Columns, func(c schema.Column) bool { return c.Type.Kind == schema.Float })
	})
	var text strings.Builder
	positional := 0
	for i := range query.Len() {
		token, ok := string(query.Token(i)), true
		if query.Is(i, "?") {
			positional++
			token, ok = literal(params[strconv.Itoa(positional)], fractions)
		} else if query.Kind(i) == sqltext.Parameter {
			token, ok = literal(params[schema.Fold(token[1:])], fractions)
		}
		// Two strings in a row are one only with their line break between them.
		if kind := query.Kind(i); !ok || (kind == sqltext.String || kind == sqltext.OtherString) && query.Kind(i+1) == sqltext.String {
			return "", false
		}
		text.WriteString(token + " ")
	}
	return text.String(), true
}

// literal spells a parameter with the type that it is bound as, where that is certain.
func literal(value any, fractions bool) (string, bool) {
	switch value := value.(type) {
	case bool:
		return strconv.FormatBool(value), true
	case string:
		return sqltext.Quote(value), !strings.ContainsRune(value, 0)
	case json.Number:
		if _, err := strconv.ParseInt(string(value), 10, 64); err == nil {
			return "CAST(" + string(value) + " AS BIGINT)", true
		}
		return "(" + string(value) + ")", fractions && len(value) <= exactDigits && !strings.ContainsAny(string(value), "eE")
	case []any:
		elements := make([]string, len(value))
		for i, element := range value {
			var ok bool
			if elements[i], ok = literal(element, fractions); !ok {
				return "", false
			}
		}
		return "[" + strings.Join(elements, ", ") + "]", len(value) > 0
	}
	return "", false
}

// Runner runs a query that tarn has written, and visits its rows.
type Runner func(query string, params map[string]any, visit func(fields []byte) error) error

func (s *session) runner(ctx context.Context) Runner {
	return func(query string, params map[string]any, visit func([]byte) error) error {
		return s.Each(ctx, query, params, visit)
	}
}

// Evaluate lends use a way to work out values that depend on no rows.
func (e *Executor) Evaluate(ctx context.Context, catalog *schema.Catalog, zone string, use func(Runner) error) error {
	release, err := e.admit(ctx, &e.parses)
	if err != nil {
		return err
	}
	defer release()
	return e.inMirror(ctx, catalog, zone, func(s *session, _ *declared) error { return use(s.runner(ctx)) })
}

// Scan lends use a way to read plan's tables, all at one commit, as Query would.
func (e *Executor) Scan(ctx context.Context, plan *Plan, zone string, use func(Runner) error) (Reading, error) {
	return e.read(ctx, plan, zone, func(s *session) error { return use(s.runner(ctx)) })
}
