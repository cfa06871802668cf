package store

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/fault"
)

const dataDir = "/data"

var ctx = context.Background()

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func kindOf(err error) fault.Kind {
	kind, _ := fault.Classify(err)
	return kind
}

// configOn makes a write of about 30 rows a bulk write, and leaves background work to the test.
func configOn(fs vfs.FS) Config {
	return Config{
		FS: fs, Dir: dataDir, BacklogRows: 1 << 20, TailBytes: 1 << 30, IndexBytes: 1 << 20, FeedBytes: 1 << 20,
		SortBytes: 4 << 10, BulkBytes: 2 << 10, Logger: slog.New(slog.DiscardHandler),
	}
}

func open(t *testing.T, fs vfs.FS) *Store {
	t.Helper()
	s, err := Open(configOn(fs))
	check(t, err)
	return s
}

// synced returns what a power loss leaves of a file system.
func synced(fs *vfs.MemFS) *vfs.MemFS { return fs.CrashClone(vfs.CrashCloneCfg{}) }

func filesUnder(t *testing.T, fs vfs.FS, path string) (files []string) {
	t.Helper()
	if info, err := fs.Stat(path); err != nil {
		return nil
	} else if !info.IsDir() {
		return []string{path}
	}
	names, err := fs.List(path)
	check(t, err)
	slices.Sort(names)
	for _, name := range names {
		files = append(files, filesUnder(t, fs, path+"/"+name)...)
	}
	return files
}

func readFile(t *testing.T, fs vfs.FS, path string) []byte {
	t.Helper()
	file, err := fs.Open(path)
	check(t, err)
	data, err := io.ReadAll(file)
	check(t, errors.Join(err, file.Close()))
	return data
}

// overwrite changes a file in place, so that those who have it open see the change.
func overwrite(t *testing.T, fs vfs.FS, path string, data []byte) {
	t.Helper()
	check(t, fs.MkdirAll(fs.PathDir(path), 0o750))
	file, err := fs.OpenReadWrite(path, vfs.WriteCategoryUnspecified)
	check(t, err)
	_, err = file.WriteAt(data, 0)
	check(t, errors.Join(err, file.Sync(), file.Close()))
}

// takeDerived replaces the derived data by that of another file system.
func takeDerived(t *testing.T, fs, from vfs.FS) {
	t.Helper()
	check(t, fs.RemoveAll(dataDir+"/derived"))
	for _, path := range filesUnder(t, from, dataDir+"/derived") {
		overwrite(t, fs, path, readFile(t, from, path))
	}
}

func findings(t *testing.T, s *Store) string {
	t.Helper()
	report, err := s.Check(ctx)
	check(t, err)
	return strings.Join(report.Findings, "\n")
}

// expect holds a store to one of the states given, and to passing its own check.
func expect(t *testing.T, s *Store, when string, states ...string) {
	t.Helper()
	got, err := describe(s)
	if err != nil || !slices.Contains(states, got) {
		t.Fatalf("%s: %v; the store has\n%s\nand not\n%s", when, err, got, strings.Join(states, "\nor\n"))
	}
	if found := findings(t, s); found != "" {
		t.Fatalf("%s: %s", when, found)
	}
}

func expectOnOpening(t *testing.T, fs vfs.FS, when string, states ...string) {
	t.Helper()
	s, err := Open(configOn(fs))
	if err != nil {
		t.Fatalf("%s: %v", when, err)
	}
	expect(t, s, when, states...)
	check(t, s.Close())
}
