package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sync/errgroup"

	"tarn/internal/base/fault"
	"tarn/lake"
)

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
