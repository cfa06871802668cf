package store

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/durable"
	"tarn/internal/store/backup"
	"tarn/internal/store/datadir"
	"tarn/lake"
)

const inventoryName = "tarn-backup.json"

func takeBackup(s *Store) (*backup.Backup, error) {
	pin, err := s.Tiering.Pin()
	if err != nil {
		return nil, err
	}
	return backup.Take(ctx, pin)
}

// backedUp replaces every file of the lake between the start of a backup and its writing.
func backedUp(t *testing.T) (archive []byte, state string) {
	fs, m := stopped(t)
	s := open(t, fs)
	taken, err := takeBackup(s)
	check(t, err)
	state = m.String()
	m.do(t, s, drop("keyed"), drop("plain"), drop("versioned"), checkpoint)
	var written bytes.Buffer
	check(t, taken.WriteTar(&written))
	taken.Close()
	if m.do(t, s, checkpoint); len(filesUnder(t, fs, dataDir+"/lake/tables")) > 0 {
		t.Error("the backup's files outlast it")
	}
	check(t, s.Close())
	return written.Bytes(), state
}

func TestRestoreIsWholeOrRefusedAtEveryCrash(t *testing.T) {
	t.Parallel()
	archive, state := backedUp(t)
	d := newDisk(vfs.NewCrashableMem())
	images := d.crashes(rand.New(rand.NewPCG(1, 1)), func() {
		_, err := backup.Restore(ctx, datadir.Dir{FS: d, Path: dataDir}, bytes.NewReader(archive))
		check(t, err)
	})
	for _, image := range images {
		started := len(filesUnder(t, image, dataDir+"/log")) > 0
		if s, err := Open(configOn(image)); err == nil && started {
			expect(t, s, "after a crash of the restore", state)
			check(t, s.Close())
		} else if err == nil {
			check(t, s.Close())
		} else if !errors.Is(err, durable.ErrDamaged) {
			t.Fatal(err)
		}
	}
	expectOnOpening(t, synced(d.memory), "after the restore", state)
	if _, err := backup.Restore(ctx, datadir.Dir{FS: d, Path: dataDir}, bytes.NewReader(archive)); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("a restore over data gives %v", err)
	}
	expectOnOpening(t, d, "after a refused restore", state)
}

func expectRefused(t *testing.T, archive []byte, want string) {
	t.Helper()
	fs := vfs.NewMem()
	_, verifyErr := backup.Verify(bytes.NewReader(archive))
	if _, err := backup.Restore(ctx, datadir.Dir{FS: fs, Path: dataDir}, bytes.NewReader(archive)); verifyErr == nil || err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("%d bytes: verifying gives %v, and restoring %v", len(archive), verifyErr, err)
	}
	if left := slices.Concat(filesUnder(t, fs, dataDir+"/lake"), filesUnder(t, fs, dataDir+"/log")); len(left) > 0 {
		t.Fatalf("a refused restore leaves %v", left)
	}
}

func TestBadBackupsAreRefused(t *testing.T) {
	archive, _ := backedUp(t)
	for size := 0; size < len(bytes.TrimRight(archive, "\x00")); size += 256 {
		expectRefused(t, archive[:size], "backup")
	}
	flipped := slices.Clone(archive)
	flipped[bytes.Index(archive, []byte("PAR1"))+9] ^= 1
	expectRefused(t, flipped, ".parquet fails its checksum")

	sound, err := backup.Verify(bytes.NewReader(archive))
	check(t, err)
	listing := func(inventory backup.Inventory) []byte {
		var out bytes.Buffer
		body, err := json.Marshal(inventory)
		w := tar.NewWriter(&out)
		check(t, errors.Join(err, w.WriteHeader(&tar.Header{Name: inventoryName, Size: int64(len(body))})))
		_, err = w.Write(body)
		check(t, errors.Join(err, w.Close()))
		return out.Bytes()
	}
	for _, name := range []string{"../outside", "/outside", "lake/../../outside", "lake/tables/1/../a.json", "derived/index/a.sst"} {
		edited := *sound
		edited.Files = []lake.ObjectInfo{sound.Files[0], {Name: name}}
		expectRefused(t, listing(edited), "is not the name")
	}
	expectRefused(t, listing(backup.Inventory{Format: sound.Format + 1}), "newer version")
}
