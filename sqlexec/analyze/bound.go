package analyze

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/duck"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/limit"
)

// ErrUnbindable means that DuckDB cannot show a query's plan.
var ErrUnbindable = errors.New("DuckDB cannot show its plan")

// Binding is a query in the mirror, with its parameters spelled out, which json_serialize_plan cannot take.
type Binding struct {
	// Types has what each parameter is bound as, by name, and Spelled has the literal for each of their tokens.
	Types   map[string]schema.Type
	Spelled map[int]string
	// Run reads the same clock as the binder.
	Run instance.Runner
}

// WithBinding lends use the binding of a query that plan was made for.
func (z *Analyzer) WithBinding(ctx context.Context, plan *Plan, query sqltext.Statement, settings instance.Settings,
	use func(*Binding) error) error {
	if plan.OnCatalog {
		return ErrUnbindable
	}
	_, err := z.analyse(ctx, plan.Catalog, settings.Zone, func(a *analysis) (err error) {
		b := &Binding{Spelled: map[int]string{}, Run: a.session.Runner(ctx)}
		names := ParamNames(query)
		if len(names) > 0 {
			if b.Types, err = a.session.ParamTypes(ctx, query.String(), settings.Params); err != nil {
				return err
			}
		}
		for at, name := range names {
			text, ok := spell(settings.Params[name], b.Types[name])
			if b.Spelled[at] = " " + text + " "; !ok {
				return ErrUnbindable
			}
		}
		return use(b)
	})
	return err
}

// ParamNames returns, by the index of each parameter's token, its name among a request's parameters.
func ParamNames(query sqltext.Statement) map[int]string {
	names, count := map[int]string{}, 0
	for i, token := range query.Tokens {
		if query.Is(i, "?") {
			count++
			names[i] = strconv.Itoa(count)
		} else if token.Kind == sqltext.Parameter {
			names[i] = schema.Fold(string(query.Token(i)[1:]))
			number, _ := strconv.Atoi(names[i])
			count = max(count, number)
		}
	}
	return names
}

// spell writes a parameter as a literal with the type that it is bound as. A string has none, in both.
func spell(value any, typ schema.Type) (string, bool) {
	switch value := value.(type) {
	case nil:
		return "NULL", true
	case bool:
		return strconv.FormatBool(value), true
	case json.Number:
		return "CAST('" + string(value) + "' AS " + typ.String() + ")", typ.Kind != 0
	case string:
		if typ.Kind != schema.Varchar {
			return spell(json.Number(value), typ)
		}
		return sqltext.Quote(value), !strings.ContainsRune(value, 0)
	case []any:
		if typ.Kind != schema.List {
			text, _ := duck.ListText(nil, value)
			return spell(string(text), typ)
		}
		if text, ok := longListText(value, typ.Fields[0].Type.Kind); ok {
			return "CAST(" + sqltext.Quote(text) + " AS " + typ.String() + ")", !strings.ContainsRune(text, 0)
		}
		elements := make([]string, len(value))
		for i, element := range value {
			var ok bool
			if elements[i], ok = spell(element, typ.Fields[0].Type); !ok {
				return "", false
			}
		}
		return "[" + strings.Join(elements, ", ") + "]", true
	}
	return "", false
}

// maxSpelledElements is the length from which a list is spelled as one string, to spare DuckDB's parser.
const maxSpelledElements = 1000

// longListText returns the text that DuckDB casts to a long list of strings or of integers.
func longListText(list []any, element schema.Kind) (string, bool) {
	if len(list) <= maxSpelledElements {
		return "", false
	} else if element.IsInteger() {
		text, err := json.Marshal(list)
		return string(text), err == nil
	}
	text, ok := duck.ListText(nil, list)
	return string(text), ok && element == schema.Varchar
}

// Plan returns a query as DuckDB's binder leaves it: views expanded, every cast explicit, and nothing
// optimised, so that it holds for any rows. Numbers are json.Number. The binder may have folded the clock
// into any constant.
func (b *Binding) Plan(query string) (Node, error) {
	// The places in a plan are those of its text, which therefore cannot be spelt anew.
	if lexed, err := sqltext.Lex(nil, []byte(query)); err != nil || CheckLength(lexed) != nil || limit.Bypassed(query) != query {
		return nil, ErrUnbindable
	}
	var serialised Node
	const serialise = "SELECT json_serialize_plan($text::VARCHAR, " +
		"skip_null := true, skip_empty := true, optimize := false)"
	err := b.Run(serialise, map[string]any{"text": query}, func(fields []byte) error {
		decoder := json.NewDecoder(bytes.NewReader(row.At(fields, 0)))
		decoder.UseNumber()
		if decoder.Decode(&serialised) != nil || len(serialised.Children("plans")) != 1 {
			return ErrUnbindable
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	dropGuards(map[string]any(serialised))
	return serialised.Children("plans")[0], nil
}

// dropGuards puts its argument in the place of each guard, so that a plan has only the user's own calls.
// Whatever DuckDB is later given of them gets its guard again.
func dropGuards(value any) any {
	switch value := value.(type) {
	case []any:
		for i := range value {
			value[i] = dropGuards(value[i])
		}
	case map[string]any:
		if arguments, _ := value["children"].([]any); len(arguments) > 0 {
			if passed, isGuard := limit.Passes(Node(value).Function(), len(arguments)); isGuard {
				return dropGuards(arguments[passed])
			}
		}
		for key, member := range value {
			value[key] = dropGuards(member)
		}
	}
	return value
}

// Bind hands use the Plan of a query's binding, and its Run.
func (z *Analyzer) Bind(ctx context.Context, plan *Plan, query sqltext.Statement, settings instance.Settings,
	use func(root Node, run instance.Runner) error) error {
	return z.WithBinding(ctx, plan, query, settings, func(b *Binding) error {
		root, err := b.Plan(query.Edited(b.Spelled))
		if err != nil {
			return err
		}
		return use(root, b.Run)
	})
}

// Describe returns the columns of a query that reads nothing but tables, by running it on empty ones.
func (z *Analyzer) Describe(ctx context.Context, plan *Plan, query string,
	settings instance.Settings) (columns []schema.Field, err error) {
	err = z.mirror.Use(ctx, plan.Catalog, settings.Zone, func(s *instance.Session) error {
		columns, err = s.Columns(ctx, query, settings.Params)
		return err
	})
	return columns, err
}

// Evaluate lends use a way to work out values that depend on no rows.
func (z *Analyzer) Evaluate(ctx context.Context, catalog *schema.Catalog, zone string, use func(instance.Runner) error) error {
	_, err := z.analyse(ctx, catalog, zone, func(a *analysis) error { return use(a.session.Runner(ctx)) })
	return err
}
