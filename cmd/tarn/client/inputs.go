package client

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"tarn/internal/base/hive"
)

// input is one file of a load. It can be read again and again.
type input struct {
	// name is what the user knows it by.
	name string
	size int64
	// spool holds a copy of a pipe. Otherwise name is the file's path.
	spool *os.File
}

func (s input) open() (io.ReadCloser, error) {
	if s.spool != nil {
		return io.NopCloser(io.NewSectionReader(s.spool, 0, s.size)), nil
	}
	return os.Open(s.name)
}

// partitions returns what the folders in the file's path say, as the server will read them.
func (s input) partitions() []hive.Partition { return hive.ParsePath(filepath.ToSlash(s.name)) }

func (s input) isPartitioned() bool { return len(s.partitions()) > 0 }

// inputs is the files of one load. Close it to free the copies of pipes.
type inputs []input

func (s *inputs) add(path string, console *console) error {
	if path == "-" {
		return s.addPipe("standard input", console.in)
	}
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return s.addDirectory(path)
	case info.Mode().IsRegular():
		return s.addFile(path)
	}
	pipe, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(s.addPipe(path, pipe), pipe.Close())
}

// addPipe copies a pipe to a file without a name, since a load may be hashed and sent again.
func (s *inputs) addPipe(name string, pipe io.Reader) error {
	spool, err := os.CreateTemp("", "tarn-load-")
	if err != nil {
		return fmt.Errorf("keep a copy of %s: %w; set TMPDIR to a directory with room for it", name, err)
	}
	size, err := int64(0), os.Remove(spool.Name())
	if err == nil {
		size, err = io.Copy(spool, pipe)
	}
	if *s = append(*s, input{name, size, spool}); err != nil {
		return fmt.Errorf("keep a copy of %s: %w", name, err)
	}
	return nil
}

func (s *inputs) addDirectory(dir string) error {
	before := len(*s)
	err := fs.WalkDir(os.DirFS(dir), ".", func(relative string, entry fs.DirEntry, err error) error {
		path := filepath.Join(dir, relative)
		switch {
		case err != nil, relative == ".":
			return err
		case entry.Name() == "_delta_log":
			return errors.New("it holds a Delta table, whose files may have deleted rows; export the table first")
		case entry.IsDir() && entry.Name()[0] != '.' && strings.Contains(entry.Name(), "="):
			// A partition, even if its column's name starts with an underscore.
			return nil
		case isBookkeeping(entry.Name()) && entry.IsDir():
			return fs.SkipDir
		case isBookkeeping(entry.Name()):
			return nil
		case !entry.IsDir():
			return s.addFile(path)
		}
		return nil
	})
	switch {
	case err != nil:
		return fmt.Errorf("read the directory %s: %w", dir, err)
	case len(*s) == before:
		return fmt.Errorf("the directory %s has no data files", dir)
	}
	return nil
}

func (s *inputs) addFile(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a file", path)
	}
	*s = append(*s, input{name: path, size: info.Size()})
	return nil
}

// isBookkeeping matches hidden files, and what Spark and Hadoop write beside their data, such as
// _SUCCESS, _metadata and _temporary.
func isBookkeeping(name string) bool {
	extension := filepath.Ext(name)
	return strings.HasPrefix(name, ".") || extension == ".crc" || strings.HasPrefix(name, "_") && extension == ""
}

func (s *inputs) close() {
	for _, input := range *s {
		if input.spool != nil {
			_ = input.spool.Close() // Nothing in it is wanted any more.
		}
	}
}

// dataExtension returns a name without its extensions, and the one that says what is inside.
func dataExtension(name string) (stem, extension string) {
	for {
		extension = filepath.Ext(name)
		name, extension = strings.TrimSuffix(name, extension), strings.ToLower(extension)
		if extension != ".gz" && extension != ".zst" && extension != ".zstd" {
			return name, extension
		}
	}
}

// tableNameOf derives a name that needs no quotes in SQL: sales-2026.csv.gz gives sales_2026.
// A pipe gives none.
func tableNameOf(path string) (string, error) {
	if path == "-" {
		return "", nil
	}
	info, err := os.Stat(path)
	if err != nil || !info.IsDir() && !info.Mode().IsRegular() {
		return "", err
	}
	absolute, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	// Spark names a directory of parts as if it were one file.
	name := filepath.Base(absolute)
	if stem, extension := dataExtension(name); !info.IsDir() || extension == ".parquet" || extension == ".csv" || extension == ".json" {
		name = stem
	}
	return strings.Join(strings.FieldsFunc(name, func(r rune) bool {
		return r != '_' && !unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark)
	}), "_"), nil
}
