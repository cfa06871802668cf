package extsort

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"tarn/internal/base/durable"
)

type pair struct{ key, value []byte }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// randomPairs has keys that repeat, are empty, and agree in their first eight bytes.
func randomPairs(count int) []pair {
	random := rand.New(rand.NewPCG(1, 1))
	pairs := make([]pair, count)
	for i := range pairs {
		key := make([]byte, random.IntN(11))
		for j := range key {
			key[j] = byte(random.IntN(8) / 7 * 0xff)
		}
		pairs[i] = pair{key, [][]byte{nil, {}, fmt.Append(nil, i), fmt.Appendf(nil, "%200d", i)}[random.IntN(4)]}
	}
	return pairs
}

func collect(each func(visitor) error) (pairs []pair, err error) {
	err = each(func(key, value []byte) error {
		pairs = append(pairs, pair{slices.Clone(key), slices.Clone(value)})
		return nil
	})
	return pairs, err
}

func sorted(pairs []pair) []pair {
	return slices.SortedStableFunc(slices.Values(pairs), func(a, b pair) int { return bytes.Compare(a.key, b.key) })
}

func addAll(sorter *Sorter, pairs []pair) error {
	for _, p := range pairs {
		if err := sorter.Add(p.key, p.value); err != nil {
			return err
		}
	}
	return nil
}

func expectNoFiles(t *testing.T, fs vfs.FS) {
	t.Helper()
	if left, err := fs.List("/"); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
	}
}

func TestSortIsStableAtEveryMemorySize(t *testing.T) {
	for _, size := range []struct{ pairs, memory int }{{0, 1}, {1, 1}, {3000, 1 << 20}, {3000, 20_000}, {fanIn*fanIn + 40, 1}} {
		fs, pairs := vfs.NewMem(), randomPairs(size.pairs)
		sorter := New(fs, "/", size.memory)
		check(t, addAll(sorter, pairs))
		if len(sorter.runs) >= fanIn {
			t.Errorf("%+v: %d runs are open at once", size, len(sorter.runs))
		}
		want := sorted(pairs)
		got, err := collect(sorter.Each)
		if check(t, err); !reflect.DeepEqual(got, want) {
			t.Errorf("%+v: Each gives other pairs than a stable sort", size)
		}
		slices.Reverse(want)
		want = slices.CompactFunc(want, func(a, b pair) bool { return bytes.Equal(a.key, b.key) })
		slices.Reverse(want)
		got, err = collect(sorter.EachLast)
		if check(t, err); !reflect.DeepEqual(got, want) {
			t.Errorf("%+v: EachLast does not give each key's last pair", size)
		}
		check(t, sorter.Close())
		expectNoFiles(t, fs)
	}
}

func TestDamagedRunYieldsNoWrongPair(t *testing.T) {
	fs, pairs := vfs.NewMem(), randomPairs(12)
	sorter := New(fs, "/", 400)
	check(t, addAll(sorter, pairs))
	file, err := fs.Open(sorter.runs[0].path)
	check(t, err)
	sound, err := io.ReadAll(file)
	check(t, errors.Join(err, file.Close()))
	for i := range sound {
		flipped := slices.Clone(sound)
		flipped[i] ^= 0x40
		for _, damaged := range [][]byte{flipped, slices.Clone(sound[:i])} {
			file, err := fs.Create(sorter.runs[0].path, vfs.WriteCategoryUnspecified)
			check(t, err)
			_, err = file.Write(damaged)
			check(t, errors.Join(err, file.Close()))
			got, err := collect(sorter.Each)
			if !errors.Is(err, durable.ErrDamaged) || got != nil && !reflect.DeepEqual(got, sorted(pairs)[:len(got)]) {
				t.Fatalf("byte %d: got %q, %v", i, got, err)
			}
		}
	}
}

func TestFailedWriteIsReportedAndLeavesNothing(t *testing.T) {
	for _, failing := range []int{1, fanIn, fanIn + 1} {
		memory, writes := vfs.NewMem(), 0
		sorter := New(errorfs.Wrap(memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
			if op.Kind != errorfs.OpFileWrite {
				return nil
			}
			if writes++; writes == failing {
				return errorfs.ErrInjected
			}
			return nil
		})), "/", 1)
		if err := addAll(sorter, randomPairs(2*fanIn)); !errors.Is(err, errorfs.ErrInjected) {
			t.Errorf("write %d failed, and Add gave %v", failing, err)
		}
		check(t, sorter.Close())
		expectNoFiles(t, memory)
	}
}
