package attach

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/row"
	"tarn/lake"
	"tarn/lake/iceberg"
)

// deleting turns every kind of delete into positions, so that nothing else need know of delete files.
type deleting struct {
	*icebergSource
	reader FileReader
	shapes []*lake.Shape
	// deleted holds the positions so far, by the paths that the manifests give the data files.
	deleted map[string]*roaring64.Bitmap
}

// deleteGroup is delete files with the same columns, and the data files that have yet to be held to some of them.
type deleteGroup struct {
	deletes map[*iceberg.Delete]bool
	files   []icebergFile
}

// applyDeletes reads each pending delete file once.
func (s *icebergSource) applyDeletes(ctx context.Context, files []icebergFile, shapes []*lake.Shape) error {
	d := deleting{s, s.refresh.reader, shapes, map[string]*roaring64.Bitmap{}}
	files = slices.DeleteFunc(slices.Clone(files), func(file icebergFile) bool { return len(file.pending) == 0 })
	groups := map[string]*deleteGroup{}
	for _, file := range files {
		d.deleted[file.entry.Path] = file.Deleted.Bitmap()
		for _, pending := range file.pending {
			if pending.IsVector {
				if err := d.byVector(pending, file); err != nil {
					return err
				}
				continue
			}
			columns := fmt.Sprint(pending.EqualityIDs)
			if groups[columns] == nil {
				groups[columns] = &deleteGroup{deletes: map[*iceberg.Delete]bool{}}
			}
			group := groups[columns]
			if group.deletes[pending] = true; len(group.files) == 0 || group.files[len(group.files)-1].entry != file.entry {
				group.files = append(group.files, file)
			}
		}
	}
	for _, group := range groups {
		deletes, apply := slices.Collect(maps.Keys(group.deletes)), d.byPosition
		if deletes[0].EqualityIDs != nil {
			apply = d.byEquality
		}
		if err := apply(ctx, deletes, group.files); err != nil {
			return err
		}
	}
	for _, file := range files {
		file.Deleted = lake.NewPositions(d.deleted[file.entry.Path])
	}
	return nil
}

func (d deleting) byVector(vector *iceberg.Delete, file icebergFile) error {
	path, err := d.locate(vector.Path)
	if err != nil {
		return err
	}
	opened, err := d.files.open(path)
	if err != nil {
		return err
	}
	defer func() { _ = opened.Close() }()
	positions, err := vector.ReadVector(opened)
	if err == nil {
		d.deleted[file.entry.Path].Or(positions)
	}
	return err
}

func (d deleting) byPosition(ctx context.Context, deletes []*iceberg.Delete, files []icebergFile) error {
	pending := make(map[string][]*iceberg.Delete, len(files))
	for _, file := range files {
		pending[file.entry.Path] = file.pending
	}
	return d.eachRow(ctx, deletes, iceberg.PositionColumns, func(from *iceberg.Delete, fields []byte) error {
		path, position := row.At(fields, 0), row.At(fields, 1)
		if path == nil || position == nil || row.Int(position) < 0 {
			return badData("%s deletes a row without a file or a position", from.Path)
		}
		if slices.Contains(pending[string(path)], from) {
			d.deleted[string(path)].Add(uint64(row.Int(position)))
		}
		return nil
	})
}

// byEquality holds the deleted values in memory, and reads only the compared columns of the data files.
func (d deleting) byEquality(ctx context.Context, deletes []*iceberg.Delete, files []icebergFile) error {
	columns, err := d.EqualityColumns(deletes[0])
	if err != nil {
		return err
	}
	// latest holds, by partition and values, the sequence number of the last delete. NULL equals NULL.
	latest := map[string]map[string]int64{}
	for _, each := range deletes {
		latest[each.Partition.Key] = map[string]int64{}
	}
	err = d.eachRow(ctx, deletes, columns, func(from *iceberg.Delete, values []byte) error {
		inPartition := latest[from.Partition.Key]
		inPartition[string(values)] = max(inPartition[string(values)], from.Sequence)
		return nil
	})
	if err != nil {
		return err
	}
	fill, filled := newFiller(columns, d.shapes), make([]*lake.AttachedFile, len(files))
	for i, file := range files {
		filled[i] = new(*file.AttachedFile)
		if filled[i].Partition, err = fill(file); err != nil {
			return err
		}
	}
	return newScan(d.root, layoutOf(columns), d.shapes, filled).each(ctx, d.reader, "true", func(file int, position uint64, values []byte) error {
		entry := files[file].entry
		if max(latest[iceberg.Everywhere][string(values)], latest[entry.Partition.Key][string(values)]) > entry.Sequence {
			d.deleted[entry.Path].Add(position)
		}
		return nil
	})
}

// eachRow visits the rows of delete files, which must all have these columns.
func (d deleting) eachRow(ctx context.Context, deletes []*iceberg.Delete, columns []iceberg.Column, visit func(*iceberg.Delete, []byte) error) (err error) {
	files := make([]*lake.AttachedFile, len(deletes))
	for i, each := range deletes {
		if files[i], err = d.stat(each.Path); err != nil {
			return err
		}
	}
	shapes, err := inspect(ctx, d.reader, files, files, nil)
	if err != nil {
		return err
	}
	for _, file := range files {
		if lacking, err := lackingIn(file, columns, shapes); err != nil {
			return err
		} else if len(lacking) > 0 {
			return badData("the delete file %s lacks its column %q", file.Path, lacking[0].Name)
		}
	}
	return newScan(d.root, layoutOf(columns), shapes, files).each(ctx, d.reader, "true", func(file int, _ uint64, fields []byte) error {
		return visit(deletes[file], fields)
	})
}
