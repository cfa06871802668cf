package scan

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"tarn/internal/base/memory"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/relation"
	"tarn/sqlexec/slice"
)

// program is one scan of a query, compiled. It is safe for concurrent use.
type program struct {
	*relation.Scan
	engine *Engine
	// id tells it from all others.
	id       uint64
	table    *slice.Table
	compiler expr.Compiler
	zone     string
	access   access
	// reads and derived are those of every runner, and vectors counts their buffers.
	reads   slice.Fields
	derived []derivation
	vectors int
	// ordinary has the fields that must have no far time, even in rows that the scan skips.
	ordinary slice.Fields
	// variables lists those that its rows depend on, besides the ends of its range.
	variables []int
	runners   sync.Pool
	// manyGroups is set if the last large run had far more groups than it gave.
	manyGroups atomic.Bool
}

func (e *Engine) compileScan(ctx context.Context, s *relation.Scan, compiler expr.Compiler,
	zone string) (*program, error) {
	p := &program{Scan: s, engine: e, id: e.programs.Add(1), compiler: compiler, zone: zone}
	p.table = e.Slices.Table(s.Table)
	if err := p.findOrdinary(); err != nil {
		return nil, err
	}
	if err := p.chooseAccess(ctx); err != nil {
		return nil, err
	}
	r, err := newRunner(p)
	if err != nil {
		return nil, err
	}
	p.reads, p.derived, p.vectors = r.reads, r.derived, r.vectors
	p.runners.Put(r)
	terms := slices.Concat(p.access.before, p.access.after, s.Keys)
	for _, join := range s.Joins {
		terms = slices.Concat(terms, join.Key, join.Matches)
	}
	for _, aggregate := range s.Aggregates {
		terms = append(terms, aggregate.Argument, aggregate.By, aggregate.Filter)
	}
	for _, t := range slices.DeleteFunc(terms, func(t *expr.Term) bool { return t == nil }) {
		t.Visit(func(part *expr.Term) bool {
			if part.Op == expr.OpVariable {
				p.variables = append(p.variables, part.Position)
			}
			return true
		})
	}
	return p, nil
}

// limits ends a run that has given up, is out of time, or takes too much memory.
type limits struct {
	ctx      context.Context
	account  *memory.Account
	reserved int64
	// arena is for the run's rows.
	arena *relation.Arena
}

// freeBytes is what a run may take without asking.
const freeBytes = 1 << 20

var errMemory = errors.New("its groups take more memory than is free")

func (l *limits) check(r *runner, bytes int) error {
	if r.frame.Unsure {
		return expr.ErrUnsure
	}
	if more := int64(bytes) - freeBytes - l.reserved; more > 0 {
		if more += l.reserved / 4; !l.account.Reserve(more) {
			return errMemory
		}
		l.reserved += more
	}
	return l.ctx.Err()
}

func (l *limits) release() {
	if l.reserved > 0 {
		l.account.Release(l.reserved)
	}
}

// maxPooledBytes keeps the groups of one huge run from staying in the pool.
const maxPooledBytes = 8 << 20

// run is relation.Input's Scan.
func (p *program) run(limits *limits, v *view, first int64) (rows relation.Rows, whole bool, err error) {
	if kept := p.engine.keptFor(p, v); kept != nil {
		if rows, whole, err = kept.run(limits, p, v, first); !errors.Is(err, errNotKept) {
			return rows, whole, err
		}
	}
	r, _ := p.runners.Get().(*runner)
	if r == nil {
		if r, err = newRunner(p); err != nil {
			return nil, false, err
		}
	}
	r.frame.Unsure = false
	r.bind(v)
	if r.groups == nil {
		rows, whole, err = r.ranking.scan(limits, first)
	} else {
		rows, whole, err = r.aggregate(limits, first)
	}
	if err == nil && r.frame.Unsure {
		err = expr.ErrUnsure
	}
	if r.bind(nil); r.groups != nil {
		r.groups.reset(false)
	}
	if r.groups == nil || r.groups.bytes() < maxPooledBytes {
		p.runners.Put(r)
	}
	return rows, whole, err
}

// checkEvery is how many rows a run reads between two looks at its limits.
const checkEvery = 8 * batchRows

// fill adds all the rows of the view to empty groups.
func (r *runner) fill(limits *limits) error {
	unchecked := 0
	for i := range r.view.segments {
		s := &r.view.segments[i]
		if summary := r.groups.summaryOf(s); summary != nil {
			r.groups.addSummary(summary)
		} else {
			for from := s.from; from < s.to; from += batchRows {
				r.groups.add(r.batch(s, from), 1)
			}
		}
		if unchecked += s.to - s.from; unchecked >= checkEvery {
			if err := limits.check(r, r.groups.bytes()); err != nil {
				return err
			}
			unchecked = 0
		}
	}
	return limits.check(r, r.groups.bytes())
}
