package patch

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"tarn/internal/fault"
	"tarn/internal/row"
	"tarn/internal/sqltext"
	"tarn/sqlexec"
)

// Program is one query, with its literals and parameters, compiled. It is immutable.
type Program struct {
	// Refusal says why the query cannot be patched. It is empty if it can.
	Refusal string
	// Until is when a rounded clock in the query moves on, and the program with it. It may be zero.
	Until time.Time

	plan     *sqlexec.Plan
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
func (k *Keeper) Compile(ctx context.Context, plan *sqlexec.Plan, query sqltext.Statement, settings sqlexec.Settings) (*Program, error) {
	p := &Program{plan: plan, zoneName: settings.Zone, Until: plan.RoundedUntil(time.Now(), settings.Zone), bytes: 2048 + 256*query.Len()}
	err := k.compile(ctx, p, query, settings)
	if kind, _ := fault.Classify(err); kind == fault.Invalid {
		err = refusal{errors.New("a constant in it cannot be worked out by itself")}
	}
	var refused refusal
	if errors.As(err, &refused) || errors.Is(err, sqlexec.ErrUnbindable) || errors.Is(err, errTooComplex) {
		p.Refusal, p.summary, p.finish, p.window, err = err.Error(), nil, nil, nil, nil
	}
	if err == nil && p.Expired() {
		// Its constants may be from both sides of the step.
		return k.Compile(ctx, plan, query, settings)
	}
	return p, err
}

// Expired reports whether the clock has passed Until.
func (p *Program) Expired() bool { return !p.Until.IsZero() && !time.Now().Before(p.Until) }

// Slides reports whether the query has a range of time, whose inside can be kept while its ends move.
func (p *Program) Slides() bool { return p.window != nil }

// Sieves reports whether some changes to the query's tables can be told not to matter.
func (p *Program) Sieves() bool {
	return !p.plan.ExactClock && slices.ContainsFunc(p.sieves, func(s sieve) bool { return len(s.filters) > 0 || len(s.columns) < len(s.table.Columns) })
}

func (k *Keeper) compile(ctx context.Context, p *Program, query sqltext.Statement, settings sqlexec.Settings) (err error) {
	if p.compiler.zone, err = k.zoneNamed(ctx, p.plan.Catalog, settings.Zone); err != nil {
		return err
	}
	bound, err := k.executor.Bind(ctx, p.plan, query, settings)
	if err != nil {
		return err
	}
	reader := planReader{catalog: p.plan.Catalog, now: bound.Now, ctes: map[int64]sqlexec.Node{}}
	root, err := reader.read(bound.Root)
	if err != nil {
		return err
	}
	if root.grouping == nil {
		root.refuse("it has no aggregate")
	}
	terms := allTerms(&root, reader.scans)
	constants := constantsIn(terms)
	formulas := map[*term]string{}
	for _, constant := range constants {
		formulas[constant] = constant.sql()
	}
	values, err := k.evaluate(ctx, p, constants, formulas)
	if err != nil {
		return err
	}
	for i, constant := range constants {
		constant.value = &values[i]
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
	if p.window = findWindow(p, &root, formulas); p.plan.ExactClock && !p.window.coversClock(terms) {
		p.window = nil
		return refusal{errors.New("it reads the clock, unrounded, other than for the ends of a range of time")}
	}
	columns, err := k.executor.Describe(ctx, p.plan, query.String(), settings)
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
func (k *Keeper) evaluate(ctx context.Context, p *Program, constants []*term, formulas map[*term]string) ([]value, error) {
	if len(constants) == 0 {
		return nil, nil
	}
	list, values := make([]string, len(constants)), make([]value, len(constants))
	for i, constant := range constants {
		list[i] = "CAST(" + formulas[constant] + " AS " + constant.typ.String() + ")"
	}
	return values, k.executor.Evaluate(ctx, p.plan.Catalog, p.zoneName, func(run sqlexec.Runner) error {
		return run("SELECT "+strings.Join(list, ", "), nil, func(fields []byte) error {
			for i, data := range row.Split(nil, slices.Clone(fields)) {
				values[i] = decode(constants[i].typ.Kind, data)
			}
			return nil
		})
	})
}
