package node

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/cespare/xxhash/v2"

	"tarn/internal/base/fault"
	"tarn/internal/base/sqltext"
	"tarn/internal/store"
	"tarn/sqlexec"
)

// clockTick is how often a live query that reads the clock is asked again without a write.
const clockTick = time.Second

// Subscription follows one query's answer. It holds no answers, so a slow subscriber costs nothing
// and then gets the newest. Subscribers share their work through the cache, as other requests do.
type Subscription struct {
	engine      *Engine
	request     Request
	statement   sqltext.Statement
	minInterval time.Duration

	// superseded closes at the first commit after the query was last asked.
	superseded <-chan struct{}
	askedAt    time.Time
	readsClock bool
	hash       uint64

	// asking is not nil while an answer is being made, on a goroutine that stopAsking ends. Until
	// that has sent its result, it alone uses the fields above.
	asking     chan asked
	stopAsking context.CancelFunc
}

type asked struct {
	reply Reply
	err   error
}

// Subscribe returns a query's first answer, and the subscription for the rest, which must be closed.
func (e *Engine) Subscribe(ctx context.Context, request *Request, minInterval time.Duration) (*Subscription, Reply, error) {
	s := &Subscription{engine: e, request: *request, minInterval: minInterval}
	s.request.SQL, s.request.ReadOnly = bytes.Clone(request.SQL), true
	steps, err := readScript(&s.request)
	if err != nil {
		return nil, Reply{}, err
	}
	if len(steps) != 1 || steps[0].verb != sqltext.Query {
		return nil, Reply{}, fault.Bad(fault.StateBadStatement, "a live query is one query")
	}
	lag, err := e.Confirm(ctx, request)
	if err == nil {
		err = e.Await(ctx, request)
	}
	if err != nil {
		return nil, Reply{}, err
	}
	s.statement = steps[0].statements[0]
	// Until there is a first answer this is a request like any other, and has its limits.
	ctx, cancel := withLimit(ctx, e.config.QueryTimeout, "--query-timeout")
	defer cancel()
	ctx, cancel = request.limit(ctx)
	defer cancel()
	reply, err := s.askPatiently(ctx, &s.request)
	// Only the first answer may be stale: nothing would come to correct a later one.
	s.request.Stale, s.request.live = 0, true
	s.hash, s.askedAt = reply.Hash(), time.Now()
	reply.Lagged(lag)
	return s, reply, err
}

// Hash is the xxHash of the answer's bytes.
func (r *Reply) Hash() uint64 {
	if r.Body != nil {
		return r.Body.Hash
	}
	return xxhash.Sum64(r.Bytes)
}

// The pause before an ask is repeated doubles between these.
const (
	firstPause = 20 * time.Millisecond
	lastPause  = 2 * time.Second
)

// askAgain gives up only on a query that takes too long by itself. When a limit has passed that
// counts waiting too, it finds that out by a run of its own.
func (s *Subscription) askAgain(ctx context.Context) (Reply, error) {
	e, alone := s.engine, s.request
	if !alone.NoCache {
		shared, cancel := s.request.limit(ctx)
		defer cancel()
		reply, err := s.askPatiently(shared, &s.request)
		if kind, _ := fault.Classify(err); kind != fault.Timeout || errors.Is(err, e.ranTooLong) {
			return reply, err
		}
	}
	limit, cause := e.config.QueryTimeout, e.ranTooLong
	if alone.NoCache = true; alone.Timeout != 0 && alone.Timeout < limit {
		limit, cause = alone.Timeout, errTimeLimit(alone.Timeout, "timeout_ms")
	}
	ctx, cancel := sqlexec.WithRunLimit(ctx, limit, cause)
	defer cancel()
	return s.askPatiently(ctx, &alone)
}

// askPatiently asks again for as long as it is told to come back.
func (s *Subscription) askPatiently(ctx context.Context, request *Request) (Reply, error) {
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		reply, err := s.ask(ctx, request)
		if kind, _ := fault.Classify(err); kind != fault.Overloaded && !errors.Is(err, sqlexec.ErrRetry) {
			return reply, withCause(ctx, err)
		}
		select {
		case <-time.After(pause/2 + rand.N(pause)):
		case <-ctx.Done():
			return Reply{}, context.Cause(ctx)
		}
	}
}

func (s *Subscription) ask(ctx context.Context, request *Request) (reply Reply, err error) {
	e := s.engine
	key, shapeLength := s.statement.AppendKey(nil)
	var head *store.Snapshot
	var known *shape
	err = retrying(func() (err error) {
		head = e.Store.Head()
		known, err = e.shapeOf(ctx, head.Catalog, key[:shapeLength], s.statement)
		return err
	})
	if err != nil {
		return Reply{}, err
	}
	if known.plan.Volatile != "" {
		return Reply{}, fault.Bad(fault.StateBadStatement, "the query cannot be live, because %s and so has no one answer", known.plan.Volatile)
	}
	s.superseded, s.readsClock, s.askedAt = head.Superseded(), known.plan.ReadsClock, time.Now()
	if reply, err = e.read(ctx, nil, request, s.statement); err != nil {
		return Reply{}, err
	}
	if reply.Age > 0 {
		s.superseded = closed
	}
	return reply, nil
}

var closed = func() chan struct{} {
	channel := make(chan struct{})
	close(channel)
	return channel
}()

// Next waits for an answer that differs from the last. It reports false if there was none within
// patience. An answer that is being made then goes on under ctx, for the next call.
func (s *Subscription) Next(ctx context.Context, patience time.Duration) (Reply, bool, error) {
	waiting, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for waiting.Err() == nil {
		if s.asking == nil && s.awaitChange(waiting) {
			s.startAsking(ctx)
		}
		select {
		case <-waiting.Done():
		case result := <-s.asking:
			s.stopAsking()
			if s.asking = nil; result.err != nil {
				return Reply{}, false, result.err
			}
			if hash := result.reply.Hash(); hash != s.hash {
				s.hash, s.askedAt = hash, time.Now()
				return result.reply, true, nil
			}
			result.reply.Release()
		}
	}
	// A node that is cut off must not pass for one where nothing changes.
	_, err := s.engine.Store.Confirm(ctx, patience)
	return Reply{}, false, cmp.Or(ctx.Err(), err)
}

// awaitChange reports whether the answer may have changed, and false once ctx has ended.
func (s *Subscription) awaitChange(ctx context.Context) bool {
	select {
	case <-time.After(time.Until(s.askedAt.Add(s.minInterval))):
	case <-ctx.Done():
		return false
	}
	var tick <-chan time.Time
	if s.readsClock {
		// All subscribers tick together, and so share a run.
		tick = time.After(time.Until(s.askedAt.Truncate(clockTick).Add(clockTick)))
	}
	select {
	case <-s.superseded:
	case <-tick:
	case <-ctx.Done():
		return false
	}
	return true
}

// startAsking leaves Next free to return, so that heartbeats go on while an answer is delayed.
func (s *Subscription) startAsking(ctx context.Context) {
	ctx, s.stopAsking = context.WithCancel(ctx)
	results := make(chan asked, 1)
	s.asking = results
	go func() {
		var result asked
		defer func() {
			if cause := recover(); cause != nil {
				result.err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
			}
			results <- result
		}()
		result.reply, result.err = s.askAgain(ctx)
	}()
}

// Close stops the making of an answer.
func (s *Subscription) Close() {
	if s.asking != nil {
		s.stopAsking()
		result := <-s.asking
		result.reply.Release()
		s.asking = nil
	}
}
