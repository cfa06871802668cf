package keyindex

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/schema"
)

// Old and new views share the row cache, at sizes where all, some and none of the rows fit (K3).
func TestTheRowCacheNeverChangesAView(t *testing.T) {
	for _, cacheBytes := range []int64{64 << 20, 300 << 10, 100 << 10, 0} {
		index, err := Open(Config{FS: vfs.NewMem(), Dir: "index", TempDir: "", RowCacheBytes: cacheBytes, Logger: slog.New(slog.DiscardHandler)})
		if err != nil {
			t.Fatal(err)
		}
		random, rows := rand.New(rand.NewPCG(1, 1)), map[string]Row{}
		older, olderRows := index.View(), map[string]Row{}
		for round := range 25 {
			if round%10 == 9 {
				if err, rows = index.Clear(1), map[string]Row{}; err != nil {
					t.Fatal(err)
				}
			}
			changes, update := map[string]Row{}, index.NewUpdate(1)
			for range 1 + random.IntN(2500) {
				changed := Row{ID: schema.RowID(random.IntN(4) * (1 + random.IntN(1<<20)))}
				if changed.ID != 0 {
					changed.Stored = bytes.Repeat([]byte{byte(round)}, 1+random.IntN(90))
				}
				changes[fmt.Sprint(random.IntN(6000))] = changed
			}
			for _, key := range slices.Sorted(maps.Keys(changes)) {
				if err := update.Put([]byte(key), changes[key]); err != nil {
					t.Fatal(err)
				}
			}
			update.Through = 1
			if err := errors.Join(update.Finish(), index.Apply(0, update)); err != nil {
				t.Fatal(err)
			}
			maps.Copy(rows, changes)
			newer := index.View()
			for more := round%2 == 0; more; {
				more = older.Warm() || newer.Warm()
			}
			for range 1500 {
				key := fmt.Sprint(random.IntN(6000))
				newer.Prefetch(1, [][]byte{[]byte(key), nil})
				for view, want := range map[*View]Row{older: olderRows[key], newer: rows[key]} {
					if got, err := view.Get(nil, 1, []byte(key)); err != nil || got.ID != want.ID || !bytes.Equal(got.Stored, want.Stored) {
						t.Fatalf("cache of %d, round %d, key %s: got %v, %v; want %v", cacheBytes, round, key, got, err, want)
					}
				}
			}
			if err := older.Close(); err != nil {
				t.Fatal(err)
			}
			older, olderRows = newer, maps.Clone(rows)
		}
		if held := index.db.Load().rows.shards[0].used; held == 0 && cacheBytes > 1<<20 || held > 0 && cacheBytes == 0 {
			t.Errorf("a cache of %d bytes has %d rows in its first shard", cacheBytes, held)
		}
		if err := errors.Join(older.Close(), index.Close()); err != nil {
			t.Fatal(err)
		}
	}
}

// With small rows the slots run out first, and with large ones the ring.
func TestAShardKeepsItsNewestRows(t *testing.T) {
	for _, valueBytes := range []int{2, 300} {
		shard, random := &cacheShard{bytes: 64 << 10}, rand.New(rand.NewPCG(2, 2))
		keyOf := func(n int) []byte { return fmt.Append(nil, n) }
		var values [][]byte
		for n := range 20_000 {
			values = append(values, bytes.Repeat([]byte{byte(n)}, 1+random.IntN(valueBytes)))
			if added, _ := shard.add(keyOf(n), tagOf(keyOf(n)), values[n]); !added {
				t.Fatalf("row %d is refused", n)
			}
			recent, old := n-random.IntN(min(n+1, 150)), random.IntN(n+1)
			for _, asked := range []int{recent, old} {
				if _, got := shard.find(keyOf(asked), tagOf(keyOf(asked))); (got != nil || asked == recent) && !bytes.Equal(got, values[asked]) {
					t.Fatalf("after row %d, row %d is %v", n, asked, got)
				}
			}
		}
		if taken := len(slices.DeleteFunc(slices.Clone(shard.slots), func(slot uint64) bool { return slot == 0 })); taken != shard.used || taken > 2000 {
			t.Errorf("%d slots are taken, and %d counted", taken, shard.used)
		}
		shard.free()
	}
}

func TestDroppingASmallTableKeepsTheOthersRows(t *testing.T) {
	cache := newRowCache(8 << 20)
	defer cache.empty()
	sizes := map[schema.TableID]int{1: 5000, 2: 50}
	for table, size := range sizes {
		for n := range size {
			cache.fill(1, appendKey(nil, table, fmt.Append(nil, n)), []byte{2})
		}
	}
	cache.advance(nil, []schema.TableID{2}, true)
	for table, size := range sizes {
		for n := range size {
			if _, held := cache.get(2, nil, appendKey(nil, table, fmt.Append(nil, n))); held != (table == 1) {
				t.Fatalf("row %d of table %d is held: %v", n, table, held)
			}
		}
	}
}
