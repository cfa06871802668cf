package node

import (
	"context"
	"sync"
	"time"

	"tarn/internal/base/format"
	"tarn/internal/store"
	"tarn/resultcache"
	"tarn/sqlexec"
	"tarn/sqlexec/patch"
)

// upkeep follows a cached query from the first time that it is outdated and asked again. It is the
// State of its answers.
type upkeep struct {
	holding patch.Holding

	mu sync.Mutex
	// latest is the held query's answer. It is nil while that query cannot be advanced.
	latest *resultcache.Answer
	// plainRuns counts down the runs until the next one that leaves state behind.
	plainRuns int
	// wasted counts the states in a row that were of no use. hopeless means that none can be.
	wasted   int
	hopeless bool
	// builds counts the runs that were to leave state, and refusal is why the last left no groups.
	builds  int
	refusal string
}

// After this many useless states, each further one doubles the plain runs before the next try.
const (
	freeWastes   = 3
	maxPlainRuns = 32
)

// patchAtOnce brings an outdated answer up to date on the request's own goroutine, if it has state.
func (e *Engine) patchAtOnce(r *reading, outdated *resultcache.Answer) (resultcache.Result, bool) {
	up, _ := outdated.State.(*upkeep)
	if up == nil || outdated.Catalog != r.bound.Catalog {
		return resultcache.Result{}, false
	}
	up.mu.Lock()
	defer up.mu.Unlock()
	if up.latest == nil {
		return resultcache.Result{}, false
	}
	// Another request may have done the work while this one waited.
	if result, ok := up.latest.Judge(&r.bound); ok {
		return result, true
	}
	answer := e.advance(up, r.Format)
	if answer == nil {
		return resultcache.Result{}, false
	}
	e.cache.Put(r.work.key, answer)
	result, ok := answer.Judge(&r.bound)
	if result.Ran = answer.Patched; !ok {
		answer.Body.Release()
	}
	return result, ok
}

// advance returns the answer as of now, or nil if the query must be run. It needs up.mu.
func (e *Engine) advance(up *upkeep, form *format.Format) *resultcache.Answer {
	query, latest := up.holding.Query(), up.latest
	if up.latest = nil; query == nil || latest == nil || query.Program().Expired() {
		return nil
	}
	snapshot := e.Store.Acquire()
	defer snapshot.Release()
	outcome, answer := query.Advance(snapshot), *latest
	if answer.Patched = outcome == patch.Patched; answer.Patched {
		var err error
		if answer.Body, err = e.render(query, form); err != nil {
			outcome = patch.Rerun
		}
	}
	if e.Stats.Upkeep[outcome].Add(1); outcome == patch.Rerun {
		e.Keeper.Hold(&up.holding, patch.Idle(query.Program()), 0)
		return nil
	}
	answer.Commit, answer.Versions, up.wasted = query.Commit, query.Versions, 0
	e.hold(up, query, &answer)
	return &answer
}

// hold needs up.mu.
func (e *Engine) hold(up *upkeep, query *patch.Query, answer *resultcache.Answer) {
	if !answer.Body.InMemory() {
		e.Keeper.Drop(&up.holding)
		return
	}
	// The body is counted again here, since the cache may let go of it first.
	e.Keeper.Hold(&up.holding, query, cap(answer.Body.Bytes))
	up.latest = answer
}

// due reports whether this run is to leave state behind. It needs up.mu.
func (up *upkeep) due() bool {
	if up.plainRuns--; up.hopeless || up.plainRuns >= 0 {
		return false
	}
	if up.wasted++; up.wasted > freeWastes {
		up.plainRuns = min(1<<min(up.wasted-freeWastes, 30), maxPlainRuns)
	}
	return true
}

// patch returns an outdated answer brought up to date, or nil if the query must be run.
func (j *job) patch(previous *resultcache.Answer) *resultcache.Answer {
	if previous == nil || previous.State == nil || previous.Catalog != j.shape.plan.Catalog.Version {
		return nil
	}
	up := previous.State.(*upkeep)
	up.mu.Lock()
	defer up.mu.Unlock()
	return j.engine.advance(up, j.form)
}

// makeAgain runs a query whose answer has been outdated.
func (j *job) makeAgain(ctx context.Context, previous *resultcache.Answer) (answer *resultcache.Answer, err error) {
	up, _ := previous.State.(*upkeep)
	if up == nil {
		// One change proves little: a query that is asked twice is not worth state yet.
		up = &upkeep{plainRuns: 1}
	}
	up.mu.Lock()
	due := up.due()
	up.mu.Unlock()
	if due {
		return j.maintain(ctx, up)
	}
	if answer, _, err = j.execute(ctx); err == nil {
		answer.State = up
	}
	return answer, err
}

func (j *job) maintain(ctx context.Context, up *upkeep) (answer *resultcache.Answer, err error) {
	keeper, exactClock := j.engine.Keeper, j.shape.plan.ExactClock
	var program *patch.Program
	if held := up.holding.Query(); held != nil && !held.Program().Expired() {
		program = held.Program()
	} else if program, err = keeper.Compile(ctx, j.shape.plan, j.statement, j.settings); err != nil {
		return nil, err
	}
	hopeless := program.Refusal != "" && !program.Sieves()
	if !hopeless {
		keeper.Watch(program)
	}
	query, whole, err := j.summarise(ctx, program)
	switch {
	case err != nil:
	case query != nil:
		answer, err = j.answerFrom(query, !whole)
	default:
		var read sqlexec.Reading
		answer, read, err = j.execute(ctx)
		query = patch.Follow(program, read)
	}
	if err != nil {
		return nil, err
	}
	up.mu.Lock()
	defer up.mu.Unlock()
	up.builds, up.refusal = up.builds+1, program.Refusal
	// Sieves cost nothing to set up again.
	if answer.State, up.hopeless = up, hopeless; answer.Patched || program.Refusal != "" {
		up.wasted, up.plainRuns = 0, 0
	}
	switch {
	case hopeless, exactClock:
		// A program holds one reading of the clock, so an exact one is compiled for every run.
	case !answer.Until.Equal(program.Until):
		keeper.Hold(&up.holding, patch.Idle(program), 0)
	default:
		j.engine.hold(up, query, answer)
	}
	return answer, nil
}

// summarise returns a query with groups, or nil if there can be none now.
func (j *job) summarise(ctx context.Context, program *patch.Program) (query *patch.Query, whole bool, err error) {
	keeper := j.engine.Keeper
	if program.Slides() && j.shape.plan.ReadsClock {
		if query, whole, err = keeper.Slide(ctx, program); query != nil || j.shape.plan.ExactClock || err != nil {
			return query, whole, unlessOfTheRewrite(err)
		}
	}
	if program.Refusal != "" {
		return nil, true, nil
	}
	if query, err = keeper.Build(ctx, program); err != nil {
		return nil, true, unlessOfTheRewrite(err)
	}
	return query, true, nil
}

// dropColdState lets go of a query at about the time that its tables' feeds stop.
func (e *Engine) dropColdState() {
	ticker := time.NewTicker(store.WatchFor / 10)
	defer ticker.Stop()
	for {
		select {
		case <-e.closed:
			return
		case <-ticker.C:
			e.Keeper.DropCold(store.WatchFor)
		}
	}
}
