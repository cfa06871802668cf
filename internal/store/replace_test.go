package store

import (
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/lake"
)

// visible returns the version of each id that has a row.
func visible(t *testing.T, s *Store, name string) (versions []int64) {
	t.Helper()
	snapshot := s.Acquire()
	defer snapshot.Release()
	found, err := readTable(snapshot, snapshot.Find([]byte(name)))
	check(t, err)
	for id := range int64(6) {
		if versions = append(versions, 0); found.rows[id] != nil {
			versions[id] = found.rows[id][1]
		}
	}
	return versions
}

func TestReplaceRemembersVersions(t *testing.T) {
	for name, between := range map[string][]step{"in the tail": nil, "in the lake": {checkpoint}} {
		fs, m := vfs.NewMem(), model{}
		s := open(t, fs)
		m.do(t, s, create("t", true, true), write(0, span("t", Upsert, 0, 5, 30)),
			write(0, span("t", Upsert, 0, 2, 40).deleting()))
		m.do(t, s, between...)
		// Id 0 stays deleted and 1 comes back. 2 gets an older row, 3 an older delete, and 4 is left out.
		body := span("t", Replace, 1, 4, 10)
		body.edits[2].deleted = true
		m.do(t, s, write(0, body))
		check(t, s.Close())
		check(t, fs.RemoveAll(dataDir+"/derived"))
		s = open(t, fs)
		for version, want := range [][]int64{9: {0, 10, 10, 0, 0, 9}, 29: {0, 29, 29, 0, 0, 29}, 39: {0, 39, 39, 39, 39, 39}} {
			if want == nil {
				continue
			}
			m.do(t, s, write(0, span("t", Upsert, 0, 6, int64(version))))
			if got := visible(t, s, "t"); !slices.Equal(got, want) {
				t.Errorf("%s, rows of version %d leave %v, not %v", name, version, got, want)
			}
		}
		check(t, s.Close())
	}
}

func TestReplaceDoesNotRenewTombstones(t *testing.T) {
	s, m := open(t, vfs.NewMem()), model{}
	m.do(t, s, create("t", true, true), write(0, span("t", Upsert, 0, 5, 1).deleting()), checkpoint)
	before := tableOf(s, "t").lake.Files[0]
	m.do(t, s, write(0, span("t", Replace, 10, 12, 1)), write(0, span("t", Replace, 10, 12, 2)))
	tombstones := slices.DeleteFunc(slices.Clone(tableOf(s, "t").lake.Files),
		func(file *lake.File) bool { return file.Tombstones == 0 })
	if len(tombstones) != 1 || tombstones[0] != before {
		t.Errorf("the tombstones of %v are now in %v", before, tombstones)
	}
	check(t, s.Close())
}
