package lake

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"tarn/internal/base/durable"
	"tarn/internal/base/schema"
	"tarn/lake/delta"
)

const logDir = root + "/tables/1/" + delta.LogDir + "/"

// damagedByRelease1 has 938 rows at Delta version 63, and the damaged checkpoints 41 and 62.
func damagedByRelease1(t *testing.T) *vfs.MemFS {
	memory := vfs.NewCrashableMem()
	check(t, durable.MakeDir(memory, root))
	_, err := vfs.Clone(vfs.Default, memory, "testdata/damaged_delta_log/lake", root, vfs.CloneSync)
	check(t, err)
	return memory
}

// expectSoundLog reads the log afresh, and returns its newest checkpoint.
func expectSoundLog(t *testing.T, fs vfs.FS, rows int64) *delta.Snapshot {
	t.Helper()
	lake, manifest := openLake(t, fs, root)
	check(t, lake.CheckLog(manifest.Database, 1))
	log, err := lake.readLog(1)
	check(t, err)
	if got, _ := countRows(log.Snapshot); got != rows || lake.NeedsRepair() {
		t.Fatalf("the log has %d rows, not %d; it needs repair: %v", got, rows, lake.NeedsRepair())
	}
	var newest *delta.Snapshot
	for _, checkpoint := range log.listing.Checkpoints {
		newest, err = delta.Reader(log.read).Checkpoint(checkpoint.Parts)
		if check(t, err); newest.Protocol.Writer != 7 || !slices.Contains(newest.Protocol.WriterFeatures, managedFeature) || newest.Metadata.ID == "" {
			t.Fatalf("%v has %+v and the ID %q", checkpoint.Parts, newest.Protocol, newest.Metadata.ID)
		}
	}
	pointer := readFile(t, fs, logDir+delta.LastCheckpointName)
	if !bytes.HasPrefix(pointer, fmt.Appendf(nil, `{"version":%d,`, log.checkpoint)) {
		t.Fatalf("the newest checkpoint is %d, and the pointer is %s", log.checkpoint, pointer)
	}
	return newest
}

func publishAtStart(t *testing.T, fs vfs.FS) {
	t.Helper()
	lake, manifest := openLake(t, fs, root)
	check(t, lake.Publish(manifest, time.Hour))
}

func TestRepairSurvivesAPowerLossAtEveryStep(t *testing.T) {
	memory, random := damagedByRelease1(t), rand.New(rand.NewPCG(1, 1))
	lake, manifest := openLake(t, memory, root)
	findings := lake.CheckLog(manifest.Database, 1)
	for _, version := range []int64{41, 62} {
		if !errors.Is(findings, durable.ErrDamaged) || !strings.Contains(findings.Error(), delta.CheckpointName(version)) {
			t.Fatalf("the check found: %v", findings)
		}
	}
	var crashes []*vfs.MemFS
	publishAtStart(t, errorfs.Wrap(memory, errorfs.InjectorFunc(func(op errorfs.Op) error {
		for _, percent := range []int{0, 50, 100} {
			if op.Kind.ReadOrWrite() == errorfs.OpIsWrite && strings.Contains(op.Path, delta.LogDir) {
				crashes = append(crashes, memory.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: random}))
			}
		}
		return nil
	})))
	expectSoundLog(t, memory.CrashClone(vfs.CrashCloneCfg{}), 938)
	if len(crashes) < 30 {
		t.Fatalf("only %d crashes are tried", len(crashes))
	}
	for _, crashed := range crashes {
		if lake, manifest := openLake(t, crashed, root); lake.NeedsRepair() {
			check(t, lake.Publish(manifest, time.Hour))
		}
		expectSoundLog(t, crashed, 938)
	}
}

func TestRepairSucceedsAfterAnyOneFailure(t *testing.T) {
	damaged := damagedByRelease1(t)
	for failing, reached := 1, true; reached; failing++ {
		memory, countdown := damaged.CrashClone(vfs.CrashCloneCfg{}), 0
		lake, _ := openLake(t, errorfs.Wrap(memory, errorfs.InjectorFunc(func(errorfs.Op) error {
			if countdown--; countdown == 0 {
				return errorfs.ErrInjected
			}
			return nil
		})), root)
		_, manifest := openLake(t, memory, root)
		countdown = failing
		_ = lake.Publish(manifest, 0) // The next one makes up for it.
		reached, countdown = countdown <= 0, 0
		_, err := lake.Collect(nil)
		check(t, errors.Join(err, lake.Publish(manifest, 0), lake.Expire(0)))
		expectSoundLog(t, memory, 938)
	}
}

// publishVersions deletes a row for each, and starts anew now and then. It returns the last Lake.
func publishVersions(t *testing.T, fs vfs.FS, versions int, retention time.Duration) (*Lake, *Manifest) {
	lake, _ := openLake(t, fs, root)
	manifest := manifestOf(pairs, new(Table).Changed(1, writeRows(t, lake, pairs, randomRows(pairs, 1, 1, 100)), roaring64.New()))
	for version := range versions {
		if version%15 == 14 {
			lake, manifest = openLake(t, fs, root)
		}
		commit := schema.Commit(version + 2)
		manifest = manifestOf(pairs, manifest.Parts[0].Rows.Changed(commit, nil, roaring64.BitmapOf(uint64(version+1))))
		manifest.Parts[0].Version = commit
		check(t, errors.Join(lake.Install(manifest), lake.Publish(manifest, retention)))
		_, err := lake.Collect(nil)
		check(t, errors.Join(err, lake.Expire(retention)))
	}
	return lake, manifest
}

