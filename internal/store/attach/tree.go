package attach

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"tarn/internal/base/fault"
	"tarn/internal/base/parquetmeta"
	"tarn/lake"
	"tarn/lake/delta"
	"tarn/lake/s3"
)

// tree is where a source's files are: allowed directories, or a prefix in a bucket.
type tree interface {
	// resolve follows any links, and refuses a path that is not allowed (A1).
	resolve(path string) (string, error)
	lstat(resolved string) (fs.FileInfo, error)
	// readDir sorts by name.
	readDir(resolved string) ([]fs.DirEntry, error)
	stat(path string) (*lake.AttachedFile, error)
	open(path string) (openFile, error)
	// magic reports whether a file starts and ends as Parquet does. A writer puts the end last.
	magic(file *lake.AttachedFile, namedParquet bool) (starts, ends bool, err error)
	// deltaAbove returns the Delta table that a path is a part of, or "".
	deltaAbove(resolved string) string
}

type openFile interface {
	io.ReadCloser
	io.ReaderAt
}

// join spares the two slashes of a URL.
func join(dir, name string) string {
	if s3.IsURL(dir) {
		return dir + "/" + name
	}
	return filepath.Join(dir, name)
}

// locate returns the path of a file that the log of a table at root names.
func locate(root, name string) (string, error) {
	scheme, rest, isRemote := strings.Cut(name, "://")
	switch isRemote = isRemote && !strings.Contains(scheme, "/"); {
	case s3.IsURL(root) && isRemote && (scheme == "s3" || scheme == "s3a"):
		return s3.Scheme + rest, nil
	case s3.IsURL(root) && (isRemote || filepath.IsAbs(name)):
		return "", fault.Unsupported("the table names %s, which is not in a bucket", name)
	case isRemote:
		return "", fault.Unsupported("the table names %s, which is not a local file", name)
	}
	if filepath.IsAbs(name) {
		return name, nil
	}
	return join(root, name), nil
}

func readFile(files tree, path string) ([]byte, error) {
	file, err := files.open(path)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(file)
	return data, unreadable(errors.Join(err, file.Close()))
}

func (Allowed) lstat(resolved string) (fs.FileInfo, error) { return os.Lstat(resolved) }

func (Allowed) readDir(resolved string) ([]fs.DirEntry, error) { return os.ReadDir(resolved) }

func (a Allowed) deltaAbove(resolved string) string {
	for dir := filepath.Dir(resolved); a.holds(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Lstat(filepath.Join(dir, delta.LogDir)); err == nil {
			return dir
		}
	}
	return ""
}

func (Allowed) magic(file *lake.AttachedFile, _ bool) (starts, ends bool, err error) {
	opened, err := os.Open(file.Path)
	if err != nil {
		return false, false, err
	}
	defer func() { _ = opened.Close() }()
	return readMagic(file, func(into []byte, offset int64) error {
		// A file that has shrunk leaves zeros.
		_, _ = opened.ReadAt(into, offset)
		return nil
	})
}

// isMagic takes an encrypted file for Parquet too, so that it is refused and not passed over.
func isMagic(bytes []byte) bool {
	return string(bytes) == parquetmeta.Magic || string(bytes) == parquetmeta.EncryptedMagic
}

func readMagic(file *lake.AttachedFile, readAt func(into []byte, offset int64) error) (starts, ends bool, err error) {
	const size = int64(len(parquetmeta.Magic))
	var start, end [size]byte
	if file.Bytes >= size {
		err = readAt(start[:], 0)
	}
	if starts = isMagic(start[:]); starts && file.Bytes > 2*size {
		err = readAt(end[:], file.Bytes-size)
	}
	// Text can start with the letters of an encrypted file, too.
	ends = isMagic(end[:])
	return starts && (ends || string(start[:]) == parquetmeta.Magic), ends, err
}

// Allowed lists the directories in which attached data may lie, with symbolic links resolved.
type Allowed []string

// Allow resolves directories, which must exist. It leaves out prefixes in buckets.
func Allow(dirs []string) (allowed Allowed, err error) {
	for _, dir := range dirs {
		if s3.IsURL(dir) {
			continue
		}
		resolved, err := filepath.Abs(dir)
		if err == nil {
			resolved, err = filepath.EvalSymlinks(resolved)
		}
		if err != nil {
			return nil, err
		}
		if info, err := os.Stat(resolved); err != nil || !info.IsDir() {
			return nil, fmt.Errorf("%s is not a directory", dir)
		}
		allowed = append(allowed, resolved)
	}
	return allowed, nil
}

func (a Allowed) holds(resolved string) bool {
	return slices.ContainsFunc(a, func(dir string) bool {
		return strings.HasPrefix(resolved+"/", strings.TrimSuffix(dir, "/")+"/")
	})
}

// resolve follows the links in a path, and refuses one that ends up outside. It does not tell
// whether a path outside exists.
func (a Allowed) resolve(path string) (string, error) {
	resolved, err := filepath.EvalSymlinks(path)
	reached := resolved
	for parent, failed := filepath.Clean(path), err; failed != nil && parent != filepath.Dir(parent); {
		parent = filepath.Dir(parent)
		reached, failed = filepath.EvalSymlinks(parent)
	}
	switch {
	case len(a) == 0:
		return "", fault.New(fault.Forbidden, fault.StateForbidden, "this server attaches no directory; start it with --allow-attach DIR, naming a directory that holds %s", path)
	case !a.holds(reached):
		return "", fault.New(fault.Forbidden, fault.StateForbidden, "%s is, or links to, a place outside the directories that --allow-attach names", path)
	}
	return resolved, unreadable(err)
}

// unreadable blames the files, and not the server, for an error of the file system.
func unreadable(err error) error {
	if kind, _ := fault.Classify(err); err == nil || kind != fault.Internal {
		return err
	}
	return badData("%w", err)
}

func vanished(err error) bool { return errors.Is(err, fs.ErrNotExist) }

// open refuses anything but a regular file, since opening a pipe would wait for ever.
func (a Allowed) open(path string) (openFile, error) {
	file, err := a.stat(path)
	if err != nil {
		return nil, err
	}
	opened, err := os.Open(file.Path)
	return opened, unreadable(err)
}

func (a Allowed) stat(path string) (*lake.AttachedFile, error) {
	resolved, err := a.resolve(path)
	if err != nil {
		return nil, err
	}
	info, err := os.Lstat(resolved)
	if err != nil {
		return nil, unreadable(err)
	}
	return fileOf(resolved, info)
}

func fileOf(resolved string, info fs.FileInfo) (*lake.AttachedFile, error) {
	if !info.Mode().IsRegular() {
		return nil, badData("%s is not a regular file", resolved)
	}
	if !utf8.ValidString(resolved) {
		return nil, badData("the name %q is not UTF-8; rename it", resolved)
	}
	return &lake.AttachedFile{Path: resolved, Stamp: lake.StampOf(info), Written: info.ModTime()}, nil
}
