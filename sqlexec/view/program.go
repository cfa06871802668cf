package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/store"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/duck"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/instance"
)

// program is the operators of a kept view, with their state. One goroutine at a time may use it.
type program struct {
	parts *Parts
	// ctx bounds the work that DuckDB is given.
	ctx  context.Context
	zone string

	state state
	sink  sink
	// sources is in the order of their tables' IDs, and deadlines has each before those that give it rows.
	sources   []*source
	deadlines []*deadline
	computes  []*compute
	// starts give the rows that are there before any source has one.
	starts []func()
	// plan stands for all that the bytes of the state depend on.
	plan xxhash.Digest
	// mayTie is set if rows that are equal in some order may make DuckDB give another answer.
	mayTie bool

	reader *reader
	owners int
}

// stateFormat is to be raised with any change to what operators store. Views are then built anew.
const stateFormat = 2

// source hands the changes of a table to the operators that read it.
type source struct {
	table   *schema.Table
	isRead  []bool
	readers []operator
}

func (s *source) push(changes []change) {
	for batch := range slices.Chunk(changes, batchRows) {
		for _, reader := range s.readers {
			reader.push(batch)
		}
	}
}

func (p *program) source(table *schema.Table) *source {
	// The copies of an attached table's rows have the layout that it had.
	if p.describe("table", table.ID); table.External != nil {
		p.describe(table.Revision)
	}
	return p.sources[slices.IndexFunc(p.sources, func(s *source) bool { return s.table.ID == table.ID })]
}

func (p *program) describe(parts ...any) { _, _ = fmt.Fprintln(&p.plan, parts...) } // A hash cannot fail.

func (p *program) inDuckDB(use func(context.Context, *instance.Session) error) error {
	return p.parts.Mirror.Use(p.ctx, nil, p.zone, func(s *instance.Session) error { return instance.WithoutExcerpt(use(p.ctx, s)) })
}

// Verify refuses a view that cannot be kept from the changes of its sources, with the reason.
func (p *Parts) Verify(ctx context.Context, catalog *schema.Catalog, view *schema.Table) error {
	_, err := p.compile(ctx, catalog, view)
	return err
}

func (p *Parts) analyse(ctx context.Context, catalog *schema.Catalog, view *schema.Table) (sqltext.Statement, *analyze.Plan, error) {
	query, err := sqltext.Lex(nil, []byte(view.Materialized.Query))
	if err != nil {
		return query, nil, err
	}
	plan, err := p.Analyzer.Query(ctx, catalog, query)
	return query, plan, err
}

func (p *Parts) compile(ctx context.Context, catalog *schema.Catalog, view *schema.Table) (*program, error) {
	query, plan, err := p.analyse(ctx, catalog, view)
	if err != nil {
		return nil, err
	}
	compiled := &program{parts: p, ctx: ctx, zone: view.Materialized.Zone}
	compiled.sink = sink{state: &compiled.state, definition: view}
	compiled.plan.Reset()
	compiled.describe(stateFormat, duck.Version(), compiled.zone)
	for _, id := range view.Materialized.Sources {
		table := catalog.ByID(id)
		compiled.sources = append(compiled.sources, &source{table: table, isRead: make([]bool, len(table.Columns))})
	}
	compiled.forget()
	err = compiled.read(query, plan)
	if _, isFault := errors.AsType[*fault.Error](err); err == nil || ctx.Err() != nil || isFault && !isRefusal(err) || errors.Is(err, instance.ErrRetry) || errors.Is(err, instance.ErrReopened) {
		return compiled, err
	}
	const message = "materialized view %q cannot be kept from the changes of its tables, since %s. " +
		"To have it run whole every so often, give it an option such as refresh='5 minutes'"
	return nil, fault.Unsupported(message, view.Name, strings.TrimSuffix(err.Error(), "."))
}

// clockMarker takes the place of the time in a plan, where the binder cannot fold it.
const clockMarker = "the clock of a materialized view"

// markErrors resolves the markers of the clock. Any other call of error() gets a type, which DuckDB leaves open.
func markErrors(value any) {
	switch value := value.(type) {
	case []any:
		for _, element := range value {
			markErrors(element)
		}
	case map[string]any:
		children := analyze.Node(value).Children("children")
		if len(children) == 1 && children[0].Function() == "error" {
			if message := children[0].Children("children")[0]; message.Child("value").Text("value") == clockMarker {
				value[expr.ResolvedKey] = clock
			}
			children[0]["return_type"] = map[string]any{"id": "VARCHAR"}
		}
		for _, member := range value {
			markErrors(member)
		}
	}
}

