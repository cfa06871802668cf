package attach

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/lake"
)

// layout is some columns, and how each is found in the files.
type layout struct {
	columns []schema.Field
	origins []schema.Origin
}

// pick returns the named columns, each once. option names the user's list in an error.
func (l layout) pick(option string, names []string) (picked layout, err error) {
	for i, name := range names {
		at := schema.Origin{Name: name}.Find(l.columns, nil)
		if at < 0 {
			return picked, fault.Bad(fault.StateUndefinedColumn, "%s: the source has no column %q", option, fault.Excerpt(name))
		}
		if !hasName(names[:i], name) {
			picked.columns, picked.origins = append(picked.columns, l.columns[at]), append(picked.origins, l.origins[at])
		}
	}
	return picked, nil
}

// selection is the part of a source that a table serves.
type selection struct {
	source *schema.External
	where  condition
}

// checkOptions returns the options as they are stored: a choice of columns includes those that a key needs.
func checkOptions(source schema.External, key []string) (schema.External, error) {
	needed := slices.Clone(key)
	if source.VersionColumn != "" {
		if len(key) == 0 {
			return source, fault.Bad(fault.StateBadParameter, "version_column chooses among the rows of one key, so it needs a key")
		}
		needed = append(needed, source.VersionColumn)
	}
	if len(source.Columns) > 0 {
		needed = slices.DeleteFunc(needed, func(name string) bool { return hasName(source.Columns, name) })
		source.Columns = append(needed, source.Columns...)
	}
	_, err := parseCondition(source.Where)
	return source, err
}

// reads reports whether a column is served or tested. The others may have any type.
func (s selection) reads(column string) bool {
	return len(s.source.Columns) == 0 || hasName(s.source.Columns, column) || hasName(s.where.columns, column)
}

// narrow returns the columns that are served, and those whose values decide which rows are.
func (s selection) narrow(all layout) (served, deciding layout, err error) {
	if served = all; len(s.source.Columns) > 0 {
		if served, err = all.pick("columns", s.source.Columns); err != nil {
			return served, deciding, err
		}
	}
	var names []string
	if name := s.source.VersionColumn; name != "" {
		version, err := served.pick("version_column", []string{name})
		if err != nil {
			return served, deciding, err
		}
		if kind := version.columns[0].Type; !kind.Kind.CanBeKey() {
			return served, deciding, fault.Unsupported("version_column: %q has the type %s, which has no order; choose a number, a time or text", name, kind)
		}
		names = append(names, name)
	}
	deciding, err = all.pick("where", append(names, s.where.columns...))
	return served, deciding, err
}

// digest changes with a column's type or origin. It is empty for no columns.
func (l layout) digest() string {
	if len(l.columns) == 0 {
		return ""
	}
	text, _ := json.Marshal([]any{l.columns, l.origins}) // These are stored as JSON too.
	return fmt.Sprintf("%.16x", sha256.Sum256(text))
}

// exclude notes, in each of these files that has no row IDs yet, the rows that fail the condition.
func (s selection) exclude(ctx context.Context, reader FileReader, files []*lake.AttachedFile, tested layout, shapes []*lake.Shape) error {
	if s.where.sql == "" {
		return nil
	}
	files = slices.DeleteFunc(slices.Clone(files), func(file *lake.AttachedFile) bool { return file.First != 0 })
	scan := newScan(s.source.Path, tested, shapes, files)
	excluded := make([]*roaring64.Bitmap, len(files))
	for i := range files {
		excluded[i] = roaring64.New()
	}
	err := scan.each(ctx, reader, s.where.sql, func(file int, position uint64, _ []byte) error {
		excluded[file].Add(position)
		return nil
	})
	if kind, _ := fault.Classify(err); err != nil && kind == fault.Invalid {
		return fmt.Errorf("where: %w", err)
	} else if err != nil {
		return err
	}
	for i, file := range files {
		excluded[i].Flip(0, uint64(file.Rows))
		file.Excluded = lake.NewPositions(excluded[i])
	}
	return nil
}

// warningOf returns advice for a table whose keys repeat, or "".
func warningOf(source *schema.External, duplicateKeys int64) string {
	if duplicateKeys == 0 || source.VersionColumn != "" {
		return ""
	}
	return "keys repeat, and the row in the last file counts, which a backfill or a rewrite can change; " +
		"attach with --version-column to have the highest value of a column decide"
}
