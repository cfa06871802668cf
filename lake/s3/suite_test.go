package s3_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/schema"
	"tarn/internal/testkit/s3test"
	"tarn/lake"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, opener lake.Opener) lake.Storage {
	t.Helper()
	storage, err := opener(t.TempDir(), new(atomic.Int64))
	check(t, err)
	return storage
}

func put(storage lake.Storage, name string, content []byte) error {
	object, err := storage.Create(name)
	if err != nil {
		return err
	}
	defer object.Abort()
	if _, err := object.Write(content); err != nil {
		return err
	}
	return object.Commit()
}

func get(storage lake.Storage, name string) ([]byte, error) {
	object, err := storage.Open(name)
	if err != nil {
		return nil, err
	}
	content, err := io.ReadAll(io.NewSectionReader(object, 0, 1<<40))
	return content, errors.Join(err, object.Close())
}

func expectContent(t *testing.T, storage lake.Storage, name string, want []byte) {
	t.Helper()
	if got, err := get(storage, name); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("%s has %d bytes (%v) that are not the %d written", name, len(got), err, len(want))
	}
}

func expectNames(t *testing.T, storage lake.Storage, dir string, want ...string) {
	t.Helper()
	got, err := storage.List(dir)
	if slices.Sort(got); err != nil || !slices.Equal(got, want) {
		t.Fatalf("List(%q) = %v, %v; want %v", dir, got, err, want)
	}
}

func randomBytes(n int) []byte {
	content := make([]byte, n)
	_, _ = rand.Read(content)
	return content
}

func openLake(t *testing.T, opener lake.Opener) (*lake.Lake, *lake.Manifest) {
	t.Helper()
	opened, manifest, err := lake.Open(open(t, opener))
	check(t, err)
	return opened, manifest
}

func installAndCollect(t *testing.T, into *lake.Lake, commit schema.Commit) {
	t.Helper()
	check(t, into.Install(&lake.Manifest{Commit: commit}))
	_, err := into.Collect(nil)
	check(t, err)
}

// suite is what every Storage must do. Each call of its argument stands for another process.
var suite = map[string]func(*testing.T, lake.Opener){
	"an object is read back by another process": func(t *testing.T, opener lake.Opener) {
		writer, reader := open(t, opener), open(t, opener)
		for _, size := range []int{0, 1, 3 << 20} {
			name, content := fmt.Sprint("tables/1/", size), randomBytes(size)
			check(t, put(writer, name, content))
			expectContent(t, writer, name, content)
			expectContent(t, reader, name, content)
		}
	},
	"an object does not exist before its commit": func(t *testing.T, opener lake.Opener) {
		storage := open(t, opener)
		object, err := storage.Create("a")
		check(t, err)
		_, err = object.Write([]byte("x"))
		check(t, err)
		if _, err := storage.Open("a"); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("Open gave %v", err)
		}
		object.Abort()
		expectNames(t, storage, "")
	},
	"one of many writers gets a name": func(t *testing.T, opener lake.Opener) {
		contents, failures := make([][]byte, 8), make([]error, 8)
		var writers sync.WaitGroup
		for i := range contents {
			storage := open(t, opener)
			contents[i] = randomBytes(50_000)
			writers.Go(func() { failures[i] = put(storage, "manifests/1", contents[i]) })
		}
		writers.Wait()
		winner := slices.Index(failures, nil)
		for i, err := range failures {
			if i != winner && !errors.Is(err, fs.ErrExist) {
				t.Fatalf("the writers got %v", failures)
			}
		}
		expectContent(t, open(t, opener), "manifests/1", contents[winner])
	},
	"a removed object is gone": func(t *testing.T, opener lake.Opener) {
		storage := open(t, opener)
		check(t, put(storage, "a", []byte("old")))
		check(t, errors.Join(storage.Remove("a"), storage.Remove("a")))
		if _, err := storage.Open("a"); !errors.Is(err, fs.ErrNotExist) {
			t.Fatalf("Open gave %v", err)
		}
		check(t, put(storage, "a", []byte("new")))
		expectContent(t, storage, "a", []byte("new"))
	},
	"an object is replaced": func(t *testing.T, opener lake.Opener) {
		writer, reader := open(t, opener), open(t, opener)
		for _, content := range []string{"first", "2"} {
			check(t, writer.Replace("d/a", []byte(content)))
			expectContent(t, writer, "d/a", []byte(content))
			expectContent(t, reader.Uncached(), "d/a", []byte(content))
		}
		expectNames(t, reader, "", "d/a")
	},
	"a listing has one directory's objects": func(t *testing.T, opener lake.Opener) {
		storage, names := open(t, opener), []string{"tables/1/_delta_log/0.json", "tables/1/a", "tables/10/a"}
		for _, name := range names {
			check(t, put(storage, name, nil))
		}
		expectNames(t, storage, "", names...)
		expectNames(t, storage, "tables/1", names[:2]...)
		expectNames(t, storage, "manifests")
	},
	"a second writer is fenced, however far behind": func(t *testing.T, opener lake.Opener) {
		first, _ := openLake(t, opener)
		installAndCollect(t, first, 1)
		near, _ := openLake(t, opener)
		far, _ := openLake(t, opener)
		for i, second := range []*lake.Lake{near, far} {
			commit := schema.Commit(2 + i)
			installAndCollect(t, first, commit)
			for range 3 {
				if err := second.Install(&lake.Manifest{Commit: 99}); !errors.Is(err, lake.ErrFenced) {
					t.Fatalf("a writer that is %d behind got %v", i+1, err)
				}
			}
			if _, manifest := openLake(t, opener); manifest.Commit != commit {
				t.Fatalf("commit %d is in force", manifest.Commit)
			}
		}
		installAndCollect(t, first, 4)
	},
}

func runSuites(t *testing.T, place func() lake.Opener) {
	for name, test := range suite {
		t.Run(name, func(t *testing.T) { test(t, place()) })
	}
	for name, test := range serverSuite {
		t.Run(name, func(t *testing.T) { test(t, place) })
	}
}

func TestSuitesOnADirectory(t *testing.T) {
	runSuites(t, func() lake.Opener { return lake.InDirectory(vfs.Default, t.TempDir()) })
}

func TestSuitesOnS3(t *testing.T) {
	bucket := s3test.Start(t)
	runSuites(t, func() lake.Opener { return bucket.Lake("a lake/+%é/" + rand.Text()).Open })
}

func TestLakeCanHaveAWholeBucket(t *testing.T) {
	suite["a listing has one directory's objects"](t, s3test.Start(t).Lake("").Open)
}
