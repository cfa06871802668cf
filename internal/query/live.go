package query

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"github.com/cespare/xxhash/v2"

	"tarn/internal/fault"
	"tarn/internal/sqltext"
	"tarn/internal/store"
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
}

// Subscribe returns a query's first answer, and the subscription for the rest.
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
	reply, err := s.ask(ctx)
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

func (s *Subscription) ask(ctx context.Context) (reply Reply, err error) {
	e := s.engine
	ctx, cancel := s.request.limit(ctx)
	defer cancel()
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
	if reply, err = e.read(ctx, nil, &s.request, s.statement); err != nil {
		return Reply{}, err
	}
	// Only the first answer may be stale: nothing would come to correct a later one.
	if s.request.Stale = 0; reply.Age > 0 {
		s.superseded = closed
	}
	return reply, nil
}

var closed = func() chan struct{} {
	channel := make(chan struct{})
	close(channel)
	return channel
}()

// Next waits for an answer that differs from the last. It reports false if there was none within patience.
func (s *Subscription) Next(ctx context.Context, patience time.Duration) (Reply, bool, error) {
	expired := time.After(patience)
	wait := func(commit <-chan struct{}, timer <-chan time.Time) bool {
		select {
		case <-commit:
		case <-timer:
		case <-expired:
			return false
		case <-ctx.Done():
			return false
		}
		return true
	}
	for {
		var tick <-chan time.Time
		if s.readsClock {
			// All subscribers tick together, and so share a run.
			tick = time.After(time.Until(s.askedAt.Truncate(clockTick).Add(clockTick)))
		}
		if !wait(nil, time.After(time.Until(s.askedAt.Add(s.minInterval)))) || !wait(s.superseded, tick) {
			// A node that is cut off must not pass for one where nothing changes.
			_, err := s.engine.Store.Confirm(ctx, patience)
			return Reply{}, false, cmp.Or(ctx.Err(), err)
		}
		reply, err := s.ask(ctx)
		if err != nil {
			return Reply{}, false, err
		}
		if hash := reply.Hash(); hash != s.hash {
			s.hash, s.askedAt = hash, time.Now()
			return reply, true, nil
		}
		reply.Release()
	}
}
