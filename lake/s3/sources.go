package s3

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"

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

// fileOf keeps the fraction of a second out of the stamp, since a listing may have it and a HEAD has not.
func fileOf(at Address, entry entry) *lake.AttachedFile {
	stamp := lake.Stamp{Bytes: entry.Bytes, Modified: entry.Modified.Unix() * 1e9, ETag: entry.ETag}
	return &lake.AttachedFile{Path: at.String(), Stamp: stamp, Written: entry.Modified}
}

// List returns every object under a prefix.
func (s *Sources) List(ctx context.Context, url string) (files []*lake.AttachedFile, err error) {
	under, err := s.Resolve(url)
	if err != nil {
		return nil, err
	}
	entries, err := s.client.list(ctx, under)
	if err != nil {
		return nil, blame(err)
	}
	for _, entry := range entries {
		files = append(files, fileOf(under.Join(entry.Name), entry))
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
			return fileOf(at, entry{Bytes: aws.ToInt64(found.ContentLength), Modified: aws.ToTime(found.LastModified), ETag: aws.ToString(found.ETag)}), nil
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
