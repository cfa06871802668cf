package attach

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/lake"
	"tarn/lake/filetype"
)

// inspect reads the footers of the added files, and returns the shapes of all, of which some may be known.
func inspect(ctx context.Context, reader FileReader, added, all []*lake.AttachedFile, known []*lake.Shape) (shapes []*lake.Shape, err error) {
	if err := reader.Inspect(ctx, added); err != nil {
		return nil, err
	}
	for _, file := range all {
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
		shapes = append(shapes, shape)
	}
	return shapes, nil
}

// describe finds the columns of a directory.
func (l *listing) describe(ctx context.Context, r *refresh, shapes []*lake.Shape) (err error) {
	old, samples := r.old, make([]*lake.AttachedFile, len(shapes))
	for i, shape := range shapes {
		samples[i] = l.files[slices.IndexFunc(l.files, func(file *lake.AttachedFile) bool { return file.Shape == shape.Digest })]
	}
	switch {
	case len(shapes) == 0:
		l.columns = old.Fields()
	case len(shapes) == 1 && !slices.ContainsFunc(shapes[0].Columns, func(column schema.Field) bool { return column.Name == "" }):
		l.columns = slices.Clone(shapes[0].Columns)
	default:
		if l.columns, err = r.reader.ColumnsOf(ctx, samples); err != nil {
			return fmt.Errorf("the files' columns do not fit one table: %w", err)
		}
	}
	l.arrangeColumns(old, r.reads)
	return l.correctTypes(old, slices.Concat(r.key, old.KeyNames()), shapes, samples)
}

