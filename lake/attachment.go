package lake

import (
	"encoding/json"
	"io/fs"
	"math"
	"slices"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/fault"
	"tarn/internal/base/schema"
	"tarn/lake/delta"
)

// Attachment is the files of an attached table at one commit. It is immutable, and the lake
// neither reads nor removes what it names.
type Attachment struct {
	Revision
	// Deciding is a digest of the columns whose values choose the rows that are served, if any do.
	Deciding string `json:"deciding,omitempty"`
	// SourceID is set if origins mean something only within one life of the source, as Iceberg's field IDs do.
	SourceID string `json:"source_id,omitempty"`
	// Origins goes with the table's columns.
	Origins []schema.Origin `json:"origins"`
	Shapes  []*Shape        `json:"shapes"`
	// Files is in order of rank: of two rows with one key, the later counts.
	Files []*AttachedFile `json:"files"`
	// Kept counts the first files that are those of the attachment before, while this one is being committed.
	Kept int `json:"-"`
}

// Extend puts the files of the attachment before ahead of a's own. The two then share them.
func (a *Attachment) Extend(before *Attachment) {
	added := slices.DeleteFunc(a.Shapes, func(shape *Shape) bool { return slices.Contains(before.Shapes, shape) })
	a.Shapes, a.Files, a.Kept = slices.Concat(before.Shapes, added), slices.Concat(before.Files, a.Files), len(before.Files)
}

// Revision says which state of a source is attached. It is empty for plain files.
type Revision struct {
	DeltaVersion *int64 `json:"delta_version,omitempty"`
	// IcebergSnapshot is text, since many readers of JSON would round it. It is "" before the first snapshot.
	IcebergSnapshot *string `json:"iceberg_snapshot,omitempty"`
}

// The formats of sources.
const (
	Parquet = "parquet"
	Delta   = "delta"
	Iceberg = "iceberg"
)

// Format names the source's format.
func (r Revision) Format() string {
	switch {
	case r.DeltaVersion != nil:
		return Delta
	case r.IcebergSnapshot != nil:
		return Iceberg
	}
	return Parquet
}

// Shape is the schema that some files have in common.
type Shape struct {
	// Digest is equal for files of one shape.
	Digest  string         `json:"digest"`
	Columns []schema.Field `json:"columns"`
	// Names maps field IDs to the names of columns and of the fields in them.
	Names map[int]string `json:"names,omitempty"`
	// Notes says, by a column's position, what its type leaves unsaid of each of its leaves, depth first.
	Notes map[int][]string `json:"notes,omitempty"`
}

// Stamp tells the contents of a path apart, as far as its metadata can.
type Stamp struct {
	Bytes int64 `json:"bytes"`
	// Modified is in nanoseconds since 1970.
	Modified int64 `json:"modified"`
	// ETag is set for an object in a bucket.
	ETag string `json:"etag,omitempty"`
}

// StampOf returns the stamp of a file. An object brings its own, as Sys.
func StampOf(info fs.FileInfo) Stamp {
	if stamp, has := info.Sys().(*Stamp); has {
		return *stamp
	}
	return Stamp{Bytes: info.Size(), Modified: info.ModTime().UnixNano()}
}

// ReplacedError means that an object is no longer the one that was listed.
type ReplacedError struct{ Path string }

func (e *ReplacedError) Error() string { return e.Unwrap().Error() }

func (e *ReplacedError) Unwrap() error {
	return fault.New(fault.Unavailable, fault.StateUnavailable, "%s has changed or gone; try again when its writer is done", e.Path)
}

// AttachedFile is a Parquet file of an attached table.
type AttachedFile struct {
	Path string `json:"path"`
	Stamp
	// Written is Modified as finely as a listing gives it. It is not stored.
	Written time.Time `json:"-"`
	// Partition holds values by folded name. A missing one is NULL.
	Partition map[string]string `json:"partition,omitempty"`
	Shape     string            `json:"shape"`
	Rows      int64             `json:"rows"`
	// First is the ID of the first row, and the others follow. It is 0 until the store gives one.
	First schema.RowID `json:"first_row"`
	// Vector identifies the deletion vector, or the delete files, that Deleted came from.
	Vector string `json:"vector,omitempty"`
	// These rows are not in the table: deleted ones, those that fail the table's condition, those
	// whose key another row has won, and those with a NULL in their key.
	Deleted  Positions `json:"deleted,omitzero"`
	Excluded Positions `json:"excluded,omitzero"`
	Shadowed Positions `json:"shadowed,omitzero"`
	Keyless  Positions `json:"keyless,omitzero"`
}

