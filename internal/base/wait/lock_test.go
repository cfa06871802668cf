package wait_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"

	"tarn/internal/base/wait"
)

func TestALockLetsInOneAtATimeAndLosesNoWaiter(t *testing.T) {
	lock, count := wait.NewLock(), 0
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for range 500 {
				if lock.Acquire(ended) == nil {
					lock.Release()
				}
				if lock.Acquire(t.Context()) == nil {
					before := count
					runtime.Gosched()
					count = before + 1
					lock.Release()
				}
			}
		})
	}
	if all.Wait(); count != 8*500 {
		t.Errorf("counted %d", count)
	}
	if err := lock.Acquire(ended); err != nil || !errors.Is(lock.Acquire(ended), context.Canceled) {
		t.Errorf("a free lock gave %v, or a held one was taken", err)
	}
}
