package resultcache

import (
	"context"
	"time"

	"tarn/internal/base/fault"
	"tarn/internal/base/version"
)

// run is one call of a Maker, and those who wait for it.
type run[S any] struct {
	started version.Instant
	cancel  context.CancelFunc
	done    chan struct{}
	// The rest is guarded by Cache.mu until done is closed.
	waiters  int64
	finished bool
	answer   *Answer[S]
	err      error
}

// Gate holds up the start of a run. leave is called when the run has ended, or has proved needless.
type Gate func(ctx context.Context) (leave func(), err error)

// Fetch returns an answer that meets the bound, from the cache or from a run that it shares.
// If the run that is under way proves too old, it waits for the next (R1). Before it starts a run
// it passes gate, unless that is nil. No run exists meanwhile, so others do not wait with it.
func (c *Cache[S]) Fetch(ctx context.Context, key []byte, bound *Bound, gate Gate, maker Maker[S]) (Result[S], error) {
	for {
		r, cached, err := c.findOrJoin(ctx, key, bound, gate, maker)
		if r == nil {
			return cached, err
		}
		select {
		case <-r.done:
		case <-ctx.Done():
			c.leave(key, r)
			return Result[S]{}, context.Cause(ctx)
		}
		if r.err != nil {
			if r.started >= bound.Arrived {
				return Result[S]{}, r.err
			}
			continue
		}
		if result, ok := r.answer.Judge(bound); ok {
			result.Ran = true
			return result, nil
		}
		r.answer.Body.Release()
	}
}

// findOrJoin returns no run if the cache has an answer that meets the bound.
func (c *Cache[S]) findOrJoin(ctx context.Context, key []byte, bound *Bound, gate Gate, maker Maker[S]) (*run[S], Result[S], error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	result, ok := c.Get(key, bound)
	if !ok && gate != nil && c.runs[string(key)] == nil {
		c.mu.Unlock()
		leave, err := gate(ctx)
		c.mu.Lock()
		if err != nil {
			return nil, Result[S]{}, err
		}
		if result, ok = c.Get(key, bound); !ok && c.runs[string(key)] == nil {
			return c.join(key, func(ctx context.Context, previous *Answer[S]) (*Answer[S], error) {
				defer leave()
				return maker(ctx, previous)
			}), Result[S]{}, nil
		}
		leave()
	}
	if ok {
		return nil, result, nil
	}
	return c.join(key, maker), Result[S]{}, nil
}

// join needs c.mu.
func (c *Cache[S]) join(key []byte, maker Maker[S]) *run[S] {
	r := c.runs[string(key)]
	if r == nil {
		ctx, cancel := context.WithCancel(context.Background())
		r = &run[S]{started: version.Now(), cancel: cancel, done: make(chan struct{})}
		name := string(key)
		c.runs[name] = r
		c.running.Go(func() { c.execute(ctx, name, r, maker) })
	}
	r.waiters++
	return r
}

func (c *Cache[S]) leave(key []byte, r *run[S]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r.waiters--
	switch {
	case r.finished && r.err == nil:
		r.answer.Body.Release()
	case !r.finished && r.waiters == 0:
		r.cancel()
		delete(c.runs, string(key))
	}
}

func (c *Cache[S]) execute(ctx context.Context, name string, r *run[S], maker Maker[S]) {
	defer r.cancel()
	key := []byte(name)
	var previous *Answer[S]
	if found := c.find(key); found != nil {
		previous = found.answer.Load()
	}
	answer, err := guarded(ctx, previous, maker)
	if err == nil {
		// The maker may have shown its answer to others already.
		timed := *answer
		answer = &timed
		answer.took = time.Duration(version.Now() - r.started)
		c.Put(key, answer)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if r.finished, r.answer, r.err = true, answer, err; err == nil {
		answer.Body.users.Add(r.waiters)
		answer.Body.Release()
	}
	if c.runs[name] == r {
		delete(c.runs, name)
	}
	close(r.done)
}

func guarded[S any](ctx context.Context, previous *Answer[S], maker Maker[S]) (_ *Answer[S], err error) {
	defer fault.Recover(&err)
	return maker(ctx, previous)
}

// NeedsRefresh reports whether a run must start about now to end before the result's age reaches
// the bound, and Refresh would start it.
func (c *Cache[S]) NeedsRefresh(result Result[S], bound *Bound) bool {
	lead := min(max(4*result.Answer.took, bound.Stale/4), 3*bound.Stale/4)
	return result.Age > 0 && result.Age+lead >= bound.Stale && !c.refreshing.Load() && c.idle()
}

// Refresh makes a key's answer anew in the background. One refresh runs at a time.
func (c *Cache[S]) Refresh(key []byte, maker Maker[S]) {
	if !c.refreshing.CompareAndSwap(false, true) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.join(key, maker)
	c.running.Go(func() {
		if <-r.done; r.err == nil {
			r.answer.Body.Release()
		}
		c.refreshing.Store(false)
	})
}
