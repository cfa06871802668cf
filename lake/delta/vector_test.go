package delta

import (
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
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

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
