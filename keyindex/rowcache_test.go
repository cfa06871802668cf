package keyindex

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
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
		if held := index.db.Load().rows.shards[0].pairs; held == 0 && cacheBytes > 1<<20 || held > 0 && cacheBytes == 0 {
			t.Errorf("a cache of %d bytes has %d rows in its first shard", cacheBytes, held)
		}
		if err := errors.Join(older.Close(), index.Close()); err != nil {
			t.Fatal(err)
		}
	}
}

func TestDroppingASmallTableKeepsTheOthersRows(t *testing.T) {
	cache := newRowCache(8<<20, 0)
	defer cache.empty()
	sizes := map[schema.TableID]int{1: 5000, 2: 50, 258: 50}
	for table, size := range sizes {
		for n := range size {
			cache.fill(1, appendCacheKey(nil, table, fmt.Append(nil, n)), []byte{2})
		}
	}
	cache.advance(step{dropped: []schema.TableID{2}}, true)
	for table, size := range sizes {
		for n := range size {
			if _, held := cache.get(2, nil, appendCacheKey(nil, table, fmt.Append(nil, n))); held != (table != 2) {
				t.Fatalf("row %d of table %d is held: %v", n, table, held)
			}
		}
	}
	expectSound(t, cache)
}

// expectSound holds every count to the pairs and slots themselves.
func expectSound(t *testing.T, cache *rowCache) {
	t.Helper()
	held := 0
	for i := range cache.shards {
		s := &cache.shards[i]
		var sum segment
		for number, counted := range s.segments {
			var found segment
			for p := range s.pairsIn(number) {
				if at, value := s.find(p.key, tagOf(p.key)); value != nil && s.slots[at].offset() == p.offset {
					found.pairs, found.liveBytes = found.pairs+1, found.liveBytes+p.size
				} else {
					found.deadBytes += p.size
				}
			}
			if found != counted || found.end() > s.segmentBytes {
				t.Fatalf("segment %d has %v, and counts %v", number, found, counted)
			}
			sum = segment{sum.pairs + found.pairs, sum.liveBytes + found.liveBytes, sum.deadBytes + found.deadBytes}
		}
		taken := len(slices.DeleteFunc(slices.Clone(s.slots), func(each slot) bool { return each == 0 }))
		if counted := (segment{s.pairs, s.liveBytes, s.deadBytes}); sum != counted || taken != s.pairs {
			t.Fatalf("a shard has %v in %d slots, and counts %v", sum, taken, counted)
		}
		held += len(s.segments)*s.segmentBytes + len(s.slots)*slotBytes
	}
	if counted := cache.allowance.held.Load(); counted != int64(held) {
		t.Fatalf("the cache holds %d bytes, and counts %d", held, counted)
	}
}

// smallCache has segments of 2 KiB, whatever the number of shards.
func smallCache(t *testing.T) (cache *rowCache, least int64) {
	least = int64(len(newRowCache(0, 0).shards)) * 32 << 10
	cache = newRowCache(least, 5*least)
	t.Cleanup(cache.empty)
	return cache, least
}

// lookUp does what View.Get does, in a table whose rows all have this size.
func lookUp(cache *rowCache, n, size int) (hit bool) {
	key := numberKey(nil, n)
	if _, hit = cache.get(1, nil, key); !hit {
		cache.fill(1, key, make([]byte, size))
	}
	return hit
}

func TestTheCacheAgreesWithAMapAtEveryAllowance(t *testing.T) {
	cache, least := smallCache(t)
	random, model := rand.New(rand.NewPCG(2, 2)), map[int][]byte{}
	for range 30 {
		allowed := least + random.Int64N(4*least)
		cache.allow(allowed)
		if held := cache.allowance.held.Load(); held > allowed+least/8 {
			t.Fatalf("%d bytes are held of %d allowed", held, allowed)
		}
		longest := []int{2, 40, 600}[random.IntN(3)]
		for range 6000 {
			n := random.IntN(1 + random.IntN(30_000))
			key := numberKey(nil, n)
			if model[n] == nil || random.IntN(3) == 0 {
				stored := bytes.Repeat([]byte{byte(random.Uint32())}, random.IntN(longest))
				model[n] = Row{ID: schema.RowID(random.IntN(1 << 20)), Stored: stored}.AppendTo(nil)
				cache.replace(key, model[n])
			}
			if found, hit := cache.get(1, nil, key); !hit {
				cache.fill(1, key, model[n])
			} else if !bytes.Equal(found.AppendTo(nil), model[n]) {
				t.Fatalf("key %d gives %v, want %v", n, found, DecodeRow(model[n]))
			}
		}
		expectSound(t, cache)
	}
}

func TestHotRowsOutlastAScan(t *testing.T) {
	cache, least := smallCache(t)
	const size = 30
	room, random := int(least)/(size+20), rand.New(rand.NewPCG(3, 3))
	hot, misses := room/3, 0
	for n := range hot {
		lookUp(cache, n, size)
	}
	// The scan is 40 times the cache, and reads twice as often as the others do.
	for n := range 40 * room {
		if lookUp(cache, hot+n, size); n%2 == 0 && !lookUp(cache, random.IntN(hot), size) {
			misses++
		}
	}
	if asked := 20 * room; misses > asked/50 {
		t.Errorf("%d of %d reads of hot rows miss", misses, asked)
	}
}

