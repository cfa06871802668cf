package keyindex

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"tarn/internal/base/schema"
)

// manifestBytes is the size from which Pebble may start another MANIFEST. It lists the first and last key of every
// file that there has been, so Scrub needs it to be replaced soon.
const manifestBytes = 16 << 10

// Scrub rewrites the files of all but some tables, without the keys and rows that a view no longer has. So it reaches
// those that have been cleared too. No earlier view may be open. It is safe beside every other method.
func (x *Index) Scrub(ctx context.Context, view *View, spared []schema.TableID) error {
	s, from := scrubbing{x, view.db}, schema.TableID(1)
	for _, to := range append(slices.Sorted(slices.Values(spared)), math.MaxUint32) {
		if from < to {
			if err := s.rewrite(ctx, from, to); err != nil {
				return err
			}
		}
		from = to + 1
	}
	// Pebble keeps one earlier MANIFEST.
	for wanted := s.db.manifests.Load() + 2; s.db.manifests.Load() < wanted; {
		if err := cmp.Or(ctx.Err(), s.touch(math.MaxUint32)); err != nil {
			return err
		}
	}
	return nil
}

type scrubbing struct {
	index *Index
	db    *database
}

// rewrite compacts the tables from one up to another, until none of their files is left. A compaction passes over the
// lowest files unless a higher one spans them, and one of Pebble's own may meanwhile take that apart.
func (s scrubbing) rewrite(ctx context.Context, from, to schema.TableID) error {
	start, end := appendKey(nil, from, nil), appendKey(nil, to, nil)
	// A file that ends where these tables start has none of their keys.
	old, err := s.filesIn(append(slices.Clip(start), 0), end)
	for len(old) > 0 && err == nil {
		if err = cmp.Or(ctx.Err(), s.touch(from, to)); err == nil {
			err = s.db.Compact(ctx, start, end, false)
		}
		if err == nil {
			var now []pebble.TableNum
			now, err = s.filesIn(start, end)
			old = slices.DeleteFunc(old, func(file pebble.TableNum) bool { return !slices.Contains(now, file) })
		}
	}
	return s.db.failed(err)
}

func (s scrubbing) filesIn(start, end []byte) (files []pebble.TableNum, err error) {
	levels, err := s.db.SSTables(pebble.WithKeyRangeFilter(start, end))
	for _, file := range slices.Concat(levels...) {
		files = append(files, file.FileNum)
	}
	return files, err
}

// touch takes in one file that deletes the empty key of some tables, which no row has.
func (s scrubbing) touch(tables ...schema.TableID) error {
	if s.db.damaged.Load() {
		return errDamaged
	}
	update := s.index.NewUpdate(0)
	defer update.Discard()
	err := update.openFile()
	for i := 0; i < len(tables) && err == nil; i++ {
		err = update.file.Delete(appendKey(nil, tables[i], nil))
	}
	if err = cmp.Or(err, update.Finish()); err != nil {
		return err
	}
	return s.db.Ingest(context.Background(), update.paths)
}
