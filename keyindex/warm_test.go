package keyindex

import (
	"errors"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/schema"
)

func TestWarmingGivesUpOnlyOnATableOfMostlyLargeRows(t *testing.T) {
	config := configOn(vfs.NewMem())
	config.RowCacheBytes = 2 << 20
	for _, largeRows := range []int{1, 10} {
		index, table := openIndex(t, config), rows{"last": {ID: 1, Stored: []byte("small")}}
		for n := range largeRows {
			table[string(rune('a'+n))] = Row{ID: 2, Stored: make([]byte, warmBytes)}
		}
		check(t, apply(index, 1, map[schema.TableID]rows{1: table}))
		view, steps := index.View(), 0
		for view.Warm() {
			steps++
		}
		if _, _, cached := view.db.rows.counts(); steps != 2 || (cached == 1) != (largeRows == 1) {
			t.Errorf("past %d large rows, %d steps have cached %d rows", largeRows, steps, cached)
		}
		check(t, errors.Join(view.Close(), index.Close()))
	}
}

func TestRowsLostInTheMiddleOfAPassAreWarmedAgain(t *testing.T) {
	const keys = 60_000
	config := configOn(vfs.NewMem())
	config.RowCacheBytes, config.MaxRowCacheBytes = 1<<20, 64<<20
	index := openIndex(t, config)
	putEvenKeys(t, index, keys)
	view := index.View()
	index.Allow(1 << 40)
	for range keys/warmRows - 2 {
		view.Warm()
	}
	index.Allow(0)
	index.Allow(1 << 40)
	view.Warm()
	for n := range keys / 100 {
		_, err := view.Get(nil, 1, numberKey(nil, 2*n+1))
		check(t, err)
	}
	for more := true; more; {
		more = view.Warm()
	}
	if _, _, cached := view.db.rows.counts(); cached != keys {
		t.Errorf("%d of %d rows are cached", cached, keys)
	}
	check(t, errors.Join(view.Close(), index.Close()))
}
