package sqlexec

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/cespare/xxhash/v2"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/store"
)

// Step is a statement of a transaction whose client hears each outcome before it sends the next.
// Nothing is held between steps: each is tried and rolled back, and at the commit all run again
// and must come out as they did.
type Step struct {
	Statement sqltext.Statement
	Settings
	// Load, if it is not nil, stands in for the statement, and gives rows for Table.
	Load  func(ctx context.Context, table *schema.Table, put func(fields []byte) error) error
	Table string
	// Sink takes the rows that the step returns, on the run that is to be reported.
	Sink Sink

	// Rows counts the rows that the step wrote, and Returned is set if it gives rows.
	Rows     int64
	Returned bool

	change *change
	// digest stands for the rows that were returned, in any order.
	digest uint64
}

// Steps is a transaction so far.
type Steps struct {
	List []*Step
	// Reported counts the steps whose outcome the client has been told.
	Reported int
	// Failed is the index of the step at fault after an error, or -1.
	Failed int
}

// Writes reports whether a step writes one of the tables that plan reads.
func (s *Steps) Writes(plan *Plan) bool { return anyWrites(s.List, plan.Tables) }

func anyWrites(steps []*Step, tables []schema.TableID) bool {
	return slices.ContainsFunc(steps, func(step *Step) bool {
		return step.change != nil && step.change.table != nil && slices.Contains(tables, step.change.table.ID)
	})
}

// tablesRead lists the tables on whose rows the steps depend.
func tablesRead(steps []*Step) (read []schema.TableID) {
	for _, step := range steps {
		if read = append(read, step.change.plan.Tables...); step.change.readsTarget() {
			read = append(read, step.change.table.ID)
		}
	}
	slices.Sort(read)
	return slices.Compact(read)
}

// unsteady reports whether a change may give other values each time that it runs.
func (c *change) unsteady() bool {
	return c.plan.Volatile != "" || c.plan.ReadsClock || c.table != nil && slices.ContainsFunc(c.table.Columns, func(column schema.Column) bool {
		return column.Default != "" && column.DefaultField == nil
	})
}

var (
	errOutcomeChanged = fault.New(fault.Conflict, fault.StateConflict, "could not serialize access: another write changed what a statement of this transaction had reported, so nothing was written; run the transaction again")
	errUnsteady       = fault.Unsupported("a transaction cannot show values that its writes take from the clock or from chance, such as now() or uuid(), since they are settled at COMMIT; give the values yourself, or run the statement in autocommit mode")
)

// Perform runs the steps that have not been reported, with as many of the others as that takes.
// With commit it runs them all, and commits.
func (e *Executor) Perform(ctx context.Context, steps *Steps, commit bool) (Written, error) {
	catalog := e.store.Head().Catalog
	for i, step := range steps.List {
		switch steps.Failed = i; {
		case step.change != nil && step.change.plan.Catalog == catalog:
		case i > 0 && step.Load == nil && bytes.Equal(step.Statement.Source, steps.List[i-1].Statement.Source):
			step.change = steps.List[i-1].change
		default:
			if err := e.analyseStep(ctx, catalog, step); err != nil {
				return Written{}, err
			}
		}
	}
	p := performance{executor: e, catalog: catalog, steps: steps, reported: steps.Reported}
	if fresh := steps.List[steps.Reported:]; !commit && !anyWrites(steps.List[:steps.Reported], tablesRead(fresh)) {
		p.first = steps.Reported
	}
	written, err := p.run(ctx, commit)
	if err != nil || commit {
		return written, err
	}
	// A second run shows whether what is about to be reported can hold.
	shows := slices.ContainsFunc(steps.List[steps.Reported:], func(step *Step) bool { return step.Returned })
	if shows && slices.ContainsFunc(steps.List[p.first:], func(step *Step) bool { return step.change.table != nil && step.change.unsteady() }) {
		if last := steps.List[len(steps.List)-1].change; last.table == nil && last.unsteady() {
			return written, errUnsteady
		}
		p.reported = len(steps.List)
		if _, err = p.run(ctx, false); errors.Is(err, errOutcomeChanged) && steps.Failed >= steps.Reported {
			err = errUnsteady
		}
	}
	return written, err
}

func (e *Executor) analyseStep(ctx context.Context, catalog *schema.Catalog, step *Step) error {
	if step.Load != nil {
		table, err := findTable(catalog, []string{step.Table})
		if err == nil {
			step.change = &change{verb: sqltext.Insert, plan: &Plan{Catalog: catalog}, table: table}
		}
		return err
	}
	analysed, err := e.analyseChange(ctx, catalog, step.Statement)
	if err == nil {
		step.change = analysed
	}
	return err
}