// The rows get smaller, so the slots need memory that the segments have.
func TestNewRowsReplaceThoseNoLongerRead(t *testing.T) {
	cache, least := smallCache(t)
	for round, size := range []int{400, 10, 100} {
		count, hits := int(least)/(size+20)/3, 0
		for n := range 30 * count {
			lookUp(cache, 1<<30+round<<24+n, size)
		}
		for range 60 {
			hits = 0
			for n := range count {
				if lookUp(cache, round<<24+n, size) {
					hits++
				}
			}
		}
		if hits < count*9/10 {
			t.Errorf("%d of %d rows of %d bytes are held", hits, count, size)
		}
	}
}

func TestEmptiedSegmentsAreFilledBeforeNewOnes(t *testing.T) {
	cache, _ := smallCache(t)
	shard := &cache.shards[0]
	fill := func(from, count int) {
		for n := range count {
			key := numberKey(nil, from+n)
			if !shard.add(key, tagOf(key), make([]byte, 200)) {
				t.Fatalf("row %d finds no room", from+n)
			}
		}
	}
	fill(0, 70)
	segments := len(shard.segments)
	for number := range segments {
		shard.compact(number, true)
	}
	if fill(100, 30); len(shard.segments) != segments {
		t.Errorf("%d empty segments have grown to %d", segments, len(shard.segments))
	}
	expectSound(t, cache)
}

func TestRewritingRowsTakesNoMoreMemory(t *testing.T) {
	cache, least := smallCache(t)
	cache.allow(5 * least)
	count := int(least) / 200
	for round := range 100 {
		for n := range count {
			if hit := lookUp(cache, n, 30); !hit && round > 0 {
				t.Fatalf("row %d is lost in round %d", n, round)
			}
			cache.replace(numberKey(nil, n), bytes.Repeat([]byte{2}, 31+round%2))
		}
	}
	if held := cache.allowance.held.Load(); held > least {
		t.Errorf("%d rows take %d bytes", count, held)
	}
}

func TestWarmingGoesOnWhenMemoryIsLent(t *testing.T) {
	const keys, rowBytes = 100_000, 5 + 27
	config := configOn(vfs.NewMem())
	config.RowCacheBytes, config.MaxRowCacheBytes = 2<<20, 64<<20
	index := openIndex(t, config)
	putEvenKeys(t, index, keys)
	view := index.View()
	warm := func(allowed int64) (pairs int) {
		index.Allow(allowed)
		for more := true; more; {
			more = view.Warm()
		}
		for i := range view.db.rows.shards {
			pairs += view.db.rows.shards[i].pairs
		}
		return pairs
	}
	if pairs := warm(0); pairs < keys/4 || index.Held() > config.RowCacheBytes {
		t.Errorf("without a loan, %d rows take %d bytes", pairs, index.Held())
	}
	if pairs := warm(1 << 40); pairs != keys || index.Held() > keys*(rowBytes+21) {
		t.Errorf("with a loan, %d rows take %d bytes", pairs, index.Held())
	}
	if pairs := warm(0); pairs < keys/4 || index.Held() > config.RowCacheBytes*9/8 {
		t.Errorf("after the loan, %d rows take %d bytes", pairs, index.Held())
	}
	if pairs := warm(1 << 40); pairs == keys {
		t.Error("a table that nobody reads is warmed again")
	}
	for n := range keys / 100 {
		_, err := view.Get(nil, 1, numberKey(nil, 2*(keys-1-n)))
		check(t, err)
	}
	if pairs := warm(1 << 40); pairs != keys {
		t.Errorf("after a new loan and some misses, %d rows are held", pairs)
	}
	check(t, errors.Join(view.Close(), index.Close()))
}

// Each round rewrites a third of the rows, to other lengths or the same, so a reader knows every byte of its view.
func TestShrinkingTearsNoRowAndRevivesNone(t *testing.T) {
	const keys, rounds = 3000, 8
	rowAt := func(n, round int) Row {
		written := max(0, round-(round+n)%3)
		return Row{ID: schema.RowID(1 + written), Stored: bytes.Repeat([]byte{byte(n + written)}, 40+(n+written/6)%50)}
	}
	config := configOn(vfs.NewMem())
	config.RowCacheBytes, config.MaxRowCacheBytes = 128<<10, 1<<20
	index := openIndex(t, config)
	var readers [rounds]sync.WaitGroup
	for round := range rounds {
		changes := rows{}
		for n := range keys {
			if round == 0 || (round+n)%3 == 0 {
				changes[string(numberKey(nil, n))] = rowAt(n, round)
			}
		}
		check(t, apply(index, schema.Commit(round+1), map[schema.TableID]rows{1: changes}))
		for reader := range 3 {
			view, random := index.View(), rand.New(rand.NewPCG(uint64(round), uint64(reader)))
			readers[round].Go(func() {
				defer func() { _ = view.Close() }()
				for i := range 600 {
					if i%100 == 99 && reader == 0 {
						index.Allow(random.Int64N(config.MaxRowCacheBytes))
					}
					n := random.IntN(keys)
					key := numberKey(nil, n)
					view.Prefetch(1, [][]byte{key})
					if got, err := view.Get(nil, 1, key); err != nil || !reflect.DeepEqual(got, rowAt(n, round)) {
						t.Errorf("round %d, key %d: got %v, %v; want %v (K3)", round, n, got, err, rowAt(n, round))
						return
					}
				}
			})
		}
		warming := index.View()
		warming.Warm()
		check(t, warming.Close())
		readers[max(round-1, 0)].Wait()
	}
	readers[rounds-1].Wait()
	if hits, _ := index.CacheCounts(); hits == 0 {
		t.Error("the cache has answered nothing")
	}
	expectSound(t, index.db.Load().rows)
	check(t, index.Close())
}
