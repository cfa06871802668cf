package attach

import (
	"context"
	"sort"

	"tarn/internal/base/schema"
	"tarn/lake"
)

// scan reads some columns of files before they are a table's, under row IDs of its own.
type scan struct {
	table *schema.Table
	files *lake.Attachment
}

// newScan takes files that have been inspected. name is for errors.
func newScan(name string, read layout, shapes []*lake.Shape, files []*lake.AttachedFile) scan {
	s := scan{&schema.Table{Name: name}, &lake.Attachment{Origins: read.origins, Shapes: shapes}}
	for _, column := range read.columns {
		s.table.Columns = append(s.table.Columns, schema.Column{Name: column.Name, Type: column.Type})
	}
	next := schema.RowID(1)
	for _, file := range files {
		s.files.Files = append(s.files.Files, &lake.AttachedFile{
			Path: file.Path, Stamp: file.Stamp, Partition: file.Partition, Shape: file.Shape, Rows: file.Rows, First: next,
		})
		next += schema.RowID(file.Rows)
	}
	return s
}

// each visits, in any order, the rows for which a condition in SQL holds. file is an index.
func (s scan) each(ctx context.Context, reader FileReader, where string, visit func(file int, position uint64, fields []byte) error) error {
	files := s.files.Files
	return reader.ReadMatching(ctx, s.table, s.files, where, func(id schema.RowID, fields []byte) error {
		file := sort.Search(len(files), func(i int) bool { return files[i].First > id }) - 1
		return visit(file, uint64(id-files[file].First), fields)
	})
}
