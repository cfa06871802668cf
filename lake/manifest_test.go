package lake

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/google/uuid"

	"tarn/internal/base/durable"
	"tarn/internal/base/schema"
	"tarn/internal/testkit/rowtest"
)

// installSample installs a table of two files, each with deletions.
func installSample(t testing.TB, lake *Lake) (*Table, rowSet) {
	t.Helper()
	rows, more := randomRows(pairs, 1, 1, 50), randomRows(pairs, 1<<33, 5, 50)
	files := slices.Concat(writeRows(t, lake, pairs, rows), writeRows(t, lake, pairs, more))
	maps.Copy(rows, more)
	table := new(Table).Changed(7, files, rows.remove(func(id schema.RowID) bool { return id%3 == 0 }))
	check(t, lake.Install(manifestOf(pairs, table)))
	return table, rows
}

func TestManifestIsReadBack(t *testing.T) {
	fs := vfs.NewMem()
	lake, none := openLake(t, fs, root)
	if none != nil {
		t.Fatal("an empty lake has a manifest")
	}
	table, rows := installSample(t, lake)
	empty := rowtest.Table(4, rowtest.Types()...)
	empty.Name = "<a & b>\u2028"
	want := &Manifest{Database: uuid.New(), Commit: 9, CatalogVersion: 8, LastTable: 5, Parts: []Part{
		{Definition: pairs, Version: 7, LastRow: 1 << 60, Marks: Marks{}.With(map[string]uint64{"feed": 1<<64 - 1}), Rows: table},
		{Definition: empty, Version: 8, Rows: &Table{Through: 8}},
	}}
	check(t, lake.Install(want))

	lake, got := openLake(t, fs, root)
	describe := func(m *Manifest) []byte {
		text, err := json.Marshal([]any{m, m.Parts, m.Parts[0].Marks.All(), m.Parts[0].Rows.Through, m.Parts[1].Rows.Through})
		check(t, err)
		return text
	}
	if !bytes.Equal(describe(got), describe(want)) {
		t.Errorf("got  %s\nwant %s", describe(got), describe(want))
	}
	expectRows(t, lake, got.Parts[0].Definition, got.Parts[0].Rows.Files, nil, rows)
}

func TestUnchangedTableIsNotWrittenAgain(t *testing.T) {
	fs := vfs.NewMem()
	lake, _ := openLake(t, fs, root)
	installSample(t, lake)
	lake, manifest := openLake(t, fs, root)
	before := listObjects(t, lake)
	check(t, lake.Install(manifest))
	if after := listObjects(t, lake); len(after) != len(before)+1 {
		t.Errorf("objects went from %v to %v", before, after)
	}
}

func TestSecondWriterCannotReplaceAManifest(t *testing.T) {
	fs := vfs.NewMem()
	first, _ := openLake(t, fs, root)
	second, _ := openLake(t, fs, root)
	check(t, first.Install(&Manifest{Commit: 1}))
	if second.Install(&Manifest{Commit: 2}) == nil {
		t.Error("a manifest was replaced (L1)")
	}
	if _, manifest := openLake(t, fs, root); manifest.Commit != 1 {
		t.Errorf("commit %d is in force", manifest.Commit)
	}
}

func TestDamageIsNeverReadAsRows(t *testing.T) {
	fs := vfs.NewMem()
	lake, _ := openLake(t, fs, root)
	_, rows := installSample(t, lake)
	for _, name := range listObjects(t, lake) {
		path := lake.storage.Locate(name)
		sound := readFile(t, fs, path)
		expectDamage := func(what string) {
			t.Helper()
			var got rowSet
			reopened, manifest, err := tryOpen(fs, root)
			if err == nil {
				got, _, err = scanRows(reopened, pairs, manifest.Parts[0].Rows.Files, nil)
			}
			harmless := err == nil && maps.EqualFunc(got, rows, bytes.Equal)
			if !harmless && !errors.Is(err, durable.ErrDamaged) && !errors.Is(err, durable.ErrNewerFormat) {
				t.Fatalf("%s, %s: got %v", name, what, err)
			}
		}
		for i := 0; i < len(sound); i += 1 + len(sound)/40 {
			flipped := slices.Clone(sound)
			flipped[i] ^= 2
			overwrite(t, fs, path, flipped)
			expectDamage("flipped")
			overwrite(t, fs, path, sound[:i])
			expectDamage("cut short")
		}
		check(t, fs.Remove(path))
		expectDamage("missing")
		overwrite(t, fs, path, sound)
	}
}

