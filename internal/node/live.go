package node

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/sqltext"
	"tarn/internal/base/wait"
	"tarn/internal/store"
	"tarn/sqlexec/instance"
)

// clockTick is how often a live query that reads the clock is asked again without a write.
const clockTick = time.Second

// Subscription follows one query's answer. It holds no answers, so a slow subscriber costs nothing
// and then gets the newest. Subscribers share their work through the cache, as other requests do.
type Subscription struct {
	gate        gate
	queries     *queries
	caller      Caller
	request     Request
	statement   sqltext.Statement
	minInterval time.Duration

	// superseded closes at the first commit after the query was last asked. It is nil after a stale answer.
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
func (n *Node) Subscribe(caller *Caller, request *Request, minInterval time.Duration) (*Subscription, Reply, error) {
	s := &Subscription{gate: n.gate, queries: n.queries, caller: *caller, request: *request, minInterval: minInterval}
	s.request.SQL, s.request.Params, s.request.ReadOnly = bytes.Clone(request.SQL), maps.Clone(request.Params), true
	steps, err := readScript(caller, &s.request)
	if err != nil {
		return nil, Reply{}, err
	}
	if len(steps) != 1 || steps[0].verb != sqltext.Query {
		return nil, Reply{}, fault.Bad(fault.StateBadStatement, "a live query is one query")
	}
	// Until there is a first answer this is a request like any other, and has its limits.
	ctx, done := caller.context()
	defer done()
	lag, err := n.gate.awaitRead(ctx, caller)
	if err != nil {
		return nil, Reply{}, err
	}
	ctx, cancel := n.queries.timeout.apply(ctx)
	defer cancel()
	s.statement = steps[0].statements[0]
	reply, err := s.askPatiently(ctx, reading{Request: &s.request})
	// Only the first answer may be stale: nothing would come to correct a later one.
	s.caller.Stale, s.caller.Client = 0, nil
	s.hash, s.askedAt = reply.Hash(), time.Now()
	reply.addLag(lag)
	return s, reply, err
}

// The pause before an ask is repeated doubles between these.
const (
	firstPause = 20 * time.Millisecond
	lastPause  = 2 * time.Second
)

// askAgain gives up only on a query that takes too long by itself. When a limit has passed that
// counts waiting too, it finds that out by a run of its own.
func (s *Subscription) askAgain(ctx context.Context) (_ Reply, err error) {
	defer fault.Recover(&err)
	caller, alone, limit := s.caller, s.request, s.queries.timeout
	if !alone.NoCache {
		caller.Client = Until(ctx)
		shared, done := caller.context()
		defer done()
		reply, err := s.askPatiently(shared, reading{Request: &s.request, live: true})
		if kind, _ := fault.Classify(err); kind != fault.Timeout || errors.Is(err, limit.cause) {
			return reply, err
		}
	}
	if caller.Timeout != 0 && caller.Timeout < limit.length {
		limit = newTimeLimit(caller.Timeout, "timeout_ms")
	}
	ctx, cancel := limit.applyToRun(ctx)
	defer cancel()
	alone.NoCache = true
	return s.askPatiently(ctx, reading{Request: &alone, live: true})
}

// askPatiently asks again for as long as it is told to come back.
func (s *Subscription) askPatiently(ctx context.Context, r reading) (Reply, error) {
	r.caller, r.statement = &s.caller, s.statement
	for pause := firstPause; ; pause = min(2*pause, lastPause) {
		reply, err := s.ask(ctx, r)
		if kind, _ := fault.Classify(err); kind != fault.Overloaded && !errors.Is(err, instance.ErrRetry) {
			return reply, withCause(ctx, err)
		}
		if err := wait.For(ctx, pause/2+rand.N(pause)); err != nil {
			return Reply{}, err
		}
	}
}

func (s *Subscription) ask(ctx context.Context, r reading) (reply Reply, err error) {
	var head *store.Snapshot
	var known *shape
	err = retrying(func() (err error) {
		head = s.queries.store.Head()
		known, err = s.queries.shapeOf(ctx, s.statement)
		return err
	})
	if err != nil {
		return Reply{}, err
	}
	if known.Plan.Volatile != "" {
		return Reply{}, fault.Bad(fault.StateBadStatement, "the query cannot be live, because %s and so has no one answer", known.Plan.Volatile)
	}
	s.superseded, s.readsClock, s.askedAt = head.Superseded(), known.Plan.ReadsClock, time.Now()
	if reply, err = s.queries.read(ctx, nil, r); err != nil {
		return Reply{}, err
	}
	if reply.Age > 0 {
		s.superseded = nil
	}
	return reply, nil
}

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
	_, err := s.gate.confirm(ctx, &Caller{}, patience)
	return Reply{}, false, cmp.Or(ctx.Err(), err)
}

// awaitChange reports whether the answer may have changed, and false once ctx has ended.
func (s *Subscription) awaitChange(ctx context.Context) bool {
	if wait.For(ctx, time.Until(s.askedAt.Add(s.minInterval))) != nil {
		return false
	} else if s.superseded == nil {
		return true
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
		reply, err := s.askAgain(ctx)
		results <- asked{reply, err}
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
