package lake

import (
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"tarn/internal/base/schema"
)

// tieringRound adds a file, deletes rows, installs commit 8 and collects. It returns the rows of
// that commit, and whether Install succeeded.
func tieringRound(lake *Lake, table *Table, before rowSet) (after rowSet, installed bool) {
	after, added := maps.Clone(before), randomRows(pairs, 1000, 1, 20)
	maps.Copy(after, added)
	ended := after.remove(func(id schema.RowID) bool { return id <= 50 || id%4 == 0 })
	writer := lake.NewWriter(pairs, 0)
	defer writer.Discard()
	files, err := added.writeTo(writer)
	if err != nil {
		return after, false
	}
	writer.Release()
	if lake.Install(manifestOf(pairs, table.Changed(8, files, ended))) != nil {
		return after, false
	}
	_, _ = collect(lake) // What it leaves is only waste.
	return after, true
}

func expectCommit(t *testing.T, fs vfs.FS, allowed map[schema.Commit]rowSet) {
	t.Helper()
	lake, manifest := openLake(t, fs, root)
	want, ok := allowed[manifest.Commit]
	if !ok {
		t.Fatalf("commit %d is in force", manifest.Commit)
	}
	_, err := collect(lake)
	check(t, err)
	expectRows(t, lake, pairs, manifest.Parts[0].Rows.Files, nil, want)
	if left := listObjects(t, lake); len(left) != 7 {
		t.Fatalf("want a manifest, a part, deletion vectors and two files with their IDs; got %v", left)
	}
}

func TestPowerLossLeavesTheOldOrTheNewManifest(t *testing.T) {
	memory := vfs.NewCrashableMem()
	var crashes []*vfs.MemFS
	random := rand.New(rand.NewPCG(1, 1))
	lake, _ := openLake(t, errorfs.Wrap(memory, errorfs.InjectorFunc(func(errorfs.Op) error {
		for _, percent := range []int{0, 50, 100} {
			crashes = append(crashes, memory.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: random}))
		}
		return nil
	})), root)
	table, before := installSample(t, lake)
	crashes = nil
	after, _ := tieringRound(lake, table, before)
	for _, crashed := range crashes {
		expectCommit(t, crashed, map[schema.Commit]rowSet{7: before, 8: after})
	}
	expectCommit(t, memory.CrashClone(vfs.CrashCloneCfg{}), map[schema.Commit]rowSet{8: after})
}

func TestRoundSucceedsAfterAnyOneFailure(t *testing.T) {
	for failing, reached := 1, true; reached; failing++ {
		memory, countdown := vfs.NewCrashableMem(), 0
		lake, _ := openLake(t, errorfs.Wrap(memory, errorfs.InjectorFunc(func(errorfs.Op) error {
			if countdown--; countdown == 0 {
				return errorfs.ErrInjected
			}
			return nil
		})), root)
		table, before := installSample(t, lake)
		countdown = failing
		after, installed := tieringRound(lake, table, before)
		reached = countdown <= 0
		if !installed {
			expectCommit(t, memory.CrashClone(vfs.CrashCloneCfg{}), map[schema.Commit]rowSet{7: before, 8: after})
			tieringRound(lake, table, before)
		}
		expectCommit(t, memory.CrashClone(vfs.CrashCloneCfg{}), map[schema.Commit]rowSet{8: after})
	}
}

// The log is trimmed on the word of the manifest that Open finds, though a killed process may have
// left that manifest unsynced.
func TestManifestFoundAtStartIsDurable(t *testing.T) {
	memory := vfs.NewCrashableMem()
	killed, _ := openLake(t, errorfs.Wrap(memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpOpenDir && strings.HasSuffix(op.Path, "manifests") {
			return errorfs.ErrInjected
		}
		return nil
	})), root)
	if killed.Install(&Manifest{Commit: 3}) == nil {
		t.Fatal("Install did not sync its directory")
	}
	_, found := openLake(t, memory, root)
	if _, kept := openLake(t, memory.CrashClone(vfs.CrashCloneCfg{}), root); kept == nil || kept.Commit != found.Commit {
		t.Errorf("found %+v at the start, and %+v after a power loss", found, kept)
	}
}
