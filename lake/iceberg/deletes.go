package iceberg

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"slices"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	ice "github.com/apache/iceberg-go"

	"tarn/lake/delta"
)

// Delete is a file of equality deletes if it has EqualityIDs, a deletion vector if IsVector, and else a file of position deletes.
type Delete struct {
	File
	EqualityIDs []int
	IsVector    bool

	// target is the only data file that it deletes from, or "".
	target       string
	offset, size int64
}

func newDelete(file File, described ice.DataFile, isVector bool) (*Delete, error) {
	d := &Delete{File: file, IsVector: isVector}
	if described.ContentType() == ice.EntryContentEqDeletes {
		if d.EqualityIDs = slices.Compact(slices.Sorted(slices.Values(described.EqualityFieldIDs()))); len(d.EqualityIDs) == 0 {
			return nil, fmt.Errorf("%s deletes by equality, and names no column", file.Path)
		}
		return d, nil
	}
	if target := described.ReferencedDataFile(); target != nil {
		d.target = *target
	} else if lowest := described.LowerBoundValues()[pathFieldID]; bytes.Equal(lowest, described.UpperBoundValues()[pathFieldID]) {
		d.target = string(lowest)
	}
	if isVector {
		offset, size := described.ContentOffset(), described.ContentSizeInBytes()
		if d.target == "" || offset == nil || size == nil || *offset < 0 || *size < 0 {
			return nil, fmt.Errorf("a deletion vector in %s has no data file or no place", file.Path)
		}
		d.offset, d.size = *offset, *size
	}
	return d, nil
}

// ReadVector returns the positions of a deletion vector from its Puffin file, where it has the bytes of one of Delta's.
func (d *Delete) ReadVector(file io.ReaderAt) (positions *roaring64.Bitmap, err error) {
	defer blame(d.Path, &err)
	blob, err := io.ReadAll(io.NewSectionReader(file, d.offset, d.size))
	if err != nil {
		return nil, err
	}
	if positions, err = delta.DecodeBitmap(blob); err == nil && int64(positions.GetCardinality()) != d.Rows {
		err = fmt.Errorf("a deletion vector has %d rows, and its manifest says %d", positions.GetCardinality(), d.Rows)
	}
	return positions, err
}

// Deletes finds the delete files of a snapshot that apply to a data file.
type Deletes struct {
	byTarget, byPartition map[string][]*Delete
	// everywhere holds the equality deletes that apply in all partitions.
	everywhere []*Delete
}

// DeletesOf takes all manifests of a snapshot.
func DeletesOf(manifests []*Manifest) *Deletes {
	all := &Deletes{byTarget: map[string][]*Delete{}, byPartition: map[string][]*Delete{}}
	for _, manifest := range manifests {
		for _, d := range manifest.Deletes {
			switch key := d.Partition.Key; {
			case d.target != "":
				all.byTarget[d.target] = append(all.byTarget[d.target], d)
			case d.EqualityIDs != nil && key == Everywhere:
				all.everywhere = append(all.everywhere, d)
			default:
				all.byPartition[key] = append(all.byPartition[key], d)
			}
		}
	}
	return all
}

// For returns those of one file, oldest first.
func (all *Deletes) For(file *File) []*Delete {
	deletes := slices.Concat(all.byTarget[file.Path], all.byPartition[file.Partition.Key], all.everywhere)
	// An equality delete spares the rows of its own commit, which are their key's new ones.
	deletes = slices.DeleteFunc(deletes, func(d *Delete) bool {
		return d.Sequence < file.Sequence || d.Sequence == file.Sequence && d.EqualityIDs != nil
	})
	// A vector takes the place of the files of positions.
	if slices.ContainsFunc(deletes, func(d *Delete) bool { return d.IsVector }) {
		deletes = slices.DeleteFunc(deletes, func(d *Delete) bool { return !d.IsVector && d.EqualityIDs == nil })
	}
	slices.SortFunc(deletes, func(a, b *Delete) int {
		return cmp.Or(cmp.Compare(a.Sequence, b.Sequence), cmp.Compare(a.Path, b.Path))
	})
	return deletes
}

// Digest identifies a list of deletes, and is "" for none. If an earlier digest is that of
// the list's start, applied is how long that start is, and else 0.
func Digest(deletes []*Delete, earlier string) (digest string, applied int) {
	for i, d := range deletes {
		sum := sha256.Sum256(binary.AppendVarint([]byte(digest+d.Path+"\x00"), d.offset))
		if digest = hex.EncodeToString(sum[:12]); digest == earlier {
			applied = i + 1
		}
	}
	return digest, applied
}
