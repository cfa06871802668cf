package patch

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/sqltext"
	"tarn/internal/base/version"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/instance"
)

// Program is one query, with its literals, its parameters and one reading of the clock, compiled.
// It is immutable.
type Program struct {
	// Refusal says why the query cannot be patched. It is empty if it can.
	Refusal string
	// Until is when a rounded clock in the query moves on, and the program with it. It may be zero.
	Until time.Time

	// compiled is no later than the reading of the clock.
	compiled version.Instant
	plan     *analyze.Plan
	zoneName string
	compiler compiler
	sieves   []sieve
	// summary and finish are nil if there is a Refusal. window is set if the query has one.
	summary *summary
	finish  *finish
	window  *window
	bytes   int
}

// refusal is an error that holds for as long as the query and the catalog do.
type refusal struct{ error }

// Compile fails only for a passing cause. A query that it can do nothing for gets a program that
// every change affects.
func (b *Builder) Compile(ctx context.Context, plan *analyze.Plan, query sqltext.Statement, settings instance.Settings) (*Program, error) {
	p := &Program{compiled: version.Now(), plan: plan, zoneName: settings.Zone, Until: plan.RoundedUntil(time.Now(), settings.Zone), bytes: 2048 + 256*query.Len()}
	err := b.compile(ctx, p, query, settings)
	if kind, _ := fault.Classify(err); kind == fault.Invalid {
		err = refusal{errors.New("a constant in it cannot be worked out by itself")}
	}
	var refused refusal
	if errors.As(err, &refused) || errors.Is(err, analyze.ErrUnbindable) || errors.Is(err, errTooComplex) {
		p.Refusal, p.summary, p.finish, p.window, err = err.Error(), nil, nil, nil, nil
	}
	if err == nil && p.Expired() {
		// Its constants may be from both sides of the step.
		return b.Compile(ctx, plan, query, settings)
	}
	return p, err
}

// Expired reports whether the clock has passed Until.
func (p *Program) Expired() bool { return !p.Until.IsZero() && !time.Now().Before(p.Until) }

// Slides reports whether the query has a range of time, whose inside can be kept while its ends move.
func (p *Program) Slides() bool { return p.window != nil }

// Sieves reports whether some changes to the query's tables can be told not to matter.
func (p *Program) Sieves() bool {
	return !p.plan.ExactClock && slices.ContainsFunc(p.sieves, func(s sieve) bool { return !s.filters.isEmpty() || len(s.columns) < len(s.table.Columns) })
}

func (b *Builder) compile(ctx context.Context, p *Program, query sqltext.Statement, settings instance.Settings) (err error) {
	if p.compiler.zone, err = b.zoneNamed(ctx, p.plan.Catalog, settings.Zone); err != nil {
		return err
	}
	reader := planReader{catalog: p.plan.Catalog, ctes: map[int64]analyze.Node{}}
	var root relation
	var terms []*term
	err = b.executor.Analyzer.Bind(ctx, p.plan, query, settings, func(bound analyze.Node, run instance.Runner) (err error) {
		if root, err = reader.read(bound); err != nil {
			return err
		}
		if root.grouping == nil {
			root.refuse("it has no aggregate")
		}
		terms = allTerms(&root, reader.scans)
		return evaluate(run, constantsIn(terms))
	})
	if err != nil {
		return err
	}
	if p.compiler.named, err = b.zonesIn(ctx, p.plan.Catalog, terms); err != nil {
		return err
	}
	for _, s := range reader.scans {
		p.sieves = append(p.sieves, p.compiler.sieve(s))
	}
	if root.refusal != "" {
		return refusal{errors.New(root.refusal)}
	}
	if p.summary, err = p.compiler.summarise(&root); err != nil {
		return refusal{err}
	}
	if p.window = findWindow(p, &root); p.plan.ExactClock && p.window == nil {
		return refusal{errors.New("it reads the clock, unrounded, and has no range of time with a lower end on one table")}
	}
	columns, err := b.executor.Analyzer.Describe(ctx, p.plan, query.String(), settings)
	if err != nil {
		return err
	}
	if p.finish, err = p.compiler.finishing(&root, columns); err != nil {
		return refusal{err}
	}
	return nil
}

// allTerms lists the terms that the sieves need, and the rest if the query may be patchable.
func allTerms(root *relation, scans []*scan) (terms []*term) {
	for _, s := range scans {
		terms = append(terms, s.filters...)
	}
	if root.refusal != "" {
		return terms
	}
	g := root.grouping
	terms = slices.Concat(terms, root.joins, root.afterJoin, root.columns, g.keys, g.having)
	for _, order := range g.order {
		terms = append(terms, order.term)
	}
	for _, aggregate := range g.aggregates {
		terms = append(terms, aggregate.argument, aggregate.filter)
	}
	return slices.DeleteFunc(terms, func(t *term) bool { return t == nil })
}

// constantsIn returns the largest parts of terms that read no column and are not literals.
func constantsIn(terms []*term) (constants []*term) {
	seen := map[*term]bool{}
	for _, root := range terms {
		root.visit(func(t *term) bool {
			if seen[t] {
				return false
			}
			if seen[t] = true; t.sources == 0 && t.value == nil {
				constants = append(constants, t)
			}
			return t.sources != 0
		})
	}
	return constants
}

// evaluate leaves constants to DuckDB, so they may use any function and any spelling of a value.
func evaluate(run instance.Runner, constants []*term) error {
	if len(constants) == 0 {
		return nil
	}
	list := make([]string, len(constants))
	for i, constant := range constants {
		list[i] = "CAST(" + constant.sql() + " AS " + constant.typ.String() + ")"
	}
	return run("SELECT "+strings.Join(list, ", "), nil, func(fields []byte) error {
		for i, data := range row.Split(nil, slices.Clone(fields)) {
			constants[i].value = new(decode(constants[i].typ.Kind, data))
		}
		return nil
	})
}
