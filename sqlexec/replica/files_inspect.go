package replica

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"tarn/internal/base/arrowmeta"
	"tarn/internal/base/fault"
	"tarn/internal/base/parquetmeta"
	"tarn/internal/base/row"
	"tarn/internal/base/schema"
	"tarn/lake"
	"tarn/lake/filetype"
	"tarn/sqlexec/duck"
	"tarn/sqlexec/instance"
)

// Inspect reads the files' footers, and sets their Rows and Shape. A file whose Rows it changes loses its IDs.
func (f *Files) Inspect(ctx context.Context, files []*lake.AttachedFile) error {
	for _, some := range f.pieces(files) {
		if err := f.inspect(ctx, some); err != nil {
			return err
		}
	}
	return nil
}

// inspect halves the files until it has found the first that is refused.
func (f *Files) inspect(ctx context.Context, files []*lake.AttachedFile) error {
	err := f.withFooters(ctx, files, func(s *instance.Session, paths localPaths) error {
		return readFooters(ctx, s, files, paths)
	})
	if kind, _ := fault.Classify(err); err == nil || kind != fault.Invalid || len(files) == 1 {
		return err
	}
	half := len(files) / 2
	if first := f.inspect(ctx, files[:half]); first != nil {
		return first
	}
	return cmp.Or(f.inspect(ctx, files[half:]), err)
}

func (f *Files) withFooters(ctx context.Context, files []*lake.AttachedFile, use func(*instance.Session, localPaths) error) error {
	return f.holder.WithSession("", func(s *instance.Session) error {
		return f.withLocalPaths(ctx, files, func(paths localPaths) error { return use(s, paths) })
	})
}

func readFooters(ctx context.Context, s *instance.Session, files []*lake.AttachedFile, paths localPaths) error {
	// DuckDB is asked about one file of each likeness.
	var samples []*lake.AttachedFile
	var durations []map[string][]arrowmeta.Unit
	byLikeness, sampleOf := map[[sha256.Size]byte]*lake.AttachedFile{}, make([]*lake.AttachedFile, len(files))
	for i, file := range files {
		footer, err := paths.footerOf(file, true)
		if err != nil {
			return err
		}
		if footer.Rows != file.Rows {
			file.Rows, file.First = footer.Rows, 0
		}
		if byLikeness[footer.Likeness] == nil {
			byLikeness[footer.Likeness], samples, durations = file, append(samples, file), append(durations, footer.Durations)
		}
		sampleOf[i] = byLikeness[footer.Likeness]
	}
	digests, err := schemaDigests(ctx, s, samples, paths)
	if err != nil && len(files) == 1 {
		return blame(files[0], err)
	} else if err != nil {
		return err
	}
	for i, file := range samples {
		digest, has := digests[paths.pathOf(file)]
		if !has {
			return fault.Bad(fault.StateBadData, "%s cannot be read as a Parquet file with columns", file.Path)
		}
		sum := sha256.Sum256(fmt.Appendf(nil, "%s %q", digest, durations[i]))
		file.Shape = fmt.Sprintf("%s%x", filetype.DigestPrefix, sum[:16])
	}
	for i, file := range files {
		file.Shape = sampleOf[i].Shape
	}
	return nil
}

// footerOf can verify the pages too, which DuckDB does not.
func (c localPaths) footerOf(file *lake.AttachedFile, verify bool) (*parquetmeta.Footer, error) {
	opened, err := os.Open(c.pathOf(file))
	if err != nil {
		return nil, fault.Bad(fault.StateBadData, "%w", err)
	}
	defer func() { _ = opened.Close() }()
	content := io.NewSectionReader(opened, 0, file.Bytes)
	footer, err := parquetmeta.ReadFooter(content, math.MaxInt32)
	if err == nil && verify {
		err = footer.VerifyPages(content)
	}
	if err == nil {
		return footer, nil
	}
	if info, _ := opened.Stat(); !inBucket(file) && info != nil && lake.StampOf(info) != file.Stamp {
		return nil, &lake.ReplacedError{Path: file.Path}
	}
	return nil, fmt.Errorf("%s: %w", file.Path, err)
}

// isOldTimestamp is a condition on a row of parquet_schema.
const isOldTimestamp = `coalesce(converted_type LIKE 'TIMESTAMP%%' AND logical_type IS NULL, false)`

