package attach

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"tarn/lake"
	"tarn/lake/delta"
	"tarn/lake/filecache"
	"tarn/lake/s3"
)

// prefixTree is one listing of a prefix, seen as directories. It lasts for one refresh.
type prefixTree struct {
	ctx     context.Context
	sources *s3.Sources
	// isNew is set for a table that is being attached.
	isNew    bool
	nodes    map[string]*node
	children map[string][]fs.DirEntry
	// others holds the objects that were found not to be Parquet, so that no poll asks again.
	others map[string]lake.Stamp
}

// node is an object, or a folder if it has no stamp.
type node struct {
	name    string
	stamp   *lake.Stamp
	written time.Time
}

func (n *node) Name() string       { return n.name }
func (n *node) Size() int64        { return cmp.Or(n.stamp, &lake.Stamp{}).Bytes }
func (n *node) ModTime() time.Time { return n.written }
func (n *node) IsDir() bool        { return n.stamp == nil }
func (n *node) Sys() any           { return n.stamp }

func (n *node) Mode() fs.FileMode {
	if n.IsDir() {
		return fs.ModeDir
	}
	return 0
}

// unlisted returns a tree that has to ask for each object.
func (r *refresh) unlisted(ctx context.Context) *prefixTree {
	return &prefixTree{
		ctx: ctx, sources: r.config.Buckets, isNew: r.old.ID == 0,
		nodes: map[string]*node{}, children: map[string][]fs.DirEntry{}, others: map[string]lake.Stamp{},
	}
}

func (r *refresh) listPrefix(ctx context.Context, root string) (*prefixTree, error) {
	files, err := r.config.Buckets.List(ctx, root)
	if err != nil {
		return nil, err
	}
	t := r.unlisted(ctx)
	t.nodes[root] = &node{}
	if len(files) == 0 {
		if file, err := t.sources.Stat(ctx, root); err == nil && file.Bytes > 0 {
			t.nodes[root].stamp = &file.Stamp
		} else if err != nil && !vanished(err) {
			return nil, err
		}
	}
	// In this order a folder is there before the empty object by which Hadoop marks it.
	slices.SortFunc(files, func(a, b *lake.AttachedFile) int { return cmp.Compare(b.Path, a.Path) })
	for _, file := range files {
		if _, err := s3.Parse(file.Path); err != nil || t.nodes[file.Path] != nil && file.Bytes > 0 {
			return nil, badData("%q cannot be taken as the path of a file; rename or remove it", file.Path)
		}
		if t.add(file.Path, &file.Stamp, file.Written); r.others[file.Path] == file.Stamp {
			t.others[file.Path] = file.Stamp
		}
	}
	for _, entries := range t.children {
		slices.SortFunc(entries, func(a, b fs.DirEntry) int { return cmp.Compare(a.Name(), b.Name()) })
	}
	r.others = t.others
	return t, nil
}

func parentOf(url string) string { return url[:strings.LastIndexByte(url, '/')] }

func (t *prefixTree) add(url string, stamp *lake.Stamp, written time.Time) {
	if t.nodes[url] != nil {
		return
	}
	t.nodes[url] = &node{path.Base(url), stamp, written}
	parent := parentOf(url)
	t.children[parent] = append(t.children[parent], fs.FileInfoToDirEntry(t.nodes[url]))
	t.add(parent, nil, time.Time{})
}

func (t *prefixTree) resolve(url string) (string, error) {
	_, err := t.sources.Resolve(url)
	return url, err
}

func (t *prefixTree) lstat(url string) (fs.FileInfo, error) {
	if found := t.nodes[url]; found != nil {
		return found, nil
	}
	return nil, fmt.Errorf("%s: %w", url, fs.ErrNotExist)
}

func (t *prefixTree) readDir(url string) ([]fs.DirEntry, error) {
	_, err := t.lstat(url)
	return t.children[url], err
}

// stat asks for what the listing lacks: a file elsewhere, or one that was written during it.
func (t *prefixTree) stat(url string) (*lake.AttachedFile, error) {
	if found := t.nodes[url]; found != nil {
		return fileOf(url, found)
	}
	file, err := t.sources.Stat(t.ctx, url)
	return file, unreadable(err)
}

func (t *prefixTree) open(url string) (openFile, error) {
	file, err := t.stat(url)
	if err != nil {
		return nil, err
	}
	copies, release, err := t.sources.Pin(t.ctx, t.ctx, []*lake.AttachedFile{file})
	if err != nil {
		return nil, err
	}
	return filecache.OpenPinned(copies[file.Path], release)
}

// magic takes a name's word, since an object is never seen half written.
func (t *prefixTree) magic(file *lake.AttachedFile, namedParquet bool) (starts, ends bool, err error) {
	if namedParquet && file.Bytes > 0 || t.others[file.Path] == file.Stamp {
		return namedParquet, namedParquet && file.Bytes > 0, nil
	}
	starts, ends, err = readMagic(file, func(into []byte, offset int64) error { return t.sources.ReadAt(t.ctx, file.Path, into, offset) })
	if errors.Is(err, fs.ErrNotExist) {
		return false, false, &lake.ReplacedError{Path: file.Path}
	} else if err == nil && !starts {
		t.others[file.Path] = file.Stamp
	}
	return starts, ends, err
}

// deltaAbove looks only once, since each level costs a request. A level may be closed to tarn.
func (t *prefixTree) deltaAbove(url string) string {
	for dir := parentOf(url); t.isNew && s3.IsURL(dir); dir = parentOf(dir) {
		if log, _ := t.sources.List(t.ctx, join(dir, delta.LogDir)); len(log) > 0 {
			return dir
		}
	}
	return ""
}
