package memory

import (
	"context"
	"os"
	"strings"
	"testing"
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

func TestABorrowerYieldsAheadOfASuddenNeed(t *testing.T) {
	const limit, idle, busy, step = 100_000, 10_000, 70_000, 5000
	l, cache := lender{limit: limit}, &greedy{}
	stay := func(others int64) {
		for range 200 {
			l.adjust(others+cache.held, cache)
		}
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
		l.adjust(others+cache.held, cache)
	}
	stay(busy)
	stay(idle)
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
