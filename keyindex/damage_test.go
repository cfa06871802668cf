package keyindex

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/schema"
)

func TestAFatalErrorOfPebbleOnlyDamagesTheIndex(t *testing.T) {
	index := openIndex(t, configOn(vfs.NewMem()))
	changes := map[schema.TableID]rows{1: {"a": {ID: 1, Stored: []byte("row")}}}
	check(t, apply(index, 1, changes))
	view := index.View()
	cursor, err := view.Cursor(1, nil, nil)
	check(t, err)
	pebbleLogger{view.db}.Fatalf("MANIFEST apply failed")

	_, presentErr := view.Get(nil, 1, []byte("a"))
	_, absentErr := view.Get(nil, 1, []byte("b"))
	_, findErr := cursor.Find([]byte("b"))
	_, _, nextErr := cursor.Next(false)
	for i, err := range []error{presentErr, absentErr, findErr, nextErr, cursor.Close(), apply(index, 2, changes)} {
		if err == nil {
			t.Errorf("use %d of the broken index succeeds", i)
		}
	}
	if !index.Damaged() {
		t.Fatal("the index does not ask for a rebuild")
	}
	check(t, index.Reset())
	check(t, view.Close())
	check(t, apply(index, 1, changes))
	view = index.View()
	if found, err := view.Get(nil, 1, []byte("a")); err != nil || string(found.Stored) != "row" {
		t.Errorf("the new index gives %v, %v", found, err)
	}
	check(t, view.Close())
	check(t, index.Close())
}

func TestAResetFreesTheRowsThatAnOldViewWouldKeep(t *testing.T) {
	config := configOn(vfs.NewMem())
	config.RowCacheBytes = 2 << 20
	index := openIndex(t, config)
	check(t, apply(index, 1, map[schema.TableID]rows{1: numbered(50, 1)}))
	view := index.View()
	if view.Warm(); index.Held() == 0 {
		t.Fatal("no row is cached")
	}
	check(t, index.Reset())
	view.Warm()
	if found, err := view.Get(nil, 1, []byte("0007")); err == nil && found.ID != 1 {
		t.Errorf("the old view gives %v (K3)", found)
	}
	if held := view.db.rows.allowance.held.Load(); held > 0 {
		t.Errorf("the old cache holds %d bytes", held)
	}
	check(t, view.Close())
	check(t, index.Close())
}
