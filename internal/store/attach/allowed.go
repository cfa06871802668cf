package attach

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"tarn/internal/base/fault"
	"tarn/lake"
	"tarn/lake/s3"
)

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
	for _, dir := range a {
		if strings.HasPrefix(resolved+"/", strings.TrimSuffix(dir, "/")+"/") {
			return true
		}
	}
	return false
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
	return fault.Bad(fault.StateBadData, "%w", err)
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
		return nil, fault.Bad(fault.StateBadData, "%s is not a regular file", resolved)
	}
	if !utf8.ValidString(resolved) {
		return nil, fault.Bad(fault.StateBadData, "the name %q is not UTF-8; rename it", resolved)
	}
	return &lake.AttachedFile{Path: resolved, Stamp: lake.StampOf(info), Written: info.ModTime()}, nil
}
