package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"golang.org/x/sync/errgroup"

	"tarn/internal/base/fault"
	"tarn/lake"
	"tarn/lake/filecache"
)

// Attachable says where in buckets attached data may lie.
type Attachable struct {
	Settings
	Prefixes []string
	// CacheBytes bounds the local copies, and so what one statement can read.
	CacheBytes int64
}

// Sources reads other programs' objects, and only those under its prefixes. A nil one has none.
type Sources struct {
	client   *client
	prefixes []Address
	dir      string
	cache    *filecache.Cache
	room     int64

	mu sync.Mutex
	// wanted counts the users of each copy. Together those copies take reserved bytes.
	wanted   map[string]int
	reserved int64
	// freed is closed, and replaced, when reserved falls.
	freed chan struct{}
}

// Open empties dir, which is for the copies. It returns nil if there is no prefix.
func (a Attachable) Open(dir string, requests *atomic.Int64) (_ *Sources, err error) {
	if len(a.Prefixes) == 0 {
		return nil, nil
	}
	s := &Sources{room: a.CacheBytes, wanted: map[string]int{}, freed: make(chan struct{})}
	for _, url := range a.Prefixes {
		prefix, err := Parse(url)
		if err != nil {
			return nil, err
		}
		s.prefixes = append(s.prefixes, prefix)
	}
	parent, err := filepath.EvalSymlinks(filepath.Dir(dir))
	if err != nil {
		return nil, err
	}
	s.dir = filepath.Join(parent, filepath.Base(dir))
	if s.cache, err = filecache.Open(s.dir, a.CacheBytes); err != nil {
		return nil, err
	}
	s.client, err = a.connect(context.Background(), requests)
	return s, err
}

// Dirs lists the directories that hold copies, with symbolic links resolved.
func (s *Sources) Dirs() []string {
	if s == nil {
		return nil
	}
	return []string{s.dir}
}

// Resolve refuses an address that is not under one of the prefixes.
func (s *Sources) Resolve(url string) (Address, error) {
	address, err := Parse(url)
	if err != nil {
		return address, fault.Bad(fault.StateBadParameter, "%w", err)
	}
	if s == nil || !slices.ContainsFunc(s.prefixes, func(prefix Address) bool { return strings.HasPrefix(address.String()+"/", prefix.String()+"/") }) {
		return address, fault.New(fault.Forbidden, fault.StateForbidden, "%s is outside the prefixes that --allow-attach names", address)
	}
	return address, nil
}

// blame tells a refusal, which the source is to blame for, from an outage.
func blame(err error) error {
	if status := statusOf(err); status >= http.StatusMovedPermanently && status < http.StatusInternalServerError && status != http.StatusTooManyRequests {
		return fault.Bad(fault.StateBadData, "%w", err)
	}
	return passing(err)
}

// List returns every object under a prefix.
func (s *Sources) List(ctx context.Context, url string) ([]*lake.AttachedFile, error) {
	under, err := s.Resolve(url)
	if err != nil {
		return nil, err
	}
	files, err := s.client.list(ctx, under)
	if err != nil {
		return nil, blame(err)
	}
	return files, nil
}

// Stat describes one object. An absent one gives fs.ErrNotExist.
func (s *Sources) Stat(ctx context.Context, url string) (*lake.AttachedFile, error) {
	at, err := s.Resolve(url)
	if err != nil {
		return nil, err
	}
	if at.Key != "" {
		found, err := s.client.api.HeadObject(ctx, &awss3.HeadObjectInput{Bucket: &at.Bucket, Key: &at.Key})
		if err == nil {
			return fileOf(at, found.ContentLength, found.LastModified, found.ETag), nil
		} else if statusOf(err) != http.StatusNotFound {
			return nil, blame(fmt.Errorf("read %s: %w", at, explain(err)))
		}
	}
	return nil, fmt.Errorf("%s: %w", at, fs.ErrNotExist)
}

// ReadAt fills a small buffer from an object, without making a copy of it.
func (s *Sources) ReadAt(ctx context.Context, url string, into []byte, offset int64) error {
	at, err := s.Resolve(url)
	if err != nil {
		return err
	}
	span := fmt.Sprintf("bytes=%d-%d", offset, offset+int64(len(into))-1)
	response, err := s.client.api.GetObject(ctx, &awss3.GetObjectInput{Bucket: &at.Bucket, Key: &at.Key, Range: &span})
	if err == nil {
		_, err = io.ReadFull(response.Body, into)
		err = errors.Join(err, response.Body.Close())
	}
	if err != nil {
		return blame(fmt.Errorf("read %s: %w", at, explain(err)))
	}
	return nil
}

