package attach

import (
	"context"
	"slices"
	"strings"

	"tarn/lake"
	"tarn/lake/delta"
	"tarn/lake/s3"
)

// A format finds the files of one source. It lasts from one refresh to the next, so that it can read only what is new.
type format interface {
	list(ctx context.Context, r *refresh) (*listing, error)
}

// tableFormat is a format that has a log of its files. Any other source is plain Parquet.
type tableFormat struct {
	name string
	// scheme, if set, starts the paths that are no place for files, and that only this format has.
	scheme string
	// holds reports whether a table of the format lies at root.
	holds func(files tree, root string) bool
	start func() format
}

// Delta is first, so that a table which is both stays what it was attached as.
var tableFormats = []tableFormat{
	{lake.Delta, "", holdsDelta, func() format { return new(deltaLog) }},
	{lake.Iceberg, catalogScheme, holdsIceberg, func() format { return new(icebergTable) }},
}

func (f tableFormat) owns(path string) bool {
	return f.scheme != "" && strings.HasPrefix(path, f.scheme)
}

// listing is what a source holds now.
type listing struct {
	lake.Revision
	// sourceID becomes the attachment's.
	sourceID string
	// files is in order of rank.
	files      []*lake.AttachedFile
	unfinished []string
	// partitionNames lists the names that a directory's folders have before their equals signs.
	partitionNames []string
	// A table's listing comes with this, and a directory's gets it from describe.
	layout
	// extends means that the table keeps its columns and all its files, and that files lists only those which follow them.
	// A format may say so only in a refresh that is inStep.
	extends bool
	// complete, if set, does what must wait until the files have been inspected.
	complete func(shapes []*lake.Shape) error
}

func (l *listing) isPlain() bool { return l.Format() == lake.Parquet }

// list keeps a table's format for good: without its log, its directory would show the rows that it has deleted.
func (r *refresh) list(ctx context.Context) (*listing, error) {
	if r.format != nil {
		return r.format.list(ctx, r)
	}
	at := slices.IndexFunc(tableFormats, func(f tableFormat) bool { return f.name == r.before.Format() || f.owns(r.source.Path) })
	if at < 0 {
		files, root, err := r.openRoot(ctx)
		if err != nil {
			return nil, err
		}
		if at = slices.IndexFunc(tableFormats, func(f tableFormat) bool { return f.holds(files, root) }); at < 0 {
			return listParquet(files, root, r.known())
		}
	}
	started := tableFormats[at].start()
	found, err := started.list(ctx, r)
	if err == nil {
		r.format = started
	}
	return found, err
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
