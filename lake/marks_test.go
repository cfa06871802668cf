package lake

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
)

func installMarks(t *testing.T, lake *Lake, marks Marks) Marks {
	t.Helper()
	manifest := manifestOf(pairs, &Table{})
	manifest.Parts[0].Marks = marks
	check(t, lake.Install(manifest))
	_, err := collect(lake)
	check(t, err)
	return manifest.Parts[0].Marks
}

func numberedMarks(first, end int, mark uint64) map[string]uint64 {
	marks := map[string]uint64{}
	for i := first; i < end; i++ {
		marks[fmt.Sprintf("load-%06d", i)] = mark
	}
	return marks
}

func TestARoundWritesAboutTheMarksThatChanged(t *testing.T) {
	const old, rounds, markBytes = 20_000, 100, 17
	fs, random, want := vfs.NewMem(), rand.New(rand.NewPCG(1, 1)), numberedMarks(0, old, 1)
	lake, _ := openLake(t, fs, root)
	marks := installMarks(t, lake, Marks{}.With(maps.Clone(want)))
	seen, changes, written := maps.Clone(lake.installed), 0, 0
	for round := range uint64(rounds) {
		first := random.IntN(2 * old)
		changed := numberedMarks(first, first+random.IntN(inlineMarks), round+2)
		maps.Copy(want, changed)
		marks, changes = installMarks(t, lake, marks.With(changed)), changes+len(changed)
		for name := range lake.installed {
			if !seen[name] {
				seen[name], written = true, written+len(readFile(t, fs, lake.storage.Locate(name)))
			}
		}
	}
	if written > 10*changes*markBytes || len(marks) > 8 {
		t.Errorf("%d changes have written %d bytes, and left %d layers", changes, written, len(marks))
	}
	if stored := strings.Count(fmt.Sprint(listObjects(t, lake)), "/marks-"); stored != len(marks.names()) {
		t.Errorf("%d objects of marks are stored, and %d are in use", stored, len(marks.names()))
	}
	_, reopened := openLake(t, fs, root)
	if !maps.Equal(reopened.Parts[0].Marks.All(), want) {
		t.Error("the stored marks differ")
	}
	for producer, mark := range want {
		if got := marks.Of(producer); got != mark {
			t.Fatalf("%s is at %d, not %d", producer, got, mark)
		}
	}
}

// A round can fail after its Install, and the next then builds on the marks from before.
func TestMarksThatWereCollectedAreWrittenAgain(t *testing.T) {
	fs := vfs.NewMem()
	lake, _ := openLake(t, fs, root)
	before := installMarks(t, lake, Marks{}.With(numberedMarks(0, 100, 1)))
	installMarks(t, lake, before.With(numberedMarks(0, 100, 2)))
	installMarks(t, lake, before.With(numberedMarks(100, 101, 1)))
	if _, reopened := openLake(t, fs, root); !maps.Equal(reopened.Parts[0].Marks.All(), numberedMarks(0, 101, 1)) {
		t.Errorf("the marks are %v", reopened.Parts[0].Marks.All())
	}
}

func TestAFollowerReadsOnlyNewMarks(t *testing.T) {
	fs := vfs.NewMem()
	leader, _ := openLake(t, fs, root)
	marks := installMarks(t, leader, Marks{}.With(numberedMarks(0, 1000, 1)))
	follower, first := openLake(t, fs, root)
	marks = installMarks(t, leader, marks.With(numberedMarks(900, 1100, 2)))
	second, err := follower.Follow(leader.sequence-1, nil)
	check(t, err)
	if got := second.Parts[0].Marks; got[0] != first.Parts[0].Marks[0] || !maps.Equal(got.All(), marks.All()) {
		t.Errorf("the follower has read %v anew, or has other marks", got.names())
	}
}
