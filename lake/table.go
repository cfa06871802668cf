package lake

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/internal/base/schema"
	"tarn/lake/delta"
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
	ids *roaring64.Bitmap
	// stats has members for the statistics of a Delta log. Files from before format 5 have none.
	stats    string
	verified atomic.Bool
	// isNew is set for a file that this process has written, and groups once a SpanReader has measured it.
	isNew  atomic.Bool
	groups atomic.Pointer[[]groupSize]
	// verifying lets the callers of SpanReader.Pin share one reading of the file. It guards soundAt.
	verifying sync.Mutex
	soundAt   time.Time
}

func (c *content) objects() []string { return []string{c.Name + ".parquet", c.Name + ".ids"} }

func (f *File) objectsWithVector() []string {
	if vector := f.vector.Load(); vector != nil {
		return append(f.objects(), vector.Name)
	}
	return f.objects()
}

func (f *File) liveRows() int64 { return int64(f.live.GetCardinality()) }

func (f *File) hasDeadRows() bool { return f.liveRows() < f.Rows }

func (f *File) liveBytes() int64 {
	return int64(float64(f.Bytes) * float64(f.liveRows()) / float64(f.Rows))
}

// Changed returns the table after a commit that adds files and ends rows, theirs included.
func (t *Table) Changed(through schema.Commit, added []*File, ended *roaring64.Bitmap) *Table {
	changed := &Table{Through: through}
	for _, file := range slices.Concat(t.Files, added) {
		if file.live.Intersects(ended) {
			file = &File{content: file.content, live: without(file.live, roaring64.And(file.live, ended))}
		}
		if !file.live.IsEmpty() {
			changed.Files = append(changed.Files, file)
		}
	}
	return changed
}

// fewOneIn is the share of a file's rows up to which they are removed one by one. Each removal may copy
// all the runs of its container, so there must be only a few for each.
const fewOneIn = 8192

// without is AndNot, which by itself would spell out 8 KiB of bits around each of a few scattered IDs.
func without(ids, gone *roaring64.Bitmap) (rest *roaring64.Bitmap) {
	if gone.GetCardinality() > ids.GetCardinality()/fewOneIn {
		return roaring64.AndNot(ids, gone)
	}
	rest = ids.Clone()
	for _, id := range gone.ToArray() {
		rest.Remove(id)
	}
	rest.RunOptimize()
	return rest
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

// bitmapFileVersion starts a file of bitmaps, as the Delta protocol has it.
const bitmapFileVersion = 1

// vectorPlace locates one deletion vector in a file that holds several.
type vectorPlace struct {
	Name   string `json:"name"`
	Offset int64  `json:"offset"`
	Bytes  int64  `json:"bytes"`
}

func (l *Lake) readBitmap(name string, offset, size int64) (*roaring64.Bitmap, error) {
	switch version, err := l.get(name, 0, 1); {
	case err != nil:
		return nil, err
	case len(version) == 0 || version[0] != bitmapFileVersion:
		// A later version would have raised the format of the manifest or the log that names it.
		return nil, l.damaged(name, "it does not start with its version")
	}
	data, err := l.get(name, offset, size)
	if err != nil {
		return nil, err
	}
	bitmap, err := delta.DecodeBitmap(data)
	if err != nil {
		return nil, l.damaged(name, err.Error())
	}
	return bitmap, nil
}

// eachRow visits the position and ID of every row of a file (L2).
func (c *content) eachRow(visit func(position, id uint64)) {
	var position uint64
	batch := make([]uint64, 1024)
	ids := c.ids.ManyIterator()
	for n := ids.NextMany(batch); n > 0; n = ids.NextMany(batch) {
		for _, id := range batch[:n] {
			visit(position, id)
			position++
		}
	}
}

// firstID also reports whether the IDs have no gaps, so that a position is the distance from the first.
func (c *content) firstID() (first uint64, dense bool) {
	if c.Rows == 0 {
		return 0, false
	}
	first = c.ids.Minimum()
	return first, c.ids.Maximum()-first+1 == uint64(c.Rows)
}

// rowsPerRank is about how many rows can be walked past in the time of one Rank.
const rowsPerRank = 256

// deletedPositions returns the file's deletion vector.
func (f *File) deletedPositions() *roaring64.Bitmap {
	deleted := roaring64.AndNot(f.ids, f.live).ToArray()
	if first, dense := f.firstID(); dense {
		for i := range deleted {
			deleted[i] -= first
		}
	} else if int64(len(deleted)) < f.Rows/rowsPerRank {
		for i, id := range deleted {
			deleted[i] = f.ids.Rank(id) - 1
		}
	} else {
		found := 0
		f.eachRow(func(position, id uint64) {
			if found < len(deleted) && deleted[found] == id {
				deleted[found] = position
				found++
			}
		})
	}
	positions := roaring64.BitmapOf(deleted...)
	positions.RunOptimize()
	return positions
}

// applyVector is the inverse of deletedPositions, for a file that nobody else sees yet.
func (f *File) applyVector(positions *roaring64.Bitmap) {
	deleted := positions.ToArray()
	if first, dense := f.firstID(); dense {
		for i := range deleted {
			deleted[i] += first
		}
	} else {
		found := 0
		f.eachRow(func(position, id uint64) {
			if found < len(deleted) && deleted[found] == position {
				deleted[found] = id
				found++
			}
		})
	}
	f.live = without(f.ids, roaring64.BitmapOf(deleted...))
}
