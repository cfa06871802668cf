package patch

import (
	"context"
	"errors"
	"slices"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/sqltext"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/instance"
)

// Program is one query, with its literals, its parameters and one reading of the clock, compiled.
// It is immutable.
type Program struct {
	// Refusal says why the query cannot be patched. It is empty if it can.
	Refusal string
	// Until is when a rounded clock in the query moves on, and the program with it. It may be zero.
	Until time.Time

	plan     *analyze.Plan
	zoneName string
	compiler expr.Compiler
	sieves   []sieve
	// summary and finish are nil if there is a Refusal.
	summary *summary
	finish  *finish
	bytes   int
}

// refusal is an error that holds for as long as the query and the catalog do.
type refusal struct{ error }

// Compile fails only for a passing cause. A query that it can do nothing for gets a program that
// every change affects.
func (b *Builder) Compile(ctx context.Context, plan *analyze.Plan, query sqltext.Statement, settings instance.Settings) (*Program, error) {
	p := &Program{plan: plan, zoneName: settings.Zone, Until: plan.RoundedUntil(time.Now(), settings.Zone),
		bytes: 2048 + 256*query.Len()}
	err := b.compile(ctx, p, query, settings)
	if kind, _ := fault.Classify(err); kind == fault.Invalid {
		err = refusal{errors.New("a constant in it cannot be worked out by itself")}
	}
	var refused refusal
	if errors.As(err, &refused) || errors.Is(err, analyze.ErrUnbindable) || errors.Is(err, errTooComplex) ||
		errors.Is(err, expr.ErrZone) {
		p.Refusal, p.summary, p.finish, err = err.Error(), nil, nil, nil
	}
	if err == nil && p.Expired() {
		// Its constants may be from both sides of the step.
		return b.Compile(ctx, plan, query, settings)
	}
	return p, err
}

// Expired reports whether the clock has passed Until.
func (p *Program) Expired() bool { return !p.Until.IsZero() && !time.Now().Before(p.Until) }

// Sieves reports whether some changes to the query's tables can be told not to matter.
func (p *Program) Sieves() bool {
	return !p.plan.ExactClock && slices.ContainsFunc(p.sieves, func(s sieve) bool {
		return !s.filters.IsEmpty() || len(s.columns) < len(s.table.Columns)
	})
}

func (b *Builder) compile(ctx context.Context, p *Program, query sqltext.Statement, settings instance.Settings) (err error) {
	reader := planReader{catalog: p.plan.Catalog, ctes: map[int64]analyze.Node{}}
	var root relation
	var terms []*expr.Term
	err = b.executor.Analyzer.Bind(ctx, p.plan, query, settings, func(bound analyze.Node, run instance.Runner) (err error) {
		if root, err = reader.read(bound); err != nil {
			return err
		}
		if root.grouping == nil {
			root.refuse("it has no aggregate")
		}
		reader.checkGuards(&root)
		terms = allTerms(&root, reader.scans)
		return expr.Evaluate(run, expr.Constants(terms))
	})
	if err != nil {
		return err
	}
	if p.compiler, err = b.executor.Zones.Compiler(ctx, p.plan.Catalog, settings.Zone, terms); err != nil {
		return err
	}
	for _, s := range reader.scans {
		p.sieves = append(p.sieves, newSieve(p.compiler, s))
	}
	if root.refusal != "" {
		return refusal{errors.New(root.refusal)}
	}
	if p.summary, err = summarise(p.compiler, &root); err != nil {
		return refusal{err}
	}
	if p.plan.ExactClock {
		return refusal{errors.New("it reads the clock, unrounded")}
	}
	columns, err := b.executor.Analyzer.Describe(ctx, p.plan, query.String(), settings)
	if err != nil {
		return err
	}
	if p.finish, err = finishing(p.compiler, &root, columns); err != nil {
		return refusal{err}
	}
	return nil
}

// allTerms lists the terms that the sieves need, and the rest if the query may be patchable.
func allTerms(root *relation, scans []*scan) (terms []*expr.Term) {
	for _, s := range scans {
		terms = append(terms, s.filters...)
	}
	if root.refusal != "" {
		return terms
	}
	g := root.grouping
	terms = slices.Concat(terms, root.joins, root.afterJoin, root.columns, g.keys, g.having)
	for _, order := range g.order {
		terms = append(terms, order.Term)
	}
	for _, aggregate := range g.aggregates {
		terms = append(terms, aggregate.Argument, aggregate.Filter)
	}
	return slices.DeleteFunc(terms, func(t *expr.Term) bool { return t == nil })
}
