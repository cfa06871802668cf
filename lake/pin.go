package lake

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"slices"
	"strings"

	"tarn/internal/base/durable"
)

// Pin keeps one manifest and all that it names from being collected (L4).
type Pin struct {
	lake  *Lake
	root  string
	names map[string]bool
}

// ObjectInfo describes an object's content.
type ObjectInfo struct {
	Name     string `json:"name"`
	Bytes    int64  `json:"bytes"`
	Checksum uint32 `json:"crc32c"`
}

// IsObject reports whether tarn gives such a name to an object of a lake.
func IsObject(name string) bool {
	return ownObject.MatchString(name) && !strings.HasSuffix(name, temporarySuffix)
}

// Pin holds the current manifest until Release.
func (l *Lake) Pin() *Pin {
	pin := &Pin{l, l.root, l.installed}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pins[pin] = true
	return pin
}

// Release leaves the objects to Collect.
func (p *Pin) Release() {
	p.lake.mu.Lock()
	defer p.lake.mu.Unlock()
	delete(p.lake.pins, p)
}

// Open opens one of the objects.
func (p *Pin) Open(name string) (Object, error) { return p.lake.open(name) }

// Verify reads every object from the storage and checks it. It lists them, with the manifest last.
// The error joins one for each Parquet file that fails.
func (p *Pin) Verify(ctx context.Context) (*Manifest, []ObjectInfo, error) {
	stored := &Lake{storage: p.lake.storage.Uncached()}
	manifest, _, err := stored.readManifest(p.root, knownObjects{})
	if err != nil {
		return nil, nil, err
	}
	parquet := map[string]*content{}
	for _, part := range manifest.Parts {
		for _, file := range part.Rows.Files {
			parquet[file.Name+".parquet"] = file.content
		}
	}
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(p.names)), func(name string) bool { return name == p.root })
	var objects []ObjectInfo
	var failures error
	for _, name := range append(names, p.root) {
		if err := ctx.Err(); err != nil {
			return nil, nil, err
		}
		var info ObjectInfo
		if file := parquet[name]; file != nil {
			info, err = file.parquetInfo(), stored.verify(file)
		} else {
			info, err = stored.measure(name)
		}
		objects, failures = append(objects, info), errors.Join(failures, err)
	}
	return &manifest.Manifest, objects, failures
}

func (c *content) parquetInfo() ObjectInfo {
	return ObjectInfo{c.Name + ".parquet", c.Bytes, c.Checksum}
}

func (l *Lake) measure(name string) (ObjectInfo, error) {
	object, err := l.open(name)
	if err != nil {
		return ObjectInfo{}, err
	}
	checksum := crc32.New(durable.Castagnoli)
	size, err := io.Copy(checksum, io.NewSectionReader(object, 0, wholeObject))
	if err = errors.Join(err, object.Close()); err != nil {
		return ObjectInfo{}, fmt.Errorf("read %s: %w", l.storage.Locate(name), err)
	}
	return ObjectInfo{name, size, checksum.Sum32()}, nil
}

// verify checks a whole Parquet file, whose footer and page headers have no checksums of their own.
func (l *Lake) verify(file *content) error {
	want := file.parquetInfo()
	found, err := l.measure(want.Name)
	if err == nil && found != want {
		err = l.damaged(want.Name, "it fails its checksum")
	}
	file.verified.Store(err == nil)
	return err
}
