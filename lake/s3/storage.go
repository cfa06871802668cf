package s3

import (
	"context"
	"crypto/md5"
	"crypto/rand"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"tarn/internal/base/fault"
	"tarn/lake"
	"tarn/lake/filecache"
)

// Lake describes a lake in a bucket.
type Lake struct {
	Settings
	URL string
	// CacheBytes bounds the local copies of objects. Every read and write goes through one.
	CacheBytes int64
	// ReadOnly skips the trial of conditional writes, for credentials that cannot write.
	ReadOnly bool
}

type storage struct {
	client    *client
	root      Address
	cache     *filecache.Cache
	cacheDir  string
	room      int64
	ctx       context.Context
	interrupt context.CancelFunc
}

// Open is a lake.Opener.
func (l Lake) Open(scratchDir string, requests *atomic.Int64) (_ lake.Storage, err error) {
	s := &storage{cacheDir: scratchDir, room: l.CacheBytes}
	if s.root, err = Parse(l.URL); err != nil {
		return nil, err
	}
	if s.cache, err = filecache.Open(scratchDir, l.CacheBytes); err != nil {
		return nil, err
	}
	s.ctx, s.interrupt = context.WithCancel(context.Background())
	if s.client, err = l.connect(s.ctx, requests); err == nil && !l.ReadOnly {
		err = s.client.probe(s.ctx, s.root)
	}
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (s *storage) Interrupt() { s.interrupt() }

func (s *storage) Locate(name string) string { return s.root.Join(name).String() }

func (s *storage) List(dir string) ([]string, error) {
	files, err := s.client.list(s.ctx, s.root.Join(dir))
	names := make([]string, len(files))
	for i, file := range files {
		names[i] = strings.TrimPrefix(file.Path, s.root.String()+"/")
	}
	return names, err
}

func (s *storage) Remove(name string) error {
	s.cache.Forget(name)
	return s.client.remove(s.ctx, s.root.Join(name))
}

func (s *storage) Replace(name string, content []byte) error {
	defer s.cache.Forget(name)
	return s.client.replace(s.ctx, s.root.Join(name), content)
}

func (s *storage) Forget(keep func(name string) bool) { s.cache.ForgetUnless(keep) }

func (s *storage) Uncached() lake.Storage { return uncached{s} }

type uncached struct{ *storage }

func (u uncached) Open(name string) (lake.Object, error) {
	key := rand.Text()
	defer u.cache.Forget(key)
	return u.openCopy(name, key)
}

func (s *storage) Open(name string) (lake.Object, error) { return s.openCopy(name, name) }

func (s *storage) Local() (string, int64) { return s.cacheDir, s.room }

func (s *storage) Pin(ctx context.Context, name string) (string, func(), error) {
	local, release, err := s.pinCopy(ctx, name, name)
	return filepath.Base(local), release, err
}

func (s *storage) pinCopy(ctx context.Context, name, key string) (string, func(), error) {
	local, release, err := s.cache.Pin(ctx, key, func(file *os.File) error {
		downloading, cancel := context.WithCancel(s.ctx)
		defer cancel()
		defer context.AfterFunc(ctx, cancel)()
		return s.client.download(downloading, s.root.Join(name), "", file)
	})
	if err != nil {
		return "", nil, passing(fmt.Errorf("read %s: %w", s.Locate(name), err))
	}
	return local, release, nil
}

func (s *storage) openCopy(name, key string) (lake.Object, error) {
	local, release, err := s.pinCopy(context.Background(), name, key)
	if err != nil {
		return nil, err
	}
	file, err := filecache.OpenPinned(local, release)
	if err != nil {
		s.cache.Forget(key)
		// The object is not missing, though its copy may be.
		return nil, passing(fmt.Errorf("read the local copy of %s: %v", s.Locate(name), err)) //nolint:errorlint
	}
	return file, nil
}

// passing tells a client that a retry may succeed. A full disk keeps its own kind.
func passing(err error) error {
	if kind, _ := fault.Classify(err); kind != fault.Internal || errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return fault.New(fault.Unavailable, fault.StateUnavailable, "%w", err)
}

func (s *storage) Create(name string) (lake.ObjectWriter, error) {
	spool, err := s.cache.Spool()
	if err != nil {
		return nil, err
	}
	return &upload{storage: s, name: name, spool: spool, md5: md5.New()}, nil
}

// upload becomes the object's local copy, so that what has just been written needs no download.
type upload struct {
	*storage
	name  string
	spool *os.File
	md5   hash.Hash
	size  int64
}

func (u *upload) Write(data []byte) (int, error) {
	n, err := u.spool.Write(data)
	u.md5.Write(data[:n])
	u.size += int64(n)
	return n, err
}

func (u *upload) Commit() error {
	defer u.Abort()
	if err := u.client.create(u.ctx, u.root.Join(u.name), io.NewSectionReader(u.spool, 0, u.size), u.md5.Sum(nil)); err != nil {
		return err
	}
	if u.spool.Close() == nil {
		u.cache.Adopt(u.name, u.spool.Name(), u.size)
		u.spool = nil
	}
	return nil
}

// Abort ignores failures: what it leaves goes at the next start.
func (u *upload) Abort() {
	if u.spool != nil {
		_ = u.spool.Close()
		_ = os.Remove(u.spool.Name())
		u.spool = nil
	}
}
