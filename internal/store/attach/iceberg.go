package attach

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"

	"tarn/internal/base/fault"
	"tarn/lake"
	"tarn/lake/iceberg"
)

// icebergTable remembers a table's manifests, so that a refresh reads only those that are new.
type icebergTable struct {
	// These are as of the last listing.
	version   metadataVersion
	columns   []iceberg.Column
	manifests map[string]*iceberg.Manifest
	// paths has those of the data files, and last is the file with the highest rank.
	paths map[string]struct{}
	last  icebergFile
}

// icebergFile is a data file during one refresh.
type icebergFile struct {
	*lake.AttachedFile
	entry *iceberg.File
	// pending lists the deletes that Deleted does not have yet.
	pending []*iceberg.Delete
}

// byCommit goes by the files' own times within a commit, and in version 1, which has no sequence numbers.
func byCommit(a, b icebergFile) int {
	if order := cmp.Or(cmp.Compare(a.entry.Sequence, b.entry.Sequence), cmp.Compare(a.Modified, b.Modified)); order != 0 {
		return order
	}
	return compareNames(a.Path, b.Path)
}

func (t *icebergTable) list(ctx context.Context, r *refresh) (*listing, error) {
	source, err := openIceberg(ctx, r, t.version)
	if err != nil {
		return nil, err
	} else if source == nil {
		return &listing{Revision: r.before.Revision, extends: true}, nil
	}
	columns, err := source.Columns(r.reads)
	if err != nil {
		return nil, err
	}
	manifests, err := source.Manifests(source.read, t.manifests)
	if err != nil {
		return nil, err
	}
	found := &listing{Revision: lake.Revision{IcebergSnapshot: new(source.ID)}, sourceID: source.TableUUID(), layout: layoutOf(columns)}
	deletes := iceberg.DeletesOf(manifests)
	var files []icebergFile
	sameTable := r.inStep && found.sourceID == r.before.SourceID && reflect.DeepEqual(columns, t.columns)
	if added, onlyAdds := t.addedTo(manifests); onlyAdds && sameTable {
		if files, err = source.filesOf(ctx, added, deletes, nil); err != nil {
			return nil, err
		}
		found.extends = len(files) == 0 || t.last.entry == nil || byCommit(t.last, files[0]) < 0
	}
	if !found.extends {
		if files, err = source.filesOf(ctx, manifests, deletes, r.known()); err != nil {
			return nil, err
		}
		t.paths, t.last = make(map[string]struct{}, len(files)), icebergFile{}
	}
	for _, file := range files {
		if _, twice := t.paths[file.Path]; twice {
			return nil, badData("the Iceberg table lists %s twice", file.Path)
		}
		t.paths[file.Path], t.last, found.files = struct{}{}, file, append(found.files, file.AttachedFile)
	}
	t.version, t.columns, t.manifests = source.version, columns, make(map[string]*iceberg.Manifest, len(manifests))
	for _, manifest := range manifests {
		t.manifests[manifest.Path] = manifest
	}
	found.complete = func(shapes []*lake.Shape) error {
		if err := completeFiles(files, columns, shapes); err != nil {
			return err
		}
		return source.applyDeletes(ctx, files, shapes)
	}
	return found, nil
}

// addedTo returns the manifests that are new, and whether all that has happened is that they add data files.
func (t *icebergTable) addedTo(manifests []*iceberg.Manifest) (added []*iceberg.Manifest, onlyAdds bool) {
	kept := map[string]bool{}
	for _, manifest := range manifests {
		if t.manifests[manifest.Path] != nil && !kept[manifest.Path] {
			kept[manifest.Path] = true
		} else if added = append(added, manifest); len(manifest.Deletes) > 0 {
			return nil, false
		}
	}
	return added, len(kept) == len(t.manifests)
}

func layoutOf(columns []iceberg.Column) (l layout) {
	for _, column := range columns {
		l.columns, l.origins = append(l.columns, column.Field), append(l.origins, column.Origin)
	}
	return l
}

// filesOf returns the data files of some manifests, in order of rank.
func (s *icebergSource) filesOf(ctx context.Context, manifests []*iceberg.Manifest, deletes *iceberg.Deletes,
	known map[string]*lake.AttachedFile) ([]icebergFile, error) {
	var count int
	for _, manifest := range manifests {
		count += len(manifest.Files)
	}
	s.expect(ctx, count)
	files := make([]icebergFile, 0, count)
	for _, manifest := range manifests {
		for i := range manifest.Files {
			entry := &manifest.Files[i]
			file, err := s.stat(entry.Path)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return nil, err
			}
			old := known[file.Path]
			if old == nil || old.Stamp != file.Stamp {
				old = &lake.AttachedFile{}
			}
			all := deletes.For(entry)
			var applied int
			if file.Vector, applied = iceberg.Digest(all, old.Vector); applied > 0 {
				file.Deleted = old.Deleted
			}
			file.Partition, files = old.Partition, append(files, icebergFile{file, entry, slices.Clone(all[applied:])})
		}
	}
	slices.SortFunc(files, byCommit)
	return files, nil
}

// completeFiles holds inspected files to their manifests, and gives them values for the columns that they lack.
func completeFiles(files []icebergFile, columns []iceberg.Column, shapes []*lake.Shape) error {
	fill := newFiller(columns, shapes)
	for _, file := range files {
		if file.Rows != file.entry.Rows {
			return badData("%s has %d rows, and its Iceberg manifest says %d", file.Path, file.Rows, file.entry.Rows)
		}
		values, err := fill(file)
		if err != nil {
			return err
		}
		if !maps.Equal(values, file.Partition) {
			file.Partition, file.First = values, 0
		}
	}
	return nil
}

// newFiller returns a function that gives a file's values for those of the columns that it lacks. Like files share them.
func newFiller(columns []iceberg.Column, shapes []*lake.Shape) func(icebergFile) (map[string]string, error) {
	type kind struct{ shape, partition string }
	filled := map[kind]map[string]string{}
	return func(file icebergFile) (map[string]string, error) {
		k := kind{file.Shape, file.entry.Partition.Key}
		values, has := filled[k]
		if has {
			return values, nil
		}
		lacking, err := lackingIn(file.AttachedFile, columns, shapes)
		if err != nil {
			return nil, err
		}
		for _, column := range lacking {
			value, err := file.entry.Partition.Fill(column)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", file.Path, err)
			}
			if value != nil && values == nil {
				values = map[string]string{}
			}
			if value != nil {
				values[column.Origin.Name] = *value
			}
		}
		filled[k] = values
		return values, nil
	}
}

// lackingIn returns the columns that a file lacks. It refuses a file in which they cannot be told apart.
func lackingIn(file *lake.AttachedFile, columns []iceberg.Column, shapes []*lake.Shape) (lacking []iceberg.Column, err error) {
	shape := (&lake.Attachment{Shapes: shapes}).Shape(file)
	if len(shape.Names) == 0 && !slices.ContainsFunc(columns, func(column iceberg.Column) bool { return column.Origin.Aliases != nil }) {
		return nil, fault.Unsupported("%s has no field IDs, and the Iceberg table does not name its columns in schema.name-mapping.default", file.Path)
	}
	for _, column := range columns {
		at := column.Origin.Find(shape.Columns, shape.Names)
		if name, has := shape.Names[*column.Origin.FieldID]; at >= 0 && has && name != shape.Columns[at].Name {
			return nil, fault.Unsupported("%s has columns %q and %q, whose names differ only in case", file.Path, name, shape.Columns[at].Name)
		}
		if at < 0 {
			lacking = append(lacking, column)
		}
	}
	return lacking, nil
}