func TestPageDamagedAfterItsFileWasVerified(t *testing.T) {
	fs := vfs.NewMem()
	lake, _ := openLake(t, fs, root)
	rows := randomRows(pairs, 1, 1, 2000)
	files := writeRows(t, lake, pairs, rows)
	expectRows(t, lake, pairs, files, nil, rows)
	path := lake.storage.Locate(files[0].Name + ".parquet")
	data := readFile(t, fs, path)
	data[len(data)/2] ^= 1
	overwrite(t, fs, path, data)
	if _, _, err := scanRows(lake, pairs, files, nil); !errors.Is(err, durable.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestNewerFormatIsNotDamage(t *testing.T) {
	fs := vfs.NewMem()
	lake, _ := openLake(t, fs, root)
	installSample(t, lake)
	overwrite(t, fs, lake.storage.Locate(manifestName(2)), fmt.Appendf(nil, `{"format":%d}`, formatVersion+1))
	if _, _, err := tryOpen(fs, root); !errors.Is(err, durable.ErrNewerFormat) {
		t.Errorf("got %v", err)
	}
}

func TestCollectSparesWhatIsNamed(t *testing.T) {
	fs := vfs.NewMem()
	lake, _ := openLake(t, fs, root)
	old, oldRows := installSample(t, lake)
	overwrite(t, fs, lake.storage.Locate("notes.txt"), nil)
	staged, stagedRows := lake.NewWriter(pairs, 0), randomRows(pairs, 500, 1, 5)
	stagedFiles, err := stagedRows.writeTo(staged)
	check(t, err)
	check(t, lake.Install(manifestOf(pairs, old.Changed(8, nil, old.Live()))))

	spared, err := collect(lake, old)
	check(t, err)
	if !spared {
		t.Error("Collect does not report the files that a reader holds")
	}
	expectRows(t, lake, pairs, old.Files, nil, oldRows)
	expectRows(t, lake, pairs, stagedFiles, nil, stagedRows)

	staged.Release()
	spared, err = collect(lake)
	check(t, err)
	left := listObjects(t, lake)
	if spared || len(left) != 3 || left[0] != manifestName(2) || left[1] != "notes.txt" || !strings.Contains(left[2], "/table-") {
		t.Errorf("spared %v, and left %v (L4)", spared, left)
	}
}

func TestDiscardLeavesNothing(t *testing.T) {
	lake, _ := openLake(t, vfs.NewMem(), root)
	writer := lake.NewWriter(pairs, 0)
	_, err := randomRows(pairs, 1, 1, 5).writeTo(writer)
	check(t, err)
	check(t, writer.Add(9, []byte{0, 0}))
	writer.Discard()
	if left := listObjects(t, lake); len(left) != 0 {
		t.Errorf("left %v", left)
	}
}

func TestFileNamedByTheLogIsOpened(t *testing.T) {
	fs := vfs.NewMem()
	lake, _ := openLake(t, fs, root)
	check(t, lake.Install(&Manifest{}))
	rows := randomRows(pairs, 1, 1, 5)
	info := writeRows(t, lake, pairs, rows)[0].FileInfo

	lake, _ = openLake(t, fs, root)
	file, err := lake.OpenFile(info)
	check(t, err)
	table := new(Table).Changed(1, []*File{file}, roaring64.New())
	_, err = collect(lake, table)
	check(t, err)
	expectRows(t, lake, pairs, table.Files, nil, rows)
}
