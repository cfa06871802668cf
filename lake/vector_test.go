package lake

import (
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/schema"
)

func TestBitmapIsADeltaDeletionVector(t *testing.T) {
	// The magic, one bucket with key 0, and in it one array container that holds 3 and 4.
	const body = "d1d33964" + "0100000000000000" + "00000000" + "3a300000" + "01000000" + "00000100" + "10000000" + "03000400"
	raw, err := hex.DecodeString(body)
	check(t, err)
	got, err := AppendBitmap(nil, roaring64.BitmapOf(3, 4))
	check(t, err)
	if want := fmt.Sprintf("%08x%s%08x", len(raw), body, crc32.ChecksumIEEE(raw)); hex.EncodeToString(got) != want {
		t.Errorf("got  %x\nwant %s", got, want)
	}
}

// Set operations leave containers in forms that a bitmap built afresh never has.
func TestBitmapsSurviveWhateverMadeThem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	bitmap := roaring64.New()
	for step := range 600 {
		other, start := roaring64.New(), uint64(random.IntN(2))<<32+random.Uint64N(70_000)
		if length := uint64(1) << random.IntN(15); random.IntN(2) == 0 {
			other.AddRange(start, start+length)
		} else {
			for i := uint64(0); i < length; i += 2 {
				other.Add(start + i)
			}
		}
		switch random.IntN(7) {
		case 0, 1:
			bitmap.Or(other)
		case 2:
			bitmap.AndNot(other)
		case 3:
			bitmap = roaring64.AndNot(bitmap, other)
		case 4:
			bitmap.AddMany(other.ToArray())
		case 5:
			bitmap.RunOptimize()
		default:
			bitmap = other
		}
		data, err := AppendBitmap(nil, bitmap)
		check(t, err)
		if decoded, err := DecodeBitmap(data); err != nil || !decoded.Equals(bitmap) {
			t.Fatalf("step %d: the bitmap is not read back: %v", step, err)
		}
	}
}

func TestDamagedBitmapIsRefused(t *testing.T) {
	data, err := AppendBitmap(nil, roaring64.BitmapOf(1, 1<<40))
	check(t, err)
	for i := range data {
		flipped := slices.Clone(data)
		flipped[i] ^= 4
		for _, damaged := range [][]byte{flipped, data[:i]} {
			if _, err := DecodeBitmap(damaged); err == nil {
				t.Errorf("%x is accepted", damaged)
			}
		}
	}
}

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
