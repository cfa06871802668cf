package lake

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
)

// Bitmaps are stored as the Delta protocol stores deletion vectors.
const (
	bitmapFileVersion = 1
	bitmapMagic       = "\xd1\xd3\x39\x64"
)

// vectorPlace locates one deletion vector in a file that holds several.
type vectorPlace struct {
	Name   string `json:"name"`
	Offset int64  `json:"offset"`
	Bytes  int64  `json:"bytes"`
}

// AppendBitmap appends a bitmap with its length and checksum.
func AppendBitmap(dst []byte, bitmap *roaring64.Bitmap) ([]byte, error) {
	portable, err := bitmap.ToPortableBytes()
	if err != nil {
		return nil, err
	}
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(bitmapMagic)+len(portable)))
	start := len(dst)
	dst = append(append(dst, bitmapMagic...), portable...)
	return binary.BigEndian.AppendUint32(dst, crc32.ChecksumIEEE(dst[start:])), nil
}

// DecodeBitmap reads what AppendBitmap wrote.
func DecodeBitmap(data []byte) (*roaring64.Bitmap, error) {
	if len(data) < 12 || int(binary.BigEndian.Uint32(data)) != len(data)-8 {
		return nil, errors.New("a bitmap has the wrong length")
	}
	body := data[4 : len(data)-4]
	portable, hasMagic := bytes.CutPrefix(body, []byte(bitmapMagic))
	if !hasMagic || crc32.ChecksumIEEE(body) != binary.BigEndian.Uint32(data[len(data)-4:]) {
		return nil, errors.New("a bitmap fails its checksum")
	}
	bitmap := roaring64.New()
	if _, err := bitmap.ReadPortableFrom(bytes.NewReader(portable)); err != nil {
		return nil, err
	}
	return bitmap, bitmap.Validate()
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
	bitmap, err := DecodeBitmap(data)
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

// deletedPositions returns the file's deletion vector.
func (f *File) deletedPositions() *roaring64.Bitmap {
	deleted := roaring64.AndNot(f.ids, f.live).ToArray()
	found := 0
	f.eachRow(func(position, id uint64) {
		if found < len(deleted) && deleted[found] == id {
			deleted[found] = position
			found++
		}
	})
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