// performance is one run of the steps from first on. Those before reported are held to their outcomes.
type performance struct {
	executor        *Executor
	catalog         *schema.Catalog
	steps           *Steps
	first, reported int
}

func (p *performance) run(ctx context.Context, commit bool) (written Written, err error) {
	e, list, t := p.executor, p.steps.List[p.first:], &trial{ctx: ctx}
	read := tablesRead(list)
	// A run that is rolled back takes the turns too, since two that changed one row of the replica would conflict.
	turns := slices.Clone(read)
	for _, step := range list {
		if t.changes = append(t.changes, step.change); len(read) > 0 && step.change.table != nil {
			turns = append(turns, step.change.table.ID)
		}
	}
	p.steps.Failed = -1
	if t.tx, err = e.store.Begin(ctx, turns...); err != nil {
		return Written{}, err
	}
	defer t.tx.Close()
	release, err := e.admit(ctx, &e.writes)
	if err != nil {
		return Written{}, err
	}
	defer release()
	_, err = e.inReplica(ctx, p.catalog, read, "", readWrite, func(s *session) error {
		t.session = s
		return withoutExcerpt(p.runAll(t))
	})
	if release(); err != nil || !commit {
		return Written{}, err
	}
	return t.commit()
}

func (p *performance) runAll(t *trial) error {
	// What a query saw of plain inserts is what will be committed, whatever others write meanwhile.
	dependent := false
	for i, c := range t.changes {
		p.steps.Failed = p.first + i
		step, reported := p.steps.List[p.first+i], p.first+i < p.reported
		if reported && c.table == nil && (!dependent || c.unsteady()) {
			continue
		}
		dependent = dependent || c.table != nil && (c.readsTarget() || len(c.plan.Tables) > 0 || c.unsteady())
		before, result := t.written.Rows, &digester{}
		if !reported {
			result.sink = step.Sink
		}
		if err := t.runStep(step, t.changes[i+1:], result); err != nil {
			return err
		}
		if rows := t.written.Rows - before; !reported {
			step.Rows, step.Returned, step.digest = rows, result.opened, result.sum
		} else if rows != step.Rows || result.sum != step.digest {
			return errOutcomeChanged
		}
	}
	p.steps.Failed = -1
	for _, target := range t.targets {
		if err := t.collect(target); err != nil {
			return err
		}
	}
	return nil
}

func (t *trial) runStep(step *Step, later []*change, result *digester) error {
	if t.params, t.zone = respellParams(step.Params), step.Zone; step.Load != nil {
		return t.load(step, later)
	}
	if err := t.session.setZone(step.Zone); err != nil {
		return err
	}
	switch c := step.change; {
	case c.table == nil:
		return t.session.stream(t.ctx, c.body.String(), t.params, result.open)
	case c.returning.Len() > 0:
		return t.runOne(c, later, result.open)
	default:
		return t.runOne(c, later, nil)
	}
}

func (t *trial) load(step *Step, later []*change) error {
	table := step.change.table
	if slices.ContainsFunc(later, func(next *change) bool { return next.reads(table) }) {
		return fault.Unsupported("a transaction cannot read or update table %q after a COPY into it; COMMIT first", table.Name)
	}
	index := slices.IndexFunc(t.targets, func(known *target) bool { return known.table == table })
	if index < 0 {
		batch, err := t.tx.Write(table, store.Upsert)
		if err != nil {
			return err
		}
		index, t.targets = len(t.targets), append(t.targets, &target{table: table, batch: batch, ended: roaring64.New()})
	}
	into := t.targets[index]
	if err := t.collect(into); err != nil {
		return err
	}
	return step.Load(t.ctx, table, func(fields []byte) error {
		t.countInserted()
		return into.put(fields)
	})
}

// digester sums up the rows of a result, and passes them to sink unless that is nil.
type digester struct {
	format.Writer
	sink   Sink
	opened bool
	sum    uint64
}

func (d *digester) open(columns []schema.Field) (_ format.Writer, err error) {
	if d.opened, d.Writer = true, (discarding{}); d.sink != nil {
		d.Writer, err = d.sink(columns)
	}
	return d, err
}

func (d *digester) Write(fields []byte) error {
	d.sum += xxhash.Sum64(fields)
	return d.Writer.Write(fields)
}
