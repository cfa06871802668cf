package keyindex

import (
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"

	"tarn/internal/base/schema"
)

// rows is the model of a table, or a set of changes to one.
type rows map[string]Row

type tableMarks = map[schema.TableID]schema.Commit

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func configOn(fs vfs.FS) Config {
	return Config{FS: fs, Dir: "/index", TempDir: "/", Database: uuid.UUID{1}, CacheBytes: 1 << 20, Logger: slog.New(slog.DiscardHandler)}
}

func openIndex(t testing.TB, config Config) *Index {
	t.Helper()
	index, err := Open(config)
	check(t, err)
	return index
}

func apply(index *Index, commit schema.Commit, changes map[schema.TableID]rows) error {
	var updates []*Update
	for table, changed := range changes {
		update := index.NewUpdate(table)
		defer update.Discard()
		for _, key := range slices.Sorted(maps.Keys(changed)) {
			if err := update.Put([]byte(key), changed[key]); err != nil {
				return err
			}
		}
		if err := update.Finish(); err != nil {
			return err
		}
		updates, update.Through = append(updates, update), commit
	}
	return index.Apply(commit, updates...)
}

// scan returns the keys in the order found, with their rows.
func scan(view *View, table schema.TableID, lower, upper []byte, descending bool) (keys []string, found rows, err error) {
	cursor, err := view.Cursor(table, lower, upper)
	if err != nil {
		return nil, nil, err
	}
	for found = (rows{}); ; {
		key, r, err := cursor.Next(descending)
		if key == nil || err != nil {
			_ = cursor.Close() // It repeats err.
			return keys, found, err
		}
		r.Stored = slices.Clone(r.Stored)
		keys, found[string(key)] = append(keys, string(key)), r
	}
}

func expectTable(t testing.TB, index *Index, table schema.TableID, want rows) {
	t.Helper()
	view := index.View()
	_, got, err := scan(view, table, nil, nil, false)
	check(t, err)
	check(t, view.Close())
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("table %d holds %.300s, want %.300s", table, fmt.Sprint(got), fmt.Sprint(want))
	}
}

func numbered(count int, id schema.RowID) rows {
	all := rows{}
	for i := range count {
		all[fmt.Sprintf("%04d", i)] = Row{ID: id, Stored: fmt.Appendf(nil, "row %d of version %d", i, id)}
	}
	return all
}

func verifyView(view *View, table schema.TableID, want rows) error {
	cursor, err := view.Cursor(table, nil, nil)
	if err != nil {
		return err
	}
	for key := range numbered(60, 1) {
		got, getErr := view.Get(nil, table, []byte(key))
		found, findErr := cursor.Find([]byte(key))
		if getErr != nil || findErr != nil || !reflect.DeepEqual(got, want[key]) || !reflect.DeepEqual(found, got) {
			return fmt.Errorf("key %s: Get gives %v, %w and Find %v, %w; want %v", key, got, getErr, found, findErr, want[key])
		}
	}
	return cursor.Close()
}

func TestViewsDoNotChangeUnderUpdates(t *testing.T) {
	index, random := openIndex(t, configOn(vfs.NewMem())), rand.New(rand.NewPCG(1, 1))
	model := map[schema.TableID]rows{1: {}, 2: {}, 256: {}}
	var readers sync.WaitGroup
	updated := make(chan struct{})
	for commit := schema.Commit(1); commit <= 30; commit++ {
		changes := map[schema.TableID]rows{}
		for _, table := range slices.Sorted(maps.Keys(model)) {
			if random.IntN(10) == 0 {
				check(t, index.Clear(table))
				model[table] = rows{}
			}
			changes[table], model[table] = rows{}, maps.Clone(model[table])
			for range random.IntN(20) {
				key := fmt.Sprintf("%04d", random.IntN(50))
				r := Row{ID: schema.RowID(1 + random.Uint64N(1<<62)), Tombstone: random.IntN(4) == 0, Stored: fmt.Append(nil, commit)}
				if changes[table][key], model[table][key] = r, r; random.IntN(3) == 0 {
					changes[table][key] = Row{}
					delete(model[table], key)
				}
			}
		}
		check(t, apply(index, commit, changes))
		view, want := index.View(), maps.Clone(model)
		readers.Go(func() {
			for range 2 {
				for table := range want {
					if err := verifyView(view, table, want[table]); err != nil {
						t.Errorf("commit %d, table %d: %v (K3)", commit, table, err)
					}
				}
				<-updated
			}
			if err := view.Close(); err != nil {
				t.Error(err)
			}
		})
	}
	close(updated)
	readers.Wait()
	check(t, index.Close())
}

func TestCursorKeepsToItsBoundsAndTable(t *testing.T) {
	index := openIndex(t, configOn(vfs.NewMem()))
	check(t, apply(index, 1, map[schema.TableID]rows{1: numbered(9, 1), 2: numbered(4, 2), 3: numbered(9, 3)}))
	view := index.View()
	for _, c := range []struct {
		lower, upper []byte
		want         []string
	}{
		{nil, nil, []string{"0000", "0001", "0002", "0003"}},
		{[]byte("0001"), []byte("0003"), []string{"0001", "0002"}},
		{[]byte("0003"), nil, []string{"0003"}},
		{[]byte("0002"), []byte("0002"), nil},
	} {
		for _, descending := range []bool{false, true} {
			if got, _, err := scan(view, 2, c.lower, c.upper, descending); err != nil || !slices.Equal(got, c.want) {
				t.Errorf("%q to %q: got %v, %v; want %v", c.lower, c.upper, got, err, c.want)
			}
			slices.Reverse(c.want)
		}
	}
	check(t, view.Close())
	check(t, index.Close())
}

func TestMarksLastAndClearRemovesOne(t *testing.T) {
	config := configOn(vfs.NewMem())
	index := openIndex(t, config)
	check(t, apply(index, 5, map[schema.TableID]rows{1: numbered(3, 1), 2: numbered(3, 1), 3: numbered(3, 1)}))
	empty := index.NewUpdate(3)
	empty.Through = 8
	check(t, index.Apply(0, empty))
	check(t, index.Clear(2))
	for range 2 {
		if want := (Marks{5, tableMarks{1: 5, 3: 8}}); !reflect.DeepEqual(index.Marks(), want) {
			t.Errorf("got %v, want %v (K2)", index.Marks(), want)
		}
		expectTable(t, index, 1, numbered(3, 1))
		expectTable(t, index, 2, rows{})
		expectTable(t, index, 3, numbered(3, 1))
		check(t, index.Close())
		index = openIndex(t, config)
	}
	check(t, index.Close())
}

func TestUpdateOfSeveralFilesLeavesNoneBehind(t *testing.T) {
	fs := vfs.NewMem()
	index := openIndex(t, configOn(fs))
	large := rows{"a": {ID: 1, Stored: make([]byte, updateFileBytes)}, "b": {ID: 2, Stored: []byte("small")}}
	check(t, apply(index, 1, map[schema.TableID]rows{1: large}))
	abandoned := index.NewUpdate(1)
	check(t, abandoned.Put([]byte("c"), Row{ID: 3}))
	abandoned.Discard()
	expectTable(t, index, 1, large)
	if names, err := fs.List("/"); err != nil || len(names) != 1 {
		t.Errorf("left %v, %v", names, err)
	}
	check(t, index.Close())
}
