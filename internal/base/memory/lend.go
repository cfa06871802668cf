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
	// In lendEvery a query or a load takes some tens of MiB at most, for which the limit must leave room.
	lendEvery = 10 * time.Millisecond
	// lendIdleEvery spares a server the wake-ups while the borrower holds little.
	lendIdleEvery = 100 * time.Millisecond
)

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
		l.adjust(resident, to)
		if pause = lendEvery; to.Held() < limit/8 {
			pause = lendIdleEvery
		}
	}
}

type lender struct {
	limit int64
	// average follows the memory of all but the borrower, some 16 looks behind.
	average int64
}

// adjust expects the others to grow again by as much as they just have, so the borrower yields ahead of them.
func (l *lender) adjust(resident int64, to Borrower) {
	others := resident - to.Held()
	if l.average == 0 || others < l.average {
		l.average = others
	}
	growth := others - l.average
	l.average += growth / 16
	to.Allow(l.limit - others - growth)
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
