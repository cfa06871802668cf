package resultcache

import (
	"context"
	"fmt"
	"runtime/debug"
	"time"

	"tarn/internal/base/version"
)

// run is one call of a Maker, and those who wait for it.
type run struct {
	started version.Instant
	cancel  context.CancelFunc
	done    chan struct{}
	// The rest is guarded by Cache.mu until done is closed.
	waiters  int64
	finished bool
	answer   *Answer
	err      error
}

// Gate holds up the start of a run. leave is called when the run has ended, or has proved needless.
type Gate func(ctx context.Context) (leave func(), err error)

// Fetch returns an answer that meets the bound, from the cache or from a run that it shares.
// If the run that is under way proves too old, it waits for the next (R1). Before it starts a run
// it passes gate, unless that is nil. No run exists meanwhile, so others do not wait with it.
func (c *Cache) Fetch(ctx context.Context, key []byte, bound *Bound, gate Gate, maker Maker) (Result, error) {
	for {
		r, cached, err := c.findOrJoin(ctx, key, bound, gate, maker)
		if r == nil {
			return cached, err
		}
		select {
		case <-r.done:
		case <-ctx.Done():
			c.leave(key, r)
			return Result{}, context.Cause(ctx)
		}
		if r.err != nil {
			if r.started >= bound.Arrived {
				return Result{}, r.err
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
func (c *Cache) findOrJoin(ctx context.Context, key []byte, bound *Bound, gate Gate, maker Maker) (*run, Result, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	result, ok := c.Get(key, bound)
	if !ok && gate != nil && c.runs[string(key)] == nil {
		c.mu.Unlock()
		leave, err := gate(ctx)
		c.mu.Lock()
		if err != nil {
			return nil, Result{}, err
		}
		if result, ok = c.Get(key, bound); !ok && c.runs[string(key)] == nil {
			return c.join(key, func(ctx context.Context, previous *Answer) (*Answer, error) {
				defer leave()
				return maker(ctx, previous)
			}), Result{}, nil
		}
		leave()
	}
	if ok {
		return nil, result, nil
	}
	return c.join(key, maker), Result{}, nil
}

// join needs c.mu.
func (c *Cache) join(key []byte, maker Maker) *run {
	r := c.runs[string(key)]
	if r == nil {
		ctx, cancel := context.WithCancel(context.Background())
		r = &run{started: version.Now(), cancel: cancel, done: make(chan struct{})}
		name := string(key)
		c.runs[name] = r
		c.running.Go(func() { c.execute(ctx, name, r, maker) })
	}
	r.waiters++
	return r
}

func (c *Cache) leave(key []byte, r *run) {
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

func (c *Cache) execute(ctx context.Context, name string, r *run, maker Maker) {
	defer r.cancel()
	key := []byte(name)
	var previous *Answer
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

// guarded turns a panic into an error, since no request's recovery covers this goroutine.
func guarded(ctx context.Context, previous *Answer, maker Maker) (_ *Answer, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	return maker(ctx, previous)
}

// NeedsRefresh reports whether a run must start about now to end before the result's age reaches
// the bound, and Refresh would start it.
func (c *Cache) NeedsRefresh(result Result, bound *Bound) bool {
	lead := min(max(4*result.Answer.took, bound.Stale/4), 3*bound.Stale/4)
	return result.Age > 0 && result.Age+lead >= bound.Stale && !c.refreshing.Load() && c.config.Idle()
}

// Refresh makes a key's answer anew in the background. One refresh runs at a time.
func (c *Cache) Refresh(key []byte, maker Maker) {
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
