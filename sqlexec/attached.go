package sqlexec

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/fault"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/internal/base/sqltext"
	"tarn/lake"
	"tarn/sqlexec/duck"
)

// FilesChanged means that an attached table's files are not what they were at its commit. Nothing
// was done, and a refresh lets the statement run again.
type FilesChanged struct {
	Table *schema.Table
	Path  string
}

func (c *FilesChanged) Error() string {
	return fmt.Sprintf("the file %s of attached table %q has changed or gone; try again when its writer is done", c.Path, c.Table.Name)
}

func (c *FilesChanged) Unwrap() error { return errFilesChanged }

var errFilesChanged = fault.New(fault.Unavailable, fault.StateUnavailable, "attached files have changed")

// settle follows the reading of the files, whose outcome stands only if they were as recorded
// throughout (X5). The copy of an object was checked when it was made.
func (scan *fileScan) settle(outcome error) error {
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
		return forbidden("the files of attached table %q are outside the directories that --allow-attach names", scan.table.Name)
	}
	return outcome
}

func readsInPlace(table *schema.Table) bool { return table.Source != nil && !table.Source.Copy }

// scanVariable holds the query that stands for a table that is read in place. It belongs to one
// session, so each statement reads the files of its own commit, and declaring a view reads none.
func scanVariable(table *schema.Table) string { return fmt.Sprintf("table_%d", table.ID) }

func describeInPlace(table *schema.Table) string {
	return fmt.Sprintf("CREATE VIEW %s AS FROM query(coalesce(getvariable('%s'), %s))", hidden(table, ""), scanVariable(table), sqltext.Quote(noRows(table)))
}

// withScans lets use read the tables that are read in place.
func (s *session) withScans(ctx context.Context, scans []*fileScan, use func(*session) error) error {
	var files []*lake.AttachedFile
	for _, scan := range scans {
		files = append(files, scan.files...)
	}
	err := s.instance.executor.withCopies(ctx, files, func(copies localCopies) error {
		for _, scan := range scans {
			s.variables = append(s.variables, scanVariable(scan.table))
			if err := s.Exec("SET VARIABLE " + scanVariable(scan.table) + " = " + sqltext.Quote(scan.sql(copies))); err != nil {
				return err
			}
		}
		return use(s)
	})
	for _, scan := range scans {
		err = scan.settle(err)
	}
	return err
}

// ReadAttached visits the rows with these IDs.
func (e *Executor) ReadAttached(ctx context.Context, table *schema.Table, attached *lake.Attachment, ids *roaring64.Bitmap, visit lake.Visitor) error {
	return e.replica.withSession(func(s *session) error {
		return s.scanInPieces(ctx, table, attached, ids, func(query string) error {
			return s.Each(ctx, "SELECT "+rowID+", * EXCLUDE ("+rowID+") FROM ("+query+")", nil, func(fields []byte) error {
				id, fields := row.Next(fields)
				return visit(schema.RowID(row.Int(id)), fields)
			})
		})
	})
}

// Copy brings the executor's copy of a table up to date, while its files are still there.
func (e *Executor) Copy(ctx context.Context, table schema.TableID) error {
	head := e.store.Head()
	if head.Table(table) == nil {
		return nil
	}
	_, err := e.inReplica(ctx, head.Catalog, []schema.TableID{table}, "", readOnly, func(*session) error { return nil })
	return err
}
