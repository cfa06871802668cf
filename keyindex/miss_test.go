package keyindex

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/schema"
)

func TestFiltersAnswerForAbsentKeysAndHideNoRow(t *testing.T) {
	const keys = 20_000
	index := openIndex(t, configOn(vfs.NewMem()))
	putEvenKeys(t, index, keys)
	older := index.View()
	added, deleted := numberKey(nil, 1), numberKey(nil, 0)
	check(t, apply(index, 2, map[schema.TableID]rows{1: {string(added): {ID: keys + 1}, string(deleted): {}}}))
	view := index.View()
	db := view.db
	expect := func(view *View, key []byte, want int) {
		t.Helper()
		if found, err := view.Get(nil, 1, key); err != nil || found.ID != schema.RowID(want) {
			t.Fatalf("key %x gives %v, %v; want row %d", key, found, err, want)
		}
	}
	spared := func() int64 {
		before := db.Metrics().Filter.Hits
		for n := 1; n < keys-3; n += 20 {
			for odd := range 3 {
				expect(view, numberKey(nil, 2*(n+odd)+1), 0)
			}
			expect(view, numberKey(nil, 2*n), n+1)
		}
		return db.Metrics().Filter.Hits - before
	}
	if count := spared(); count > 0 {
		t.Errorf("filters answer %d reads of an index whose blocks are all cached", count)
	}
	db.filters.fit.Store(true)
	if count := spared(); count < keys/20*3*9/10 {
		t.Errorf("filters answer only %d reads", count)
	}
	expect(view, added, keys+1)
	expect(view, deleted, 0)
	expect(older, added, 0)
	expect(older, deleted, 1)
	for n := range 2 * usualAbsences {
		expect(view, numberKey(nil, 2*n+2), n+2)
	}
	if db.filters.helps() {
		t.Error("keys that are there still go through the filters")
	}
	check(t, errors.Join(older.Close(), view.Close(), index.Close()))
}