func (p *program) read(query sqltext.Statement, plan *analyze.Plan) error {
	if plan.Volatile != "" {
		return errors.New(plan.Volatile)
	}
	var root analyze.Node
	err := p.parts.Analyzer.WithBinding(p.ctx, plan, query, instance.Settings{Zone: p.zone}, func(b *analyze.Binding) error {
		return analyze.WithClock(b.Run, plan.ClockCalls(query), "CAST(error('"+clockMarker+"') AS TIMESTAMPTZ)", func() (err error) {
			root, err = b.Plan(query.String())
			return err
		})
	})
	if err != nil {
		return err
	}
	markErrors(map[string]any(root))
	p.reader = &reader{program: p, catalog: plan.Catalog, ctes: map[int64]analyze.Node{}}
	top, terms, err := p.reader.read(root)
	if err != nil {
		return err
	}
	columns := p.sink.definition.Columns
	if terms = slices.Clone(terms); len(terms) != len(columns) {
		return errColumnsChanged
	}
	for i, t := range terms {
		if terms[i] = as(columns[i].Type, t); terms[i] != t && t.Op != expr.OpUnknown && (t.Value == nil || !t.Value.Null) {
			return errColumnsChanged
		}
	}
	if err := p.build(top, terms, nil, &p.sink); err != nil {
		return err
	} else if plan.ReadsClock && p.deadlines == nil {
		return errClock
	}
	if err := p.compileTerms(plan.Catalog); err != nil {
		return err
	}
	defer p.forget()
	p.state.isWhole, p.state.relieve = true, p.ctx.Err
	for _, d := range p.deadlines {
		if err := d.checkRises(time.Now()); err != nil {
			return err
		}
	}
	return nil
}

var errColumnsChanged = fault.Bad(fault.StateBadStatement, "its query no longer gives the columns that it was created with")

func (p *program) compileTerms(catalog *schema.Catalog) error {
	var terms []*expr.Term
	for _, c := range p.computes {
		terms = slices.Concat(terms, c.conditions, c.terms)
	}
	evaluate := func(constants ...*expr.Term) error {
		return p.inDuckDB(func(ctx context.Context, s *instance.Session) error { return expr.Evaluate(s.Runner(ctx), constants) })
	}
	// One that fails, such as error('…') in a CASE, is left for the rows that reach it.
	constants := expr.Constants(terms)
	err := evaluate(constants...)
	for i, isAnyBad := 0, isRefusal(err); isAnyBad && i < len(constants) && (err == nil || isRefusal(err)); i++ {
		err = evaluate(constants[i])
	}
	if err != nil && !isRefusal(err) {
		return err
	}
	compiler, err := p.parts.Zones.Compiler(p.ctx, catalog, p.zone, terms)
	if err != nil {
		return err
	}
	for _, c := range p.computes {
		c.compile(compiler)
		if c.canTry = true; c.needsDuckDB() {
			if _, err = c.query(nil, true); isRefusal(err) {
				c.canTry = false
				_, err = c.query(nil, false)
			}
		}
		if isRefusal(err) {
			return expr.ErrUnknownTerm
		} else if err != nil {
			return err
		}
	}
	return nil
}

// forget drops all that has not been committed.
func (p *program) forget() {
	p.state.forget()
	p.sink.forget()
}

// use has the program read its state and its rows in a snapshot, which must have its last commit.
func (p *program) use(snapshot *store.Snapshot) {
	view := p.sink.definition
	p.state.snapshot, p.state.table, p.sink.view = snapshot, snapshot.Table(view.Materialized.State), snapshot.Table(view.ID)
}

// unsaved is the memory of what is yet to be committed.
func (p *program) unsaved() int { return p.state.dirtyBytes + p.sink.bytes() }

// tick moves the clock, and calls between after each batch of rows that has passed.
func (p *program) tick(now time.Time, between func() error) error {
	for _, d := range p.deadlines {
		for d.tick(now) {
			p.state.fail(between())
		}
	}
	return p.state.err
}

// failure returns the first of the view's errors, or nil. If DuckDB cannot be asked for it, the state has failed.
func (p *program) failure() error {
	for item := range p.state.bag(errorsKey).from(nil) {
		if item[0] == messageError {
			const end = 1 + len(fault.StateBadData)
			return fault.Bad(string(item[1:end]), "%s", item[end:])
		}
		in := decoder(item[1:])
		failed := p.computes[in.number()]
		_, err := failed.query([]change{{in, 1}}, false)
		if !isRefusal(err) {
			p.state.fail(cmp.Or(err, errAstray))
		}
		return err
	}
	return nil
}
