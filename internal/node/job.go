package node

import (
	"context"
	"errors"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/sqltext"
	"tarn/resultcache"
	"tarn/sqlexec"
	"tarn/sqlexec/patch"
)

// job makes one query's answer. It keeps nothing of a request's memory, since it may outlast it.
type job struct {
	engine    *Engine
	shape     *shape
	statement sqltext.Statement
	settings  sqlexec.Settings
	form      *format.Format
	live      bool
}

func (e *Engine) newJob(r *reading) *job {
	return &job{e, r.shape, r.statement.Clone(), r.Settings, r.Format, r.live}
}

// make is a resultcache.Maker. It patches if it can.
func (j *job) make(ctx context.Context, previous *resultcache.Answer) (*resultcache.Answer, error) {
	if answer := j.patch(previous); answer != nil {
		return answer, nil
	}
	ctx, cancel := j.limit(ctx)
	defer cancel()
	started := time.Now()
	answer, err := j.run(ctx, previous)
	j.charge(started, j.whyMissed(previous, answer), err)
	return answer, err
}

// limit starts a run's time limit. That of a live query does not count the wait for the executor.
func (j *job) limit(ctx context.Context) (context.Context, context.CancelFunc) {
	if j.live {
		return sqlexec.WithRunLimit(ctx, j.engine.config.QueryTimeout, j.engine.ranTooLong)
	}
	return withLimit(ctx, j.engine.config.QueryTimeout, "--query-timeout")
}

// gate is nil but for a live query. One write wakes all of those, so they take turns.
func (j *job) gate() resultcache.Gate {
	if j.live {
		return j.engine.Executor.AwaitTurn
	}
	return nil
}

// bypass runs the query for one request alone, which has set the time limit.
func (j *job) bypass(ctx context.Context) (*resultcache.Answer, error) {
	if gate := j.gate(); gate != nil {
		leave, err := gate(ctx)
		if err != nil {
			return nil, err
		}
		defer leave()
	}
	started := time.Now()
	answer, _, err := j.execute(ctx)
	j.charge(started, j.whyBypassed(), err)
	return answer, err
}

// run goes to the executor, and decides whether this run is to leave state behind.
func (j *job) run(ctx context.Context, previous *resultcache.Answer) (*resultcache.Answer, error) {
	e, plan := j.engine, j.shape.plan
	var answer *resultcache.Answer
	var err error
	switch {
	case e.config.PatchBytes == 0 || len(plan.Tables) == 0:
	case previous != nil && previous.Catalog == plan.Catalog.Version:
		return j.makeAgain(ctx, previous)
	case !j.shape.fixed.Load() && j.shape.firstRuns.Add(1) > 1:
		answer, err = j.trySliding(ctx)
	}
	if answer == nil && err == nil {
		answer, _, err = j.execute(ctx)
	}
	return answer, err
}

// execute runs the query as it was written.
func (j *job) execute(ctx context.Context) (*resultcache.Answer, sqlexec.Reading, error) {
	plan, body := j.shape.plan, j.engine.cache.NewBuilder()
	defer body.Discard()
	until := plan.RoundedUntil(time.Now(), j.settings.Zone)
	read, err := j.engine.Executor.Query(ctx, plan, j.statement.String(), j.settings, sinkInto(body, j.form))
	if err != nil {
		return nil, read, err
	}
	return newAnswer(plan, body.Finish(), read, until), read, nil
}

func newAnswer(plan *sqlexec.Plan, body *resultcache.Body, read sqlexec.Reading, until time.Time) *resultcache.Answer {
	answer := &resultcache.Answer{Body: body, Commit: read.Commit, Catalog: plan.Catalog.Version, Versions: read.Versions, Until: until}
	if plan.ExactClock {
		answer.Clock = read.Clock
	}
	return answer
}

// trySliding serves a query that is new, but may differ from earlier ones only in its range of
// time. It returns nil if the query is to be run.
func (j *job) trySliding(ctx context.Context) (*resultcache.Answer, error) {
	program, err := j.engine.Keeper.Compile(ctx, j.shape.plan, j.statement, j.settings)
	if err != nil {
		return nil, err
	}
	if !program.Slides() {
		j.shape.fixed.Store(true)
		return nil, nil
	}
	query, whole, err := j.engine.Keeper.Slide(ctx, program)
	if query == nil {
		return nil, unlessOfTheRewrite(err)
	}
	return j.answerFrom(query, !whole)
}

// unlessOfTheRewrite drops an error that the user's own query may not have. If it has, running it
// reports the error in the user's terms.
func unlessOfTheRewrite(err error) error {
	if kind, _ := fault.Classify(err); kind == fault.Invalid || errors.Is(err, patch.ErrUnsure) {
		return nil
	}
	return err
}

func (j *job) answerFrom(query *patch.Query, patched bool) (*resultcache.Answer, error) {
	body, err := j.engine.render(query, j.form)
	if err != nil {
		return nil, err
	}
	answer := newAnswer(j.shape.plan, body, query.Reading, query.Program().Until)
	answer.Patched = patched
	return answer, nil
}

func (e *Engine) render(query *patch.Query, form *format.Format) (*resultcache.Body, error) {
	body := e.cache.NewBuilder()
	defer body.Discard()
	if err := query.Write(sinkInto(body, form)); err != nil {
		return nil, err
	}
	return body.Finish(), nil
}
