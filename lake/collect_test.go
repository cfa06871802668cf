package lake

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func TestARevivedObjectWaitsFromItsLastRetirement(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lake, _ := openLake(t, vfs.NewMem(), root)
		for _, name := range []string{"again", "gone", "kept"} {
			check(t, lake.put(name, nil))
			lake.retire(name)
		}
		lake.revive("again")
		lake.revive("kept")
		time.Sleep(time.Minute)
		lake.retire("again")
		for _, want := range [][]string{{"again", "kept"}, {"kept"}} {
			check(t, lake.Expire(time.Minute))
			if got := listObjects(t, lake); !slices.Equal(got, want) {
				t.Errorf("got %v, want %v", got, want)
			}
			time.Sleep(time.Minute)
		}
	})
}