// parallelDownloads hides the store's latency when there are many small files.
const parallelDownloads = 8

func copyKey(file *lake.AttachedFile) string { return fmt.Sprint(file.Stamp, file.Path) }

// Room is how many bytes Pin takes at once.
func (s *Sources) Room() int64 {
	if s == nil {
		return 0
	}
	return s.room
}

// Pin returns the path of a copy of each file, by its URL. The copies stay until release is called.
// If ctx ends first, the downloads go on under life, so that a later call gets further.
func (s *Sources) Pin(ctx, life context.Context, files []*lake.AttachedFile) (paths map[string]string, release func(), err error) {
	var total int64
	for _, file := range files {
		if _, err := s.Resolve(file.Path); err != nil {
			return nil, nil, err
		}
		total += file.Bytes
	}
	if total > s.room {
		return nil, nil, errNoRoom(files, total, s.room)
	}
	if err := s.reserve(ctx, files); err != nil {
		return nil, nil, err
	}
	copies, unpins := make([]string, len(files)), make([]func(), len(files))
	letGo := sync.OnceFunc(func() {
		for _, unpin := range unpins {
			if unpin != nil {
				unpin()
			}
		}
		s.giveBack(files)
	})
	outcome := make(chan error)
	go func() {
		select {
		case outcome <- s.fetch(life, files, copies, unpins):
		case <-ctx.Done():
			letGo()
		}
	}()
	select {
	case err = <-outcome:
	case <-ctx.Done():
		return nil, nil, context.Cause(ctx)
	}
	if err != nil {
		letGo()
		return nil, nil, err
	}
	paths = make(map[string]string, len(files))
	for i, file := range files {
		paths[file.Path] = copies[i]
	}
	return paths, letGo, nil
}

func errNoRoom(files []*lake.AttachedFile, total, room int64) error {
	const gib = 1 << 30
	if len(files) == 1 {
		return fault.Bad(fault.StateLimit, "%s has %.3g GiB, and the cache for attached files holds %.3g GiB; raise --file-cache-gb", files[0].Path, float64(total)/gib, float64(room)/gib)
	}
	return fault.Bad(fault.StateLimit, "the statement needs %.3g GiB of attached files at once (%s and %d more), and their cache holds %.3g GiB; raise --file-cache-gb, or attach with --copy",
		float64(total)/gib, files[0].Path, len(files)-1, float64(room)/gib)
}

func (s *Sources) fetch(ctx context.Context, files []*lake.AttachedFile, copies []string, unpins []func()) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDownloads)
	for i, file := range files {
		group.Go(func() (err error) {
			copies[i], unpins[i], err = s.cache.Pin(ctx, copyKey(file), func(local *os.File) error {
				from, err := Parse(file.Path)
				if err != nil {
					return err
				}
				return s.client.download(ctx, from, file.ETag, local)
			})
			if errors.Is(err, fs.ErrNotExist) {
				return &lake.ReplacedError{Path: file.Path}
			} else if err != nil {
				return blame(fmt.Errorf("read %s: %w", file.Path, err))
			}
			return nil
		})
	}
	return group.Wait()
}

// reserve waits until the files fit beside those in use. It takes all or none, so no two callers
// wait for one another.
func (s *Sources) reserve(ctx context.Context, files []*lake.AttachedFile) error {
	for {
		s.mu.Lock()
		s.want(files, 1)
		fits, freed := s.reserved <= s.room, s.freed
		if !fits {
			s.want(files, -1)
		}
		if s.mu.Unlock(); fits {
			return nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (s *Sources) giveBack(files []*lake.AttachedFile) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.want(files, -1)
	close(s.freed)
	s.freed = make(chan struct{})
}

func (s *Sources) want(files []*lake.AttachedFile, users int) {
	for _, file := range files {
		key := copyKey(file)
		if s.wanted[key] == 0 {
			s.reserved += file.Bytes
		}
		if s.wanted[key] += users; s.wanted[key] == 0 {
			s.reserved -= file.Bytes
			delete(s.wanted, key)
		}
	}
}
