package attach

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"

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
