package attach

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"tarn/internal/base/schema"
	"tarn/lake"
)

// describe finds the shapes of the files, which have been inspected, and the columns of a directory.
func (l *listing) describe(ctx context.Context, reader FileReader, old *schema.Table, key []string,
	known []*lake.Shape) (shapes []*lake.Shape, err error) {
	var samples []*lake.AttachedFile
	for _, file := range l.files {
		matches := func(shape *lake.Shape) bool { return shape.Digest == file.Shape }
		if slices.ContainsFunc(shapes, matches) {
			continue
		}
		var shape *lake.Shape
		if at := slices.IndexFunc(known, matches); at >= 0 {
			shape = known[at]
		} else if shape, err = reader.ShapeOf(ctx, file); err != nil {
			return nil, err
		}
		shapes, samples = append(shapes, shape), append(samples, file)
	}
	switch {
	case l.deltaVersion != nil:
		return shapes, nil
	case len(shapes) == 0:
		l.columns = old.Fields()
	case len(shapes) == 1 && !slices.ContainsFunc(shapes[0].Columns, func(column schema.Field) bool { return column.Name == "" }):
		l.columns = slices.Clone(shapes[0].Columns)
	default:
		if l.columns, err = reader.ColumnsOf(ctx, samples); err != nil {
			return nil, fmt.Errorf("the files' columns do not fit one table: %w", err)
		}
	}
	l.arrangeColumns(old)
	return shapes, l.correctTypes(old, key, shapes, samples)
}

// arrangeColumns keeps the order and the spelling that a directory's columns already have.
func (l *listing) arrangeColumns(old *schema.Table) {
	for _, column := range l.partitionColumns() {
		if !slices.ContainsFunc(l.columns, func(inFile schema.Field) bool { return schema.Fold(inFile.Name) == schema.Fold(column.Name) }) {
			l.columns = append(l.columns, column)
		}
	}
	place := func(column schema.Field) int {
		if position, has := old.ColumnIndex([]byte(column.Name)); has {
			return position
		}
		return len(old.Columns)
	}
	slices.SortStableFunc(l.columns, func(a, b schema.Field) int { return place(a) - place(b) })
	for i, column := range l.columns {
		if position := place(column); position < len(old.Columns) {
			column.Name = old.Columns[position].Name
		}
		l.columns[i], l.origins = column, append(l.origins, schema.Origin{Name: column.Name})
	}
}

// evolve returns the definition for the listing's columns, which is old if they are the same. It
// reports whether the rows that are in the index still mean what they did.
func (l *listing) evolve(old *schema.Table, before, next *lake.Attachment) (table *schema.Table, rowsHold bool, err error) {
	// successors maps an old column's position to its new one, by how it is found in the files.
	successors := make([]int, len(old.Columns))
	for i, origin := range before.Origins {
		successors[i] = slices.IndexFunc(l.origins, func(other schema.Origin) bool { return other.Name == origin.Name })
	}
	key := old.KeyNames()
	for part, position := range old.Key {
		if successors[position] >= 0 {
			key[part] = l.columns[successors[position]].Name
		}
	}
	fresh, err := schema.NewAttached(old.Name, l.columns, key, old.Source)
	if err != nil {
		return nil, false, err
	}
	table, rowsHold = old.Clone(), true
	table.Columns, table.Key = nil, fresh.Key
	for i, column := range fresh.Columns {
		from := slices.Index(successors, i)
		if from >= 0 && old.Columns[from].Type.Equal(column.Type) && reflect.DeepEqual(before.Origins[from], l.origins[i]) &&
			(i == 0 || table.Columns[i-1].ID < old.Columns[from].ID) {
			column.ID = old.Columns[from].ID
			table.Columns = append(table.Columns, column)
			continue
		}
		table.AddColumn(column)
		rowsHold = rowsHold && !slices.Contains(table.Key, i) && !keptFilesHave(next, l.origins[i])
	}
	if reflect.DeepEqual(table.Columns, old.Columns) {
		return old, true, nil
	}
	table.Revision++
	table.StartLayout(old)
	return table, rowsHold, nil
}

func keptFilesHave(attached *lake.Attachment, origin schema.Origin) bool {
	return slices.ContainsFunc(attached.Files, func(file *lake.AttachedFile) bool {
		shape := attached.Shape(file)
		return file.First != 0 && (file.PartitionValue(origin) != nil || origin.Find(shape.Columns, shape.Names) >= 0)
	})
}