// schemaDigests goes by the paths that DuckDB is given.
func schemaDigests(ctx context.Context, s *instance.Session, files []*lake.AttachedFile, paths localPaths) (map[string]string, error) {
	const query = `SELECT file_name, md5(list([name, duckdb_type, field_id::VARCHAR, num_children::VARCHAR,
			precision::VARCHAR, (type = 'INT96')::VARCHAR, ` + isOldTimestamp + `::VARCHAR]
		ORDER BY column_id)::VARCHAR) FROM parquet_schema(%s) WHERE column_id > 0 GROUP BY file_name`
	digests := map[string]string{}
	err := s.Each(ctx, fmt.Sprintf(query, paths.list(files)), nil, func(fields []byte) error {
		digests[string(row.At(fields, 0))] = string(row.At(fields, 1))
		return nil
	})
	return digests, err
}

// blame names the file whose schema DuckDB refuses, which its own errors do not.
func blame(file *lake.AttachedFile, err error) error {
	var cause *duck.Error
	if !errors.As(err, &cause) {
		return err
	}
	if strings.Contains(cause.Message, "MAP_KEY_VALUE requires two children") {
		return fault.Unsupported("%s has a map of keys without values, which an attached table cannot read; "+
			"copy it in with tarn load", file.Path)
	}
	cause.Message = file.Path + ": " + cause.Message
	return err
}

func (c localPaths) list(files []*lake.AttachedFile) string {
	return listOf(files, "VARCHAR", func(file *lake.AttachedFile) any { return unglobbed.Replace(c.pathOf(file)) })
}

// ShapeOf describes the shape of a file that has been inspected.
func (f *Files) ShapeOf(ctx context.Context, file *lake.AttachedFile) (shape *lake.Shape, err error) {
	files := []*lake.AttachedFile{file}
	shape = &lake.Shape{Digest: file.Shape, Names: map[int]string{}, Notes: map[int][]string{}}
	var allNull []bool
	if shape.Columns, allNull, err = f.columnsOf(ctx, files); err != nil {
		return nil, err
	}
	// Without a name, a column that has no type is as if the file lacked it.
	for i := range shape.Columns {
		if allNull[i] {
			shape.Columns[i].Name = ""
		}
	}
	return shape, f.withFooters(ctx, files, func(s *instance.Session, paths localPaths) error {
		footer, err := paths.footerOf(file, false)
		if err != nil {
			return err
		}
		columns, err := readSchema(ctx, s, paths.list(files), shape.Names)
		for position, column := range columns {
			if notes := filetype.Notes(column.leaves, footer.Durations[column.name]); notes != nil {
				shape.Notes[position] = notes
			}
		}
		return err
	})
}

// parquetColumn is a field at the top of a Parquet schema.
type parquetColumn struct {
	name   string
	leaves []filetype.Leaf
}

// readSchema returns the columns of a file, and adds its field IDs to names.
func readSchema(ctx context.Context, s *instance.Session, list string, names map[int]string) (columns []parquetColumn, err error) {
	const query = `SELECT name, field_id, coalesce(num_children, 0), type, duckdb_type, coalesce(precision, 0),
		` + isOldTimestamp + `::BIGINT FROM parquet_schema(%s) WHERE column_id > 0 ORDER BY column_id`
	// The tree comes as a list, in which each node counts its children. lacking counts the nodes that
	// the last column has yet to get.
	var lacking int64
	err = s.Each(ctx, fmt.Sprintf(query, list), nil, func(fields []byte) error {
		name, id, children := string(row.At(fields, 0)), row.At(fields, 1), row.Int(row.At(fields, 2))
		if id != nil {
			names[int(row.Int(id))] = name
		}
		if lacking == 0 {
			columns, lacking = append(columns, parquetColumn{name: name}), 1
		}
		if lacking += children - 1; children == 0 {
			column := &columns[len(columns)-1]
			column.leaves = append(column.leaves, filetype.Leaf{
				PhysicalType: string(row.At(fields, 3)), DuckType: string(row.At(fields, 4)),
				Precision: row.Int(row.At(fields, 5)), OldTimestamp: row.Int(row.At(fields, 6)) != 0,
			})
		}
		return nil
	})
	return columns, err
}

// ColumnsOf returns every column of the files, with a type that holds the values of all.
func (f *Files) ColumnsOf(ctx context.Context, files []*lake.AttachedFile) ([]schema.Field, error) {
	columns, _, err := f.columnsOf(ctx, files)
	return columns, err
}

func (f *Files) columnsOf(ctx context.Context, files []*lake.AttachedFile) (columns []schema.Field, allNull []bool, err error) {
	err = f.withFooters(ctx, files, func(s *instance.Session, paths localPaths) error {
		rows, err := s.Query(ctx, "FROM read_parquet("+paths.list(files)+", hive_partitioning = false, union_by_name = true) LIMIT 0", nil)
		if err == nil {
			columns, allNull = rows.StoredColumns()
			rows.Close()
		}
		return err
	})
	return columns, allNull, err
}
