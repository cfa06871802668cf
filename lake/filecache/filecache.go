// Package filecache keeps local copies of files that never change, within a bound on their size.
//
// Invariants:
//   - F1: A copy stays while it is pinned, even past the bound.
//   - F2: The directory is emptied at the start, so a copy is never older than the process.
package filecache

import (
	"container/list"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"sync"
)

// Cache is safe for concurrent use. The copy that has been unpinned for longest goes first.
type Cache struct {
	dir   string
	bound int64

	mu      sync.Mutex
	entries map[string]*entry
	idle    list.List
	bytes   int64
}

type entry struct {
	key, path string
	size      int64
	pins      int
	idle      *list.Element
	// filled is closed once path holds the copy, or the entry has been given up.
	filled chan struct{}
}

// Open empties or creates dir.
func Open(dir string, bound int64) (*Cache, error) {
	return &Cache{dir: dir, bound: bound, entries: map[string]*entry{}}, errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o750))
}

// Spool creates a file that the caller must remove, or close and hand to Adopt.
func (c *Cache) Spool() (*os.File, error) {
	return os.OpenFile(filepath.Join(c.dir, rand.Text()), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o640)
}

// Adopt makes a file from Spool the copy under key.
func (c *Cache) Adopt(key, path string, size int64) {
	e := &entry{key: key, path: path, size: size, pins: 1, filled: make(chan struct{})}
	close(e.filled)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(c.entries[key])
	c.entries[key], c.bytes = e, c.bytes+size
	c.unpin(e)
}

// Pin returns the path of the copy under key, which stays until release is called. If there is no
// copy, one of the callers that want it writes it with fill.
func (c *Cache) Pin(ctx context.Context, key string, fill func(*os.File) error) (path string, release func(), err error) {
	for {
		e, isNew := c.pin(key)
		release := sync.OnceFunc(func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.unpin(e)
		})
		if isNew {
			err = c.fill(e, fill)
		}
		select {
		case <-e.filled:
			if e.path != "" {
				return e.path, release, nil
			}
		case <-ctx.Done():
			err = ctx.Err()
		}
		if release(); err != nil {
			return "", nil, err
		}
	}
}

// File is an open copy, which is pinned until Close.
type File struct {
	*os.File
	release func()
}

// OpenPinned opens what Pin has returned, and takes the pin over.
func OpenPinned(path string, release func()) (*File, error) {
	file, err := os.Open(path)
	if err != nil {
		release()
		return nil, err
	}
	return &File{file, release}, nil
}

// Close releases the pin too.
func (f *File) Close() error {
	defer f.release()
	return f.File.Close()
}

// Forget removes the copy under key, as soon as it is not pinned.
func (c *Cache) Forget(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(c.entries[key])
}

func (c *Cache) pin(key string) (e *entry, isNew bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e = c.entries[key]; e == nil {
		e, isNew = &entry{key: key, filled: make(chan struct{})}, true
		c.entries[key] = e
	} else if e.pins == 0 {
		c.idle.Remove(e.idle)
	}
	e.pins++
	return e, isNew
}

func (c *Cache) fill(e *entry, fill func(*os.File) error) error {
	defer close(e.filled)
	var info os.FileInfo
	file, err := c.Spool()
	if err == nil {
		if err = fill(file); err == nil {
			info, err = file.Stat()
		}
		if err = errors.Join(err, file.Close()); err != nil {
			_ = os.Remove(file.Name())
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if err != nil {
		c.drop(e)
		return err
	}
	e.path, e.size, c.bytes = file.Name(), info.Size(), c.bytes+info.Size()
	c.evict()
	return nil
}

func (c *Cache) unpin(e *entry) {
	if e.pins--; e.pins > 0 {
		return
	}
	if c.entries[e.key] != e {
		c.remove(e)
		return
	}
	e.idle = c.idle.PushBack(e)
	c.evict()
}

func (c *Cache) evict() {
	for c.bytes > c.bound && c.idle.Len() > 0 {
		c.drop(c.idle.Front().Value.(*entry))
	}
}

func (c *Cache) drop(e *entry) {
	if e == nil || c.entries[e.key] != e {
		return
	}
	if delete(c.entries, e.key); e.pins == 0 {
		c.idle.Remove(e.idle)
		c.remove(e)
	}
}

// remove ignores a failure: what it leaves goes at the next start (F2).
func (c *Cache) remove(e *entry) {
	if c.bytes -= e.size; e.path != "" {
		_ = os.Remove(e.path)
	}
}

// ForgetUnless is Forget for all other keys than those to keep.
func (c *Cache) ForgetUnless(keep func(key string) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for key, e := range c.entries {
		if !keep(key) {
			c.drop(e)
		}
	}
}
