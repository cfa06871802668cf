package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cockroachdb/pebble/v2/vfs"

	"tarn/internal/store"
	"tarn/lake"
	"tarn/lake/s3"
)

const defaultFileCacheGB = 10

type lakeFlags struct {
	Location string  `name:"lake" env:"TARN_LAKE" placeholder:"s3://BUCKET/PREFIX|DIR" help:"Keep the lake in a bucket or a shared directory, and not in the data directory."`
	CacheGB  float64 `name:"file-cache-gb" default:"10" env:"TARN_FILE_CACHE_GB" help:"Disk for copies of a lake's files in a bucket, in GiB, and as much again for attached ones."`
}

func (f *lakeFlags) cacheBytes() int64 { return int64(f.CacheGB * (1 << 30)) }

// buckets returns nil if none of the places that may be attached is in a bucket.
func (f *lakeFlags) buckets(allowed []string, data *store.Store) (*s3.Sources, error) {
	prefixes := slices.DeleteFunc(slices.Clone(allowed), func(place string) bool { return !s3.IsURL(place) })
	return s3.Attachable{Prefixes: prefixes, CacheBytes: f.cacheBytes()}.Open(filepath.Join(data.DerivedDir(), "attached"), &data.Stats.ObjectRequests)
}

// opener returns nil for a lake in the data directory.
func (f *lakeFlags) opener() (lake.Opener, error) {
	switch {
	case !(f.CacheGB > 0 && f.CacheGB < 1<<30):
		return nil, errors.New("--file-cache-gb must be above 0")
	case f.Location == "":
		return nil, nil
	case s3.IsURL(f.Location):
		if _, err := s3.Parse(f.Location); err != nil {
			return nil, fmt.Errorf("--lake: %w", err)
		}
		return s3.Lake{URL: f.Location, CacheBytes: f.cacheBytes()}.Open, nil
	case strings.Contains(f.Location, ":/") && !filepath.IsAbs(f.Location):
		return nil, fmt.Errorf("--lake takes s3://bucket/prefix or a directory, not %q; for another maker's store, set AWS_ENDPOINT_URL", f.Location)
	}
	dir, err := filepath.Abs(f.Location)
	return lake.InDirectory(vfs.Default, dir), err
}
