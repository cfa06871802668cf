package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	"github.com/parquet-go/parquet-go"

	"tarn/internal/base/schema"
	"tarn/internal/base/shred"
)

// splicedGroupPart says how much of a full row group the groups must have, on average, to be kept as they are.
const splicedGroupPart = 4

// storedGroup is a row group of one of the lake's files.
type storedGroup struct {
	shred.Group
	file        *File
	first, last uint64
}

// splice copies the row groups of some files without decoding them. It does nothing, and reports false, if they
// have deleted rows, an old layout or unlike encodings, are small, or cannot be put in the order of their IDs.
func (w *Writer) splice(ctx context.Context, inputs []*File) (spliced bool, err error) {
	var rows, bytes int64
	for _, file := range inputs {
		if file.hasDeadRows() || file.Layout != w.table.Layout {
			return false, nil
		}
		rows, bytes = rows+file.Rows, bytes+file.Bytes
	}
	areLarge := func(groups int) bool {
		least := int64(groups) * int64(cmp.Or(w.groupRows, shred.GroupRows)) / splicedGroupPart
		return rows >= least || bytes >= int64(groups)*shred.GroupBytes/splicedGroupPart
	}
	if !areLarge(len(inputs)) {
		return false, nil
	}
	var groups []storedGroup
	for _, file := range inputs {
		if err := w.lake.verify(file.content); err != nil {
			return false, err
		}
		object, openErr := w.lake.open(file.Name + ".parquet")
		if openErr != nil {
			return false, openErr
		}
		defer func() { err = errors.Join(err, object.Close()) }()
		if groups, err = appendGroups(groups, file, object); err != nil {
			return false, fmt.Errorf("read %s: %w", w.lake.storage.Locate(file.Name+".parquet"), err)
		}
	}
	slices.SortFunc(groups, func(a, b storedGroup) int { return cmp.Compare(a.first, b.first) })
	layout, err := newLayout(w.table.Columns)
	for i := range groups {
		if err != nil || !layout.Describes(groups[i]) || !groups[i].CanJoin(groups[0].Group) || i > 0 && groups[i].first < groups[i-1].last {
			return false, err
		}
	}
	if !areLarge(len(groups)) {
		return false, nil
	}
	for i := 0; i < len(groups) && err == nil; i++ {
		err = cmp.Or(ctx.Err(), w.addGroup(&groups[i]))
	}
	return true, err
}

func appendGroups(groups []storedGroup, file *File, object Object) ([]storedGroup, error) {
	opened, err := parquet.OpenFile(object, file.Bytes, parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, err
	}
	position := uint64(0)
	for _, group := range shred.Groups(opened) {
		// A row's position is the rank of its ID (L2).
		first, firstErr := file.ids.Select(position)
		position += uint64(group.NumRows())
		last, lastErr := file.ids.Select(position - 1)
		if err := cmp.Or(firstErr, lastErr); err != nil {
			return nil, err
		}
		groups = append(groups, storedGroup{group, file, first, last})
	}
	return groups, nil
}

func (w *Writer) addGroup(group *storedGroup) error {
	if err := w.prepareFor(schema.RowID(group.first)); err != nil {
		return err
	}
	ids := roaring64.New()
	ids.AddRange(group.first, group.last+1)
	ids.And(group.file.ids)
	w.open.ids.Or(ids)
	return w.conclude(group.NumRows(), schema.RowID(group.last), w.open.parquet.WriteGroup(group.Group))
}
