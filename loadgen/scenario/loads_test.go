package scenario

import (
	"slices"
	"testing"
)

func TestShuffledKeysAreAllThereAndFarFromTheirNeighbours(t *testing.T) {
	const count = 1000
	keys := slices.Collect(shuffledKeys(count))
	if !slices.Equal(slices.Sorted(slices.Values(keys)), slices.Collect(keysInOrder(count))) {
		t.Fatalf("got %v, want each key once", keys)
	}
	rises := 0
	for i := 1; i < count; i++ {
		if keys[i] > keys[i-1] {
			rises++
		}
	}
	if rises < 450 || rises > 550 {
		t.Errorf("%d of %d keys are above the one before, want about half", rises, count)
	}
}