// arrangeColumns keeps the order and the spelling that a directory's columns already have.
func (l *listing) arrangeColumns(old *schema.Table, reads func(column string) bool) {
	for _, column := range l.partitionColumns() {
		if !slices.ContainsFunc(l.columns, func(inFile schema.Field) bool { return schema.Fold(inFile.Name) == schema.Fold(column.Name) }) {
			l.columns = append(l.columns, column)
		}
	}
	l.columns = slices.DeleteFunc(l.columns, func(column schema.Field) bool { return !reads(column.Name) })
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

// evolve returns the definition for these columns, which is old if they are the same. It
// reports whether the rows that are in the index still mean what they did.
func (l layout) evolve(old *schema.Table, before, next *lake.Attachment) (table *schema.Table, rowsHold bool, err error) {
	// successors maps an old column's position to its new one, by how it is found in the files.
	successors := make([]int, len(old.Columns))
	for i, origin := range before.Origins {
		successors[i] = slices.IndexFunc(l.origins, func(other schema.Origin) bool { return other.Name == origin.Name })
		// A source that was made again numbers its columns anew, so only their names carry over.
		if before.SourceID != next.SourceID {
			successors[i] = schema.Origin{Name: old.Columns[i].Name}.Find(l.columns, nil)
		}
	}
	key := old.KeyNames()
	for part, position := range old.Key {
		if successors[position] >= 0 {
			key[part] = l.columns[successors[position]].Name
		}
	}
	fresh, err := schema.NewAttached(old.Name, l.columns, key, old.External)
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
	table.MoveIndexes(func(position int) int {
		if next := successors[position]; next >= 0 && table.Columns[next].Type.Kind.CanBeKey() {
			return next
		}
		return -1
	})
	// Their values may have changed with the columns, and a new ID has them built anew.
	for i := range table.Indexes {
		table.Indexes[i].ID = 0
	}
	return table, rowsHold, nil
}

func keptFilesHave(attached *lake.Attachment, origin schema.Origin) bool {
	return slices.ContainsFunc(attached.Files, func(file *lake.AttachedFile) bool {
		shape := attached.Shape(file)
		return file.First != 0 && (file.PartitionValue(origin) != nil || origin.Find(shape.Columns, shape.Names) >= 0)
	})
}

// correctTypes corrects the types that DuckDB has chosen for a directory's columns, and refuses what
// it would round, or take on trust and fail on only when it reads a value. samples has a file of each shape.
func (l *listing) correctTypes(old *schema.Table, key []string, shapes []*lake.Shape, samples []*lake.AttachedFile) error {
	for i, field := range l.columns {
		c := column{name: field.Name}
		c.inKey = slices.ContainsFunc(key, func(name string) bool { return schema.Fold(name) == schema.Fold(c.name) })
		var parts []part
		for at, shape := range shapes {
			if position := l.origins[i].Find(shape.Columns, nil); position >= 0 {
				parts = append(parts, part{filetype.Of(shape, position), samples[at].Path})
			}
		}
		var before schema.Type
		if position, has := old.ColumnIndex([]byte(c.name)); has {
			before = old.Columns[position].Type
		}
		var err error
		if l.columns[i].Type, err = c.correct(field.Type, before, parts); err != nil {
			return err
		}
	}
	return nil
}

type column struct {
	name  string
	inKey bool
}

// part is a column, or a field in one, as the file at path has it.
type part struct {
	filetype.Type
	path string
}

// correct takes the type that DuckDB has chosen, and the one that the table has had, if any.
func (c column) correct(chosen, before schema.Type, parts []part) (corrected schema.Type, err error) {
	parts = slices.DeleteFunc(parts, part.IsNull)
	if corrected = chosen; !chosen.Kind.IsNested() {
		if corrected, err = c.correctLeaf(chosen, before, parts); err != nil {
			return corrected, err
		}
	}
	for _, p := range parts {
		if !fits(p.Kind, corrected.Kind) && (corrected.Kind != schema.Interval || !p.IsDuration()) {
			return corrected, c.errMisfit(p, corrected)
		}
	}
	corrected.Fields = slices.Clone(corrected.Fields)
	for i, field := range corrected.Fields {
		origin := schema.Origin{Name: field.Name}
		var inner []part
		for _, p := range parts {
			if position := origin.Find(p.Fields, nil); position >= 0 {
				inner = append(inner, part{p.Field(position), p.path})
			}
		}
		var fieldBefore schema.Type
		if position := origin.Find(before.Fields, nil); position >= 0 {
			fieldBefore = before.Fields[position].Type
		}
		if corrected.Fields[i].Type, err = c.correct(field.Type, fieldBefore, inner); err != nil {
			return corrected, err
		}
	}
	return corrected, nil
}

// correctLeaf corrects a type that loses what the files say. But a column keeps a type that it has had, since
// queries rely on it, while that is right for all the files.
func (c column) correctLeaf(chosen, before schema.Type, parts []part) (schema.Type, error) {
	keep := before.Kind == chosen.Kind
	if slices.ContainsFunc(parts, part.IsDuration) {
		// An INTERVAL cannot be in a key.
		return c.correctDuration(chosen, keep || c.inKey, parts)
	}
	for _, p := range parts {
		switch {
		case p.HasWideDecimal() && !keep:
			return chosen, fault.Unsupported("%s has a decimal of over 38 digits in column %q, which an attached table "+
				"would round; write it as text or with fewer digits, or copy the file in with tarn load", p.path, c.name)
		case chosen.Kind == schema.Decimal && p.Scale > chosen.Scale:
			return chosen, c.errMisfit(p, chosen)
		case chosen.Kind == schema.Float && (p.Kind == schema.Decimal || p.Kind.IsInteger() && p.Kind.Bits() > 16):
			return schema.Type{Kind: schema.Double}, nil
		case p.Kind == schema.Blob && slices.ContainsFunc(parts, part.IsGeometry):
			// Older writers leave WKB without an annotation.
			return p.Type.Type, nil
		}
	}
	if !keep && chosen.Kind == schema.Timestamp && slices.ContainsFunc(parts, part.IsOldTimestamp) {
		return schema.Type{Kind: schema.TimestampTZ}, nil
	}
	return chosen, nil
}

// correctDuration leaves durations as integers, if asked to, only while they have one unit.
func (c column) correctDuration(chosen schema.Type, keep bool, parts []part) (schema.Type, error) {
	first := parts[slices.IndexFunc(parts, part.IsDuration)]
	other := slices.IndexFunc(parts, func(p part) bool { return p.IsDuration() && p.Note() != first.Note() })
	bare := slices.IndexFunc(parts, func(p part) bool { return !p.IsDuration() && p.Kind != schema.Interval })
	switch {
	case keep && other < 0 && chosen.Kind != schema.Interval:
		return chosen, nil
	case bare >= 0:
		return chosen, badData("column %q is a duration in %s, and %s has it as %s, which has no unit",
			c.name, first.path, parts[bare].path, parts[bare].Type.Type)
	case c.inKey && other >= 0:
		return chosen, badData("the key column %q counts %s in %s and %s in %s; write one unit",
			c.name, first.Note(), first.path, parts[other].Note(), parts[other].path)
	}
	return schema.Type{Kind: schema.Interval}, nil
}

// roundedColumns names the columns in which some file has a decimal that is read as the nearest DOUBLE.
func roundedColumns(table *schema.Table, attached *lake.Attachment) (names []string) {
	for _, shape := range attached.Shapes {
		for position := range shape.Notes {
			if !filetype.Of(shape, position).HasWideDecimal() {
				continue
			}
			if at, has := table.ColumnIndex([]byte(shape.Columns[position].Name)); has {
				names = append(names, table.Columns[at].Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (c column) errMisfit(p part, others schema.Type) error {
	return badData("column %q is %s in other files, and %s has it as %s", c.name, others, p.path, p.Type.Type)
}

// fits reports whether every value of one kind has a meaning in another.
func fits(from, to schema.Kind) bool {
	isNumber := func(kind schema.Kind) bool {
		return kind <= schema.Decimal || kind == schema.Float || kind == schema.Double
	}
	isMoment := func(kind schema.Kind) bool {
		return kind == schema.Date || kind == schema.Timestamp || kind == schema.TimestampTZ
	}
	return from == to || isNumber(from) && isNumber(to) || isMoment(from) && isMoment(to) ||
		to == schema.Varchar || to == schema.JSON || from == schema.Varchar && to == schema.Blob
}
