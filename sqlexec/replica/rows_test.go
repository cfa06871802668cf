package replica

import (
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

func TestPiecesOfAFillAreNoWaste(t *testing.T) {
	const rows, bytes = 20_000, 80 << 20
	held, none := newHeldRows(nil, ""), roaring64.New()
	for piece := range uint64(5) {
		ids := roaring64.New()
		ids.AddRange(piece*rows, (piece+1)*rows)
		held.note(none, ids, bytes)
		held.notePiece(bytes)
		held.note(roaring64.BitmapOf(piece), none, 0)
		if held.isWasteful(1) {
			t.Fatalf("the copy is dropped after %d pieces, for as many dead rows", piece+1)
		}
	}
	if held.note(roaring64.BitmapOf(9), roaring64.BitmapOf(5*rows), 6*bytes); !held.isWasteful(1) {
		t.Error("the copy is kept though overwrites have doubled it")
	}
}
