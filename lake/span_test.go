package lake

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// dealtTable deals the IDs up to 2,000 to three files, in runs of up to runLength, and deletes a tenth.
func dealtTable(random *rand.Rand, runLength int) *Table {
	table := &Table{}
	for range 3 {
		table.Files = append(table.Files, &File{content: &content{ids: roaring64.New()}, live: roaring64.New()})
	}
	for id, turn := uint64(1), 0; id < 2000; turn++ {
		file := table.Files[turn%3]
		for range runLength/2 + 1 + random.IntN(runLength/2) {
			file.ids.Add(id)
			if file.Rows++; random.IntN(10) > 0 {
				file.live.Add(id)
			}
			id++
		}
	}
	return table
}

func TestSpansHaveEachWantedRowOnce(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		runLength := []int{2, 200}[seed%2]
		table := dealtTable(random, runLength)
		wanted := within(table.Live(), random.Uint64N(900), 1000+random.Uint64N(1100))
		spans := InOrder(table.Spans(wanted))
		var ids []uint64
		for _, span := range spans {
			skipped, skippedInReach := span.Skipped(false), span.Skipped(true)
			span.eachRow(func(position, id uint64) {
				if !skipped.Contains(position) {
					ids = append(ids, id)
				}
				if want := id > span.First && id < span.Last && !wanted.Contains(id); skippedInReach.Contains(position) != want {
					t.Fatalf("seed %d: row %d is skipped within the span's reach: want %t", seed, id, want)
				}
			})
		}
		if runLength == 2 && len(spans) != 3 || runLength > 2 && !slices.IsSorted(ids) {
			t.Errorf("seed %d: runs of %d give %d spans with the IDs %v", seed, runLength, len(spans), ids)
		}
		if slices.Sort(ids); !slices.Equal(ids, wanted.ToArray()) {
			t.Errorf("seed %d: got %v, want %v", seed, ids, wanted)
		}
	}
}

func TestTheFrontOfASpanIsBoundedInRowsAndBytes(t *testing.T) {
	ids := roaring64.New()
	ids.AddRange(1, 111)
	file := &File{content: &content{ids: ids}, live: ids}
	file.groups.Store(&[]groupSize{{100, 900}, {10, 9990}})
	span := newSpan(file, within(ids, 51, 110))
	for _, c := range []struct{ maxRows, maxBytes, rows, bytes int64 }{
		{20, 1 << 20, 20, 200}, {99, 2600, 52, 2500}, {99, 1 << 20, 60, 10_500}, {99, 5, 0, 0},
	} {
		if rows, bytes := span.front(c.maxRows, c.maxBytes); rows != c.rows || bytes != c.bytes {
			t.Errorf("%+v: got %d rows of %d bytes", c, rows, bytes)
		}
	}
}
