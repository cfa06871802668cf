package keyindex

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"tarn/internal/base/schema"
)

func TestAWholeTableAnswersNewAndAbsentKeysFromTheCache(t *testing.T) {
	config := configOn(vfs.NewMem())
	config.RowCacheBytes = 8 << 20
	index := openIndex(t, config)
	large := rows{"large": {ID: 1, Stored: make([]byte, 1<<20)}}
	check(t, apply(index, 1, map[schema.TableID]rows{1: numbered(20, 1), 2: large}))
	view := index.View()
	for more := true; more; {
		more = view.Warm()
	}
	check(t, view.Close())
	check(t, apply(index, 2, map[schema.TableID]rows{1: numbered(40, 2), 2: large}))
	view = index.View()
	check(t, verifyView(view, 1, numbered(40, 2)))
	if _, misses := index.CacheCounts(); misses != 0 {
		t.Errorf("%d reads have gone to Pebble", misses)
	}
	if found, err := view.Get(nil, 2, []byte("large")); err != nil || found.ID != 1 {
		t.Errorf("the row that is too large to cache gives ID %d, %v", found.ID, err)
	}
	check(t, errors.Join(view.Close(), index.Close()))
}

// Rows are lost in every way, before, during and after passes.
func TestNoStoredKeyIsTakenForAbsent(t *testing.T) {
	absentHits := 0
	for seed := range uint64(12) {
		config := configOn(vfs.NewMem())
		config.RowCacheBytes, config.MaxRowCacheBytes = 128<<10, 4<<20
		index, random := openIndex(t, config), rand.New(rand.NewPCG(seed, 5))
		pick := func(values ...int) int { return values[random.IntN(len(values))] }
		model := map[schema.TableID]rows{1: {}, 2: {}}
		for round := range 40 {
			table := schema.TableID(pick(1, 2))
			switch random.IntN(8) {
			case 0:
				check(t, index.Clear(table))
				model[table] = rows{}
			case 1, 2:
				index.Allow(int64(pick(0, 200<<10, 4<<20, 4<<20)))
			default:
				changes := rows{}
				for range pick(1, 50, 400, 400, 3000) {
					changes[fmt.Sprint(random.IntN(5000))] = Row{ID: schema.RowID(round + 1), Stored: make([]byte, pick(1, 20, 60))}
				}
				changes[fmt.Sprint(random.IntN(9))] = Row{ID: 1, Stored: make([]byte, pick(1, 1, 1, 1, 1, 1, 9000))}
				changes[fmt.Sprint(random.IntN(9))] = Row{}
				check(t, apply(index, schema.Commit(round+1), map[schema.TableID]rows{table: changes}))
				maps.Copy(model[table], changes)
			}
			view := index.View()
			for range pick(0, 1, 9, 9) {
				view.Warm()
			}
			for n := 0; n < 5000; n += 1 + n/300 {
				key := fmt.Sprint(n)
				want := model[table][key]
				got, isHit := view.db.rows.get(view.generation, nil, appendCacheKey(nil, table, []byte(key)))
				if isHit && (got.ID != want.ID || !bytes.Equal(got.Stored, want.Stored)) {
					t.Fatalf("seed %d, round %d, key %s: got ID %d, want %d", seed, round, key, got.ID, want.ID)
				}
				if _, wasWritten := model[table][key]; isHit && !wasWritten {
					absentHits++
				} else if !isHit && round%4 == 0 {
					_, err := view.Get(nil, table, []byte(key))
					check(t, err)
				}
			}
			check(t, view.Close())
		}
		check(t, index.Close())
	}
	if absentHits == 0 {
		t.Error("no table was ever whole")
	}
}

func TestATableIsWholeAgainOnceThereIsRoom(t *testing.T) {
	config := configOn(vfs.NewMem())
	config.RowCacheBytes, config.MaxRowCacheBytes = 1<<20, 64<<20
	index := openIndex(t, config)
	isWhole := func() bool {
		view := index.View()
		defer func() { check(t, view.Close()) }()
		for n := range 1000 {
			_, err := view.Get(nil, 1, []byte("absent"))
			check(t, err)
			for more := n%200 == 0; more; {
				more = view.Warm()
			}
		}
		return view.db.rows.isWhole(1)
	}
	write := func(round int, deletes bool) {
		changes := rows{}
		for n := range 2000 {
			if changes[fmt.Sprint(round, "-", n)] = (Row{ID: 1, Stored: make([]byte, 20)}); deletes {
				changes[fmt.Sprint(round-1, "-", n)] = Row{}
			}
		}
		check(t, apply(index, schema.Commit(round), map[schema.TableID]rows{1: changes}))
	}
	for round := 1; round < 40; round++ {
		if write(round, true); !isWhole() {
			t.Fatalf("deleted rows fill the cache in round %d", round)
		}
	}
	for round := 40; round < 60; round++ {
		write(round, false)
	}
	if isWhole() {
		t.Error("a table that does not fit is whole")
	}
	if index.Allow(64 << 20); !isWhole() {
		t.Error("the table is not whole again")
	}
	check(t, index.Close())
}

func TestRowsThatAFailedClearLeftDoNotComeBack(t *testing.T) {
	failing := &errorfs.Toggle{Injector: errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpOpen {
			return errorfs.ErrInjected
		}
		return nil
	})}
	index := openIndex(t, configOn(errorfs.Wrap(vfs.NewMem(), failing)))
	check(t, apply(index, 1, map[schema.TableID]rows{1: numbered(9, 1)}))
	if failing.On(); index.Clear(1) == nil {
		t.Fatal("the removal was taken in")
	}
	failing.Off()
	check(t, apply(index, 2, map[schema.TableID]rows{1: numbered(3, 2)}))
	expectTable(t, index, 1, numbered(3, 2))
	check(t, index.Close())
}
