package slice

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestRunsTakeTurnsOnlyDuringALargeLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Set{standIns: make(chan struct{}, 1)}
		expect := func(deadline time.Time, wait time.Duration, wantLoaded bool) (done func()) {
			t.Helper()
			started := time.Now()
			done, loaded := s.GiveWay(t.Context(), deadline)
			if got := time.Since(started); got != wait || loaded != wantLoaded {
				t.Fatalf("waited %s with loaded %t, want %s and %t", got, loaded, wait, wantLoaded)
			}
			return done
		}
		expect(time.Time{}, 0, false)
		expect(time.Time{}, 0, false)

		ended := make(chan struct{})
		s.largeLoad.Store(&ended)
		time.AfterFunc(time.Second, expect(time.Time{}, 0, false))
		expect(time.Time{}, time.Second, false)
		expect(time.Time{}, maxGiveWay, false)
		expect(time.Now().Add(time.Second), time.Second/4, false)
		time.AfterFunc(time.Second, func() { close(ended) })
		expect(time.Time{}, time.Second, true)
	})
}
