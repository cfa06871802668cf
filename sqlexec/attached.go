package sqlexec

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/fault"
	"tarn/internal/row"
	"tarn/internal/schema"
	"tarn/internal/sqltext"
	"tarn/lake"
	"tarn/sqlexec/internal/duck"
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

// inspectedFiles bounds the footers that one statement holds.
const inspectedFiles = 1000

// Inspect reads the files' footers, and sets their Rows and Shape.
func (e *Executor) Inspect(ctx context.Context, files []*lake.AttachedFile) error {
	for chunk := range slices.Chunk(files, inspectedFiles) {
		for _, some := range e.pieces(chunk) {
			if err := e.withFooters(ctx, some, func(s *session, copies localCopies) error { return s.inspect(ctx, some, copies) }); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *Executor) withFooters(ctx context.Context, files []*lake.AttachedFile, use func(*session, localCopies) error) error {
	return e.replica.withSession(func(s *session) error {
		return e.withCopies(ctx, files, func(copies localCopies) error { return use(s, copies) })
	})
}

func (s *session) inspect(ctx context.Context, files []*lake.AttachedFile, copies localCopies) error {
	byPath := map[string]*lake.AttachedFile{}
	for _, file := range files {
		byPath[copies.pathOf(file)] = file
	}
	query := fmt.Sprintf(`SELECT file_name, any_value(num_rows), md5(list([name, duckdb_type, field_id::VARCHAR, num_children::VARCHAR] ORDER BY column_id)::VARCHAR)
			FROM parquet_schema(%[1]s) JOIN parquet_file_metadata(%[1]s) USING (file_name) WHERE column_id > 0 GROUP BY file_name`, copies.list(files))
	err := s.Each(ctx, query, nil, func(fields []byte) error {
		path := string(row.At(fields, 0))
		if file := byPath[path]; file != nil {
			file.Rows, file.Shape = row.Int(row.At(fields, 1)), string(row.At(fields, 2))
			delete(byPath, path)
		}
		return nil
	})
	if err != nil {
		return err
	}
	for _, file := range byPath {
		return fault.Bad(fault.StateBadData, "%s cannot be read as a Parquet file with columns", file.Path)
	}
	return nil
}

func (c localCopies) list(files []*lake.AttachedFile) string {
	return (&branch{files: files}).listOf("VARCHAR", func(file *lake.AttachedFile) any { return unglobbed.Replace(c.pathOf(file)) })
}

// ShapeOf describes the shape of a file that has been inspected.
func (e *Executor) ShapeOf(ctx context.Context, file *lake.AttachedFile) (shape *lake.Shape, err error) {
	files := []*lake.AttachedFile{file}
	shape = &lake.Shape{Digest: file.Shape, Names: map[int]string{}}
	var allNull []bool
	if shape.Columns, allNull, err = e.columnsOf(ctx, files); err != nil {
		return nil, err
	}
	// Without a name, a column that has no type is as if the file lacked it.
	for i := range shape.Columns {
		if allNull[i] {
			shape.Columns[i].Name = ""
		}
	}
	return shape, e.withFooters(ctx, files, func(s *session, copies localCopies) error {
		return s.Each(ctx, "SELECT field_id, name FROM parquet_schema("+copies.list(files)+") WHERE field_id IS NOT NULL AND column_id > 0", nil, func(fields []byte) error {
			shape.Names[int(row.Int(row.At(fields, 0)))] = string(row.At(fields, 1))
			return nil
		})
	})
}

// ColumnsOf returns every column of the files, with a type that holds the values of all.
func (e *Executor) ColumnsOf(ctx context.Context, files []*lake.AttachedFile) ([]schema.Field, error) {
	columns, _, err := e.columnsOf(ctx, files)
	return columns, err
}

func (e *Executor) columnsOf(ctx context.Context, files []*lake.AttachedFile) (columns []schema.Field, allNull []bool, err error) {
	err = e.withFooters(ctx, files, func(s *session, copies localCopies) error {
		rows, err := s.Query(ctx, "FROM read_parquet("+copies.list(files)+", hive_partitioning = false, union_by_name = true) LIMIT 0", nil)
		if err == nil {
			columns, allNull = rows.StoredColumns()
			rows.Close()
		}
		return err
	})
	return columns, allNull, err
}
