package replica

import (
	"testing"
	"time"
)

func TestALoadIsToldFromOtherWrites(t *testing.T) {
	rows, now := int64(50e6), time.Now()
	f := inflow{rows, now}
	for _, step := range []struct {
		what   string
		rows   int64
		after  time.Duration
		isLoad bool
	}{
		{"no writer", 0, 0, false},
		{"a steady writer", 200_000, 5 * time.Second, false},
		{"one batch", 131_072, 50 * time.Millisecond, false},
		{"a second batch at once", 131_072, 50 * time.Millisecond, true},
		{"the load going on", 10e6, 3 * time.Second, true},
		{"its end", 100_000, 3 * time.Second, false},
		{"a dropped table", -60e6, 2 * time.Second, false},
		{"the next load", 1e6, time.Second, true},
	} {
		rows, now = rows+step.rows, now.Add(step.after)
		if got := f.isLoad(rows, now); got != step.isLoad {
			t.Errorf("%s is a load: got %t", step.what, got)
		}
	}
}
