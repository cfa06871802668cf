package sqlexec

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/schema"
	"tarn/lake"
	"tarn/lake/s3"
	"tarn/sqlexec/duck"
)

// localCopies says where DuckDB finds the files that lie in a bucket.
type localCopies map[string]string

func (c localCopies) pathOf(file *lake.AttachedFile) string {
	if inBucket(file) {
		return c[file.Path]
	}
	return file.Path
}

func inBucket(file *lake.AttachedFile) bool { return s3.IsURL(file.Path) }

// withCopies keeps a copy of each file that lies in a bucket while use runs.
func (e *Executor) withCopies(ctx context.Context, files []*lake.AttachedFile, use func(localCopies) error) error {
	if !slices.ContainsFunc(files, inBucket) {
		return use(nil)
	}
	files = slices.DeleteFunc(slices.Clone(files), func(file *lake.AttachedFile) bool { return !inBucket(file) })
	copies, release, err := e.config.Buckets.Pin(ctx, e.life, files)
	if err != nil {
		return err
	}
	defer release()
	err = use(copies)
	if cause := (*duck.Error)(nil); errors.As(err, &cause) {
		for url, local := range copies {
			cause.Message = strings.ReplaceAll(cause.Message, local, url)
		}
	}
	return err
}

// pieces groups files so that the copies of each group leave half the cache to other statements.
func (e *Executor) pieces(files []*lake.AttachedFile) (groups [][]*lake.AttachedFile) {
	var bytes int64
	for _, file := range files {
		if bytes += file.Bytes; groups == nil || inBucket(file) && bytes > e.config.Buckets.Room()/2 {
			groups, bytes = append(groups, nil), file.Bytes
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], file)
	}
	return groups
}

// scanInPieces hands read queries that together give the rows with these IDs.
func (s *session) scanInPieces(ctx context.Context, table *schema.Table, attached *lake.Attachment, ids *roaring64.Bitmap, read func(query string) error) error {
	e, piece := s.instance.executor, *attached
	wanted := slices.DeleteFunc(slices.Clone(attached.Files), func(file *lake.AttachedFile) bool { return !file.IDs().Intersects(ids) })
	for _, piece.Files = range e.pieces(wanted) {
		scan := newFileScan(table, &piece, ids)
		if err := scan.settle(e.withCopies(ctx, scan.files, func(copies localCopies) error { return read(scan.sql(copies)) })); err != nil {
			return err
		}
	}
	return nil
}
