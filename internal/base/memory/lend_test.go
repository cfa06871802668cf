package memory

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"
)

// greedy holds all that it is allowed.
type greedy struct {
	held    int64
	allowed func(bytes int64)
}

func (g *greedy) Held() int64 { return g.held }

func (g *greedy) Allow(bytes int64) {
	if g.held = max(bytes, 0); g.allowed != nil {
		g.allowed(bytes)
	}
}

// clocked is a lender that looks every lendEvery.
type clocked struct {
	lender
	now time.Time
}

func (c *clocked) look(others int64, to Borrower) {
	c.now = c.now.Add(lendEvery)
	c.adjust(c.now, others+to.Held(), to)
}

func (c *clocked) stay(span time.Duration, others int64, to Borrower) {
	for range span / lendEvery {
		c.look(others, to)
	}
}

func TestABorrowerYieldsAheadOfASuddenNeed(t *testing.T) {
	const limit, idle, busy, step = 100_000, 10_000, 70_000, 5000
	l, cache := clocked{lender: lender{limit: limit}}, &greedy{}
	stay := func(others int64) {
		l.stay(3*peakPeriod, others, cache)
		if free := limit - others - cache.held; free < 0 || free > limit/100 {
			t.Fatalf("beside %d bytes the borrower holds %d", others, cache.held)
		}
	}
	stay(idle)
	for others := int64(idle + step); others <= busy; others += step {
		// Only the first step comes unannounced.
		if others > idle+step && others+cache.held > limit {
			t.Fatalf("beside %d bytes the borrower still holds %d", others, cache.held)
		}
		l.look(others, cache)
	}
	stay(busy)
	stay(idle)
}

func TestARecurringNeedShrinksTheBorrowerOnce(t *testing.T) {
	const limit, idle, busy = 100_000, 10_000, 30_000
	l, cache := clocked{lender: lender{limit: limit}}, &greedy{}
	l.stay(time.Second, idle, cache)
	l.stay(time.Second, busy, cache)
	shrunk := cache.held
	cache.allowed = func(bytes int64) {
		if bytes != shrunk {
			t.Fatalf("the allowance moves from %d to %d", shrunk, bytes)
		}
	}
	for range 20 {
		l.stay(3*time.Second, idle, cache)
		l.stay(time.Second, busy, cache)
	}
	cache.allowed = nil
	if l.stay(3*peakPeriod, idle, cache); cache.held != limit-idle {
		t.Errorf("afterwards the borrower holds %d", cache.held)
	}
}

func TestANeedThatCostNothingIsForgottenAtOnce(t *testing.T) {
	const limit, idle, busy, small = 100_000, 10_000, 40_000, 5000
	l, cache, allowed := clocked{lender: lender{limit: limit}}, &greedy{}, int64(0)
	cache.allowed = func(bytes int64) { allowed, cache.held = bytes, small }
	l.stay(time.Second, idle, cache)
	l.stay(time.Second, busy, cache)
	if l.look(idle, cache); allowed != limit-idle {
		t.Errorf("the borrower is allowed %d", allowed)
	}
}

func TestTheRoomBesideALoanGrowsWithTheCores(t *testing.T) {
	for _, c := range []struct {
		budgetMiB, wantMiB int64
		cores              int
	}{{2048, 1740, 2}, {2048, 1536, 16}, {2048, 1433, 64}, {256, 192, 2}, {1024, 716, 16}} {
		budget := c.budgetMiB << 20
		if got := LendLimit(budget, budget*3/10, c.cores) >> 20; got != c.wantMiB {
			t.Errorf("%d MiB on %d cores are lent up to %d, want %d", c.budgetMiB, c.cores, got, c.wantMiB)
		}
	}
}

func TestMappedFilesAreNotCounted(t *testing.T) {
	got, err := ownBytes(strings.NewReader("9000 700 200 50 0 800 0\n"))
	if want := 500 * int64(os.Getpagesize()); err != nil || got != want {
		t.Errorf("got %d, %v; want %d", got, err, want)
	}
	if _, err := ownBytes(strings.NewReader("9000")); err == nil {
		t.Error("half a line is believed")
	}
}

func TestALoanEndsWithItsContext(t *testing.T) {
	if _, err := os.Stat("/proc/self/statm"); err != nil {
		t.Skip("this system does not tell a process's memory")
	}
	const limit = 1 << 40
	ctx, cancel := context.WithCancel(t.Context())
	var allowed []int64
	Lend(ctx, limit, &greedy{allowed: func(bytes int64) {
		allowed = append(allowed, bytes)
		cancel()
	}})
	if len(allowed) < 2 || allowed[0] < limit/2 || allowed[0] >= limit || allowed[len(allowed)-1] != 0 {
		t.Errorf("the borrower was allowed %v", allowed)
	}
}
