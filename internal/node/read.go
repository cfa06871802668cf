package node

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/base/version"
	"tarn/internal/store"
	"tarn/resultcache"
	"tarn/sqlexec"
)

// Request is SQL with the terms on which it is to be answered.
type Request struct {
	SQL []byte
	sqlexec.Settings
	Format *format.Format
	Stale  time.Duration
	After  schema.Commit
	// StaleGiven tells a Stale of zero from none, where After is the only bound on a follower's lag.
	StaleGiven bool
	// Timeout, unless it is zero, bounds the whole request.
	Timeout  time.Duration
	NoCache  bool
	Role     Role
	ReadOnly bool

	// live marks a subscription's request for a later answer. The subscription sets its time limit.
	live bool
}

// reading is one query on its way to an answer.
type reading struct {
	*Request
	statement sqltext.Statement
	work      *scratch
	head      *store.Snapshot
	bound     resultcache.Bound
	shape     *shape
	// shapeKey is the start of work.key.
	shapeKey []byte
}

// arrive reads the clock first, so that the head is no older than the request.
func (r *reading) arrive(s *store.Store) {
	arrived := version.Now()
	r.head = s.Head()
	r.bound = resultcache.Bound{Head: r.head.Commit, Arrived: arrived, Stale: r.Stale, After: r.After}
}

// setShape takes a shape that holds under the head's catalog.
func (r *reading) setShape(s *shape) { r.shape, r.bound.Catalog = s, s.plan.Catalog.Version }

func (r *reading) makeKey() {
	var shapeLength int
	r.work.key, shapeLength = r.statement.AppendKey(r.work.key[:0])
	r.shapeKey = r.work.key[:shapeLength]
}

// Ready answers a point query or a cached one. If the answer would need any waiting, or is an
// error, it reports false: call Run.
func (e *Engine) Ready(buffer []byte, request *Request) (Reply, bool) {
	r := reading{Request: request, work: newScratch()}
	defer r.work.release()
	r.arrive(e.Store)
	if request.NoCache || r.head.Commit < request.After {
		return Reply{}, false
	}
	slot, known := e.spellings.find(request.SQL, r.head.Catalog)
	if known != nil {
		r.statement, r.work.key = known.statement, append(r.work.key[:0], known.key...)
		r.setShape(known.shape)
	} else if !r.recognise(&e.shapes) {
		return Reply{}, false
	}
	keyLength := len(r.work.key)
	reply, ok, err := e.answerAtOnce(buffer, &r)
	if !ok || err != nil {
		return Reply{}, false
	}
	// A point query rarely comes again with the same literal.
	if known == nil && (reply.Outcome != Lookup || len(request.Params) > 0) {
		remember(slot, r.statement, r.work.key[:keyLength], r.shape)
	}
	e.Stats.Queries[reply.Outcome].Add(1)
	return reply, true
}

// recognise reports whether the SQL has a known shape. Only single queries have one.
func (r *reading) recognise(known *shapes) bool {
	var err error
	if r.statement, err = sqltext.Lex(r.work.tokens, r.SQL); err != nil {
		return false
	}
	for r.work.tokens = r.statement.Tokens; r.statement.Is(r.statement.Len()-1, ";"); {
		r.statement = r.statement.Slice(0, r.statement.Len()-1)
	}
	r.makeKey()
	found := known.find(r.shapeKey, r.head.Catalog)
	if found != nil {
		r.setShape(found)
	}
	return found != nil
}

// answerAtOnce completes the cache key in r.work.key, unless it answers by key.
func (e *Engine) answerAtOnce(buffer []byte, r *reading) (Reply, bool, error) {
	plan := r.shape.plan
	if plan.Point != nil && plan.Point.Bind(&r.work.keys, r.statement, r.Params, r.Zone) {
		reply, err := e.answerByKey(buffer, r)
		return reply, true, err
	}
	if plan.Volatile != "" {
		return Reply{}, false, nil
	}
	r.work.key = appendSettings(r.work.key, r.Request)
	result, ok := e.cache.Get(r.work.key, &r.bound)
	if !ok && result.Answer != nil {
		result, ok = e.patchAtOnce(r, result.Answer)
	}
	if !ok {
		return Reply{}, false, nil
	}
	if e.cache.NeedsRefresh(result, &r.bound) {
		e.cache.Refresh(r.work.key, e.newJob(r).make)
	}
	return replyOf(result), true, nil
}

