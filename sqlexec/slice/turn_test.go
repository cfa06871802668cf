package slice

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestRunsTakeTurnsOnlyDuringALargeLoad(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Set{standIns: make(chan struct{}, 1)}
		expect := func(ctx context.Context, wait time.Duration, wantLoaded bool) (done func()) {
			t.Helper()
			started := time.Now()
			done, loaded := s.GiveWay(ctx)
			if got := time.Since(started); got != wait || loaded != wantLoaded {
				t.Fatalf("waited %s with loaded %t, want %s and %t", got, loaded, wait, wantLoaded)
			}
			return done
		}
		expect(t.Context(), 0, false)
		expect(t.Context(), 0, false)

		ended := make(chan struct{})
		s.largeLoad.Store(&ended)
		time.AfterFunc(time.Second, expect(t.Context(), 0, false))
		expect(t.Context(), time.Second, false)
		expect(t.Context(), maxGiveWay, false)
		hurried, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		expect(hurried, time.Second/4, false)
		time.AfterFunc(time.Second, func() { close(ended) })
		expect(t.Context(), time.Second, true)
	})
}
