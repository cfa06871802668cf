package node

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"

	"tarn/internal/base/memory"
)

func TestLoadsWaitForMemoryUpToALimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const large = mediumLoadBytes + 1
		all := newLoads(memory.NewLedger(LoadMemory(0)), 0)
		var running []func()
		for _, size := range []int64{large, large, mediumLoadBytes, mediumLoadBytes, smallLoadBytes} {
			leave, err := all.await(t.Context(), size)
			if running = append(running, leave); err != nil {
				t.Fatal(err)
			}
		}
		var waiters sync.WaitGroup
		for range maxWaitingLoads {
			waiters.Go(func() {
				leave, err := all.await(t.Context(), large)
				if err != nil || all.reserved() > LoadMemory(0) {
					t.Errorf("%d bytes are reserved: %v", all.reserved(), err)
					return
				}
				leave()
			})
		}
		synctest.Wait()
		if _, err := all.await(t.Context(), large); !errors.Is(err, errTooManyLoads) || all.waiting() != maxWaitingLoads {
			t.Errorf("with %d waiting, one more got %v", all.waiting(), err)
		}
		for _, leave := range running {
			leave()
		}
		if waiters.Wait(); all.reserved() != 0 {
			t.Errorf("%d bytes stay reserved", all.reserved())
		}
	})
}