func (e *Engine) answerByKey(buffer []byte, r *reading) (Reply, error) {
	snapshot := e.Store.Acquire()
	defer snapshot.Release()
	if !snapshot.Catalog.Includes(r.shape.plan.Catalog) {
		return Reply{}, sqlexec.ErrRetry
	}
	r.work.output.start(e.cache, buffer)
	table := snapshot.Table(r.shape.plan.Point.Table.ID)
	return r.work.output.finish(snapshot.Commit, r.work.addRows(snapshot, table, *r.shape.selection, r.Format, r.work.keys.List, false))
}

// appendSettings adds all that the answer depends on, besides the statement and the data.
func appendSettings(key []byte, request *Request) []byte {
	key = format.AppendString(format.AppendString(append(key, 0), request.Format.Name), request.Zone)
	if len(request.Params) == 0 {
		return key
	}
	return appendParam(key, request.Params)
}

func appendParam(key []byte, value any) []byte {
	switch value := value.(type) {
	case string:
		return format.AppendString(key, value)
	case json.Number:
		return append(append(key, value...), ',')
	case bool:
		if value {
			return append(key, 't')
		}
		return append(key, 'f')
	case []any:
		key = append(key, '[')
		for _, element := range value {
			key = appendParam(key, element)
		}
		return append(key, ']')
	case map[string]any:
		key = append(key, '{')
		for _, name := range slices.Sorted(maps.Keys(value)) {
			key = appendParam(format.AppendString(key, name), value[name])
		}
		return append(key, '}')
	}
	return append(key, 'n')
}

func replyOf(result resultcache.Result) Reply {
	reply := Reply{Body: result.Answer.Body, Commit: result.Commit, Age: result.Age, Outcome: Hit}
	switch {
	case result.Age > 0:
		reply.Outcome = Stale
	case result.Ran && result.Answer.Patched:
		reply.Outcome = Patched
	case result.Ran:
		reply.Outcome = Miss
	}
	return reply
}

func withLimit(ctx context.Context, limit time.Duration, name string) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, limit, errTimeLimit(limit, name))
}

func errTimeLimit(limit time.Duration, name string) error {
	return fault.New(fault.Timeout, fault.StateCanceled, "the statement was stopped at its time limit of %s, which %s sets", limit, name)
}

// read answers a query or an EXPLAIN.
func (e *Engine) read(ctx context.Context, buffer []byte, request *Request, statement sqltext.Statement) (reply Reply, err error) {
	if !request.live {
		var cancel context.CancelFunc
		ctx, cancel = withLimit(ctx, e.config.QueryTimeout, "--query-timeout")
		defer cancel()
	}
	defer func(started time.Time) {
		reply.Took = time.Since(started)
		e.logIfSlow(started, reply.Outcome, withCause(ctx, err), statement)
	}(time.Now())
	r := reading{Request: request, statement: statement, work: newScratch()}
	defer r.work.release()
	verb, _ := statement.Verb()
	if verb == sqltext.Explain {
		if r.statement, err = sqlexec.Explained(statement); err != nil {
			return Reply{}, err
		}
	}
	err = e.refreshing(ctx, func() error {
		r.arrive(e.Store)
		r.makeKey()
		found, err := e.shapeOf(ctx, r.head.Catalog, r.shapeKey, r.statement)
		if err != nil {
			return err
		}
		r.setShape(found)
		if verb == sqltext.Explain {
			reply, err = e.explain(ctx, &r, statement)
		} else {
			reply, err = e.answer(ctx, buffer, &r)
		}
		return err
	})
	return reply, err
}

func (e *Engine) answer(ctx context.Context, buffer []byte, r *reading) (Reply, error) {
	if r.NoCache || r.shape.plan.Volatile != "" {
		answer, err := e.newJob(r).bypass(ctx)
		if err != nil {
			return Reply{}, err
		}
		return Reply{Body: answer.Body, Commit: answer.Commit}, nil
	}
	if reply, ok, err := e.answerAtOnce(buffer, r); ok {
		return reply, err
	}
	j := e.newJob(r)
	result, err := e.cache.Fetch(ctx, r.work.key, &r.bound, j.gate(), j.make)
	if err != nil {
		return Reply{}, err
	}
	return replyOf(result), nil
}

func sinkInto(body *resultcache.Builder, form *format.Format) sqlexec.Sink {
	return func(columns []schema.Field) (format.Writer, error) { return form.Open(body, columns) }
}