func TestCheckpointsStayWholeAcrossRestarts(t *testing.T) {
	for retention, tombstones := range map[time.Duration]int{0: 0, time.Hour: 41} {
		fs := vfs.NewMem()
		publishVersions(t, fs, 44, retention)
		if got := len(expectSoundLog(t, fs, 56).Removed); got != tombstones {
			t.Errorf("with a retention of %v, checkpoint 41 has %d tombstones", retention, got)
		}
		names, err := fs.List(logDir)
		want := []string{delta.CheckpointName(41), delta.CommitName(41), delta.CommitName(42), delta.CommitName(43), delta.LastCheckpointName}
		if slices.Sort(names); err != nil || retention == 0 && !slices.Equal(names, want) {
			t.Errorf("the log has %v: %v", names, err)
		}
	}
}

func TestACheckFindsDamageToTheLogAndTheNextRoundRepairsIt(t *testing.T) {
	remove := func(name string) func(vfs.FS) {
		return func(fs vfs.FS) { check(t, fs.RemoveAll(path.Clean(logDir+name))) }
	}
	edit := func(name, from, to string) func(vfs.FS) {
		return func(fs vfs.FS) {
			overwrite(t, fs, logDir+name, bytes.ReplaceAll(readFile(t, fs, logDir+name), []byte(from), []byte(to)))
		}
	}
	for _, c := range []struct {
		damage func(vfs.FS)
		want   string
		// onlyWriterKnows marks what a start cannot tell from a crash before the log was written.
		onlyWriterKnows bool
	}{
		{remove(delta.CommitName(22)), "22.json: it is missing", false},
		{remove(delta.CheckpointName(20)), "00.json: it is missing", false},
		{edit(delta.CheckpointName(20), "PAR1", "oops"), "20.checkpoint.parquet", false},
		{edit(delta.CommitName(21), "}}\n", ""), "21.json", false},
		{edit(delta.CommitName(23), "numRecords", "n"), "version 23 lacks", false},
		{edit(delta.CommitName(23), `"cardinality":24`, `"cardinality":2`), "version 23 differs", false},
		{edit(delta.CommitName(23), ".parquet", "x.parquet"), "which is missing", false},
		{edit(delta.LastCheckpointName, ":20,", ":7,"), "does not point", false},
		{remove(delta.LastCheckpointName), "does not point", true},
		{remove(delta.CommitName(23)), "version 23 is missing", true},
		{remove(""), "version 23 is missing", true},
	} {
		for _, restart := range slices.Compact([]bool{false, !c.onlyWriterKnows}) {
			fs := vfs.NewMem()
			lake, manifest := publishVersions(t, fs, 24, 0)
			check(t, lake.CheckLog(manifest.Database, 1))
			if c.damage(fs); restart {
				lake, manifest = openLake(t, fs, root)
			}
			if err := lake.CheckLog(manifest.Database, 1); err == nil || !strings.Contains(err.Error(), c.want) {
				t.Fatalf("got %v, want %q", err, c.want)
			}
			check(t, lake.Publish(manifest, 0))
			check(t, lake.CheckLog(manifest.Database, 1))
			expectSoundLog(t, fs, 76)
		}
	}
}

// delta-rs writes a checkpoint on request, whatever the writer features.
func TestAnotherProgramsLastCheckpointIsNoFinding(t *testing.T) {
	fs := vfs.NewMem()
	lake, manifest := publishVersions(t, fs, 22, 0)
	overwrite(t, fs, logDir+delta.LastCheckpointName, []byte(`{"version":20,"size":3,"sizeInBytes":9000}`))
	check(t, lake.CheckLog(manifest.Database, 1))
}

func TestALogThatIsARoundBehindIsNoFinding(t *testing.T) {
	fs := vfs.NewMem()
	lake, manifest := publishVersions(t, fs, 22, 0)
	check(t, fs.Remove(logDir+delta.LastCheckpointName))
	manifest = manifestOf(pairs, manifest.Parts[0].Rows.Changed(99, nil, roaring64.BitmapOf(100)))
	manifest.Parts[0].Version = 99
	check(t, lake.Install(manifest))
	lake, _ = openLake(t, fs, root)
	check(t, lake.CheckLog(manifest.Database, 1))
	publishAtStart(t, fs)
	expectSoundLog(t, fs, 77)
}

func TestAFormerLeaderDoesNotPublishAfterItsSuccessor(t *testing.T) {
	fs := vfs.NewMem()
	publishVersions(t, fs, 22, time.Hour)
	lead := func(position uint64) (*Lake, *Manifest) {
		lake, manifest := openLake(t, fs, root)
		lake.Share()
		rows := manifest.Parts[0].Rows.Changed(schema.Commit(position), nil, roaring64.BitmapOf(position))
		manifest = manifestOf(pairs, rows)
		manifest.LogPosition, manifest.Parts[0].Version = &position, manifest.Commit
		check(t, lake.Install(manifest))
		return lake, manifest
	}
	former, older := lead(50)
	successor, newer := lead(51)
	check(t, successor.Publish(newer, time.Hour))
	if err := former.Publish(older, time.Hour); !errors.Is(err, errSuperseded) {
		t.Errorf("got %v", err)
	}
	expectSoundLog(t, fs, 76)
}
