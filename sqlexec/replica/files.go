package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/lake"
	"tarn/sqlexec/duck"
	"tarn/sqlexec/instance"
)

// Buckets downloads attached objects into one of Config.AttachDirs.
type Buckets interface {
	// Pin returns the path of each file's download, by its URL. They stay until release is called.
	Pin(ctx, life context.Context, files []*lake.AttachedFile) (paths map[string]string, release func(), err error)
	// Room is how many bytes can be pinned at once.
	Room() int64
}

// Files reads attached files with the replica's DuckDB.
type Files struct {
	holder  *instance.Holder
	life    context.Context
	buckets Buckets
}

// FilesChanged means that an attached table's files are not what they were at its commit. Nothing
// was done, and a refresh lets the statement run again.
type FilesChanged struct {
	Table *schema.Table
	Path  string
}

func (c *FilesChanged) Error() string {
	return fmt.Sprintf("the file %s of attached table %q has changed or gone; try again when its writer is done", c.Path, c.Table.Name)
}

func (c *FilesChanged) Unwrap() error {
	return fault.New(fault.Unavailable, fault.StateUnavailable, "attached files have changed")
}

// Transient reports whether a read of attached files that failed with err can start over.
func (*Files) Transient(err error) bool {
	return errors.As(err, new(*FilesChanged)) || errors.Is(err, instance.ErrReopened)
}

// verify follows the reading of the files, whose outcome stands only if they were as recorded
// throughout (X5). The download of an object was checked when it was made.
func (scan *fileScan) verify(outcome error) error {
	var replaced *lake.ReplacedError
	errors.As(outcome, &replaced)
	for _, file := range scan.files {
		if inBucket(file) {
			if replaced != nil && replaced.Path == file.Path {
				return &FilesChanged{scan.table, file.Path}
			}
		} else if info, err := os.Lstat(file.Path); err != nil || lake.StampOf(info) != file.Stamp {
			return &FilesChanged{scan.table, file.Path}
		}
	}
	var cause *duck.Error
	if errors.As(outcome, &cause) && cause.Class == "Permission" {
		return fault.Bad(fault.StateForbidden, "the files of attached table %q are outside the directories that --allow-attach names", scan.table.Name)
	}
	return outcome
}

func readsInPlace(table *schema.Table) bool { return table.External != nil && !table.External.Copy }

// scanVariable holds the query that stands for a table that is read in place or with an overlay. It belongs to one
// session, so each statement reads the files of its own commit, and declaring a view reads none.
func scanVariable(table *schema.Table) string {
	if table.Draft != 0 {
		return fmt.Sprintf("draft_%d", table.Draft)
	}
	return fmt.Sprintf("table_%d", table.ID)
}

func createInPlace(table *schema.Table) string {
	return fmt.Sprintf("CREATE VIEW %s AS FROM query(coalesce(getvariable('%s'), %s))", Copy(table), scanVariable(table), sqltext.Quote(noRows(table)))
}

// withScans lets use read the tables that are read in place.
func (f *Files) withScans(ctx context.Context, s *instance.Session, scans []*fileScan, use func(*instance.Session) error) error {
	var files []*lake.AttachedFile
	for _, scan := range scans {
		files = append(files, scan.files...)
	}
	err := f.withLocalPaths(ctx, files, func(paths localPaths) error {
		for _, scan := range scans {
			if err := s.SetVariable(scanVariable(scan.table), scan.sql(paths)); err != nil {
				return err
			}
		}
		return use(s)
	})
	for _, scan := range scans {
		err = scan.verify(err)
	}
	return err
}

// ReadAttached visits the rows with these IDs.
func (f *Files) ReadAttached(ctx context.Context, table *schema.Table, attached *lake.Attachment, ids *roaring64.Bitmap, visit lake.Visitor) error {
	return f.holder.WithSession("", func(s *instance.Session) error {
		return f.scanInPieces(ctx, table, attached, ids, func(query string) error {
			return eachWithID(ctx, s, "("+query+")", visit)
		})
	})
}

