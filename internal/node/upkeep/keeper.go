// Package upkeep makes the answers that the result cache keeps, and is the one owner of patching.
// It decides which queries are worth state, holds that state, and says why a query was run.
// Package patch does the arithmetic, and remembers no query.
//
// A query's state is a patch.Query. It may be dropped at any moment, and the query is then run again.
package upkeep

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/format"
	"tarn/internal/base/memory"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/internal/base/wait"
	"tarn/internal/store"
	"tarn/resultcache"
	"tarn/sqlexec"
	"tarn/sqlexec/analyze"
	"tarn/sqlexec/expr"
	"tarn/sqlexec/instance"
	"tarn/sqlexec/patch"
	"tarn/sqlexec/replica"
)

// The result cache keeps each answer with its query's record.
type (
	// Cache is the result cache.
	Cache = resultcache.Cache[*record]
	// Answer is an answer in it.
	Answer = resultcache.Answer[*record]
	// Result is an answer as one request sees it.
	Result = resultcache.Result[*record]
)

// NewCache returns an empty cache.
func NewCache(config resultcache.Config) (*Cache, error) { return resultcache.New[*record](config) }

// Shape is what all queries have in common that differ only in their literals.
type Shape struct {
	Plan *analyze.Plan
}

// Query is what one answer is made from.
type Query struct {
	*Shape
	Statement sqltext.Statement
	Settings  instance.Settings
	Format    *format.Format
}

// Keeper is safe for concurrent use.
type Keeper struct {
	// Outcomes counts what changes have done to the answers that have state.
	Outcomes [patch.Outcomes]atomic.Int64

	store    *store.Store
	executor *sqlexec.Executor
	cache    *Cache
	builder  *patch.Builder
	states   *memory.Holder[patch.Query]
	stop     context.CancelFunc
}

// NewKeeper returns a keeper whose state takes up to maxBytes of the ledger. It must be closed.
func NewKeeper(data *store.Store, executor *sqlexec.Executor, cache *Cache, ledger *memory.Ledger, maxBytes int64) *Keeper {
	k := &Keeper{store: data, executor: executor, cache: cache}
	k.states = memory.NewHolder[patch.Query](ledger, maxBytes)
	k.builder = patch.NewBuilder(data, executor, k.states.MaxValueBytes())
	ctx, stop := context.WithCancel(context.Background())
	k.stop = stop
	go func() {
		// State goes at about the time that the feeds of its tables stop.
		for wait.For(ctx, store.WatchFor/10) == nil {
			k.states.DropUnused(store.WatchFor)
		}
	}()
	return k
}

// Close stops the keeper's background work.
func (k *Keeper) Close() { k.stop() }

// Held returns how many queries have state, and its size.
func (k *Keeper) Held() (queries int, bytes int64) { return k.states.Held() }

// Make goes to the executor for an answer, and decides whether that is to leave state behind.
// previous is the cached answer, or nil.
func (k *Keeper) Make(ctx context.Context, q *Query, previous *Answer) (*Answer, error) {
	switch {
	case len(q.Plan.Tables) == 0:
	case previous != nil && previous.Catalog == q.Plan.Catalog.Version:
		return k.makeAgain(ctx, q, previous.State)
	}
	return k.Run(ctx, q)
}

// Run runs a query as it was written, and keeps nothing.
func (k *Keeper) Run(ctx context.Context, q *Query) (*Answer, error) {
	answer, _, err := k.run(ctx, q)
	return answer, err
}

func (k *Keeper) run(ctx context.Context, q *Query) (*Answer, replica.Reading, error) {
	body := k.cache.NewBuilder()
	defer body.Discard()
	until := q.Plan.RoundedUntil(time.Now(), q.Settings.Zone)
	read, err := k.executor.Query(ctx, q.Plan, q.Statement.String(), q.Settings, Sink(body, q.Format))
	if err != nil {
		return nil, read, err
	}
	return q.newAnswer(body.Finish(), read, until), read, nil
}

// Sink writes a result into a body.
func Sink(body *resultcache.Builder, form *format.Format) instance.Sink {
	return func(columns []schema.Field) (format.Writer, error) { return form.Open(body, columns) }
}

func (q *Query) newAnswer(body *resultcache.Body, read replica.Reading, until time.Time) *Answer {
	answer := &Answer{Body: body, Commit: read.Commit, Catalog: q.Plan.Catalog.Version, Versions: read.Versions, Until: until}
	if q.Plan.ExactClock {
		answer.Clock = read.Clock
	}
	return answer
}

// answerFrom makes an answer from state that has groups.
func (k *Keeper) answerFrom(q *Query, state *patch.Query, patched bool) (*Answer, error) {
	body, err := k.render(state, q.Format)
	if err != nil {
		return nil, err
	}
	answer := q.newAnswer(body, state.Reading, state.Program().Until)
	answer.Patched = patched
	return answer, nil
}

func (k *Keeper) render(state *patch.Query, form *format.Format) (*resultcache.Body, error) {
	body := k.cache.NewBuilder()
	defer body.Discard()
	if err := state.Write(Sink(body, form)); err != nil {
		return nil, err
	}
	return body.Finish(), nil
}

// unlessOfTheRewrite drops an error that the user's own query may not have. If it has, running it
// reports the error in the user's terms.
func unlessOfTheRewrite(err error) error {
	if kind, _ := fault.Classify(err); kind == fault.Invalid || errors.Is(err, expr.ErrUnsure) {
		return nil
	}
	return err
}
