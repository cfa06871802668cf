package lake

import (
	"github.com/RoaringBitmap/roaring/v2/roaring64"

	"tarn/lake/delta"
)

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

// OpenFile returns a file that a log record names, with all its rows live.
func (l *Lake) OpenFile(info FileInfo) (*File, error) {
	ids, err := l.readBitmap(info.Name+".ids", 1, wholeObject)
	if err != nil {
		return nil, err
	}
	if int64(ids.GetCardinality()) != info.Rows {
		return nil, l.damaged(info.Name+".ids", "it has the IDs of another file")
	}
	return &File{content: &content{FileInfo: info, ids: ids}, live: ids}, nil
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

// rowsPerRank is about how many rows can be walked past in the time of one Rank.
const rowsPerRank = 256

// deletedPositions returns the file's deletion vector.
func (f *File) deletedPositions() *roaring64.Bitmap {
	deleted := roaring64.AndNot(f.ids, f.live).ToArray()
	if first := f.ids.Minimum(); f.ids.Maximum()-first+1 == uint64(f.Rows) {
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
	found := 0
	f.eachRow(func(position, id uint64) {
		if found < len(deleted) && deleted[found] == position {
			deleted[found] = id
			found++
		}
	})
	f.live = roaring64.AndNot(f.ids, roaring64.BitmapOf(deleted...))
}
