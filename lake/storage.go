package lake

import (
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/base/durable"
)

// Opener opens a Storage that may keep files in scratchDir, and that counts its requests.
type Opener func(scratchDir string, requests *atomic.Int64) (Storage, error)

// Storage holds immutable objects under slash-separated names. Several processes may share one.
type Storage interface {
	Create(name string) (ObjectWriter, error)
	// Replace stores a small object atomically, over any that has its name. Earlier removals from its
	// directory are durable before it is. Only an Uncached Open is sure to see another process's.
	Replace(name string, content []byte) error
	Open(name string) (Object, error)
	// List names every object under dir, which is "" for all, and whatever an interrupted Create has
	// left. What it names is durable.
	List(dir string) ([]string, error)
	// Remove succeeds if the object is absent.
	Remove(name string) error
	// Locate tells an operator where an object is.
	Locate(name string) string
	// Uncached returns a Storage whose Open does not rely on a copy made earlier.
	Uncached() Storage
	// Interrupt makes requests that wait for another machine fail, now and from now on.
	Interrupt()
}

// ObjectWriter writes an object, which does not exist until Commit.
type ObjectWriter interface {
	io.Writer
	// Commit makes the object durable. It fails with fs.ErrExist if the name is taken. After another
	// error the object may exist, or appear later.
	Commit() error
	// Abort gives up. After Commit it does nothing.
	Abort()
}

// Object is an open object.
type Object interface {
	io.ReaderAt
	io.Closer
}

const temporarySuffix = ".tmp"

type directory struct {
	fs       vfs.FS
	root     string
	requests *atomic.Int64
}

// Directory returns the Storage that is a directory tree.
func Directory(fs vfs.FS, root string) (Storage, error) {
	return InDirectory(fs, root)("", new(atomic.Int64))
}

// InDirectory returns the Opener of a directory tree.
func InDirectory(fs vfs.FS, root string) Opener {
	return func(_ string, requests *atomic.Int64) (Storage, error) {
		return directory{fs, root, requests}, durable.MakeDir(fs, root)
	}
}

func (directory) Interrupt() {}

func (d directory) Uncached() Storage { return d }

func (d directory) Locate(name string) string {
	return d.fs.PathJoin(append([]string{d.root}, strings.Split(name, "/")...)...)
}

func (d directory) Open(name string) (Object, error) {
	d.requests.Add(1)
	return d.fs.Open(d.Locate(name))
}

func (d directory) Remove(name string) error {
	d.requests.Add(1)
	return d.fs.RemoveAll(d.Locate(name))
}

func (d directory) List(dir string) ([]string, error) {
	d.requests.Add(1)
	names, err := d.list(dir)
	if dir != "" && errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return names, err
}

func (d directory) list(dir string) ([]string, error) {
	// A process that was killed may have linked an object without syncing its name.
	if err := durable.SyncDir(d.fs, d.Locate(dir)); err != nil {
		return nil, err
	}
	children, err := d.fs.List(d.Locate(dir))
	if err != nil {
		return nil, err
	}
	var names []string
	for _, child := range children {
		found := []string{path.Join(dir, child)}
		info, err := d.fs.Stat(d.Locate(found[0]))
		if err == nil && info.IsDir() {
			found, err = d.list(found[0])
		}
		if errors.Is(err, fs.ErrNotExist) {
			// It was removed meanwhile.
			continue
		} else if err != nil {
			return nil, err
		}
		names = append(names, found...)
	}
	return names, nil
}

func (d directory) Create(name string) (ObjectWriter, error) { return d.create(name, false) }

func (d directory) Replace(name string, content []byte) error {
	object, err := d.create(name, true)
	if err != nil {
		return err
	}
	defer object.Abort()
	_, err = object.Write(content)
	if err = errors.Join(err, durable.SyncDir(d.fs, d.fs.PathDir(d.Locate(name)))); err != nil {
		return err
	}
	return object.Commit()
}

func (d directory) create(name string, replaces bool) (ObjectWriter, error) {
	d.requests.Add(1)
	final := d.Locate(name)
	if err := durable.MakeDir(d.fs, d.fs.PathDir(final)); err != nil {
		return nil, err
	}
	// Another process may be writing the same object.
	temporary := final + "." + rand.Text() + temporarySuffix
	file, err := d.fs.Create(temporary, vfs.WriteCategoryUnspecified)
	if err != nil {
		return nil, err
	}
	return &fileWriter{fs: d.fs, file: file, temporary: temporary, final: final, replaces: replaces}, nil
}

type fileWriter struct {
	fs               vfs.FS
	file             vfs.File
	temporary, final string
	replaces         bool
}

func (w *fileWriter) Write(data []byte) (int, error) { return w.file.Write(data) }

// Commit links a new object where it could rename it, because a link never replaces a file.
func (w *fileWriter) Commit() error {
	err := errors.Join(w.file.Sync(), w.file.Close())
	w.file = nil
	switch {
	case err != nil:
		err = errors.Join(err, w.fs.Remove(w.temporary))
	case w.replaces:
		err = w.fs.Rename(w.temporary, w.final)
	default:
		err = errors.Join(w.fs.Link(w.temporary, w.final), w.fs.Remove(w.temporary))
	}
	if err != nil {
		return err
	}
	return durable.SyncDir(w.fs, w.fs.PathDir(w.final))
}

// Abort ignores failures: what it leaves is collected after the next start.
func (w *fileWriter) Abort() {
	if w.file != nil {
		_ = w.file.Close()
		_ = w.fs.Remove(w.temporary)
		w.file = nil
	}
}
