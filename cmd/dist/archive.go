package main

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// sumFormat is a line as sha256sum reads it.
const sumFormat = "%x  %s\n"

// write makes NAME.tar.gz, which unpacks into the directory NAME, and NAME.tar.gz.sha256.
func (c contents) write(dir, name string) (string, error) {
	path := filepath.Join(dir, name+".tar.gz")
	file, err := os.Create(path)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	zipped := gzip.NewWriter(io.MultiWriter(file, hash))
	archive := tar.NewWriter(zipped)
	if err := errors.Join(c.writeEntries(archive, name), archive.Close(), zipped.Close(), file.Close()); err != nil {
		return "", errors.Join(err, os.Remove(path))
	}
	return path, os.WriteFile(path+".sha256", fmt.Appendf(nil, sumFormat, hash.Sum(nil), filepath.Base(path)), 0o644)
}

// writeEntries takes neither owners nor the umask from the build machine.
func (c contents) writeEntries(archive *tar.Writer, top string) error {
	now := time.Now().Truncate(time.Second)
	add := func(name string, mode int64, content []byte) error {
		if err := archive.WriteHeader(&tar.Header{Name: top + "/" + name, Mode: mode, Size: int64(len(content)), ModTime: now}); err != nil {
			return err
		}
		_, err := archive.Write(content)
		return err
	}
	var sums []byte
	for _, name := range slices.Sorted(maps.Keys(c)) {
		info, err := os.Stat(c[name])
		if err != nil {
			return err
		}
		mode := int64(0o644)
		if info.Mode()&0o100 != 0 {
			mode = 0o755
		}
		content, err := os.ReadFile(c[name])
		if err != nil {
			return err
		}
		if err := add(name, mode, content); err != nil {
			return err
		}
		sums = fmt.Appendf(sums, sumFormat, sha256.Sum256(content), name)
	}
	return add("SHA256SUMS", 0o644, sums)
}
