package attach

import (
	"context"

	"tarn/lake"
	"tarn/lake/delta"
	"tarn/lake/s3"
)

// A format finds the files of one source. It lasts from one refresh to the next, so that it can read only what is new.
type format interface {
	list(ctx context.Context, r *refresh) (*listing, error)
}

// tableFormats are those that have a log of their files. Any other source is plain Parquet.
var tableFormats = []struct {
	name string
	// holds reports whether a table of the format lies at root.
	holds func(files tree, root string) bool
	start func() format
}{
	{lake.Delta, holdsDelta, func() format { return new(deltaLog) }},
}

// listing is what a source holds now.
type listing struct {
	lake.Revision
	// files is in order of rank.
	files      []*lake.AttachedFile
	unfinished []string
	// partitionNames lists the names that a directory's folders have before their equals signs.
	partitionNames []string
	// A table's listing comes with this, and a directory's gets it from describe.
	layout
}

func (l *listing) isPlain() bool { return l.Format() == lake.Parquet }

// list keeps a table's format for good: without its log, its directory would show the rows that it has deleted.
func (r *refresh) list(ctx context.Context) (*listing, error) {
	if r.format != nil {
		return r.format.list(ctx, r)
	}
	for _, candidate := range tableFormats {
		holds := r.before.Format() == candidate.name
		if r.before.Format() == lake.Parquet {
			files, root, err := r.openRoot(ctx)
			if err != nil {
				return nil, err
			}
			holds = candidate.holds(files, root)
		}
		if holds {
			started := candidate.start()
			found, err := started.list(ctx, r)
			if err == nil {
				r.format = started
			}
			return found, err
		}
	}
	files, root, err := r.openRoot(ctx)
	if err != nil {
		return nil, err
	}
	return listParquet(files, root, r.known())
}

// openRoot returns the tree that the table's path is in, and that path resolved. It lists a prefix once in a refresh.
func (r *refresh) openRoot(ctx context.Context) (_ tree, root string, err error) {
	if root = r.old.External.Path; !s3.IsURL(root) {
		root, err = r.config.Allowed.resolve(root)
		return r.config.Allowed, root, err
	}
	if r.prefix == nil {
		r.prefix, err = r.listPrefix(ctx, root)
	}
	return r.prefix, root, err
}

func holdsDelta(files tree, root string) bool {
	_, err := files.lstat(join(root, delta.LogDir))
	return err == nil
}
