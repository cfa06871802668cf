package lake

import (
	"math/rand/v2"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

func TestWithoutIsAndNotForFewIDsAndForMany(t *testing.T) {
	const rows = 20 * fewOneIn
	ids, random := roaring64.New(), rand.New(rand.NewPCG(1, 1))
	ids.AddRange(0, rows)
	for _, count := range []int{1, 10, 1000, 10} {
		gone := roaring64.New()
		for range count {
			gone.Add(random.Uint64N(rows))
		}
		before, rest := ids.GetCardinality(), without(ids, gone)
		if !rest.Equals(roaring64.AndNot(ids, gone)) || ids.GetCardinality() != before {
			t.Fatalf("without %d IDs, %d of %d are left", count, rest.GetCardinality(), before)
		}
		ids = rest
	}
}
