package upkeep

import (
	"context"
	"sync"

	"tarn/internal/base/format"
	"tarn/internal/base/memory"
	"tarn/resultcache"
	"tarn/sqlexec/patch"
	"tarn/sqlexec/replica"
)

// record follows a cached query from the first time that it is outdated and asked again.
type record struct {
	state memory.Holding[patch.Query]

	mu sync.Mutex
	// latest is the answer that goes with the state. It is nil while the state cannot be advanced.
	latest *Answer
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

// due reports whether this run is to leave state behind.
func (r *record) due() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.plainRuns--
	if r.hopeless || r.plainRuns >= 0 {
		return false
	}
	r.wasted++
	if r.wasted > freeWastes {
		r.plainRuns = min(1<<min(r.wasted-freeWastes, 30), maxPlainRuns)
	}
	return true
}

// Get returns the key's cached answer if that meets the bound, or can be patched to meet it. It
// works on the caller's goroutine, and never goes to the executor.
func (k *Keeper) Get(key []byte, bound *resultcache.Bound, form *format.Format) (Result, bool) {
	result, ok := k.cache.Get(key, bound)
	if ok || result.Answer == nil || result.Answer.State == nil || result.Answer.Catalog != bound.Catalog {
		return result, ok
	}
	r := result.Answer.State
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.latest == nil {
		return Result{}, false
	}
	// Another request may have done the work while this one waited.
	if result, ok := r.latest.Judge(bound); ok {
		return result, true
	}
	answer := k.advance(r, form)
	if answer == nil {
		return Result{}, false
	}
	k.cache.Put(key, answer)
	result, ok = answer.Judge(bound)
	result.Ran = answer.Patched
	if !ok {
		answer.Body.Release()
	}
	return result, ok
}

// Patch returns an outdated answer brought up to date, or nil if the query must be run.
func (k *Keeper) Patch(q *Query, previous *Answer) *Answer {
	if previous == nil || previous.State == nil || previous.Catalog != q.Plan.Catalog.Version {
		return nil
	}
	previous.State.mu.Lock()
	defer previous.State.mu.Unlock()
	return k.advance(previous.State, q.Format)
}

// advance returns the answer as of now, or nil if the query must be run. It needs r.mu.
func (k *Keeper) advance(r *record, form *format.Format) *Answer {
	state, latest := r.state.Value(), r.latest
	r.latest = nil
	if state == nil || latest == nil || state.Program().Expired() {
		return nil
	}
	snapshot := k.store.Acquire()
	defer snapshot.Release()
	outcome, answer := state.Advance(snapshot, func() bool { return false }), *latest
	answer.Patched = outcome == patch.Patched
	if answer.Patched {
		var err error
		if answer.Body, err = k.render(state, form); err != nil {
			outcome = patch.Rerun
		}
	}
	k.Outcomes[outcome].Add(1)
	if outcome == patch.Rerun {
		k.holdProgram(r, state.Program())
		return nil
	}
	answer.Commit, answer.Versions, r.wasted = state.Commit, state.Versions, 0
	k.hold(r, state, &answer)
	return &answer
}

// hold needs r.mu.
func (k *Keeper) hold(r *record, state *patch.Query, answer *Answer) {
	if !answer.Body.InMemory() {
		k.states.Drop(&r.state)
		return
	}
	// The body is counted again here, since the cache may let go of it first.
	k.states.Hold(&r.state, state, state.Bytes()+cap(answer.Body.Bytes))
	r.latest = answer
}

// holdProgram keeps only what spares the next run its compiling.
func (k *Keeper) holdProgram(r *record, program *patch.Program) {
	idle := patch.Idle(program)
	k.states.Hold(&r.state, idle, idle.Bytes())
}

// makeAgain runs a query whose answer has been outdated. r is nil the first time.
func (k *Keeper) makeAgain(ctx context.Context, q *Query, r *record) (answer *Answer, err error) {
	if r == nil {
		// One change proves little: a query that is asked twice is not worth state yet.
		r = &record{plainRuns: 1}
	}
	if r.due() {
		return k.build(ctx, q, r)
	}
	if answer, err = k.Run(ctx, q); err == nil {
		answer.State = r
	}
	return answer, err
}

// build makes an answer, and state with which to patch it.
func (k *Keeper) build(ctx context.Context, q *Query, r *record) (answer *Answer, err error) {
	var program *patch.Program
	if held := r.state.Value(); held != nil && !held.Program().Expired() {
		program = held.Program()
	} else if program, err = k.builder.Compile(ctx, q.Plan, q.Statement, q.Settings); err != nil {
		return nil, err
	}
	hopeless := program.Refusal != "" && !program.Sieves()
	if !hopeless {
		k.builder.Watch(program)
	}
	state, whole, err := k.summarise(ctx, q, program)
	switch {
	case err != nil:
	case state != nil:
		answer, err = k.answerFrom(q, state, !whole)
	default:
		var read replica.Reading
		answer, read, err = k.run(ctx, q)
		state = patch.Follow(program, read)
	}
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	answer.State, r.builds, r.refusal, r.hopeless = r, r.builds+1, program.Refusal, hopeless
	// Sieves cost nothing to set up again.
	if answer.Patched || program.Refusal != "" {
		r.wasted, r.plainRuns = 0, 0
	}
	switch {
	case hopeless, q.Plan.ExactClock:
		// A program holds one reading of the clock, so an exact one is compiled for every run.
	case !answer.Until.Equal(program.Until):
		k.holdProgram(r, program)
	default:
		k.hold(r, state, answer)
	}
	return answer, nil
}

// summarise returns state with groups, or nil if there can be none now. whole reports a full run.
func (k *Keeper) summarise(ctx context.Context, q *Query, p *patch.Program) (state *patch.Query, whole bool, err error) {
	if p.Refusal != "" {
		return nil, true, nil
	}
	if state, err = k.builder.Build(ctx, p); err != nil {
		return nil, true, unlessOfTheRewrite(err)
	}
	return state, true, nil
}
