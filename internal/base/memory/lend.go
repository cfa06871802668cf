package memory

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"tarn/internal/base/wait"
)

// Borrower is a cache outside Go's heap that can use whatever the rest of the process leaves idle.
type Borrower interface {
	// Held returns its resident bytes.
	Held() int64
	// Allow sets how many it may hold, and returns once the system has the rest back.
	Allow(bytes int64)
}

const (
	lendEvery = 10 * time.Millisecond
	// roomPerCore is about what a query takes on one core before the borrower has been asked, and has yielded.
	roomPerCore = 32 << 20
	// lendIdleEvery spares a server the wake-ups while the borrower holds little.
	lendIdleEvery = 100 * time.Millisecond
	// A need that the borrower yields to is remembered for one or two periods.
	peakPeriod = 5 * time.Second
)

// LendLimit returns how full a loan may make the process. The rest of the budget is for a query or a load
// to start in, and need not be more than all that queries may take.
func LendLimit(budget, forQueries int64, cores int) int64 {
	return budget - max(budget/100*15, min(forQueries, roomPerCore*int64(cores)))
}

// Lend lets a borrower fill the process up to limit until the context ends, and then takes the loan back.
// It goes by what the system counts and not by a ledger, in which neither DuckDB nor garbage reserves
// anything. On a system without /proc it lends nothing.
func Lend(ctx context.Context, limit int64, to Borrower) {
	statm, err := os.Open("/proc/self/statm")
	if err != nil {
		return
	}
	defer func() { _ = statm.Close() }()
	defer to.Allow(0)
	l := lender{limit: limit}
	for pause := lendEvery; wait.For(ctx, pause) == nil; {
		resident, err := ownBytes(statm)
		if err != nil {
			return
		}
		l.adjust(time.Now(), resident, to)
		if pause = lendEvery; to.Held() < limit/8 {
			pause = lendIdleEvery
		}
	}
}

type lender struct {
	limit int64
	// average follows the memory of all but the borrower, some 16 looks behind.
	average int64
	// These are the highest needs, in this period and the last, that left no room for wanted.
	peak, lastPeak int64
	periodEnd      time.Time
	// wanted is the most that the borrower has held since there was no such need.
	wanted int64
}

// adjust expects the others to grow again by as much as they just have, so the borrower yields ahead of them.
func (l *lender) adjust(now time.Time, resident int64, to Borrower) {
	held := to.Held()
	others := resident - held
	if l.average == 0 || others < l.average {
		l.average = others
	}
	growth := others - l.average
	l.average += growth / 16
	to.Allow(l.limit - l.recentPeak(now, others+growth, held))
}

// recentPeak keeps the room of a query that recurs, since lookups wait while the borrower shrinks and refills.
// A need that cost the borrower nothing is forgotten at once, so that it can fill right after a load.
func (l *lender) recentPeak(now time.Time, need, held int64) int64 {
	if now.After(l.periodEnd) {
		l.peak, l.lastPeak, l.periodEnd = 0, l.peak, now.Add(peakPeriod)
	}
	if l.peak == 0 && l.lastPeak == 0 {
		l.wanted = 0
	}
	if l.wanted = max(l.wanted, held); l.wanted > 0 && need+l.wanted > l.limit {
		l.peak = max(l.peak, need)
	}
	return max(need, l.peak, l.lastPeak)
}

// ownBytes returns the resident memory without mapped files.
func ownBytes(statm io.ReaderAt) (int64, error) {
	var text [128]byte
	length, err := statm.ReadAt(text[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	var size, resident, ofFiles int64
	_, err = fmt.Sscan(string(text[:length]), &size, &resident, &ofFiles)
	return (resident - ofFiles) * int64(os.Getpagesize()), err
}