// ReadMatching visits the rows of some files for which a condition holds. Its caller vouches for the SQL.
func (f *Files) ReadMatching(ctx context.Context, table *schema.Table, attached *lake.Attachment, condition string, visit lake.Visitor) error {
	return f.holder.WithSession("", func(s *instance.Session) error {
		read := func(query string) error { return eachWithID(ctx, s, "("+query+") WHERE ("+condition+")", visit) }
		// A condition that is wrong is refused also while there are no rows.
		if err := read(noRows(table)); err != nil {
			return err
		}
		return f.scanInPieces(ctx, table, attached, attached.Live(), read)
	})
}

// eachWithID visits the rows of a relation that has a table's columns and the row ID.
func eachWithID(ctx context.Context, s *instance.Session, relation string, visit lake.Visitor) error {
	return s.Each(ctx, "SELECT "+rowID+", * EXCLUDE ("+rowID+") FROM "+relation, nil, func(fields []byte) error {
		id, fields := row.Next(fields)
		return visit(schema.RowID(row.Int(id)), fields)
	})
}

// localPaths says where DuckDB finds the files that lie in a bucket.
type localPaths map[string]string

func (c localPaths) pathOf(file *lake.AttachedFile) string { return cmp.Or(c[file.Path], file.Path) }

func inBucket(file *lake.AttachedFile) bool { return strings.HasPrefix(file.Path, "s3://") }

// withLocalPaths keeps a download of each file that lies in a bucket while use runs.
func (f *Files) withLocalPaths(ctx context.Context, files []*lake.AttachedFile, use func(localPaths) error) error {
	if !slices.ContainsFunc(files, inBucket) {
		return use(nil)
	}
	files = slices.DeleteFunc(slices.Clone(files), func(file *lake.AttachedFile) bool { return !inBucket(file) })
	if f.buckets == nil {
		return fault.New(fault.Forbidden, fault.StateForbidden, "%s is outside the prefixes that --allow-attach names", files[0].Path)
	}
	paths, release, err := f.buckets.Pin(ctx, f.life, files)
	if err != nil {
		return err
	}
	defer release()
	err = use(paths)
	if cause := (*duck.Error)(nil); errors.As(err, &cause) {
		for url, local := range paths {
			cause.Message = strings.ReplaceAll(cause.Message, local, url)
		}
	}
	return err
}

// pieceFiles bounds the footers that one statement holds.
const pieceFiles = 1000

// pieces groups files so that the downloads of each group leave half the cache to other statements.
func (f *Files) pieces(files []*lake.AttachedFile) (groups [][]*lake.AttachedFile) {
	var bytes int64
	for _, file := range files {
		bytes += file.Bytes
		if groups == nil || len(groups[len(groups)-1]) == pieceFiles || inBucket(file) && f.buckets != nil && bytes > f.buckets.Room()/2 {
			groups, bytes = append(groups, nil), file.Bytes
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], file)
	}
	return groups
}

// scanInPieces hands read queries that together give the rows with these IDs.
func (f *Files) scanInPieces(ctx context.Context, table *schema.Table, attached *lake.Attachment, ids *roaring64.Bitmap, read func(query string) error) error {
	piece := *attached
	if ids.IsEmpty() {
		return nil
	}
	var wanted []*lake.AttachedFile
	lowest := ids.Minimum()
	for _, file := range attached.Files {
		if uint64(file.First)+uint64(file.Rows) > lowest && file.IDs().Intersects(ids) {
			wanted = append(wanted, file)
		}
	}
	for _, piece.Files = range f.pieces(wanted) {
		scan := newFileScan(table, &piece, ids)
		err := f.withLocalPaths(ctx, scan.files, func(paths localPaths) error { return read(scan.sql(paths)) })
		if err := scan.verify(err); err != nil {
			return err
		}
	}
	return nil
}
