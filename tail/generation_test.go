package tail

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"tarn/internal/base/schema"
)

const distinctKeys = 300

func keyOf(number int) []byte { return fmt.Appendf(nil, "%03d", number) }

// published is a view with the ID of each key's newest entry in it.
type published struct {
	view   View
	newest map[string]schema.RowID
}

func (p published) verify(random *rand.Rand) error {
	for number := range distinctKeys {
		want, present := p.newest[string(keyOf(number))]
		if entry := p.view.Get(keyOf(number)); (entry != nil) != present || present && entry.ID != want {
			return fmt.Errorf("key %d has entry %+v, want row %d", number, entry, want)
		}
	}
	bound := func() []byte { return [][]byte{nil, keyOf(random.IntN(distinctKeys))}[min(1, random.IntN(4))] }
	lower, upper, descending := bound(), bound(), random.IntN(2) == 0
	var got, want []schema.RowID
	for _, key := range slices.Sorted(maps.Keys(p.newest)) {
		if key >= string(lower) && (upper == nil || key < string(upper)) {
			want = append(want, p.newest[key])
		}
	}
	if descending {
		slices.Reverse(want)
	}
	limit := 1 + random.IntN(distinctKeys)
	for entry := range p.view.Range(lower, upper, descending) {
		if got = append(got, entry.ID); len(got) == limit {
			break
		}
	}
	if want = want[:min(limit, len(want))]; !slices.Equal(got, want) {
		return fmt.Errorf("%q to %q, descending %v: got %v, want %v", lower, upper, descending, got, want)
	}
	return nil
}

func TestViewsDoNotChangeUnderAWriter(t *testing.T) {
	views := make(chan published, 8)
	var readers sync.WaitGroup
	for seed := range uint64(3) {
		readers.Go(func() {
			random := rand.New(rand.NewPCG(seed, 1))
			var held []published
			for view := range views {
				held = append(held, view)
				for _, p := range []published{view, held[random.IntN(len(held))]} {
					if err := p.verify(random); err != nil {
						t.Errorf("commit %d: %v (T4)", p.view.Commit(), err)
					}
				}
			}
		})
	}
	random := rand.New(rand.NewPCG(9, 9))
	current := published{newest: map[string]schema.RowID{}}
	for commit := range schema.Commit(300) {
		views <- current
		current.newest = maps.Clone(current.newest)
		entries := make([]Entry, random.IntN(8))
		for i := range entries {
			entries[i].Key, entries[i].ID = keyOf(random.IntN(distinctKeys)), schema.RowID(current.view.Len()+i+1)
			current.newest[string(entries[i].Key)] = entries[i].ID
		}
		current.view = current.view.Append(commit+1, entries)
	}
	close(views)
	readers.Wait()
}

func TestAfterGivesLaterCommitsInOrder(t *testing.T) {
	early := View{}.Append(2, []Entry{{ID: 1}, {ID: 2}}).Append(5, []Entry{{ID: 3, Row: []byte("row")}})
	early.Append(6, []Entry{{ID: 4}})
	for commit, want := range map[schema.Commit][]schema.RowID{0: {1, 2, 3}, 2: {3}, 4: {3}, 5: nil} {
		var got []schema.RowID
		for _, entry := range early.After(commit) {
			got = append(got, entry.ID)
		}
		if !slices.Equal(got, want) {
			t.Errorf("after commit %d: got %v, want %v", commit, got, want)
		}
	}
	if early.Len() != 3 || early.Commit() != 5 || early.Bytes() != 3*entryOverhead+3 {
		t.Errorf("%d entries of %d bytes through commit %d", early.Len(), early.Bytes(), early.Commit())
	}
}

func TestEntryKnowsTheRowThatItEnds(t *testing.T) {
	key := keyOf(1)
	entries := View{}.Append(1, []Entry{{Key: key, ID: 7}, {Key: key}}).Append(2, []Entry{{Key: key, ID: 8}}).After(0)
	if _, known := entries[0].Replaced(); known {
		t.Error("a key's first entry cannot know what the lake holds")
	}
	entries[0].SetReplaced(3)
	for i, want := range []schema.RowID{3, 7, 0} {
		if got, known := entries[i].Replaced(); !known || got != want {
			t.Errorf("entry %d ends row %d (%v), want %d", i, got, known, want)
		}
	}
}
