package keyindex

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/schema"
)

func TestAMappedFileReadsAsAnyOther(t *testing.T) {
	path, data := filepath.Join(t.TempDir(), "1.sst"), make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	check(t, os.WriteFile(path, data, 0o600))
	fs := &mappedFS{FS: vfs.Default}
	fs.wanted.Store(true)
	file, err := fs.Open(path)
	check(t, err)
	random, got := rand.New(rand.NewPCG(1, 1)), make([]byte, 1000)
	for offset := 0; offset < len(data); offset += 100 {
		_, _ = file.ReadAt(got, int64(offset))
	}
	if file.(*mappedFile).mapping.Load() != nil {
		t.Error("a scan has mapped the file")
	}
	for range 5000 {
		offset := random.IntN(len(data))
		want := data[offset:min(offset+len(got), len(data))]
		n, err := file.ReadAt(got, int64(offset))
		if !bytes.Equal(got[:n], want) || errors.Is(err, io.EOF) != (n < len(got)) {
			t.Fatalf("at %d: got %d bytes, %v; want %d", offset, n, err, len(want))
		}
	}
	if file.(*mappedFile).mapping.Load() == nil {
		t.Fatal("random reads have not mapped the file")
	}
	check(t, os.Truncate(path, 0))
	fs.waits.detours.Store(0)
	if n, err := file.ReadAt(got, 1<<19); n != 0 || !errors.Is(err, io.EOF) {
		t.Errorf("a file that was cut short gives %d bytes, %v", n, err)
	}
	check(t, file.Close())
}

func TestAFileCutShortDamagesTheIndex(t *testing.T) {
	const keys = 2000
	config := configOnDisk(t)
	index := openIndex(t, config)
	wide, stored := rows{}, make([]byte, 4000)
	for n := range keys {
		wide[string(numberKey(nil, 2*n))] = Row{ID: schema.RowID(n + 1), Stored: stored}
	}
	check(t, apply(index, 1, map[schema.TableID]rows{1: wide}))
	view, random := index.View(), rand.New(rand.NewPCG(1, 1))
	read := func() (failures int) {
		for range 5 * jumpsBeforeMapping {
			n := random.IntN(keys)
			if found, err := view.Get(nil, 1, numberKey(nil, 2*n)); err != nil {
				failures++
			} else if found.ID != schema.RowID(n+1) {
				t.Fatalf("key %d gives %v", n, found)
			}
		}
		return failures
	}
	if failures := read(); failures > 0 || !view.db.files.wanted.Load() {
		t.Fatalf("%d reads of a sound index fail, or its files are not mapped", failures)
	}
	tables, err := filepath.Glob(config.Dir + "/*.sst")
	check(t, err)
	for _, path := range tables {
		check(t, os.Truncate(path, 100))
	}
	if failures := read(); failures == 0 || !index.Damaged() {
		t.Errorf("%d reads fail, and the index is damaged: %v", failures, index.Damaged())
	}
	check(t, errors.Join(view.Close(), index.Close()))
}

func TestOnlyRepeatedWaitsAvoidTheMappings(t *testing.T) {
	for slowOneIn, wantDetour := range map[int]bool{10: true, 1000: false} {
		var waits diskWaits
		detours := 0
		for i := range 2 * detourReads {
			switch {
			case waits.detour():
				detours++
			case i%slowOneIn == 0 && i < 5000:
				waits.note(10 * time.Millisecond)
			default:
				waits.note(time.Microsecond)
			}
		}
		if (detours > 0) != wantDetour || waits.detour() {
			t.Errorf("with one slow read in %d there are %d detours, and more: %v", slowOneIn, detours, waits.detour())
		}
	}
}

func TestALargeReadAvoidsTheMapping(t *testing.T) {
	path := filepath.Join(t.TempDir(), "1.sst")
	check(t, os.WriteFile(path, bytes.Repeat([]byte("f"), 2*jumpBytes), 0o600))
	file, err := (&mappedFS{FS: vfs.Default}).Open(path)
	check(t, err)
	mapping := mapMemory(2 * jumpBytes)
	mapping[0] = 'm'
	file.(*mappedFile).mapping.Store(&mapping)
	for size, want := range map[int]byte{jumpBytes: 'm', jumpBytes + 1: 'f'} {
		got := make([]byte, size)
		if _, err := file.ReadAt(got, 0); err != nil || got[0] != want {
			t.Errorf("a read of %d bytes gives %q, %v; want %q", size, got[0], err, want)
		}
	}
	check(t, file.Close())
}