// Positions is an immutable set of rows of a file, counted from 0.
type Positions struct {
	bitmap *roaring64.Bitmap
	count  int64
}

// NewPositions takes ownership of bitmap.
func NewPositions(bitmap *roaring64.Bitmap) Positions {
	if bitmap.IsEmpty() {
		return Positions{}
	}
	bitmap.RunOptimize()
	return Positions{bitmap, int64(bitmap.GetCardinality())}
}

// Bitmap returns a copy that the caller owns.
func (p Positions) Bitmap() *roaring64.Bitmap {
	if p.bitmap == nil {
		return roaring64.New()
	}
	return p.bitmap.Clone()
}

// Count returns the number of rows.
func (p Positions) Count() int64 { return p.count }

// Last returns the highest row, or -1.
func (p Positions) Last() int64 {
	if p.bitmap == nil {
		return -1
	}
	return int64(min(p.bitmap.Maximum(), math.MaxInt64))
}

// MarshalJSON writes the bitmap in base64.
func (p Positions) MarshalJSON() ([]byte, error) {
	data, err := delta.AppendBitmap(nil, p.bitmap)
	if err != nil {
		return nil, err
	}
	return json.Marshal(data)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (p *Positions) UnmarshalJSON(text []byte) (err error) {
	var data []byte
	if err = json.Unmarshal(text, &data); err == nil {
		p.bitmap, err = delta.DecodeBitmap(data)
	}
	if err == nil {
		*p = NewPositions(p.bitmap)
	}
	return err
}

// Shape returns the shape of one of the files.
func (a *Attachment) Shape(file *AttachedFile) *Shape {
	return a.Shapes[slices.IndexFunc(a.Shapes, func(shape *Shape) bool { return shape.Digest == file.Shape })]
}

// PartitionValue returns nil for NULL.
func (f *AttachedFile) PartitionValue(origin schema.Origin) *string {
	if value, has := f.Partition[schema.Fold(origin.Name)]; has {
		return &value
	}
	return nil
}

// IDs returns the IDs of the file's rows, less those in any of without.
func (f *AttachedFile) IDs(without ...Positions) *roaring64.Bitmap {
	ids := roaring64.New()
	ids.AddRange(uint64(f.First), uint64(f.First)+uint64(f.Rows))
	for _, positions := range without {
		ids.AndNot(f.IDsOf(positions))
	}
	return ids
}

// IDsOf returns the IDs of some of the file's rows.
func (f *AttachedFile) IDsOf(positions Positions) *roaring64.Bitmap {
	ids := roaring64.New()
	f.addIDs(ids, positions)
	return ids
}

func (f *AttachedFile) addIDs(ids *roaring64.Bitmap, positions Positions) {
	if positions.bitmap == nil {
		return
	}
	if positions.count == f.Rows {
		ids.AddRange(uint64(f.First), uint64(f.First)+uint64(f.Rows))
		return
	}
	batch, each := make([]uint64, min(1024, positions.count)), positions.bitmap.ManyIterator()
	for n := each.NextMany(batch); n > 0; n = each.NextMany(batch) {
		for i := range batch[:n] {
			batch[i] += uint64(f.First)
		}
		ids.AddMany(batch[:n])
	}
}

// Live returns the IDs of the table's rows, in a bitmap that the caller owns.
func (a *Attachment) Live() *roaring64.Bitmap {
	live, gone := roaring64.New(), roaring64.New()
	for _, file := range a.Files {
		live.AddRange(uint64(file.First), uint64(file.First)+uint64(file.Rows))
		for _, positions := range [...]Positions{file.Deleted, file.Excluded, file.Shadowed, file.Keyless} {
			file.addIDs(gone, positions)
		}
	}
	live.AndNot(gone)
	live.RunOptimize()
	return live
}

// RowCounts counts an attached table's rows, and those that its key leaves out.
type RowCounts struct{ Live, Shadowed, Keyless int64 }

// Count is much cheaper than Live.
func (a *Attachment) Count() (counts RowCounts) {
	for _, file := range a.Files {
		counts.Live += file.Rows - file.Deleted.count - file.Excluded.count - file.Shadowed.count - file.Keyless.count
		// Only these two sets can overlap.
		if file.Deleted.count > 0 && file.Excluded.count > 0 {
			counts.Live += int64(file.Deleted.bitmap.AndCardinality(file.Excluded.bitmap))
		}
		counts.Shadowed += file.Shadowed.count
		counts.Keyless += file.Keyless.count
	}
	return counts
}
