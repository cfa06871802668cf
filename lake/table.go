package lake

import (
	"slices"
	"sync/atomic"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/schema"
)

// Table is the rows of one table that are in the lake. It is immutable.
type Table struct {
	// Through is the last commit whose changes to this table are in the files.
	Through schema.Commit
	Files   []*File
	// Attached is set for an attached table, which has no Files.
	Attached *Attachment
}

// FileInfo is what a manifest or a log record says of a Parquet file.
type FileInfo struct {
	// Name has no extension: the rows are in Name.parquet and their IDs in Name.ids.
	Name     string `json:"name"`
	Layout   uint32 `json:"layout"`
	Rows     int64  `json:"rows"`
	Bytes    int64  `json:"bytes"`
	Checksum uint32 `json:"crc32c"`
	// Tombstones is set on a file of tombstones: the Unix time of the newest.
	Tombstones int64 `json:"tombstones,omitempty"`
}

// File is a Parquet file with the deletions that one Table sees. It is immutable.
type File struct {
	*content
	live *roaring64.Bitmap
	// vector is where the deletions are stored, once a manifest has them. Only Install sets it.
	vector atomic.Pointer[vectorPlace]
	// glance marks a read of few rows. If the whole file has been verified once, it relies on the
	// checksums of the pages.
	glance bool
}

// content is shared by all versions of a file.
type content struct {
	FileInfo
	ids      *roaring64.Bitmap
	verified atomic.Bool
}

func (c *content) objects() []string { return []string{c.Name + ".parquet", c.Name + ".ids"} }

func (f *File) objectsWithVector() []string {
	if vector := f.vector.Load(); vector != nil {
		return append(f.objects(), vector.Name)
	}
	return f.objects()
}

func (f *File) liveRows() int64 { return int64(f.live.GetCardinality()) }

func (f *File) liveBytes() int64 {
	return int64(float64(f.Bytes) * float64(f.liveRows()) / float64(f.Rows))
}

// Changed returns the table after a commit that adds files and ends rows, theirs included.
func (t *Table) Changed(through schema.Commit, added []*File, ended *roaring64.Bitmap) *Table {
	changed := &Table{Through: through}
	for _, file := range slices.Concat(t.Files, added) {
		if file.live.Intersects(ended) {
			file = &File{content: file.content, live: roaring64.AndNot(file.live, ended)}
		}
		if !file.live.IsEmpty() {
			changed.Files = append(changed.Files, file)
		}
	}
	return changed
}

// Live returns the IDs of the table's rows, in a bitmap that the caller owns.
func (t *Table) Live() *roaring64.Bitmap {
	if t.Attached != nil {
		return t.Attached.Live()
	}
	live := roaring64.New()
	for _, file := range t.Files {
		if file.Tombstones == 0 {
			live.Or(file.live)
		}
	}
	return live
}
