package lake

import (
	"context"
	"math/bits"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/row"
	"tarn/internal/base/schema"
)

const (
	// mergeFiles files of one size class are merged. Classes are a factor of eight apart, so a row
	// is rewritten once for each class that it passes through.
	mergeFiles = 8
	// largeFileBytes is the size from which a file is not merged any more.
	largeFileBytes = targetFileBytes / 4
	secondsPerDay  = 86_400
)

// Compactable chooses files to rewrite together, or none: small files of a similar size, or one
// that is half deleted. So a table at rest takes at most twice the room of its live rows.
func (t *Table) Compactable() []*File {
	type class struct {
		size int
		// Tombstones expire by the file, so only those of one day are merged.
		day int64
	}
	similar := map[class][]*File{}
	var wasteful []*File
	for _, file := range t.Files {
		if 2*file.liveRows() <= file.Rows {
			wasteful = []*File{file}
		}
		if size := file.liveBytes(); size < largeFileBytes {
			c := class{(bits.Len64(uint64(size>>16)) + 2) / 3, (file.Tombstones + secondsPerDay - 1) / secondsPerDay}
			if similar[c] = append(similar[c], file); len(similar[c]) == mergeFiles {
				return similar[c]
			}
		}
	}
	return wasteful
}

// Outdated chooses one file that an outside reader would misread, or none.
func (t *Table) Outdated(definition *schema.Table) []*File {
	if at := slices.IndexFunc(t.Files, func(file *File) bool { return file.isOutdated(definition) }); at >= 0 {
		return []*File{t.Files[at]}
	}
	return nil
}

// isOutdated is for a reader that knows neither the value that a new column has in old rows, nor how a type was widened,
// nor that a name has moved to another column.
func (f *File) isOutdated(definition *schema.Table) bool {
	if f.Layout == definition.Layout || f.Tombstones != 0 {
		return false
	}
	former := definition.ColumnsAt(f.Layout)
	return slices.ContainsFunc(definition.Columns, func(column schema.Column) bool {
		if at := slices.IndexFunc(former, func(old schema.Column) bool { return old.ID == column.ID }); at >= 0 {
			return !former[at].Type.Equal(column.Type) || former[at].Stored != column.Stored
		}
		return len(column.Fill) > 0 && row.At(column.Fill, 0) != nil || schema.IsStoredName(former, column.Stored)
	})
}

// Impure chooses files to rewrite together that have dead rows or are outdated, or none.
func (t *Table) Impure(definition *schema.Table) (chosen []*File) {
	var bytes int64
	for _, file := range t.Files {
		if !file.hasDeadRows() && !file.isOutdated(definition) || chosen != nil && file.Tombstones != chosen[0].Tombstones {
			continue
		}
		if bytes += file.liveBytes(); chosen != nil && (bytes > largeFileBytes || len(chosen) == mergeFiles) {
			break
		}
		chosen = append(chosen, file)
	}
	return chosen
}

// Rewrite copies the live rows of files that were chosen. End with the Writer's Release or Discard.
func (l *Lake) Rewrite(ctx context.Context, table *schema.Table, inputs []*File) (*Writer, error) {
	var tombstones int64
	for _, file := range inputs {
		tombstones = max(tombstones, file.Tombstones)
	}
	writer := l.NewWriter(table, tombstones)
	spliced, err := writer.splice(ctx, inputs)
	if err == nil && !spliced {
		err = l.scanTogether(table, inputs, func(id schema.RowID, fields []byte) error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return writer.Add(id, fields)
		})
	}
	if err == nil {
		_, err = writer.Finish()
	}
	if err != nil {
		writer.Discard()
		return nil, err
	}
	return writer, nil
}

// Compacted returns the table with rewritten's files in place of inputs. Rows that were deleted
// since the rewrite began stay deleted (L3).
func (t *Table) Compacted(inputs []*File, rewritten *Writer) *Table {
	ended := roaring64.New()
	for _, file := range inputs {
		ended.Or(file.live)
	}
	var others []*File
	for _, file := range t.Files {
		if slices.ContainsFunc(inputs, func(input *File) bool { return input.content == file.content }) {
			ended.AndNot(file.live)
		} else {
			others = append(others, file)
		}
	}
	// Only the new files lose rows, since those of an input that the table lacks may live on in another file.
	compacted := new(Table).Changed(t.Through, rewritten.files, ended)
	compacted.Files = append(others, compacted.Files...)
	return compacted
}
