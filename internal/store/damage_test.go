package store

import (
	"errors"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"

	"tarn/internal/base/durable"
	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/keyindex"
)

func filesEnding(t *testing.T, fs vfs.FS, suffix string) []string {
	return slices.DeleteFunc(filesUnder(t, fs, dataDir), func(path string) bool { return !strings.HasSuffix(path, suffix) })
}

func refuseUnder(dir string) func(errorfs.Op) error {
	return func(op errorfs.Op) error {
		// A link is known by its source, which is a temporary file if the index makes it.
		intoIndex := op.Kind == errorfs.OpLink && strings.HasSuffix(op.Path, ".sst") && strings.Contains(dir, "index")
		if intoIndex || op.Kind == errorfs.OpCreate && strings.HasPrefix(op.Path, dir) {
			return syscall.ENOSPC
		}
		return nil
	}
}

func flip(t *testing.T, fs vfs.FS, path string, at int) {
	data := readFile(t, fs, path)
	data[at] ^= 0x40
	overwrite(t, fs, path, data)
}

// stopped returns a database with deletion vectors and a tail.
func stopped(t *testing.T) (*vfs.MemFS, model) {
	fs, m := vfs.NewCrashableMem(), model{}
	s := open(t, fs)
	m.do(t, s, story[:10]...)
	m.do(t, s, write(0, span("keyed", Upsert, 0, 3, 8)), write(0, span("plain", Upsert, 20, 23, 8)))
	check(t, s.Close())
	return fs, m
}

func TestDamageIsNamedAndNeverServed(t *testing.T) {
	t.Parallel()
	sound, m := stopped(t)
	running := synced(sound)
	s := open(t, running)
	expect(t, s, "before any damage", m.String())
	for _, suffix := range []string{".log", ".json", ".parquet", ".ids", ".bin"} {
		files := slices.DeleteFunc(filesEnding(t, sound, suffix), func(path string) bool {
			return strings.Contains(path, "/derived/") || strings.Contains(path, "/_delta_log/")
		})
		if len(files) == 0 {
			t.Fatalf("there is no %s file", suffix)
		}
		for _, path := range files {
			size := len(readFile(t, sound, path))
			for _, at := range []int{0, size / 2, size - 6} {
				expectNamed := func(when, message string) {
					if !strings.Contains(message, path) || !strings.Contains(message, "from a backup") {
						t.Fatalf("byte %d of %s, %s: %q", at, path, when, message)
					}
				}
				flip(t, running, path, at)
				expectNamed("checked while serving", findings(t, s))
				if got, err := describe(s); err != nil {
					expectNamed("read while serving", err.Error())
				} else if got != m.String() {
					t.Fatalf("byte %d of %s: the store serves\n%s", at, path, got)
				}
				flip(t, running, path, at)

				fs := synced(sound)
				flip(t, fs, path, at)
				if damaged, err := Open(configOn(fs)); err != nil {
					expectNamed("at the start", err.Error())
				} else {
					expectNamed("checked after the start", findings(t, damaged))
					check(t, damaged.Close())
				}
			}
		}
	}
	check(t, s.Close())
}

func TestTableWithADamagedFileCanBeDropped(t *testing.T) {
	fs, m := stopped(t)
	path := filesEnding(t, fs, ".parquet")[0]
	flip(t, fs, path, 9)
	check(t, fs.RemoveAll(dataDir+"/derived"))
	s := open(t, fs)
	snapshot := s.Acquire()
	_, err := snapshot.Get(nil, snapshot.Find([]byte("keyed")), keyOf(30))
	if snapshot.Release(); kindOf(err) != fault.Unavailable || !strings.Contains(err.Error(), path) {
		t.Fatalf("a lookup gives %v", err)
	}
	if _, err := takeBackup(s); !errors.Is(err, durable.ErrDamaged) {
		t.Fatalf("a backup gives %v", err)
	}
	m.do(t, s, drop("keyed"), checkpoint)
	expect(t, s, "after the drop", m.String())
	check(t, s.Close())
}

func TestDamagedIndexIsRebuiltWhileServing(t *testing.T) {
	fs, m, wide := vfs.NewMem(), model{}, span("keyed", Upsert, 0, 50, 1)
	s := open(t, fs)
	m.do(t, s, create("keyed", true, false), write(0, wide), checkpoint)
	// A restart empties the index's cache.
	check(t, s.Close())
	config := configOn(fs)
	config.TierEvery = time.Hour
	s, err := Open(config)
	check(t, err)
	for _, path := range filesEnding(t, fs, ".sst") {
		flip(t, fs, path, 5)
	}
	pinned := s.Acquire()
	if _, err := describe(s); kindOf(err) != fault.Unavailable {
		t.Fatalf("reading the damaged index gives %v", err)
	}
	mended, err := s.waitUntil(ctx, time.Minute, func(*Snapshot) bool { return !s.index.Damaged() && !s.Head().hasUnindexed() })
	if !mended {
		t.Fatalf("the index was not rebuilt: %v", err)
	}
	if fields, err := pinned.Get(nil, pinned.Tables[0], keyOf(0)); err == nil && !slices.Equal(cellsOf(fields), wide.edits[0].cells) {
		t.Errorf("a snapshot from before the rebuild gives %v", fields)
	}
	pinned.Release()
	m.do(t, s, write(0, span("keyed", Merge, 0, 5, 2)), checkpoint)
	expect(t, s, "after the rebuild", m.String())
	check(t, s.Close())
	expectOnOpening(t, fs, "after a restart", m.String())
}

func TestCheckFindsAnIndexThatDiffers(t *testing.T) {
	fs, m := stopped(t)
	s := open(t, fs)
	snapshot, table := s.Acquire(), tableOf(s, "keyed")
	held, err := snapshot.find(nil, table, keyOf(30))
	snapshot.Release()
	update := s.index.NewUpdate(table.ID)
	update.Through = table.lake.Through
	wrong := keyindex.Row{ID: held.ID, Stored: row.AppendStored(nil, 0, cells{30, 3, -1}.fields())}
	check(t, errors.Join(err, update.Put(keyOf(30), wrong), update.Finish(), s.index.Apply(0, update)))
	s.indexer.markIndexed(table.ID)
	if found := findings(t, s); !strings.Contains(found, `"keyed": the key index`) {
		t.Fatalf("the check finds %q", found)
	}
	m.do(t, s, checkpoint)
	expect(t, s, "after the next round", m.String())
	check(t, s.Close())
}

func TestNewerFormatIsRefused(t *testing.T) {
	fs, _ := stopped(t)
	path := filesUnder(t, fs, dataDir+"/lake/manifests")[0]
	overwrite(t, fs, path, []byte(`{"format":9`))
	if _, err := Open(configOn(fs)); !errors.Is(err, durable.ErrNewerFormat) || !strings.Contains(err.Error(), path) {
		t.Errorf("a newer manifest gives %v", err)
	}
	if _, err := decodeRecord(appendSection(nil, 99, 1, nil)); !errors.Is(err, durable.ErrNewerFormat) {
		t.Errorf("an unknown section gives %v", err)
	}
}
