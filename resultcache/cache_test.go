package resultcache

import (
	"bytes"
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"tarn/internal/base/schema"
	"tarn/internal/base/version"
)

var key = []byte("query")

func newCache(t *testing.T) *Cache[int] {
	c, err := New[int](Config{Bytes: 1 << 20, TempDir: t.TempDir(), Idle: func() bool { return true }})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(c.Close)
	return c
}

func answerOf(c *Cache[int], content string, read *version.Version) *Answer[int] {
	body := c.NewBuilder()
	_, _ = io.WriteString(body, content)
	return &Answer[int]{Body: body.Finish(), Commit: read.Commit, Versions: []*version.Version{read}}
}

func at(head schema.Commit) *Bound { return &Bound{Head: head, Arrived: version.Now()} }

func awaitWaiters(c *Cache[int], count int64) {
	for waiting := int64(-1); waiting != count; time.Sleep(time.Millisecond) {
		c.mu.Lock()
		if waiting = 0; c.runs[string(key)] != nil {
			waiting = c.runs[string(key)].waiters
		}
		c.mu.Unlock()
	}
}

func TestAnAnswerMeetsOnlyTheBoundsThatItShould(t *testing.T) {
	first, second := &version.Version{Commit: 3}, &version.Version{Commit: 4}
	first.End(7)
	second.End(9)
	_, ended := first.Ended()
	later := ended + version.Instant(time.Second)
	plain := Answer[int]{Commit: 5, Catalog: 2, Versions: []*version.Version{second, first}}
	for name, c := range map[string]struct {
		answer Answer[int]
		bound  Bound
		commit schema.Commit
		ok     bool
	}{
		"current":                 {plain, Bound{Head: 6, Arrived: later}, 6, true},
		"outdated":                {plain, Bound{Head: 7, Arrived: ended}, 6, false},
		"within its bound":        {plain, Bound{Head: 10, Arrived: later, Stale: time.Second}, 6, true},
		"aged by the first write": {plain, Bound{Head: 10, Arrived: later, Stale: time.Second - 1}, 6, false},
		"before after":            {plain, Bound{Head: 10, Arrived: later, Stale: time.Hour, After: 7}, 6, false},
		"another catalog":         {plain, Bound{Head: 6, Catalog: 6, Arrived: later, Stale: time.Hour}, 6, false},
		"an earlier clock":        {Answer[int]{Clock: later - 1}, Bound{Arrived: later}, 0, false},
		"a later clock":           {Answer[int]{Clock: later + 1}, Bound{Arrived: later}, 0, true},
		"a rounded clock":         {Answer[int]{Until: time.Now().Add(time.Hour)}, Bound{Arrived: version.Now()}, 0, true},
		"that has moved on":       {Answer[int]{Until: time.Now().Add(-time.Second)}, Bound{Arrived: version.Now()}, 0, false},
	} {
		if result, ok := c.answer.Judge(&c.bound); ok != c.ok || result.Commit != c.commit {
			t.Errorf("%s: got commit %d and %v", name, result.Commit, ok)
		}
	}
}

// R1 and R4: those whom the running answer is too old for share one more run.
func TestWaitersShareARunThatMeetsTheirBound(t *testing.T) {
	c, old, current := newCache(t), &version.Version{Commit: 1}, &version.Version{Commit: 2}
	var runs atomic.Int64
	proceed := make(chan struct{})
	maker := func(context.Context, *Answer[int]) (*Answer[int], error) {
		if runs.Add(1) > 1 {
			return answerOf(c, "new", current), nil
		}
		<-proceed
		return answerOf(c, "old", old), nil
	}
	var waiters sync.WaitGroup
	fetch := func(head schema.Commit, want string) {
		if result, err := c.Fetch(t.Context(), key, at(head), nil, maker); err != nil || string(result.Answer.Body.Bytes) != want {
			t.Errorf("at commit %d: got %+v, %v", head, result, err)
		}
	}
	waiters.Go(func() { fetch(1, "old") })
	awaitWaiters(c, 1)
	old.End(2)
	for range 8 {
		waiters.Go(func() { fetch(2, "new") })
	}
	awaitWaiters(c, 9)
	close(proceed)
	if waiters.Wait(); runs.Load() != 2 {
		t.Errorf("%d runs, not 2", runs.Load())
	}
	c.Put(key, answerOf(c, "old", old))
	if result, ok := c.Get(key, at(2)); !ok || string(result.Answer.Body.Bytes) != "new" {
		t.Error("the entry has moved backwards (R2)")
	}
}

