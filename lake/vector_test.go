package lake

import (
	"slices"
	"sync"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/schema"
)

func TestDeletionVectorHoldsPositions(t *testing.T) {
	lake, _ := openLake(t, vfs.NewMem(), root)
	files := writeRows(t, lake, pairs, randomRows(pairs, 100, 10, 3000))
	table := new(Table).Changed(1, files, roaring64.BitmapOf(100, 105, 120, 30_090))
	if got := table.Files[0].deletedPositions().ToArray(); !slices.Equal(got, []uint64{0, 2, 2999}) {
		t.Errorf("deleted positions are %v (L2)", got)
	}
}

func TestChangedLeavesEarlierTablesToTheirReaders(t *testing.T) {
	lake, _ := openLake(t, vfs.NewMem(), root)
	rows := randomRows(pairs, 1, 70, 1000)
	before := new(Table).Changed(1, writeRows(t, lake, pairs, rows), roaring64.New())
	var group sync.WaitGroup
	for reader := range uint64(4) {
		group.Go(func() {
			after := before.Changed(2, nil, roaring64.BitmapOf(1+70*reader))
			before.Live().RemoveRange(0, 1<<20)
			if got, _, err := scanRows(lake, pairs, after.Files, nil); err != nil || len(got) != len(rows)-1 {
				t.Errorf("read %d rows, %v", len(got), err)
			}
		})
	}
	group.Wait()
	expectRows(t, lake, pairs, before.Files, nil, rows)
	if emptied := before.Changed(3, nil, rows.remove(func(schema.RowID) bool { return true })); len(emptied.Files) != 0 {
		t.Error("a file without live rows stays in the table")
	}
}

func TestPositionsOfFewOrManyDeletionsAmongDenseOrSparseIDs(t *testing.T) {
	for _, stride := range []uint64{1, 3} {
		for _, every := range []uint64{2, 999} {
			file, want := &File{content: &content{FileInfo: FileInfo{Rows: 5000}, ids: roaring64.New()}, live: roaring64.New()}, roaring64.New()
			for position := range uint64(file.Rows) {
				if file.ids.Add(70 + stride*position); position%every == 1 {
					want.Add(position)
				} else {
					file.live.Add(70 + stride*position)
				}
			}
			if got := file.deletedPositions(); !slices.Equal(got.ToArray(), want.ToArray()) {
				t.Errorf("IDs %d apart, one in %d deleted: got %v", stride, every, got)
			}
			opened := &File{content: file.content}
			if opened.applyVector(want); !opened.live.Equals(file.live) {
				t.Errorf("IDs %d apart, one in %d deleted: the vector leaves %v", stride, every, opened.live)
			}
		}
	}
}
