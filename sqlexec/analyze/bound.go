package analyze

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
	"tarn/sqlexec/instance"
	"tarn/sqlexec/literal"
)

// ErrUnbindable means that DuckDB cannot show a query's plan.
var ErrUnbindable = errors.New("DuckDB cannot show its plan")

// Bind hands use a query that plan was made for, as DuckDB's binder leaves it: views expanded, every
// cast explicit, and nothing optimised, so that it holds for any rows. Numbers are json.Number.
// The binder may have folded the clock into any constant, and run reads the same clock.
func (z *Analyzer) Bind(ctx context.Context, plan *Plan, query sqltext.Statement, settings instance.Settings, use func(root Node, run instance.Runner) error) error {
	text, ok := withLiterals(plan, query, settings.Params)
	if !ok || plan.OnCatalog {
		return ErrUnbindable
	}
	return z.Evaluate(ctx, plan.Catalog, settings.Zone, func(run instance.Runner) error {
		var serialised Node
		const serialise = "SELECT json_serialize_plan($text::VARCHAR, skip_null := true, skip_empty := true, optimize := false)"
		err := run(serialise, map[string]any{"text": text}, func(fields []byte) error {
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
func (z *Analyzer) Describe(ctx context.Context, plan *Plan, query string, settings instance.Settings) (columns []schema.Field, err error) {
	err = z.mirror.Use(ctx, plan.Catalog, settings.Zone, func(s *instance.Session) error {
		columns, err = s.Columns(ctx, query, settings.Params)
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
			token, ok = spell(params[strconv.Itoa(positional)], fractions)
		} else if query.Kind(i) == sqltext.Parameter {
			token, ok = spell(params[schema.Fold(token[1:])], fractions)
		}
		// Two strings in a row are one only with their line break between them.
		if kind := query.Kind(i); !ok || (kind == sqltext.String || kind == sqltext.OtherString) && query.Kind(i+1) == sqltext.String {
			return "", false
		}
		text.WriteString(token + " ")
	}
	return text.String(), true
}

// spell writes a parameter as a literal with the type that it is bound as, where that is certain.
func spell(value any, fractions bool) (string, bool) {
	switch value := value.(type) {
	case bool:
		return strconv.FormatBool(value), true
	case string:
		return sqltext.Quote(value), !strings.ContainsRune(value, 0)
	case json.Number:
		if _, err := strconv.ParseInt(string(value), 10, 64); err == nil {
			return "CAST(" + string(value) + " AS BIGINT)", true
		}
		return "(" + string(value) + ")", fractions && len(value) <= literal.ExactDigits && !strings.ContainsAny(string(value), "eE")
	case []any:
		elements := make([]string, len(value))
		for i, element := range value {
			var ok bool
			if elements[i], ok = spell(element, fractions); !ok {
				return "", false
			}
		}
		return "[" + strings.Join(elements, ", ") + "]", len(value) > 0
	}
	return "", false
}

// Evaluate lends use a way to work out values that depend on no rows.
func (z *Analyzer) Evaluate(ctx context.Context, catalog *schema.Catalog, zone string, use func(instance.Runner) error) error {
	_, err := z.analyse(ctx, catalog, zone, func(a *analysis) error { return use(a.session.Runner(ctx)) })
	return err
}