func TestARunStopsWithItsLastWaiter(t *testing.T) {
	c, stopped := newCache(t), make(chan struct{})
	var leave [2]context.CancelFunc
	for i := range leave {
		var ctx context.Context
		ctx, leave[i] = context.WithCancel(t.Context())
		go func() {
			_, _ = c.Fetch(ctx, key, at(1), nil, func(ctx context.Context, _ *Answer[int]) (*Answer[int], error) {
				<-ctx.Done()
				close(stopped)
				return nil, ctx.Err()
			})
		}()
	}
	awaitWaiters(c, 2)
	leave[0]()
	awaitWaiters(c, 1)
	select {
	case <-stopped:
		t.Fatal("the run stopped while it had a waiter")
	default:
	}
	leave[1]()
	<-stopped
}

func TestErrorsPanicsAndLargeAnswersAreNotKept(t *testing.T) {
	c, large := newCache(t), bytes.Repeat([]byte("x"), 1<<20)
	for _, maker := range []Maker[int]{
		func(context.Context, *Answer[int]) (*Answer[int], error) { return nil, errors.New("failed") },
		func(context.Context, *Answer[int]) (*Answer[int], error) { panic("failed") },
	} {
		if _, err := c.Fetch(t.Context(), key, at(1), nil, maker); err == nil {
			t.Error("a failure was lost")
		}
	}
	result, err := c.Fetch(t.Context(), key, at(1), nil, func(context.Context, *Answer[int]) (*Answer[int], error) {
		return answerOf(c, string(large), &version.Version{Commit: 1}), nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if content, err := io.ReadAll(result.Answer.Body.Reader()); err != nil || !bytes.Equal(content, large) {
		t.Errorf("a large answer came back with %d bytes and %v", len(content), err)
	}
	result.Answer.Body.Release()
	if _, err := io.ReadAll(result.Answer.Body.Reader()); err == nil {
		t.Error("its file is still open")
	}
	if _, ok := c.Get(key, at(1)); ok {
		t.Error("it was cached")
	}
}

func TestAnAgingAnswerIsRefreshedBeforeItsBound(t *testing.T) {
	c, old := newCache(t), &version.Version{Commit: 1}
	c.Put(key, answerOf(c, "old", old))
	old.End(2)
	_, ended := old.Ended()
	for age, want := range map[time.Duration]bool{time.Minute: false, 50 * time.Minute: true} {
		bound := &Bound{Head: 2, Arrived: ended + version.Instant(age), Stale: time.Hour}
		if result, ok := c.Get(key, bound); !ok || c.NeedsRefresh(result, bound) != want {
			t.Errorf("at the age of %s, a refresh is not %v", age, want)
		}
	}
	c.Refresh(key, func(context.Context, *Answer[int]) (*Answer[int], error) {
		return answerOf(c, "new", &version.Version{Commit: 2}), nil
	})
	c.running.Wait()
	if _, ok := c.Get(key, at(2)); !ok {
		t.Error("the refreshed answer is not there")
	}
}

func TestOnlyItsOwnRequestWaitsAtAGate(t *testing.T) {
	c, read := newCache(t), &version.Version{Commit: 1}
	var runs, left atomic.Int64
	maker := func(context.Context, *Answer[int]) (*Answer[int], error) {
		runs.Add(1)
		return answerOf(c, "made", read), nil
	}
	leave := func() { left.Add(1) }
	overtaken := func(ctx context.Context) (func(), error) {
		_, err := c.Fetch(ctx, key, at(1), nil, maker)
		return leave, err
	}
	if _, err := c.Fetch(t.Context(), key, at(1), overtaken, maker); err != nil || runs.Load() != 1 || left.Load() != 1 {
		t.Errorf("overtaken: %v, %d runs, left %d times", err, runs.Load(), left.Load())
	}
	open := func(context.Context) (func(), error) { return leave, nil }
	if _, err := c.Fetch(t.Context(), []byte("other"), at(1), open, maker); err != nil || runs.Load() != 2 || left.Load() != 2 {
		t.Errorf("alone: %v, %d runs, left %d times", err, runs.Load(), left.Load())
	}
}
