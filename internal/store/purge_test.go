package store

import (
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/schema"
)

func erase(s *Store, name string) error {
	return s.Erase(ctx, time.Now(), s.Head(), []schema.TableID{tableOf(s, name).ID})
}

func TestErasuresWhoseManifestIsRefusedLoseNoRow(t *testing.T) {
	d, m := newDisk(vfs.NewCrashableMem()), model{}
	s := open(t, d)
	defer func() { check(t, s.Close()) }()
	m.do(t, s, create("t", false, false), write(0, span("t", Upsert, 0, 10, 1)), checkpoint, deleteMultiples("t", 4), checkpoint)
	d.during(refuseUnder(dataDir+"/lake/manifests"), func() {
		for range 2 {
			if erase(s, "t") == nil {
				t.Error("an erasure has succeeded without a manifest")
			}
		}
	})
	check(t, erase(s, "t"))
	expect(t, s, "after the erasures", m.String())
}
